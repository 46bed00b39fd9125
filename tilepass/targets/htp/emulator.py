"""Runs a static model in Qualcomm's emulation of Hexagon's arithmetic. Results are cached."""

import logging
from collections.abc import Mapping, Sequence
from contextlib import nullcontext

from tilepass.checks.execute import Outputs, exposing
from tilepass.chips import Chip
from tilepass.model.graph import Graph
from tilepass.model.load import Model
from tilepass.model.runtime import Array, Feeds
from tilepass.model.staging import stage
from tilepass.model.weights import fingerprint
from tilepass.stages import Slot, feeds_key
from tilepass.support import children
from tilepass.support.errors import OutsideFailure
from tilepass.targets.htp import session
from tilepass.targets.htp.binaries import provider_options
from tilepass.targets.htp.compiler import compiler_version
from tilepass.targets.htp.failures import explain
from tilepass.targets.htp.precision import check_precision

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
    """The outputs for each of ``feeds``, from one compile, within ``seconds`` in all."""
    graph = fingerprint(model)
    slots = [emulation_slot(graph, provider_options(chip), one) for one in feeds]
    with slots[0].locked() if slots else nullcontext():
        results = {n: stored for n, slot in enumerate(slots) if (stored := slot.read())}
        if missing := [n for n in range(len(feeds)) if n not in results]:
            emulated = _emulate(model, [feeds[n] for n in missing], seconds, chip)
            for n, outputs in zip(missing, emulated, strict=True):
                slots[n].write(outputs)
                results[n] = outputs
    return [results[n] for n in range(len(feeds))]


def emulation_slot(
    graph: object, options: Mapping[str, str], feeds: Feeds
) -> Slot[dict[str, Array]]:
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
    return _emulate(model, [feeds], seconds, chip)[0]


def _emulate(model: Model, feeds: Sequence[Feeds], seconds: float, chip: Chip) -> list[Outputs]:
    check_precision(model, chip)
    log.info("Emulating %s", model.name)
    with children.workspace() as folder:
        staged = stage(model, folder / "model.onnx")
        try:
            return children.call_alone(
                session.emulate_each, staged, feeds, chip, folder=folder, seconds=seconds
            )
        except children.ChildTimedOut as error:
            raise EmulationTimedOut(
                f"Emulating {model.name} passed its limit of {seconds:.0f} s. "
                "Raise --timeout, or use a smaller shape."
            ) from error
        except children.ChildFailed as error:
            reason = explain(folder / children.LOG, model) or error
            raise OutsideFailure(f"Cannot emulate {model.name}: {reason}.") from error
