"""The checks that a package must pass before it is written."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import partial
from pathlib import Path
from queue import SimpleQueue

from tilepass.build.assembly import write_manifest
from tilepass.build.cases import WHOLE, Case, Cases
from tilepass.build.examiner import Examined, Examiner
from tilepass.build.request import Settings
from tilepass.checks.compare import SNR_LIMIT_DB
from tilepass.checks.verification import MIN_SNR_DB
from tilepass.runner.package import Check, HostStep, NpuStep, Package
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
    for chip in package.chips if settings.emulate else ():
        examiner = partial(Examiner, folder, cases, chip, settings.min_snr)
        findings += _emulated(package.npu_steps, cases, examiner, chip)
    return replace(package, checks=[one.check for one in findings])


def _emulated(
    steps: Sequence[NpuStep], cases: Cases, new_examiner: Callable[[], Examiner], chip: str
) -> list[Examined]:
    """A window that ran in float passes whatever the NPU's graph does, so it proves nothing."""
    in_integers = {step.name for step in steps if any(one.integer_model for one in step.graphs)}
    louder = [case for case in cases.louder if case.scope in in_integers]
    findings = _passed(cases.emulator + louder, new_examiner)
    louder_inputs = {case.input for case in louder}
    ordinary = [one for one in findings if one.check.input not in louder_inputs]
    # A graph whose only window was a short one that fell back gets a full one.
    unproven = _unproven(steps, ordinary)
    full = [case for case in cases.cpu if (case.scope, case.frames) in unproven]
    tried = {(case.scope, case.frames) for case in cases.emulator}
    further = _passed([c for c in full if (c.scope, c.frames) not in tried], new_examiner)
    for step in steps:
        if (share := _share_in_float(step, ordinary + further)) > _MOST_IN_FLOAT:
            raise FellShort(
                f"On ordinary inputs, {share:.0%} of the frames of step {step.name!r} leave the "
                f"range that its graphs hold in the emulator for {chip}, and would run on the CPU.",
                [step.name],
            )
    if unproven := _unproven(steps, ordinary + further):
        name, size = unproven[0]
        raise FellShort(
            f"The graph of step {name!r} for {size} frames gave no result in the emulator for "
            f"{chip} that could be checked: it was constant, or out of range.",
            [name],
        )
    return findings + further


def _unproven(steps: Sequence[NpuStep], findings: Sequence[Examined]) -> list[tuple[str, int]]:
    """The step and the size of each graph that gave no window itself."""
    proven = {(call.step, call.size) for one in findings for call in one.windows if call.on_npu}
    graphs = ((step.name, graph.size) for step in steps for graph in step.graphs)
    return [graph for graph in graphs if graph not in proven]


def _share_in_float(step: NpuStep, findings: Sequence[Examined]) -> float:
    """Of the frames that a graph was run for."""
    windows = [c for one in findings for c in one.windows if c.step == step.name and c.size]
    in_float = sum(call.frames or 0 for call in windows if call.fallback)
    return in_float / max(sum(call.frames or 0 for call in windows), 1)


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


def _passed(cases: Sequence[Case], new_examiner: Callable[[], Examiner]) -> list[Examined]:
    """With an examiner for each core, since the emulator uses only one."""
    if not cases:
        return []
    affordable = int(children.memory_limit() / _BYTES_FOR_A_RUNNER)
    count = min(children.cores(), max(affordable, 1), _MOST_RUNNERS, len(cases))
    idle: SimpleQueue[Examiner] = SimpleQueue()

    def examine(case: Case) -> Examined | None:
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
