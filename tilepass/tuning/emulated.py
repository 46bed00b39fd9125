"""The last word on a tuner's finalists: a run of each in the emulator, until one is right."""

import time
from collections.abc import Mapping
from typing import NamedTuple

from tilepass.checks.compare import compare
from tilepass.checks.coverage import blind_values
from tilepass.checks.execute import CannotRun, run_on_cpu
from tilepass.checks.feeds import make_feeds
from tilepass.chips import Chip
from tilepass.model.graph import Graph
from tilepass.model.load import Model
from tilepass.model.runtime import Feeds
from tilepass.support.errors import CheckFailed
from tilepass.targets.htp.emulator import EmulationTimedOut, run_emulated

_LEAST_SECONDS = 1.0


class Passed(NamedTuple):
    """``snr_db`` is the worst output's, or None if the run was not made; ``notes`` say why."""

    name: str
    snr_db: float | None
    notes: list[str]


def unchecked(name: str, chip: Chip, why: str) -> Passed:
    note = f"V{chip.arch}'s result is unchecked: {why}. Run tilepass emulate on the model."
    return Passed(name, None, [note])


def first_right(
    original: Model,
    entrants: Mapping[str, Model],
    feeds: Feeds | None,
    min_snr: float,
    deadline: float,
    chip: Chip,
) -> Passed:
    """The first of ``entrants`` that keeps ``min_snr``. Raises CheckFailed if none does."""
    graph, first = Graph(original), next(iter(entrants))
    feeds = feeds or make_feeds(graph, {}, (1, 1), seed=0)
    try:
        (expected,) = run_on_cpu(original, [feeds])
    except CannotRun as error:
        return unchecked(first, chip, f"the input gives no fp32 result to compare with ({error})")
    if blind := [name for name in blind_values([expected]) if name not in graph.weights]:
        return unchecked(first, chip, f"output {blind[0]!r} was NaN or constant; give --inputs")
    failures: list[str] = []
    for name, model in entrants.items():
        try:
            seconds = deadline - time.monotonic()
            if seconds < _LEAST_SECONDS:
                raise EmulationTimedOut
            emulated = run_emulated(model, feeds, seconds, chip)
        except EmulationTimedOut:
            if not failures:
                return unchecked(name, chip, "a run in the emulator did not fit the budget")
            failures.append("the budget ended before the others ran")
            break
        snr = min(compare(value, emulated[output]).snr_db for output, value in expected.items())
        if snr >= min_snr:
            return Passed(name, snr, [f"Passed over: {failure}." for failure in failures])
        failures.append(f"{name} keeps {snr:.1f} dB in the emulator")
    raise CheckFailed(
        f"No plan keeps --min-snr {min_snr:g}, so nothing was written: {'; '.join(failures)}. "
        "tilepass emulate shows where the loss starts."
    )
