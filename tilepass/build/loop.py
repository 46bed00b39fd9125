"""The loop of a build. Each step takes the first candidate that passes its own gate, and the host
is the last candidate. Then the whole is checked, and a step that it blames goes on to its next.
"""

import logging
import shutil
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from tilepass.build.checking.cases import Cases, Reference, held_out_of, whole_cases
from tilepass.build.checking.checking import checked, linked
from tilepass.build.choosing import schedules
from tilepass.build.choosing.candidates import (
    Candidate,
    Dropped,
    Wanted,
    candidates,
    made_precise,
    size_groups,
)
from tilepass.build.choosing.gate import Admitted, Gate
from tilepass.build.choosing.graphs import on_disk
from tilepass.build.drop_in.manifest import DropIn
from tilepass.build.drop_in.sizing import room_for
from tilepass.build.importing import Imported
from tilepass.build.reporting.blame import lossy_in
from tilepass.build.reporting.unchecked import not_checked
from tilepass.build.request import Extras, Settings, Stretch
from tilepass.build.steps import Step, make_steps
from tilepass.build.trace import record
from tilepass.build.writing.assembly import Contents, assemble
from tilepass.runner.package import Package
from tilepass.support.errors import BadInput, OutsideFailure
from tilepass.support.progress import begin

log = logging.getLogger(__name__)
PARTITIONING, BUCKETING, PLANNING = "Partitioning", "Making buckets", "Planning and checking steps"
ASSEMBLING, CHECKING = "Assembling the package", "Checking the whole against the original"
LINKING = "Joining the drop-in, and checking it"
_MOST_CUTS = 6


@dataclass(frozen=True)
class Settled:
    """A package that has passed its checks, what the last of them ran on, and its drop-in."""

    package: Package
    contents: Contents
    cases: Cases
    reference: Reference
    drop_in: DropIn | None


class Loop:
    """``tried`` gathers all that was dropped, and ``on_host`` the nodes that a cut must leave."""

    def __init__(
        self,
        imported: Imported,
        stretches: Sequence[Stretch],
        settings: Settings,
        extras: Extras | None,
    ) -> None:
        self._imported, self._stretches = imported, stretches
        self._reference, self._extras = Reference.of(imported.original, settings), extras
        self._settings = settings.judging_choices() if self._reference.by_choice else settings
        self.tried: list[Dropped] = []
        self.on_host: dict[str, str] = {}
        self._cuts = 0
        self._cut()

    def run(self, folder: Path, spare: Path) -> Settled | Step:
        """The package in ``folder``, or else the step that has no candidate left.

        The graphs that were admitted wait in the folder ``spare``.
        """
        while True:
            waiting = [step for step in self._steps if step.name not in self._admitted]
            # The heaviest comes first, since its failure would make the others' work vain.
            step = max(waiting, key=lambda one: one.piece.work_share, default=None)
            if step is None:
                if settled := self._whole(folder):
                    return settled
            elif chosen := next(self._pending[step.name], None):
                self._judge(step, chosen, spare)
            elif not self._give_to_host(step):
                return step

    def _cut(self) -> None:
        imported, settings = self._imported, self._settings
        chip = settings.tightest if settings.chips else None
        begin(PARTITIONING)
        min_snr, heard = settings.min_snr if chip else None, self._reference.by_spectrum
        trace = record(
            imported.edited, self._stretches, imported.feeds, min_snr, self.on_host, heard
        )
        for piece in trace.pieces:
            if piece.is_minor and not settings.tightest.fp16:
                why = "It is too small for integers, and the chip has no fp16."
                trace = trace.with_on_host(piece.name, why)
        begin(BUCKETING)
        room = None
        if settings.drop_in:
            room = settings.room or room_for(imported.original, imported.feeds)
        self._trace, self._steps = make_steps(trace, self._stretches, room, chip)
        self._held_out, self._cuts = held_out_of(self._steps), self._cuts + 1
        self._admitted: dict[str, Admitted] = {}
        self._blamed: set[str] = set()
        self._pending = {step.name: self._candidates(step) for step in self._steps}
        begin(PLANNING)

    def _candidates(self, step: Step) -> Iterator[dict[int, Candidate]]:
        """The searches of all steps share the budget. The next is asked for after a drop."""
        settings = self._settings

        def groups(one: Step, budget: float) -> list[Wanted]:
            sizes = size_groups(one, settings)
            return [Wanted(one, own, settings, budget, self._held_out) for own in sizes]

        searches = sum(group.is_tuned for one in self._steps for group in groups(one, 0))
        for chosen in candidates(groups(step, settings.budget / max(searches, 1)), self._drop):
            yield chosen
            may_change = not (settings.tile or step.stretch.plans)
            is_inaccurate = self._last_dropped(step).snr_db is not None
            if may_change and is_inaccurate and (precise := made_precise(chosen, step)):
                yield precise

    def _last_dropped(self, step: Step) -> Dropped:
        return next(one for one in reversed(self.tried) if one.step == step.name)

    def _drop(self, dropped: Dropped) -> None:
        self.tried.append(dropped)
        log.warning("Step %s drops %s. %s", dropped.step, dropped.origin, dropped.why)

    def _judge(self, step: Step, chosen: Mapping[int, Candidate], spare: Path) -> None:
        gate = Gate(step, self._trace, self._reference, self._settings, self._held_out)
        match gate.judge(chosen):
            case Admitted() as admitted:
                self._admitted[step.name] = replace(
                    admitted, graphs=on_disk(admitted.graphs, spare)
                )
            case dropped:
                self._drop(dropped)

    def _give_to_host(self, step: Step) -> bool:
        """The nodes that the compiler refuses, or the step if it is an extra one, or else the extra
        steps whose noise it had to bear too. Last, what makes it less accurate than it must be.
        False if none of these is left.
        """
        last = self._last_dropped(step)
        extras = [one for one in self._steps if one.piece.is_extra]
        if dict(last.refused).keys() - self.on_host.keys() and self._cuts < _MOST_CUTS:
            self.on_host |= dict(last.refused)
            self._cut()
        elif step in extras:
            self._remove(step, last.why)
        elif extras and step.name in self._blamed:
            for extra in extras:
                self._remove(extra, last.why)
            self._pending[step.name] = self._candidates(step)
        else:
            own = [one for one in self.tried if one.step == step.name and one.snr_db and one.label]
            return bool(own) and self._keep_back(step, own[-1])
        return True

    def _keep_back(self, step: Step, dropped: Dropped) -> bool:
        """Cuts again without the layer that loses the accuracy, if there is one."""
        if self._cuts >= _MOST_CUTS or not dropped.label or self._settings.insists_on_integers:
            return False
        lossy, before = dict(lossy_in(step, dropped.label, self._settings.tightest)), self.on_host
        if lossy.keys() <= before.keys():
            return False
        try:
            self.on_host = before | lossy
            self._cut()
        except BadInput:  # Nothing is left for the NPU.
            self.on_host = before
            return False
        return True

    def _remove(self, step: Step, why: str) -> None:
        self._trace = self._trace.with_on_host(step.name, why)
        self._steps = [one for one in self._steps if one is not step]
        self._admitted.pop(step.name, None)

    def _whole(self, folder: Path) -> Settled | None:
        """Errors add up across steps. If this fails, the steps to blame are no longer admitted."""
        imported, steps, admitted = self._imported, self._steps, self._admitted
        shutil.rmtree(folder)
        folder.mkdir()
        begin(ASSEMBLING)
        contents = Contents(
            original=imported.original,
            pieces=self._trace.pieces,
            steps=steps,
            graphs={name: one.graphs for name, one in admitted.items()},
            settings=self._settings,
            extras=self._extras,
            pinned=imported.pinned,
            example=next(iter(imported.feeds.values())),
            defaults=imported.defaults,
        )
        cases = whole_cases(self._reference, self._trace, steps, self._held_out)
        beyond = (self._reference.case(*one) for one in imported.beyond.items())
        cases = replace(cases, cpu=[*cases.cpu, *beyond])
        reference = replace(self._reference, pieces={s.name: s.piece.original for s in steps})
        try:
            of_steps = [check for step in steps for check in admitted[step.name].checks]
            unchecked = list(not_checked(contents, admitted, cases, imported))
            package = replace(assemble(folder, contents), checks=of_steps, not_checked=unchecked)
            begin(CHECKING)
            check = partial(checked, folder, package, reference=reference, settings=self._settings)
            # A drop-in is emulated itself. Its package then is only to show which step is to blame.
            package, failed = check(Cases(cases.cpu, []) if self._settings.drop_in else cases)
            drop_in = None
            if self._settings.drop_in and not failed:
                begin(LINKING)
                drop_in, failed = linked(folder, package, contents, cases, reference)
                failed = failed and (check(cases)[1] or failed)
        except OutsideFailure as error:
            if isinstance(error.__cause__, OSError):  # No other plan mends a full disk.
                raise
            self._blame([s.name for s in steps if f"{s.name}." in str(error)], str(error))
            return None
        if failed:
            kept = failed.check.snr_db if failed.check.chip else None
            self._blame(failed.blamed, failed.fault or "", kept, failed.label)
            return None
        for graph in (graph for one in admitted.values() for graph in one.graphs):
            if graph.candidate.lesson:
                schedules.remember(self._settings, graph.candidate.lesson)
        return Settled(package, contents, cases, reference, drop_in)

    def _blame(
        self, names: Sequence[str], why: str, snr_db: float | None = None, label: str | None = None
    ) -> None:
        """If no step is named, the extra ones go first."""
        extras = [step.name for step in self._steps if step.piece.is_extra]
        for name in names or extras or list(self._admitted):
            origin = self._admitted.pop(name).origin
            self._blamed.add(name)
            self._drop(Dropped(name, origin, why, snr_db=snr_db, label=label))
        begin(PLANNING)
