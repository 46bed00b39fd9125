"""The checks that a package must pass before it is written."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import partial
from pathlib import Path
from queue import SimpleQueue

from tilepass.build.assembly import write_manifest
from tilepass.build.cases import WHOLE, Case, Cases
from tilepass.build.examiner import Examiner, Finding, has_integers
from tilepass.build.request import Settings
from tilepass.checks.compare import SNR_LIMIT_DB
from tilepass.checks.verification import MIN_SNR_DB
from tilepass.runner.package import Check, HostStep, NpuStep, Package
from tilepass.runner.results import Call
from tilepass.support import children
from tilepass.support.errors import CheckFailed

# In fp32 only the order of sums differs, which a model that ends in exp() still magnifies.
MIN_CPU_SNR_DB = 60.0
_MOST_IN_FLOAT = 0.25  # Of the frames. A very short input may rightly leave the range.
_MOST_RUNNERS = 4
_BYTES_FOR_A_RUNNER = 4e9


class FellShort(CheckFailed):
    """A package fell short. ``steps`` names the NPU steps that may be the cause."""

    def __init__(self, why: str, steps: Sequence[str]) -> None:
        super().__init__(why)
        self.steps = steps
        self.step = steps[0] if len(steps) == 1 else None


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
    findings = _passed(cases.cpu, partial(Examiner, folder, cases, None, least))
    in_integers = {step.name for step in package.npu_steps if has_integers(step)}
    louder = [case for case in cases.louder if case.scope in in_integers]
    louder_inputs = {case.input for case in louder}
    for chip in package.chips if settings.emulate else ():
        examiner = partial(Examiner, folder, cases, chip, settings.min_snr)
        emulated = _passed(cases.emulator + louder, examiner)
        ordinary = [one for one in emulated if one.check.input not in louder_inputs]
        for step in package.npu_steps:
            _require_npu(step, [call for one in ordinary for call in one.windows], chip)
        findings += emulated
    return replace(package, checks=[one.check for one in findings])


def _fusions_are_harmless(folder: Path, package: Package, cases: Cases, least: float) -> bool:
    """If so, the checks find these runs cached. If not, the shortest mostly shows it."""
    if not any(isinstance(step, HostStep) for step in package.steps):
        return True
    whole = [case for case in cases.cpu if case.scope == WHOLE]
    whole.sort(key=lambda case: sum(array.size for array in case.feeds.values()))
    with closing(Examiner(folder, cases, None, least)) as examiner:
        return all(_is_close(one.check) for one in map(examiner.examine, whole) if one)


def _is_close(check: Check) -> bool:
    """A pitch must keep every bit, since the last one moves every later sample."""
    return check.snr_db >= MIN_SNR_DB and all(
        one.snr_db >= (SNR_LIMIT_DB if one.kind == "pitch" else MIN_SNR_DB) for one in check.stages
    )


def _passed(cases: Sequence[Case], new_examiner: Callable[[], Examiner]) -> list[Finding]:
    """With an examiner for each core, since the emulator uses only one."""
    affordable = int(children.memory_limit() / _BYTES_FOR_A_RUNNER)
    count = max(min(children.cores(), affordable, _MOST_RUNNERS, len(cases)), 1)
    idle: SimpleQueue[Examiner] = SimpleQueue()

    def examine(case: Case) -> Finding | None:
        examiner = idle.get()
        try:
            finding = examiner.examine(case)
        finally:
            idle.put(examiner)
        if finding and finding.fault:
            raise FellShort(finding.fault, finding.blamed)
        return finding

    with ExitStack() as stack:
        for _ in range(count):
            idle.put(stack.enter_context(closing(new_examiner())))
        pool = stack.enter_context(children.pool(count))
        return [finding for finding in pool.map(examine, cases) if finding]


def _require_npu(step: NpuStep, windows: Sequence[Call], chip: str) -> None:
    """A window that ran in float passes whatever the NPU's graph does, so it proves nothing."""
    own = [call for call in windows if call.step == step.name and call.size]
    in_float = sum(call.frames or 0 for call in own if call.fallback)
    share = in_float / max(sum(call.frames or 0 for call in own), 1)
    if share > _MOST_IN_FLOAT:
        raise FellShort(
            f"On ordinary inputs, {share:.0%} of the frames of step {step.name!r} leave the range "
            f"that its graphs hold in the emulator for {chip}, and would run on the CPU.",
            [step.name],
        )
    proven = {call.size for call in own if call.on_npu}
    if unproven := [graph.size for graph in step.graphs if graph.size not in proven]:
        raise FellShort(
            f"The graph of step {step.name!r} for {unproven[0]} frames gave no result "
            f"in the emulator for {chip} that could be checked: it was constant, or out of range.",
            [step.name],
        )
