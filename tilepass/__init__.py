"""Compile ONNX speech models into checked packages for Hexagon NPUs."""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

from tilepass.support.errors import BadInput, CheckFailed, OutsideFailure, TilepassError

if TYPE_CHECKING:
    from tilepass.model.load import Model, load
    from tilepass.model.padding import Padding
    from tilepass.passes.plan import Plan
    from tilepass.reports.render import report
    from tilepass.verbs.bucket import bucket, make_bucket
    from tilepass.verbs.cut import cut
    from tilepass.verbs.emulate import emulate
    from tilepass.verbs.estimate import estimate
    from tilepass.verbs.inspect import inspect
    from tilepass.verbs.profile import preview_profile, profile
    from tilepass.verbs.rewrite import rewrite
    from tilepass.verbs.tune import tune
    from tilepass.verbs.verify import verify

# onnxruntime starts its telemetry uploader as it loads, before any call could turn it off.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

__version__ = "0.2.0"
__all__ = [
    "BadInput",
    "CheckFailed",
    "Model",
    "OutsideFailure",
    "Padding",
    "Plan",
    "TilepassError",
    "bucket",
    "cut",
    "emulate",
    "estimate",
    "inspect",
    "load",
    "make_bucket",
    "preview_profile",
    "profile",
    "report",
    "rewrite",
    "tune",
    "verify",
]

# Loaded on first use, so that importing the package does not import onnx. A verb that is
# not named here has a module of its own name.
_HOMES = {
    "Model": "model.load",
    "Padding": "model.padding",
    "Plan": "passes.plan",
    "load": "model.load",
    "make_bucket": "verbs.bucket",
    "preview_profile": "verbs.profile",
    "report": "reports.render",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in __all__:
            raise AttributeError(f"module 'tilepass' has no attribute {name!r}")
        return getattr(import_module("tilepass." + _HOMES.get(name, f"verbs.{name}")), name)
