"""Compile ONNX speech models into checked packages for Hexagon NPUs."""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

from tilepass.support.errors import BadInput, CheckFailed, OutsideFailure, TilepassError

if TYPE_CHECKING:
    from tilepass.model.load import Model, load
    from tilepass.model.padding import Padding
    from tilepass.passes.plan import Plan
    from tilepass.pipeline.bucket import bucket, make_bucket
    from tilepass.pipeline.cut import cut
    from tilepass.pipeline.emulate import emulate
    from tilepass.pipeline.estimate import estimate
    from tilepass.pipeline.inspect import inspect
    from tilepass.pipeline.profile import preview_profile, profile
    from tilepass.pipeline.rewrite import rewrite
    from tilepass.pipeline.verify import verify
    from tilepass.reports.render import report
    from tilepass.tuning.tune import tune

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

# Loaded on first use, so that importing the package does not import onnx.
_HOMES = {
    "Model": "model.load",
    "Padding": "model.padding",
    "Plan": "passes.plan",
    "bucket": "pipeline.bucket",
    "cut": "pipeline.cut",
    "emulate": "pipeline.emulate",
    "estimate": "pipeline.estimate",
    "inspect": "pipeline.inspect",
    "load": "model.load",
    "make_bucket": "pipeline.bucket",
    "preview_profile": "pipeline.profile",
    "profile": "pipeline.profile",
    "report": "reports.render",
    "rewrite": "pipeline.rewrite",
    "tune": "tuning.tune",
    "verify": "pipeline.verify",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in _HOMES:
            raise AttributeError(f"module 'tilepass' has no attribute {name!r}")
        return getattr(import_module(f"tilepass.{_HOMES[name]}"), name)
