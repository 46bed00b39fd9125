"""The gate of one step: its graphs must compile, pay, and be right given the original's values."""

from collections.abc import Container, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from tilepass.build.checking.cases import Case, Reference, louder, step_cases
from tilepass.build.checking.checking import examined, first_fault
from tilepass.build.checking.examiner import Examined
from tilepass.build.choosing.candidates import Candidate, Dropped
from tilepass.build.choosing.estimates import as_exported, estimate, timed
from tilepass.build.choosing.graphs import SizedGraph, graphs_of
from tilepass.build.choosing.pacing import why_it_loses
from tilepass.build.choosing.record import recorded
from tilepass.build.guard.fitting import Hole
from tilepass.build.reporting.blame import refused_in
from tilepass.build.request import Settings
from tilepass.build.steps import Step
from tilepass.build.trace import Trace
from tilepass.build.writing.assembly import write_draft
from tilepass.checks.compare import missed_db
from tilepass.passes.ops.rule import Refusal
from tilepass.planning.cost import is_trusted
from tilepass.runner.package import Check
from tilepass.support import children
from tilepass.support.errors import OutsideFailure

_MOST_IN_FLOAT = 0.25  # Of the frames. A very short input may rightly leave the range.
_LOUDER_UP_TO_FLOPS = 0.5e9  # The guard of a costlier graph has met such levels on the CPU.
_LEVEL = 1.05
_HOLE_DB, _WIDE_HOLE_DB = 3.0, 10.0  # Below the gate.


@dataclass(frozen=True)
class Admitted:
    """A step's graphs, the checks that they passed, and the holes that their guards still have."""

    origin: str
    graphs: list[SizedGraph]
    checks: list[Check]
    holes: list[Hole]


@dataclass(frozen=True)
class Gate:
    """Judges candidates for ``step``. ``held_out`` is the input that no calibration has seen."""

    step: Step
    trace: Trace
    reference: Reference
    settings: Settings
    held_out: str

    def judge(self, chosen: Mapping[int, Candidate]) -> Admitted | Dropped:
        first = next(iter(chosen.values()))
        precision = "int16" if any(one.plan.integers for one in chosen.values()) else "fp16"
        origin = f"{first.origin}, in {precision}" if self.settings.chips else first.origin
        dropped = partial(Dropped, self.step.name, origin)
        try:
            any_level = self.reference.over_vocabulary
            graphs, guards = graphs_of(self.step, chosen, self.trace, self.settings, any_level)
        except Refusal as refusal:
            return dropped(f"It does not fit: {refusal}.")
        except OutsideFailure as error:
            graphs, _ = graphs_of(self.step, chosen, self.trace, Settings(chips=[]))
            return dropped(*self._refusal(graphs, error))
        graphs, known = self._with_record(graphs)
        graphs = timed(graphs, self.settings.chips)
        if any(one.status == "failed" for graph in graphs for one in graph.estimates.values()):
            return dropped(*self._refusal(graphs, None))
        holes = [hole for guard in guards for hole in guard.holes]
        if why := next(self._objections(graphs), None):
            return dropped(why)
        may_give_way = graphs[0].is_integer and not self.settings.insists_on_integers
        least = self.settings.min_snr - (_HOLE_DB if may_give_way else _WIDE_HOLE_DB)
        if hole := next((one for one in holes if one.snr_db < least), None):
            why = f"On {hole.kind} it keeps {hole.snr_db:.0f} dB, and no guard can tell."
            return dropped(why, snr_db=hole.snr_db)
        hardest = next((guard.hardest for guard in guards if guard.hardest), None)
        try:
            with children.workspace() as folder:
                write_draft(folder, self.step, graphs, self.trace, self.settings)
                findings, why = self._examined(folder, graphs, hardest, known)
        except OutsideFailure as error:
            return dropped(*self._refusal(graphs, error))
        if failed := first_fault(findings):
            kept = failed.check.snr_db if failed.check.chip else None
            return dropped(failed.fault or "", snr_db=kept, label=failed.label)
        if why:
            return dropped(why)
        needed = self.settings.needed_db(max(graph.candidate.margin_db for graph in graphs))
        if short := next((one for one in self._telling(findings) if one.snr_db < needed), None):
            why = f"On {short.input} it keeps {missed_db(short.snr_db)} in the emulator"
            return dropped(
                f"{why}, and {needed:g} are needed with its margin.", snr_db=short.snr_db
            )
        checks = [*(one.check for one in findings), *(c for own in known.values() for c in own)]
        return Admitted(origin, graphs, checks, holes)

    def _with_record(
        self, graphs: Sequence[SizedGraph]
    ) -> tuple[list[SizedGraph], dict[int, list[Check]]]:
        """The graphs with their recorded times, and the checks of those that need no emulation.

        The smallest is always emulated here, on the user's own inputs.
        """
        settings, found, known = self.settings, [], {}
        for graph in graphs:
            needed = settings.needed_db(graph.candidate.margin_db)
            by_chip = {} if settings.fresh else recorded(graph.model, settings.chips, needed)
            found.append(replace(graph, estimates={n: one.estimate for n, one in by_chip.items()}))
            if by_chip and settings.emulate and graph is not graphs[0]:
                known[graph.size] = [check for one in by_chip.values() for check in one.checks]
        return found, known

    def _objections(self, graphs: Sequence[SizedGraph]) -> Iterator[str]:
        """What speaks against graphs before they have run. Each is timed with its taps."""
        if not self.settings.chips:
            return
        step, chip, first = self.step, self.settings.tightest, graphs[0]
        ours = first.estimates[chip.name]
        usual = graphs[(len(graphs) - 1) // 2]
        usual_ms = usual.estimates[chip.name].ms
        if step.piece.is_minor and (why := why_it_loses(step.bucket(usual.size), usual_ms)):
            yield why
        for graph in graphs:
            ms, rival = graph.estimates[chip.name].ms, graph.candidate.rival_ms
            if ms and rival and ms >= rival:
                yield f"With its guard's taps it takes {ms:.3g} ms, against {rival:.3g} in fp16."
        is_asked = self.settings.like or self.settings.insists_on_integers
        exported = as_exported(step, chip) if first.candidate.is_reused and not is_asked else None
        if (
            exported
            and is_trusted(exported, ours)
            and (ours.ms or 0) > _LEVEL * (exported.ms or 1e9)
        ):
            yield f"It takes {ours.ms:.3g} ms, and the piece as exported {exported.ms:.3g}."

    def _examined(
        self, folder: Path, graphs: Sequence[SizedGraph], hardest: str | None, known: Container[int]
    ) -> tuple[list[Examined], str | None]:
        """The findings up to the first fault, and what else they show to be wrong."""
        step, settings = self.step, self.settings
        cases = step_cases(step, self.reference, self.trace, self.held_out, hardest)

        def run(some: Sequence[Case], chip: str | None) -> list[Examined]:
            groups = [[c for c in some if step.size_for(c.frames or 1) == n] for n in step.sizes]
            return examined(folder, groups, self.reference, chip, settings.min_snr)

        findings = run(cases.cpu, None)
        sizes = [size for size in step.sizes if size not in known]
        emulated = [case for case in cases.emulator if step.size_for(case.frames or 1) in sizes]
        if graphs[0].is_integer and step.flops(step.sizes[0]) <= _LOUDER_UP_TO_FLOPS:
            emulated.append(louder(step, self.held_out))
        for chip in (chip.name for chip in settings.chips if settings.emulate):
            if first_fault(findings):
                break
            own = run(emulated, chip)
            # A graph whose only window was a short one that fell back gets a full one.
            not_run = set(_sizes_not_run(sizes, own)) - {case.frames for case in emulated}
            if not first_fault(own):
                own += run([case for case in cases.cpu if case.frames in not_run], chip)
            findings += own
            if not first_fault(own) and (why := next(self._doubts(own, sizes, chip), None)):
                return findings, why
        return findings, None

    def _doubts(
        self, findings: Sequence[Examined], sizes: Sequence[int], chip: str
    ) -> Iterator[str]:
        """A window that ran in float passes whatever the NPU's graph does, so it proves nothing."""
        name, ordinary = self.step.name, [one for one in findings if not one.leaves_range]
        windows = [call for one in ordinary for call in one.windows if call.size]
        in_float = sum(call.frames or 0 for call in windows if call.fallback)
        if (share := in_float / max(sum(call.frames or 0 for call in windows), 1)) > _MOST_IN_FLOAT:
            yield (
                f"On ordinary inputs, {share:.0%} of the frames of step {name!r} leave the range "
                f"that its graphs hold in the emulator for {chip}, and would run on the CPU."
            )
        for size in _sizes_not_run(sizes, findings):
            yield (
                f"The graph of step {name!r} for {size} frames gave no result in the emulator for "
                f"{chip} that could be checked: it was constant, or out of range."
            )

    def _telling(self, findings: Sequence[Examined]) -> Iterator[Check]:
        """The checks of which a margin is asked: a short excerpt need only pass."""
        fewest = min(self.step.frames[self.held_out], self.step.sizes[0])
        for one in findings:
            is_long = max(one.check.frames.values(), default=0) >= fewest
            if one.check.chip and one.label == self.held_out and is_long and not one.leaves_range:
                yield one.check

    def _refusal(
        self, graphs: Sequence[SizedGraph], error: OutsideFailure | None
    ) -> tuple[str, tuple[tuple[str, str], ...]]:
        """Why the compiler fails, and the piece's own values whose nodes it names."""
        if error and isinstance(error.__cause__, OSError):  # No other plan mends a full disk.
            raise error
        for graph in graphs:
            for chip in self.settings.chips:
                if (found := estimate(graph, chip, both_chips=True)).status == "failed":
                    why = f"It does not compile for the {chip}: {found.reason}."
                    return why, tuple(refused_in(self.step, graph, found.reason or ""))
        return str(error), ()


def _sizes_not_run(sizes: Sequence[int], findings: Sequence[Examined]) -> list[int]:
    """The sizes that gave no window themselves."""
    ordinary = (one for one in findings if not one.leaves_range)
    proven = {call.size for one in ordinary for call in one.windows if call.on_npu}
    return [size for size in sizes if size not in proven]
