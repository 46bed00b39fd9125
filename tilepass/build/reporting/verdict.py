"""What a package is worth in an app: its time against the original's, its limits, its memory."""

import math
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from statistics import median
from typing import TypeVar

import onnx
import psutil

from tilepass.build.checking.holding import seeded
from tilepass.build.drop_in.runner import DropInRunner
from tilepass.build.reporting.fallbacks import Example, LengthLimit, length_limits
from tilepass.checks.execute import repeatable, run_on_cpu
from tilepass.model.laying_out import lay_out
from tilepass.model.load import Model
from tilepass.model.runtime import Array, Feeds
from tilepass.model.types import TensorType, known_size
from tilepass.model.weights import self_contained
from tilepass.partition.cutting.cost import MS_PER_CALL, NS_PER_COPY, transfer_ms
from tilepass.runner import Call, Result, Runner
from tilepass.runner.executors import ModelFile, Run, in_process
from tilepass.runner.package import HostStep, Package
from tilepass.runner.reading import read_package
from tilepass.runner.sessions import on_cpu
from tilepass.stages import feeds_key
from tilepass.support import children
from tilepass.support.limits import COMPILE_SECONDS
from tilepass.targets.measurement import Runs

T = TypeVar("T")
# A phone's CPU is not this one, so a smaller gain may be none on a device.
LEAST_GAIN = 1.25
_THREADS = 1  # As in eval. On a busy computer, several threads mostly wait for each other.
_SECONDS = 3.0
_SHORTEST_AUDIO_SECONDS = 0.01  # A shorter output is no sound, but durations or the like.
_MOST_RUNS = 15
_WORTH_MEASURING_BYTES = 5_000_000  # A process of its own takes a second.


@dataclass(frozen=True, kw_only=True)
class StepTime:
    """One step's part of the package's time. ``transfer_ms`` is to the NPU and back, as assumed."""

    name: str
    host_ms: float
    npu_ms: float | None
    transfer_ms: float = 0.0
    cpu_ms: float | None = None  # Only an earlier release took it.

    @property
    def ms(self) -> float:
        return self.host_ms + self.transfer_ms + (self.npu_ms or 0.0)


@dataclass(frozen=True, kw_only=True)
class Verdict:
    """The whole model on one input. ``original`` and ``host`` are measured here.

    ``npu_ms`` is the simulator's, for ``windows`` runs that hold ``frames`` frames and keep
    ``kept_frames`` of them; None if it gave no time. Without a ``chip``, ``host`` is all steps.
    ``transfer_rate`` says what was assumed; an earlier release counted no transfers.
    ``first_ms`` is the time to a stream's first part. The NPU takes only the ``pinned`` shapes,
    and these ``switches``. ``recordings`` are a voice's samples, in float32.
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
    transfer_rate: str | None = None
    first_ms: float | None = None
    audio_seconds: float | None = None
    sample_rate: int | None = None
    limits: list[LengthLimit] = field(default_factory=list)
    pinned: dict[str, list[int]] = field(default_factory=dict)
    switches: dict[str, bool] = field(default_factory=dict)
    host_memory_bytes: int | None = None
    recordings: dict[str, bytes] = field(default_factory=dict)

    @property
    def original_ms(self) -> float:
        return median(self.original.warm)

    @property
    def host_ms(self) -> float:
        return sum(step.host_ms for step in self.steps)

    @property
    def transfer_ms(self) -> float:
        return sum(step.transfer_ms for step in self.steps)

    @property
    def package_ms(self) -> float | None:
        return None if self.npu_ms is None else self.host_ms + self.transfer_ms + self.npu_ms

    @property
    def gain(self) -> float | None:
        """The original's time over the package's."""
        return self.original_ms / self.package_ms if self.package_ms else None

    @property
    def pays(self) -> bool:
        return self.gain is not None and self.gain >= LEAST_GAIN


def weigh(folder: Path, original: Model, label: str, feeds: Feeds) -> Verdict:
    """Time ``original`` and the package in ``folder``, whose manifest holds its estimates."""
    values, package = dict(feeds), read_package(folder)

    def step_by_step() -> dict[str, Result]:
        results = {}
        for step in package.steps:
            result = runner.run_step(step, values)
            for name, array in result.outputs.items():
                values.setdefault(name, array)  # So each round repeats the first one's noise.
            results[step.name] = Result({}, result.calls)
        return results

    executor = _graphs_run_once if package.chips else in_process
    with Runner(folder, threads=_THREADS, executor=executor, guard=True) as runner:
        original_runs, rounds = _take_turns(original, feeds, step_by_step)

    def host_ms(result: Result) -> float:
        return 1000 * (result.host_seconds + (0 if runner.chip else result.npu_seconds))

    steps = [
        StepTime(
            name=name,
            host_ms=median(host_ms(results[name]) for results in rounds[1:]),
            npu_ms=result.estimated_npu_ms if runner.chip else 0.0,
            transfer_ms=sum(
                _trip_ms(folder, package, name, c.size) for c in result.calls if c.on_npu
            ),
        )
        for name, result in rounds[-1].items()
    ]
    host = Runs.of([sum(map(host_ms, results.values())) for results in rounds])
    run = Result(values, [call for result in rounds[-1].values() for call in result.calls])
    verdict = _verdict(folder, original, label, feeds, run, (original_runs, host), steps, {})
    speaks = verdict.audio_seconds and package.recipe
    return replace(
        verdict,
        first_ms=_first_ms(package, steps, run.calls),
        host_memory_bytes=_host_memory(folder, package, values),
        recordings=_recordings(folder, original, feeds, values) if speaks else {},
    )


def weigh_drop_in(path: Path, original: Model, label: str, feeds: Feeds) -> Verdict:
    """``path`` lies in the package that it was joined from. Its host's nodes have one time."""
    with DropInRunner(path, threads=_THREADS, guard=True) as runner:
        original_runs, results = _take_turns(original, feeds, lambda: runner.run(feeds))
    host = Runs.of([1000 * one.host_seconds for one in results])
    package, graphs = read_package(path.parent), runner.manifest.graphs
    steps = [StepTime(name="host", host_ms=median(host.warm), npu_ms=0.0)]
    for graph in graphs:
        trips = graph.windows * _trip_ms(path.parent, package, graph.step, graph.window)
        steps.append(
            StepTime(name=graph.step, host_ms=0.0, npu_ms=graph.estimated_ms, transfer_ms=trips)
        )
    longest, runs = {graph.step: graph.size for graph in graphs}, (original_runs, host)
    return _verdict(path.parent, original, label, feeds, results[-1], runs, steps, longest)


def _verdict(
    folder: Path,
    original: Model,
    label: str,
    feeds: Feeds,
    run: Result,
    runs: tuple[Runs, Runs],
    steps: list[StepTime],
    longest: Mapping[str, int],
) -> Verdict:
    windows, estimates = [call for call in run.calls if call.on_npu], [s.npu_ms for s in steps]
    frames = {s.name: sum(c.frames or 0 for c in run.calls if c.step == s.name) for s in steps}
    with Runner(folder, threads=_THREADS) as runner:
        package = runner.package
        rate = _sample_rate(package, original)
        audio = _waveform([run.outputs[name] for name in package.outputs])
        seconds = audio.size / rate if rate and audio is not None else None
        seconds = seconds if seconds and seconds >= _SHORTEST_AUDIO_SECONDS else None
        limits = list(length_limits(runner, original, Example(feeds, frames, seconds), longest))
    return Verdict(
        input=label,
        threads=_THREADS,
        original=runs[0],
        host=runs[1],
        chip=runner.chip,
        npu_ms=None if None in estimates else sum(filter(None, estimates), 0.0),
        windows=len(windows),
        frames=sum(call.size or 0 for call in windows),
        kept_frames=sum(call.frames or 0 for call in windows),
        steps=steps,
        transfer_rate=f"{MS_PER_CALL:g} ms a call and {NS_PER_COPY:g} ns a number",
        audio_seconds=seconds,
        sample_rate=rate,
        limits=limits,
        pinned=package.pinned.shapes if package.pinned else {},
        switches=package.pinned.switches if package.pinned else {},
    )


def _graphs_run_once(file: ModelFile) -> Run:
    """An NPU's graphs can be slow on a CPU, and their time here is no part of the package's."""
    run, known = in_process(file), dict[str, dict[str, Array]]()

    def remembered(feeds: Feeds) -> dict[str, Array]:
        if (key := feeds_key(feeds)) not in known:
            known[key] = run(feeds)
        return known[key]

    return remembered if file.graph else run


def _take_turns(original: Model, feeds: Feeds, run: Callable[[], T]) -> tuple[Runs, list[T]]:
    """The original's times, and what ``run`` gave. In turns, a busy spell slows both alike."""
    times, results, deadline = [], list[T](), math.inf
    with children.workspace() as workspace:
        file = lay_out(Model(self_contained(original)), workspace / "original.onnx").path
        session = on_cpu(file, _THREADS)
        while len(results) < 2 or (len(results) <= _MOST_RUNS and time.monotonic() < deadline):
            start = time.perf_counter()
            session(feeds)
            times.append(1000 * (time.perf_counter() - start))
            results.append(run())
            deadline = min(deadline, time.monotonic() + _SECONDS)
    return Runs.of(times), results


def _trip_ms(folder: Path, package: Package, step: str, size: int | None) -> float:
    """Of one call of that graph. All that it reads and gives crosses, padding and taps included."""
    if not package.chips:
        return 0.0
    graphs = next(one.graphs for one in package.npu_steps if one.name == step)
    path = folder / next(graph.shipped for graph in graphs if graph.size == size)
    graph = onnx.load(path, load_external_data=False).graph
    crossing = (TensorType.of(value).shape or () for value in (*graph.input, *graph.output))
    return transfer_ms(sum(map(known_size, crossing)))


def _first_ms(package: Package, steps: Sequence[StepTime], calls: Sequence[Call]) -> float:
    """The steps before the stream, and one window's share of the others."""
    names = [step.name for step in steps]
    start = names.index(package.stream.step) if package.stream else len(steps)
    windows = sum(call.on_npu and call.step in names[start : start + 1] for call in calls) or 1
    return sum(step.ms for step in steps[:start]) + sum(step.ms for step in steps[start:]) / windows


def _sample_rate(package: Package, original: Model) -> int | None:
    """As a recipe gives it, or the model's own metadata."""
    stated = {entry.key: entry.value for entry in original.proto.metadata_props}
    stated |= package.recipe.data if package.recipe else {}
    rate = str(stated.get("sample_rate") or stated.get("sampling_rate"))
    return int(rate) or None if rate.isdecimal() else None


def _waveform(arrays: Sequence[Array]) -> Array | None:
    """The longest of those that have floats along one axis alone."""
    flat = (a for a in arrays if a.dtype.kind == "f" and a.size == max(a.shape, default=0) > 1)
    return max(flat, key=lambda array: array.size, default=None)


def _recordings(folder: Path, original: Model, feeds: Feeds, ours: Feeds) -> dict[str, bytes]:
    """Both draw the same noise, so that what differs is the package's doing."""
    (theirs,) = run_on_cpu(original, [feeds])
    if repeatable(original) is not original:
        with Runner(folder, executor=seeded(in_process), guard=True) as runner:
            ours = runner.run(feeds).outputs
    pair = {"Original": theirs, "Package": ours}
    waveforms = {key: _waveform([values[name] for name in theirs]) for key, values in pair.items()}
    return {key: one.astype("<f4").tobytes() for key, one in waveforms.items() if one is not None}


def _host_memory(folder: Path, package: Package, values: Feeds) -> int | None:
    models = [step.model for step in package.steps if isinstance(step, HostStep)]
    if sum(package.files[name].bytes for name in models) >= _WORTH_MEASURING_BYTES:
        with children.workspace() as workspace, suppress(children.ChildFailed):
            job = (_growth, folder.absolute(), values)
            return children.call_alone(*job, folder=workspace, seconds=COMPILE_SECONDS)
    return None


def _growth(folder: Path, values: Feeds) -> int:
    """Of a new process, once it has run the host's steps and holds them open."""
    before = psutil.Process().memory_info().rss
    with Runner(folder, threads=_THREADS) as runner:
        for step in runner.package.steps:
            if isinstance(step, HostStep):
                runner.run_step(step, values)
        return int(psutil.Process().memory_info().rss - before)
