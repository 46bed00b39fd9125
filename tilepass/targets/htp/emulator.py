"""Runs a static model in Qualcomm's emulation of V73 arithmetic. Results are cached."""

import io
import logging
from collections.abc import Sequence

import numpy as np

from tilepass.checks.execute import Outputs, exposing
from tilepass.model.graph import Graph
from tilepass.model.load import Model
from tilepass.model.runtime import Feeds, digests
from tilepass.model.staging import stage
from tilepass.model.weights import fingerprint
from tilepass.support import children
from tilepass.support.cache import Entry, locked
from tilepass.support.errors import OutsideFailure
from tilepass.support.limits import EMULATE_SECONDS
from tilepass.targets.htp import session
from tilepass.targets.htp.compiler import compiler_version
from tilepass.targets.htp.failures import explain

log = logging.getLogger(__name__)


def run_emulated(model: Model, feeds: Feeds, seconds: float = EMULATE_SECONDS) -> Outputs:
    entry = Entry(
        "emulations", fingerprint(model), digests(feeds), session.OPTIONS, compiler_version()
    )
    names = [value.name for value in model.proto.graph.output]
    with locked(entry.path):
        if stored := entry.read():
            with np.load(io.BytesIO(stored), allow_pickle=False) as arrays:
                return {name: arrays[f"arr_{index}"] for index, name in enumerate(names)}
        outputs = _emulate(model, feeds, seconds)
        buffer = io.BytesIO()
        np.savez(buffer, *(outputs[name] for name in names))
        entry.write(buffer.getvalue())
        return outputs


def emulate_inside(graph: Graph, feeds: Feeds, names: Sequence[str], seconds: float) -> Outputs:
    """The inner values ``names``. They are too large to be worth caching."""
    model = exposing(graph.model, names)
    for value in model.proto.graph.output:
        if not value.HasField("type"):
            value.CopyFrom(graph.type(value.name).declare(value.name))
    return _emulate(model, feeds, seconds)


def _emulate(model: Model, feeds: Feeds, seconds: float) -> Outputs:
    log.info("Emulating %s", model.name)
    with children.workspace() as folder:
        staged = stage(model, folder / "model.onnx")
        try:
            return children.call(
                session.emulate_model, staged, feeds, folder=folder, seconds=seconds
            )
        except children.ChildTimedOut as error:
            raise OutsideFailure(
                f"Emulating {model.name} passed its limit of {seconds:.0f} s. "
                "Raise --timeout, or use a smaller shape."
            ) from error
        except children.ChildFailed as error:
            reason = explain(folder / children.LOG, model) or error
            raise OutsideFailure(f"Cannot emulate {model.name}: {reason}.") from error
