"""Runs a static model in Qualcomm's emulation of Hexagon's arithmetic. Results are cached."""

import logging
import time
from collections.abc import Sequence
from contextlib import nullcontext
from typing import NamedTuple

from onnx.helper import get_node_attr_value

from tilepass.checks.execute import Outputs, exposing
from tilepass.chips import Chip
from tilepass.model.graph import Graph
from tilepass.model.laying_out import lay_out
from tilepass.model.load import Model
from tilepass.model.runtime import Array, Feeds
from tilepass.model.weights import fingerprint
from tilepass.stages import Slot, feeds_key
from tilepass.support import children
from tilepass.support.errors import OutsideFailure
from tilepass.support.files import read_bytes
from tilepass.targets.htp import session
from tilepass.targets.htp.binaries import BINARY, point_at
from tilepass.targets.htp.compiler import compiled, compiler_version
from tilepass.targets.htp.precision import check_precision
from tilepass.targets.htp.session import Options, provider_options

log = logging.getLogger(__name__)


class EmulationTimedOut(OutsideFailure):
    """The run did not end in the time that it was given."""


class _Context(NamedTuple):
    """A ``model`` that loads ``binary``, which takes a hundredth of the time of a compile."""

    name: str
    model: Model
    binary: bytes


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
    """The outputs for each of ``feeds``, within ``seconds`` in all. ``model`` may be compiled.

    A result is kept by the binary, so that a package finds what its graphs gave before.
    """
    deadline = time.monotonic() + seconds
    context = _context_of(model, seconds, options)
    slots = [emulation_slot(context.binary or fingerprint(model), options, one) for one in feeds]
    with slots[0].locked() if slots else nullcontext():
        results = {n: stored for n, slot in enumerate(slots) if (stored := slot.read())}
        if missing := [n for n in range(len(feeds)) if n not in results]:
            emulated = _emulate(context, [feeds[n] for n in missing], deadline, options)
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
    deadline, options = time.monotonic() + seconds, provider_options(chip)
    return _emulate(_context_of(model, seconds, options), [feeds], deadline, options)[0]


def _context_of(model: Model, seconds: float, options: Options) -> _Context:
    """A graph that computes nothing has no binary."""
    for node in model.proto.graph.node:
        if node.op_type == "EPContext" and model.path:
            file = get_node_attr_value(node, "ep_cache_context").decode()
            return _Context(model.name, model.copy(), read_bytes(model.path.parent / file))
    result = compiled([model], options, seconds)
    if result.status != "ok":
        raise _failure(model.name, result.reason or "", result.status == "timeout")
    return _Context(model.name, Model(result.models[0]) if result.binary else model, result.binary)


def _emulate(
    context: _Context, feeds: Sequence[Feeds], deadline: float, options: Options
) -> list[Outputs]:
    log.info("Emulating %s", context.name)
    with children.workspace() as folder:
        if context.binary:
            point_at(BINARY, context.model.proto)
            (folder / BINARY).write_bytes(context.binary)
        job = session.emulate_each, lay_out(context.model, folder / "model.onnx"), feeds, options
        try:
            return children.call(*job, folder=folder, seconds=deadline - time.monotonic())
        except children.ChildFailed as error:
            is_late = isinstance(error, children.ChildTimedOut)
            raise _failure(context.name, str(error), is_late) from error


def _failure(name: str, reason: str, is_late: bool) -> OutsideFailure:
    if is_late:
        way_out = "Raise --timeout, or use a smaller shape"
        return EmulationTimedOut(f"Emulating {name} passed its limit: {reason}. {way_out}.")
    return OutsideFailure(f"Cannot emulate {name}: {reason}.")
