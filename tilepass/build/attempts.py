"""Tries the fastest kind of graph first, and keeps the first package that passes its checks."""

import logging
import shutil
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from tilepass.build.assembly import Contents, assemble, write_manifest
from tilepass.build.cases import WHOLE, Cases
from tilepass.build.checking import run_checks
from tilepass.build.graphs import Effort, Shipped, make_graphs, searched_sizes
from tilepass.build.parts import MIN_CPU_SNR_DB, NpuPart
from tilepass.build.request import Settings
from tilepass.checks.verification import MIN_SNR_DB
from tilepass.runner.package import Check, HostStep, Package
from tilepass.support.errors import CheckFailed, TilepassError
from tilepass.support.interruption import check_interrupted

log = logging.getLogger(__name__)


class _TooNoisy(CheckFailed):
    """A check of the package fell short."""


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
        # The search may have bought its SNR with headroom, which only a louder input shows.
        unproven = effort == "int16" and any(graph.is_integer for graph in graphs)
        own = replace(cases, emulator=cases.emulator + cases.louder) if unproven else cases
        package = _checked(folder, assemble(folder, contents, graphs), own, settings)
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
            if effort == "int16" and isinstance(error, _TooNoisy):
                notes[-1] += " Integers do better with ten or more varied inputs."
            log.warning("%s", notes[-1])
    try:
        return attempt(last)
    except _TooNoisy as error:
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


def _checked(folder: Path, package: Package, cases: Cases, settings: Settings) -> Package:
    def on_cpu(package: Package) -> list[Check]:
        write_manifest(folder, package)
        return list(run_checks(folder, cases.cpu, "cpu"))

    package = package if settings.optimize_host else _without_fusions(package)
    checks = on_cpu(package)
    if any(check.scope == WHOLE and check.snr_db < MIN_SNR_DB for check in checks):
        package = _without_fusions(package)
        checks = on_cpu(package)
    for check in checks:
        _require(check, max(MIN_CPU_SNR_DB, settings.min_snr))
    for chip in package.chips if settings.emulate else ():
        for check in run_checks(folder, cases.emulator, "emulator", chip):
            _require(check, settings.min_snr)
            checks.append(check)
    return replace(package, checks=checks)


def _without_fusions(package: Package) -> Package:
    steps = [replace(s, optimize=False) if isinstance(s, HostStep) else s for s in package.steps]
    return replace(package, steps=steps)


def _require(check: Check, least: float) -> None:
    if check.snr_db >= least:
        return
    place = f"in the emulator for {check.chip}" if check.chip else "on the CPU"
    raise _TooNoisy(
        f"On {check.input}, the package keeps {check.snr_db:.1f} dB {place}, and {least:g} are "
        "needed."
    )
