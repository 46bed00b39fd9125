"""Puts each step's best option into a package, and goes on to the next while a check fails."""

import shutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from tilepass.build.assembly import Contents, assemble
from tilepass.build.cases import Cases
from tilepass.build.checking import FellShort, checked
from tilepass.build.graphs import Shipped
from tilepass.build.parts import NpuPart
from tilepass.build.ranking import PLANNING, Option, Ranking, size_groups
from tilepass.build.request import Settings
from tilepass.runner.package import Package
from tilepass.support.errors import CheckFailed, OutsideFailure
from tilepass.support.progress import begin
from tilepass.tuning.arbiter import Rejected, first_to_pass

ASSEMBLING, CHECKING = "Assembling the package", "Checking against the original"


@dataclass(frozen=True)
class Passed:
    """A package that has passed its checks. ``notes`` say what was given up on the way."""

    package: Package
    graphs: list[Shipped]
    notes: list[str]


class BetterOnHost(Exception):
    """The extra ``steps`` may be why a package fails, so it should be tried without them."""

    def __init__(self, steps: Sequence[str], cause: Exception) -> None:
        super().__init__(str(cause))
        self.steps = steps


def ship(
    folder: Path,
    contents: Contents,
    parts: Sequence[NpuPart],
    cases: Cases,
    settings: Settings,
    on_attempt: Callable[[Sequence[Shipped]], object],
) -> Passed:
    """Leaves the first package that passes in ``folder``. The searches share the budget.

    ``on_attempt`` is told of the graphs of each attempt, as it begins.
    """
    groups = [(part, sizes) for part in parts for sizes in size_groups(part)]
    searches = sum(
        sizes[0] not in part.stretch.plans and not part.piece.is_minor for part, sizes in groups
    )
    budget, notes = settings.budget / max(searches, 1), list[str]()
    rankings = [Ranking(*group, settings, budget, cases, notes) for group in groups]
    failures: list[Exception] = []

    def gate(chosen: dict[int, Option]) -> Passed:
        graphs = [graph for option in chosen.values() for graph in option.graphs]
        graphs.sort(key=lambda graph: graph.size)
        shutil.rmtree(folder)
        folder.mkdir()
        try:
            begin(ASSEMBLING)
            on_attempt(graphs)
            package = assemble(folder, contents, graphs)
            begin(CHECKING)
            package = checked(folder, package, cases, settings)
            for number, option in chosen.items():
                _require_margin(package, option, rankings[number].part.name, cases.held_out)
        except (FellShort, OutsideFailure) as error:
            if isinstance(error.__cause__, OSError):  # Plainer graphs do not mend a full disk.
                raise
            failures.append(error)
            # A minor step has no other plan, and must not cost the others theirs.
            _give_up([part for part in parts if part.piece.is_minor], error)
            steps = error.steps if isinstance(error, FellShort) else []
            blamed = [n for n, one in enumerate(rankings) if one.part.name in steps]
            precision = "int16" if any(graph.is_integer for graph in graphs) else "fp16"
            notes.append(f"A plan in {precision} was given up. {error}")
            raise Rejected(str(error), blamed) from error
        for number, option in chosen.items():
            rankings[number].remember(option)
        return Passed(package, graphs, notes)

    begin(PLANNING)
    try:
        return first_to_pass(dict(enumerate(rankings)), gate)[0]
    except Rejected:
        _give_up([part for part in parts if part.piece.is_extra], failures[-1])
        if isinstance(failures[-1], OutsideFailure):
            raise failures[-1] from None
        raise CheckFailed(
            f"{failures[-1]} Nothing was written. Lower --min-snr, move the borders with --from "
            "and --to, or find the cause with tilepass cut, bucket and emulate."
        ) from None


def _require_margin(package: Package, option: Option, step: str, held_out: str) -> None:
    for check in package.checks if option.min_snr else ():
        if check.chip and check.input == held_out and check.snr_db < (option.min_snr or 0):
            kept = f"On {held_out}, the package keeps {check.snr_db:.1f} dB in the emulator"
            raise FellShort(f"{kept}, and {option.min_snr:g} are needed with its margin.", [step])


def _give_up(parts: Sequence[NpuPart], error: Exception) -> None:
    """Raises BetterOnHost if ``error`` blames any of ``parts``, or names no step."""
    named = error.steps if isinstance(error, FellShort) else ()
    if blamed := [part.name for part in parts if part.name in named or not named]:
        raise BetterOnHost(blamed, error) from error
