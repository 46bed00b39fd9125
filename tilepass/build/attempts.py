"""Tries the fastest kind of graph first, and keeps the first package that passes its checks."""

import logging
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from tilepass.build.assembly import Contents, assemble
from tilepass.build.cases import Cases
from tilepass.build.checking import FellShort, checked
from tilepass.build.graphs import Effort, Shipped, make_graphs, searched_sizes
from tilepass.build.parts import NpuPart
from tilepass.build.request import Settings
from tilepass.runner.package import Package
from tilepass.support.errors import CheckFailed, TilepassError
from tilepass.support.interruption import check_interrupted

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Passed:
    package: Package
    graphs: list[Shipped]
    notes: list[str]


def first_to_pass(
    folder: Path, contents: Contents, parts: Sequence[NpuPart], cases: Cases, settings: Settings
) -> Passed:
    """Leaves that package in ``folder``."""
    *hopeful, last = _efforts(parts, settings)
    notes: list[str] = []

    def attempt(effort: Effort) -> Passed:
        shutil.rmtree(folder)
        folder.mkdir()
        graphs = make_graphs(parts, effort, settings, cases.held_out)
        package = checked(folder, assemble(folder, contents, graphs), cases, settings)
        return Passed(package, graphs, notes)

    for effort in hopeful:
        try:
            return attempt(effort)
        except Exception as error:  # Even a fault of the search leaves plainer graphs to try.
            check_interrupted()
            if isinstance(error.__cause__ or error, OSError):  # A full disk does not.
                raise
            why = error if isinstance(error, TilepassError) else f"Please report this: {error!r}"
            notes.append(f"The graphs tuned in {effort} were given up. {why}")
            if effort == "int16" and isinstance(error, FellShort):
                notes[-1] += " Integers do better with ten or more varied inputs."
            log.warning("%s", notes[-1])
    try:
        return attempt(last)
    except FellShort as error:
        raise CheckFailed(
            f"{error} Nothing was written. Lower --min-snr, move the borders with --from and --to, "
            "or find the cause with tilepass cut, bucket and emulate."
        ) from error


def _efforts(parts: Sequence[NpuPart], settings: Settings) -> list[Effort]:
    if not (settings.search and searched_sizes(parts)):
        return ["untuned"]
    if settings.insists_on_integers:
        return ["int16"]
    # Integers are chosen by their SNR in the emulator.
    may_quantise = settings.precision is None and settings.emulate
    return ["int16", "fp16", "untuned"] if may_quantise else ["fp16", "untuned"]
