"""Does a package pay? The whole model's time, as the original and as the package."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import Literal

from tilepass.model.load import Model
from tilepass.model.runtime import Feeds
from tilepass.model.staging import stage
from tilepass.runner import Result, Runner
from tilepass.runner.package import HostStep
from tilepass.runner.sessions import on_cpu
from tilepass.support import children
from tilepass.targets.measurement import Runs

# A projection leaves out the transfers to the NPU, so a smaller gain may be none on a device.
LEAST_GAIN = 1.25
_MOST_THREADS = 4  # A phone has no more big cores than this.
_SECONDS = 3.0
_MOST_RUNS = 15


@dataclass(frozen=True, kw_only=True)
class Verdict:
    """The whole model's times on one input. ``original`` and ``host`` are measured here.

    ``npu_ms`` is the simulator's, for ``windows`` runs that hold ``frames`` frames and keep
    ``kept_frames`` of them; None if it gave no time. Without a ``chip``, ``host`` is all steps.
    """

    input: str
    threads: int
    original: Runs
    host: Runs
    chip: str | None
    npu_ms: float | None
    windows: int
    frames: int
    kept_frames: int

    @property
    def source(self) -> Literal["projection", "cpu"]:
        return "projection" if self.chip else "cpu"

    @property
    def original_ms(self) -> float:
        return median(self.original.warm)

    @property
    def host_ms(self) -> float:
        return median(self.host.warm)

    @property
    def package_ms(self) -> float | None:
        return None if self.npu_ms is None else self.host_ms + self.npu_ms

    @property
    def gain(self) -> float | None:
        """The original's time over the package's."""
        return self.original_ms / self.package_ms if self.package_ms else None

    @property
    def pays(self) -> bool:
        return self.gain is not None and self.gain >= LEAST_GAIN


def weigh(folder: Path, original: Model, label: str, feeds: Feeds) -> Verdict:
    """Time ``original`` and the package in ``folder``, whose manifest holds its estimates."""
    threads = min(children.cores(), _MOST_THREADS)
    runner = Runner(folder, "cpu", threads=threads)
    chip = next(iter(runner.package.chips), None)
    values, on_npu = _run_steps(runner, feeds)
    windows = [call for call in on_npu.calls if call.on_npu]

    def host_seconds() -> float:
        if chip is None:
            return sum(call.seconds for call in runner.run(feeds).calls)
        # The NPU's graphs are slow on a CPU, so they run once, with their padding and trimming.
        steps = [step for step in runner.package.steps if isinstance(step, HostStep)]
        seconds = sum(runner.run_step(step, values).host_seconds for step in steps)
        return seconds + on_npu.host_seconds

    with children.workspace() as workspace:
        session = on_cpu(stage(original, workspace / "original.onnx").path, threads)

        def original_seconds() -> float:
            start = time.perf_counter()
            session(feeds)
            return time.perf_counter() - start

        as_original, as_host = _in_turns(original_seconds, host_seconds)
    return Verdict(
        input=label,
        threads=threads,
        original=as_original,
        host=as_host,
        chip=chip,
        npu_ms=on_npu.estimated_npu_ms if chip else 0.0,
        windows=len(windows),
        frames=sum(call.size or 0 for call in windows),
        kept_frames=sum(call.frames or 0 for call in windows),
    )


def _run_steps(runner: Runner, feeds: Feeds) -> tuple[Feeds, Result]:
    """Every value that passes between the steps, and the calls of the NPU's steps alone."""
    values, calls = dict(feeds), []
    for step in runner.package.steps:
        result = runner.run_step(step, values)
        values |= result.outputs
        if not isinstance(step, HostStep):
            calls += result.calls
    return values, Result({}, calls)


def _in_turns(*jobs: Callable[[], float]) -> list[Runs]:
    """Each job gives its seconds. They take turns, so that a busy spell slows them alike."""
    rounds = [[job() for job in jobs]]
    deadline = time.monotonic() + _SECONDS
    while len(rounds) == 1 or (len(rounds) <= _MOST_RUNS and time.monotonic() < deadline):
        rounds.append([job() for job in jobs])
    return [Runs.of([seconds * 1000 for seconds in times]) for times in zip(*rounds, strict=True)]
