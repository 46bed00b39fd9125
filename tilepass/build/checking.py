"""Runs a draft of the package as an app would, and compares it with the original."""

from collections import Counter
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from queue import SimpleQueue

from tilepass.build.assembly import write_manifest
from tilepass.build.cases import WHOLE, Case, Cases
from tilepass.build.request import Settings
from tilepass.build.running import isolated
from tilepass.checks.execute import repeatable
from tilepass.checks.judge import Blind, Gate, judge, recorded
from tilepass.checks.verification import MIN_SNR_DB
from tilepass.model.load import load
from tilepass.model.staging import stage as lay_out
from tilepass.runner.executors import Executor, ModelFile, Run
from tilepass.runner.package import Check, HostStep, NpuStep, Package
from tilepass.runner.results import Array, Call, Feeds
from tilepass.runner.runner import Runner
from tilepass.runner.windows import TooLong
from tilepass.stages import feeds_key, stage
from tilepass.support import children
from tilepass.support.errors import CheckFailed
from tilepass.targets.htp.compiler import compiler_version

# In fp32 only the order of sums differs, which a model that ends in exp() still magnifies.
MIN_CPU_SNR_DB = 60.0
_MOST_IN_FLOAT = 0.25  # Of the frames. A very short input may rightly leave the range.
_MOST_RUNNERS = 4
_BYTES_FOR_A_RUNNER = 4e9


class FellShort(CheckFailed):
    """A package fell short. ``step`` names the NPU step at fault, if one is known."""

    def __init__(self, why: str, step: str | None = None) -> None:
        super().__init__(why)
        self.step = step


@dataclass(frozen=True)
class _Outcome:
    """The check of one case, and the call that gave each window's result."""

    check: Check
    passed: bool
    windows: list[Call]


def checked(folder: Path, package: Package, cases: Cases, settings: Settings) -> Package:
    """``package`` with the checks that it passed, and its host's fusions off if they cost bits.

    Its files are in ``folder``. Raises FellShort at the first check that fails.
    """
    least = max(MIN_CPU_SNR_DB, settings.min_snr)
    write_manifest(folder, package)
    if not (settings.optimize_host and _fusions_are_harmless(folder, package, cases, least)):
        steps = [
            replace(s, optimize=False) if isinstance(s, HostStep) else s for s in package.steps
        ]
        package = replace(package, steps=steps)
        write_manifest(folder, package)
    outcomes = _passed(folder, cases.cpu, None, least)
    in_integers = {
        step.name for step in package.npu_steps if any(g.integer_model for g in step.graphs)
    }
    louder = [case for case in cases.louder if case.scope in in_integers]
    louder_inputs = {case.input for case in louder}
    for chip in package.chips if settings.emulate else ():
        emulated = _passed(folder, cases.emulator + louder, chip, settings.min_snr)
        ordinary = [one for one in emulated if one.check.input not in louder_inputs]
        for step in package.npu_steps:
            _require_npu(step, [call for one in ordinary for call in one.windows], chip)
        outcomes += emulated
    return replace(package, checks=[one.check for one in outcomes])


def _fusions_are_harmless(folder: Path, package: Package, cases: Cases, least: float) -> bool:
    """If so, the checks find these runs cached. If not, the shortest mostly shows it."""
    if not any(isinstance(step, HostStep) for step in package.steps):
        return True
    whole = [case for case in cases.cpu if case.scope == WHOLE]
    whole.sort(key=lambda case: sum(array.size for array in case.feeds.values()))
    with _open(folder, None) as runner:
        outcomes = (_outcome(runner, case, least) for case in whole)
        return all(one.check.snr_db >= MIN_SNR_DB for one in outcomes if one)


def _passed(folder: Path, cases: Sequence[Case], chip: str | None, least: float) -> list[_Outcome]:
    """In the emulator for ``chip``, or else on the CPU, with a runner for each core."""
    affordable = int(children.memory_limit() / _BYTES_FOR_A_RUNNER)
    count = max(min(children.cores(), affordable, _MOST_RUNNERS, len(cases)), 1)
    idle: SimpleQueue[Runner] = SimpleQueue()

    def run(case: Case) -> _Outcome | None:
        runner = idle.get()
        try:
            outcome = _outcome(runner, case, least)
        finally:
            idle.put(runner)
        if outcome and not outcome.passed:
            raise FellShort(
                f"On {case.input}, the package keeps {outcome.check.snr_db:.1f} dB "
                f"{_place(chip)}, and {least:g} are needed.",
                None if case.scope == WHOLE else case.scope,
            )
        return outcome

    with ExitStack() as stack:
        for _ in range(count):
            idle.put(stack.enter_context(_open(folder, chip)))
        pool = stack.enter_context(children.pool(count))
        return [outcome for outcome in pool.map(run, cases) if outcome]


def _require_npu(step: NpuStep, windows: Sequence[Call], chip: str) -> None:
    """A window that ran in float passes whatever the NPU's graph does, so it proves nothing."""
    own = [call for call in windows if call.step == step.name]
    in_float = sum(call.frames or 0 for call in own if call.fallback)
    share = in_float / max(sum(call.frames or 0 for call in own), 1)
    if share > _MOST_IN_FLOAT:
        raise FellShort(
            f"On ordinary inputs, {share:.0%} of the frames of step {step.name!r} leave the range "
            f"that its graphs hold {_place(chip)}, and would run on the CPU.",
            step.name,
        )
    proven = {call.size for call in own if call.on_npu}
    if unproven := [graph.size for graph in step.graphs if graph.size not in proven]:
        raise FellShort(
            f"The graph of step {step.name!r} for {unproven[0]} frames gave no result "
            f"{_place(chip)} that could be checked: its values were constant, or out of range.",
            step.name,
        )


def _outcome(runner: Runner, case: Case, least: float) -> _Outcome | None:
    """None for a made-up case that shows nothing, or that the package refuses as too long."""
    chip = runner.chip if runner.on == "emulator" else None
    subject = (case.scope, case.input, case.reference.key, feeds_key(case.feeds))
    key = ("check", chip, _contents(runner.package, chip), subject, least)
    work = partial(_judged, runner, case, chip, least)
    try:
        return stage(f"Checking {case.input} {_place(chip)}", key, _Outcome, work)
    except Blind as error:
        if case.is_given:
            raise CheckFailed(f"On {case.input}, a check could not fail: {error}.") from error
    except TooLong:
        if case.is_given:
            raise
    return None


def _contents(package: Package, chip: str | None) -> list[object]:
    """All that a result depends on. Another chip or a recipe's data changes none of it."""
    folders = ("host", "npu", chip)
    files = {name: f.sha256 for name, f in package.files.items() if name.split("/")[0] in folders}
    steps = [
        replace(step, graphs=[replace(graph, compiled={}) for graph in step.graphs])
        if isinstance(step, NpuStep)
        else step
        for step in package.steps
    ]
    return [files, repr(steps), repr(package.stream), chip and compiler_version()]


def _judged(runner: Runner, case: Case, chip: str | None, least: float) -> _Outcome:
    if case.scope == WHOLE:
        result = runner.run(case.feeds)
    else:
        step = next(step for step in runner.package.steps if step.name == case.scope)
        result = runner.run_step(step, case.feeds)
    # A model may have outputs that never vary, such as a mask.
    gate = Gate(least, may_be_blind=result.outputs.keys())
    judgement = judge(case.reference.run, recorded([result.outputs]), [case.feeds], gate)
    windows = [call for call in result.calls if call.frames]
    frames: Counter[str] = Counter()
    for call in windows:
        frames[call.step] += call.frames or 0
    check = Check(
        on="emulator" if chip else "cpu",
        chip=chip,
        scope=case.scope,
        input=case.input,
        frames=dict(frames),
        windows=len(windows),
        float_windows=result.float_windows,
        snr_db=round(judgement.snr_db, 2),
    )
    return _Outcome(check, judgement.passed, windows)


def _place(chip: str | None) -> str:
    return f"in the emulator for {chip}" if chip else "on the CPU"


def _open(folder: Path, chip: str | None) -> Runner:
    return Runner(folder, "emulator" if chip else "cpu", chip, executor=_seeded(isolated()))


def _seeded(inner: Executor) -> Executor:
    """The host's random ops draw the numbers that the reference drew, in every run."""

    def execute(file: ModelFile) -> Run:
        if file.graph is not None:
            return inner(file)
        model = load(file.path)
        seeded = repeatable(model)
        if seeded is model:
            return inner(file)

        def afresh(feeds: Feeds) -> dict[str, Array]:
            with children.workspace() as folder:
                path = lay_out(seeded, folder / file.path.name).path
                return inner(replace(file, path=path))(feeds)

        return afresh

    return execute
