"""Runs a draft of the package on one case, as an app would, and compares it with the original."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from tilepass.build.checking.cases import WHOLE, Case, Reference
from tilepass.build.checking.holding import Holder, seeded
from tilepass.build.running import isolated, open_runner
from tilepass.checks.compare import missed_db
from tilepass.checks.execute import Outputs
from tilepass.checks.judge import Blind, Gate, Judgement, judge, recorded, spare_db
from tilepass.checks.points import describe, figures, held_values, holds
from tilepass.runner.package import Check, HostStep, NpuStep, PointFigure
from tilepass.runner.results import Array, Call, Result
from tilepass.stages import stage
from tilepass.support.errors import CheckFailed


@dataclass(frozen=True)
class Examined:
    """The check of one case, and the call that gave each window's result.

    If it failed, ``fault`` says how, and ``blamed`` names the NPU steps that may be the cause.
    ``label`` and ``leaves_range`` are the case's.
    """

    check: Check
    windows: list[Call]
    label: str
    leaves_range: bool
    fault: str | None = None
    blamed: list[str] = field(default_factory=list)


class Examiner:
    """One runner of a package or a drop-in: in the emulator for ``chip``, or else on the CPU.

    Outputs must keep ``least`` dB, given the original's durations and pitch. In the emulator and
    from end to end, those that the reference judges by their spectrum need keep only that.
    """

    def __init__(self, folder: Path, reference: Reference, chip: str | None, least: float) -> None:
        self._reference, self._chip, self._least = reference, chip, least
        self._by_spectrum = reference.by_spectrum if chip else []
        self._over_vocabulary = reference.over_vocabulary if chip else []
        self._place = f"in the emulator for {chip}" if chip else "on the CPU"
        self._holder = Holder(reference.points)
        executor = self._holder.executor(seeded(isolated()))
        self._runner = open_runner(folder, "emulator" if chip else "cpu", chip, executor=executor)

    def close(self) -> None:
        self._runner.close()

    def examine(self, case: Case) -> Examined | None:
        """None for a made-up case that shows nothing."""
        title = f"Checking {case.input} {self._place}"
        try:
            return stage(title, self._examine, case)
        except Blind as error:
            if case.is_given:
                raise CheckFailed(f"On {case.input}, a check could not fail: {error}.") from error
        return None

    def cache_key(self) -> list[object]:
        """All that a result depends on. Another chip or a recipe's data changes none of it."""
        package = self._runner.package
        idle = {"data", *package.chips} - {self._chip}
        files = {n: f.sha256 for n, f in package.files.items() if n.split("/")[0] not in idle}
        steps = [
            replace(step, graphs=[replace(graph, compiled={}) for graph in step.graphs])
            if isinstance(step, NpuStep)
            else step
            for step in package.steps
        ]
        judged_by = self._reference.points, self._reference.pieces, self._least, self._by_spectrum
        by_choice = self._reference.by_choice, self._over_vocabulary
        return [files, steps, package.stream, package.pinned, self._chip, judged_by, by_choice]

    def _examine(self, case: Case) -> Examined:
        runner, stages = self._runner, list[PointFigure]()
        (expected,) = case.reference.run([case.feeds])
        if case.scope == WHOLE:
            with self._holder.holding(expected) as own:
                result = runner.run(case.feeds)
            stages = figures(self._reference.points, [expected], [{**result.outputs, **own}])
            wanted = {name: expected[name] for name in runner.package.outputs}
        elif case.onwards:
            with self._holder.holding(expected):
                result = self._onwards(case)
            wanted = {n: expected[n] for n in runner.package.outputs if n in result.outputs}
        else:
            step = next(step for step in runner.package.steps if step.name == case.scope)
            result, wanted = runner.run_step(step, case.feeds), expected
        judgement = self._judge(wanted, result.outputs)
        windows = [call for call in result.calls if call.frames]
        frames: Counter[str] = Counter()
        for call in windows:
            frames[call.step] += call.frames or 0
        check = Check(
            on="emulator" if self._chip else "cpu",
            chip=self._chip,
            scope=case.scope,
            input=case.input,
            frames=dict(frames),
            windows=len(windows),
            float_windows=result.float_windows,
            snr_db=round(judgement.snr_db, 2),
        ).with_figures(stages)
        failed = next((figure for figure in stages if not self._holds(figure)), None)
        waived = self._by_spectrum if case.scope == WHOLE else []
        if failed:
            fault = (
                f"{describe(failed)} {self._place}: {failed.value!r} keeps {failed.snr_db:.1f} dB"
            )
        elif set(judgement.failing).difference(waived):
            what = "the package" if case.scope == WHOLE else f"step {case.scope!r}"
            kept = missed_db(judgement.snr_db)
            fault = f"{what} keeps {kept} {self._place}, and {self._least:g} are needed"
        else:
            return Examined(check, windows, case.label, case.leaves_range)
        blamed = self._blame(case, expected, failed) if case.scope == WHOLE else [case.scope]
        return Examined(
            check, windows, case.label, case.leaves_range, f"On {case.input}, {fault}.", blamed
        )

    def _onwards(self, case: Case) -> Result:
        steps, made, calls = self._runner.package.steps, dict[str, Array](), list[Call]()
        for step in steps[[one.name for one in steps].index(case.scope) :]:
            result = self._runner.run_step(step, {**case.feeds, **made})
            made, calls = made | result.outputs, calls + result.calls
        return Result(made, calls)

    def _judge(self, expected: Outputs, actual: Outputs) -> Judgement:
        for name in self._over_vocabulary:
            if name in expected and expected[name].shape == actual[name].shape:
                common = np.nan_to_num(actual[name] - expected[name]).mean(-1, keepdims=True)
                actual = {**actual, name: actual[name] - common}
        # A model may have outputs that never vary, such as a mask.
        gate = Gate(self._least, may_be_blind=expected.keys())
        return judge(recorded([expected]), recorded([actual]), [None], gate)

    def _holds(self, figure: PointFigure) -> bool:
        """In fp32 a package has no excuse, even where nobody would hear the difference."""
        if figure.kind == "spectrum" and figure.value not in self._by_spectrum:
            return True  # Its SNR decides.
        if figure.kind == "choice" and not self._reference.by_choice:
            return True
        return holds(figure) if self._chip else figure.snr_db >= self._least

    def _blame(self, case: Case, expected: Outputs, failed: PointFigure | None) -> list[str]:
        """Of the NPU steps before the failure, those that fall short alone, or else the one that
        adds the most noise. Their windows are in the cache, so nothing is emulated again.
        """
        values, guilty, noises = dict(case.feeds), list[str](), dict[str, float]()
        steps = self._runner.package.steps
        if failed and failed.value in self._by_spectrum:
            failed = None  # It is an output, so the later steps show what each one's noise does.
        with self._holder.holding(expected) as own:
            for index, step in enumerate(steps):
                if failed and (failed.value in own or failed.value in values):
                    break
                outputs = self._runner.run_step(step, values).outputs
                if isinstance(step, NpuStep):
                    alone = 0.0
                    with suppress(Blind):
                        judged = self._judge(self._as_exported(step, values, expected), outputs)
                        guilty += [] if judged.passed else [step.name]
                        alone = 10 ** (-judged.snr_db / 10)
                    if failed:
                        noises[step.name] = max(noises.values(), default=0) + alone
                    else:
                        later = steps[index + 1 :]
                        noises[step.name] = self._noise_after(values | outputs, later, expected)
                values |= outputs
        added = dict(zip(noises, np.diff([0, *noises.values()]), strict=True))
        return guilty or [name for name in added if not added[name] < max(added.values())]

    def _as_exported(self, step: NpuStep, values: Outputs, expected: Outputs) -> Outputs:
        held = {name: expected[name] for name in held_values(self._reference.points)}
        return self._reference.pieces[step.name].run([{**values, **held}])[0]

    def _noise_after(
        self, values: Outputs, later: Sequence[HostStep | NpuStep], expected: Outputs
    ) -> float:
        """As a share of what the gate allows, if the ``later`` steps added none."""
        for step in later:
            if isinstance(step, NpuStep):
                values = values | self._as_exported(step, values, expected)
            else:
                values = values | self._runner.run_step(step, values).outputs
        wanted = {name: expected[name] for name in self._runner.package.outputs}
        return float(10 ** (-spare_db(wanted, values, self._least, self._by_spectrum) / 10))
