"""Does a package pay? The whole model's time, as the original and as the package."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import median

from tilepass.build.drop_in.runner import DropInRunner
from tilepass.model.load import Model
from tilepass.model.runtime import Feeds
from tilepass.model.staging import stage
from tilepass.runner import Call, Result, Runner
from tilepass.runner.sessions import on_cpu
from tilepass.support import children
from tilepass.targets.measurement import Runs

# A projection leaves out the transfers to the NPU, so a smaller gain may be none on a device.
LEAST_GAIN = 1.25
_THREADS = 1  # As in eval. On a busy computer, several threads mostly wait for each other.
_SECONDS = 3.0
_SLOW_SECONDS = 0.05
_MOST_RUNS = 15


@dataclass(frozen=True, kw_only=True)
class StepTime:
    """One step's part of the package's time. ``cpu_ms`` is its time with nothing on the NPU."""

    name: str
    host_ms: float
    npu_ms: float | None
    cpu_ms: float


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
    steps: list[StepTime]

    @property
    def original_ms(self) -> float:
        return median(self.original.warm)

    @property
    def host_ms(self) -> float:
        return sum(step.host_ms for step in self.steps)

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

    def original_by_step(self) -> dict[str, float]:
        """The original's time, shared out as the steps' time is on the CPU."""
        whole = sum(step.cpu_ms for step in self.steps)
        return {step.name: self.original_ms * step.cpu_ms / whole for step in self.steps}


def weigh(folder: Path, original: Model, label: str, feeds: Feeds) -> Verdict:
    """Time ``original`` and the package in ``folder``, whose manifest holds its estimates."""
    with Runner(folder, "cpu", threads=_THREADS) as runner, children.workspace() as workspace:
        session = on_cpu(stage(original, workspace / "original.onnx").path, _THREADS)
        original_ms, rounds = _take_turns(partial(session, feeds), runner, feeds)
    chip = next(iter(runner.package.chips), None)
    host_ms = [
        {name: _ms(one.host_seconds if chip else _seconds(one)) for name, one in results.items()}
        for results in rounds
    ]
    steps = [
        StepTime(
            name=name,
            host_ms=median(times[name] for times in host_ms[1:]),
            npu_ms=result.estimated_npu_ms if chip else 0.0,
            cpu_ms=median(_without_padding(results[name]) for results in rounds[1:]),
        )
        for name, result in rounds[-1].items()
    ]
    windows = [call for result in rounds[-1].values() for call in result.calls if call.on_npu]
    host = Runs.of([sum(times.values()) for times in host_ms])
    return _verdict(label, Runs.of(original_ms), host, chip, windows, steps)


def weigh_drop_in(path: Path, original: Model, label: str, feeds: Feeds) -> Verdict:
    """The host's nodes are one session, so they have one time."""
    runner = DropInRunner(path, threads=_THREADS, guard=True)
    with runner, children.workspace() as workspace:
        session = on_cpu(stage(original, workspace / "original.onnx").path, _THREADS)
        original_ms, results, deadline = [], list[Result](), math.inf
        while _has_time(len(results), deadline):
            start = time.perf_counter()
            session(feeds)
            original_ms.append(_ms(time.perf_counter() - start))
            results.append(runner.run(feeds))
            deadline = min(deadline, time.monotonic() + _SECONDS)
    host = Runs.of([_ms(one.host_seconds) for one in results])
    windows = [call for call in results[-1].calls if call.on_npu]
    steps = [StepTime(name="host", host_ms=median(host.warm), npu_ms=0.0, cpu_ms=1.0)]
    steps += [
        StepTime(name=c.step, host_ms=0.0, npu_ms=c.estimated_ms, cpu_ms=0.0) for c in windows
    ]
    return _verdict(label, Runs.of(original_ms), host, runner.chip, windows, steps)


def _verdict(
    label: str,
    original: Runs,
    host: Runs,
    chip: str | None,
    windows: list[Call],
    steps: list[StepTime],
) -> Verdict:
    estimates = [step.npu_ms for step in steps]
    return Verdict(
        input=label,
        threads=_THREADS,
        original=original,
        host=host,
        chip=chip,
        npu_ms=None if None in estimates else sum(filter(None, estimates), 0.0),
        windows=len(windows),
        frames=sum(call.size or 0 for call in windows),
        kept_frames=sum(call.frames or 0 for call in windows),
        steps=steps,
    )


def _has_time(rounds: int, deadline: float) -> bool:
    return rounds < 2 or (rounds <= _MOST_RUNS and time.monotonic() < deadline)


def _take_turns(
    run_original: Callable[[], object], runner: Runner, feeds: Feeds
) -> tuple[list[float], list[dict[str, Result]]]:
    """The original's times, and each step's results. In turns, a busy spell slows both alike."""
    values, results = dict(feeds), dict[str, Result]()
    original_ms, rounds, deadline = [], list[dict[str, Result]](), math.inf
    while _has_time(len(rounds), deadline):
        start = time.perf_counter()
        run_original()
        original_ms.append(_ms(time.perf_counter() - start))
        for step in runner.package.steps:
            # An NPU's graphs can be slow on a CPU, and their time here is no part of the package's.
            is_slow = step.name in results and results[step.name].npu_seconds > _SLOW_SECONDS
            if not (is_slow and runner.package.chips):
                results[step.name] = runner.run_step(step, values)
            if not rounds:  # Later rounds take the same values, even where the model draws noise.
                values |= results[step.name].outputs
        rounds.append({name: Result({}, result.calls) for name, result in results.items()})
        deadline = min(deadline, time.monotonic() + _SECONDS)
    return original_ms, rounds


def _seconds(result: Result) -> float:
    return result.host_seconds + result.npu_seconds


def _without_padding(result: Result) -> float:
    """Its milliseconds, less the share of each window that was not kept."""
    return sum(
        _ms(call.seconds) * (call.frames / call.size if call.frames and call.size else 1)
        for call in result.calls
    )


def _ms(seconds: float) -> float:
    return seconds * 1000
