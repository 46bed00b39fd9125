"""Runs a static model in Qualcomm's emulation of Hexagon's arithmetic. Results are cached."""

import logging
import time
from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path

from onnx.helper import get_node_attr_value

from tilepass.checks.execute import Outputs, exposing
from tilepass.chips import Chip
from tilepass.model.graph import Graph
from tilepass.model.laying_out import lay_out
from tilepass.model.load import Model
from tilepass.model.runtime import Array, Feeds, LaidOut
from tilepass.model.weights import fingerprint
from tilepass.stages import Slot, feeds_key
from tilepass.support import children
from tilepass.support.errors import OutsideFailure
from tilepass.targets.htp import session
from tilepass.targets.htp.binaries import BINARY, point_at
from tilepass.targets.htp.compiler import compiled, compiler_version
from tilepass.targets.htp.precision import check_precision
from tilepass.targets.htp.session import Options, provider_options

log = logging.getLogger(__name__)


class EmulationTimedOut(OutsideFailure):
    """The run did not end in the time that it was given."""


def run_emulated(model: Model, feeds: Feeds, seconds: float, chip: Chip) -> Outputs:
    return run_emulated_each(model, [feeds], seconds, chip)[0]


def run_emulated_each(
    model: Model,
    feeds: Sequence[Feeds],
    seconds: float,
    chip: Chip,
) -> list[Outputs]:
    check_precision(model, chip)
    return emulate(model, feeds, seconds, provider_options(chip))


def emulate(
    model: Model, feeds: Sequence[Feeds], seconds: float, options: Options
) -> list[Outputs]:
    """The outputs for each of ``feeds``, within ``seconds`` in all. ``model`` may be compiled."""
    graph = fingerprint(model), _binary_of(model)
    slots = [emulation_slot(graph, options, one) for one in feeds]
    with slots[0].locked() if slots else nullcontext():
        results = {n: stored for n, slot in enumerate(slots) if (stored := slot.read())}
        if missing := [n for n in range(len(feeds)) if n not in results]:
            emulated = _emulate(model, [feeds[n] for n in missing], seconds, options)
            for n, outputs in zip(missing, emulated, strict=True):
                slots[n].write(outputs)
                results[n] = outputs
    return [results[n] for n in range(len(feeds))]


def emulation_slot(graph: object, options: Options, feeds: Feeds) -> Slot[dict[str, Array]]:
    """``graph`` stands for the bytes that run."""
    key = graph, sorted(options.items()), compiler_version(), feeds_key(feeds)
    return Slot("emulation", dict[str, Array], *key)


def emulate_inside(
    graph: Graph, feeds: Feeds, names: Sequence[str], seconds: float, chip: Chip
) -> Outputs:
    """The inner values ``names``. They are too large to be worth caching."""
    model = exposing(graph.model, names)
    for value in model.proto.graph.output:
        if not value.HasField("type"):
            value.CopyFrom(graph.type(value.name).declare(value.name))
    return _emulate(model, [feeds], seconds, provider_options(chip))[0]


def _binary_of(model: Model) -> Path | None:
    """The file that a compiled model loads."""
    for node in model.proto.graph.node:
        if node.op_type == "EPContext" and model.path:
            return model.path.parent / str(get_node_attr_value(node, "ep_cache_context").decode())
    return None


def _emulate(
    model: Model, feeds: Sequence[Feeds], seconds: float, options: Options
) -> list[Outputs]:
    log.info("Emulating %s", model.name)
    deadline = time.monotonic() + seconds
    with children.workspace() as folder:
        try:
            laid_out = _compiled_in(folder, model, seconds, options)
            left = deadline - time.monotonic()
            return children.call(
                session.emulate_each, laid_out, feeds, options, folder=folder, seconds=left
            )
        except children.ChildTimedOut as error:
            raise EmulationTimedOut(
                f"Emulating {model.name} passed its limit of {seconds:.0f} s. "
                "Raise --timeout, or use a smaller shape."
            ) from error
        except children.ChildFailed as error:
            raise OutsideFailure(f"Cannot emulate {model.name}: {error}.") from error


def _compiled_in(folder: Path, model: Model, seconds: float, options: Options) -> LaidOut:
    """A binary loads in a hundredth of the time that its compile takes."""
    if model.path and _binary_of(model):
        return LaidOut(model.path.absolute())
    result = compiled([model], options, seconds)
    if result.status == "timeout":
        raise children.ChildTimedOut(result.reason)
    if result.status == "failed":
        raise children.ChildFailed(result.reason)
    if result.binary:  # A graph that computes nothing has none.
        model = Model(result.models[0])
        point_at(BINARY, model.proto)
        (folder / BINARY).write_bytes(result.binary)
    return lay_out(model, folder / "model.onnx")
