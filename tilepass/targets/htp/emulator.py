"""Runs a static model in Qualcomm's emulation of Hexagon's arithmetic. Results are cached."""

import io
import logging
from collections.abc import Sequence
from contextlib import nullcontext

import numpy as np

from tilepass.checks.execute import Outputs, exposing
from tilepass.chips import DEFAULT_CHIP, Chip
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
from tilepass.targets.htp.precision import check_precision

log = logging.getLogger(__name__)


class EmulationTimedOut(OutsideFailure):
    """The run did not end in the time that it was given."""


def run_emulated(
    model: Model, feeds: Feeds, seconds: float = EMULATE_SECONDS, chip: Chip = DEFAULT_CHIP
) -> Outputs:
    return run_emulated_each(model, [feeds], seconds, chip)[0]


def run_emulated_each(
    model: Model,
    feeds: Sequence[Feeds],
    seconds: float = EMULATE_SECONDS,
    chip: Chip = DEFAULT_CHIP,
) -> list[Outputs]:
    """The outputs for each of ``feeds``, from one compile, within ``seconds`` in all."""
    setting = (session.options_for(chip), compiler_version())
    chip_key = () if chip == DEFAULT_CHIP else (chip.soc_model,)
    digest = fingerprint(model)
    entries = [Entry("emulations", digest, digests(one), *setting, *chip_key) for one in feeds]
    names = [value.name for value in model.proto.graph.output]
    with locked(entries[0].path) if entries else nullcontext():
        stored = [entry.read() for entry in entries]
        results = {index: _unpacked(data, names) for index, data in enumerate(stored) if data}
        if missing := [index for index in range(len(feeds)) if index not in results]:
            emulated = _emulate(model, [feeds[index] for index in missing], seconds, chip)
            for index, outputs in zip(missing, emulated, strict=True):
                entries[index].write(_packed(outputs, names))
                results[index] = outputs
    return [results[index] for index in range(len(feeds))]


def _packed(outputs: Outputs, names: list[str]) -> bytes:
    buffer = io.BytesIO()
    np.savez(buffer, *(outputs[name] for name in names))
    return buffer.getvalue()


def _unpacked(data: bytes, names: list[str]) -> Outputs:
    with np.load(io.BytesIO(data), allow_pickle=False) as arrays:
        return {name: arrays[f"arr_{index}"] for index, name in enumerate(names)}


def emulate_inside(
    graph: Graph, feeds: Feeds, names: Sequence[str], seconds: float, chip: Chip = DEFAULT_CHIP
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
            return children.call(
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
