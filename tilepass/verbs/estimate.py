"""``tilepass estimate``."""

from collections.abc import Sequence
from dataclasses import replace

from tilepass.chips import DEFAULT_CHIP, Chip, ChipSource, find_chip
from tilepass.model.dims import Shapes
from tilepass.support import children
from tilepass.support.limits import COMPILE_SECONDS, check_seconds
from tilepass.targets.htp import stand_ins
from tilepass.targets.htp.compiler import estimate_setup, simulate
from tilepass.targets.measurement import Measurement
from tilepass.targets.results import Results
from tilepass.verbs.workloads import Entrant, Models, candidates, tabulate


def estimate(
    models: Models,
    *,
    shapes: Shapes | None = None,
    timeout: float = COMPILE_SECONDS,
    chip: ChipSource = DEFAULT_CHIP,
) -> Results:
    """Simulated time and traffic. A compile that fails or times out is a row, not an error.

    Of the models that take the same inputs, the last is graded against the others.
    """
    check_seconds("--timeout", timeout)
    chip = find_chip(chip)
    setup = estimate_setup(chip)
    found = candidates(models, shapes)
    measured = simulate_all(found, timeout, both_chips=True, chip=chip)
    table = tabulate(list(zip(found, measured, strict=True)))
    notes = [f"{one.name}: {note}" for one in found if (note := stand_ins.note(one.model))]
    return Results([replace(table, notes=[*table.notes, *notes])], setup)


def simulate_all(
    found: Sequence[Entrant], timeout: float, both_chips: bool, chip: Chip
) -> list[Measurement]:
    def measure(one: Entrant) -> Measurement:
        return simulate(stand_ins.priceable(one.model), one.name, timeout, both_chips, chip)

    with children.pool(children.cores()) as pool:
        return list(pool.map(measure, found))
