"""Where a corpus's NPU graphs run, and where their times come from."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import partial

from tilepass.build.running import isolated
from tilepass.build.shipped_graphs import of_package
from tilepass.model.runtime import Array, Feeds
from tilepass.runner import Call, Runner
from tilepass.runner.executors import ModelFile, Run
from tilepass.runner.package import NpuStep, StaticGraph
from tilepass.speech.projection import Projection, PublishedTimes, project, remaining_time
from tilepass.stages import feeds_key
from tilepass.support.errors import BadInput, OutsideFailure
from tilepass.targets.hub.device import DeviceRun
from tilepass.targets.hub.request import Request
from tilepass.targets.measurement import Measurement, Source

Outputs = dict[str, Array]
Send = Callable[[list[Request]], tuple[list[DeviceRun], dict[str, str]]]


class Measured:
    """A place whose graphs are timed where they run: on this computer's CPU, or on its NPU.

    ``execute`` is the runner's executor. Each other place changes how a graph runs, or its time.
    """

    projection: Projection | None = None

    def __init__(self, source: Source) -> None:
        self.source, self._open = source, isolated()

    def execute(self, model: ModelFile) -> Run:
        run = self._open(model)
        if model.step is None or model.graph is None:
            return run
        return partial(self.run_graph, model.step, model.graph, run)

    def run_graph(self, step: NpuStep, graph: StaticGraph, run: Run, feeds: Feeds) -> Outputs:
        return run(feeds)

    def has(self, step: str) -> bool:
        """Whether the graphs of that step count as the NPU's. All other time is the host's."""
        return True

    def npu_ms(self, call: Call) -> float | None:
        return 1000 * call.seconds

    def why_untimed(self, call: Call) -> str:
        return f"the package holds no estimate for {call.step} at {call.size} frames"

    def next_phrase(self) -> None:
        """What was kept for the last phrase's repeats may go."""

    def notes(self, published: PublishedTimes | None) -> Iterable[str]:
        return ()


class Estimated(Measured):
    """A place with the simulator's times. A repeat times the host, so it runs no graph again."""

    def __init__(self, source: Source = "estimate") -> None:
        super().__init__(source)
        self._known: dict[tuple[str, str], Outputs] = {}

    def run_graph(self, step: NpuStep, graph: StaticGraph, run: Run, feeds: Feeds) -> Outputs:
        if not self.has(step.name):
            return run(feeds)
        if (key := (graph.shipped, feeds_key(feeds))) not in self._known:
            self._known[key] = run(feeds)
        return self._known[key]

    def npu_ms(self, call: Call) -> float | None:
        return call.estimated_ms

    def next_phrase(self) -> None:
        self._known.clear()


class Projected(Estimated):
    """A place with published times, sped up. Other steps count as the host's."""

    def __init__(
        self, times: PublishedTimes, speed_up: float, share: float, steps: Iterable[NpuStep]
    ) -> None:
        super().__init__("projection")
        self._times, self._left = times, remaining_time(speed_up, share)
        self.projection = project(times, speed_up, share)
        sizes = {graph.size for step in steps if step.name == times.step for graph in step.graphs}
        if not sizes:
            raise BadInput(f"This package has no step {times.step!r}, so use another --on.")
        if unknown := sizes - times.ms_per_frame.keys():
            raise BadInput(
                f"No time has been published for {min(unknown)} frames. Build the package with "
                f"--sizes from {','.join(map(str, times.ms_per_frame))}, or use another --on."
            )

    def has(self, step: str) -> bool:
        return step == self._times.step

    def npu_ms(self, call: Call) -> float | None:
        assert call.size
        return self._times.ms_per_frame[call.size] * call.size * self._left

    def notes(self, published: PublishedTimes | None) -> Iterable[str]:
        yield f"Only the {self._times.step} has published times. All else is timed as the host's."
        yield self._times.warning


class OnHub(Measured):
    """A device of AI Hub. A graph's windows, from the whole corpus, make one request."""

    def __init__(self) -> None:
        super().__init__("device")
        self._wanted: dict[str, dict[str, Feeds]] = defaultdict(dict)
        self._known: dict[tuple[str, str], Outputs] = {}
        self._times: dict[tuple[str, int | None], Measurement] = {}
        self._is_prepared = False

    def prepare(self, runner: Runner, corpus: Callable[[], object], send: Send) -> dict[str, str]:
        """Step by step, since each reads what the device made of the last. Gives the set-up."""
        setup: dict[str, str] = {}
        for step in runner.package.npu_steps:
            self._wanted.clear()
            corpus()
            graphs = [graph for graph in step.graphs if graph.shipped in self._wanted]
            samples = {name: list(windows.values()) for name, windows in self._wanted.items()}
            runs, setup = send([of_package(runner, step, g, samples[g.shipped]) for g in graphs])
            for graph, run in zip(graphs, runs, strict=True):
                if run.measurement.status != "ok":
                    raise OutsideFailure(f"{run.measurement.name}: {run.measurement.reason}.")
                self._times[step.name, graph.size] = run.measurement
                keys = ((graph.shipped, key) for key in self._wanted[graph.shipped])
                self._known.update(zip(keys, run.outputs, strict=True))
        self._is_prepared = True
        return setup

    def run_graph(self, step: NpuStep, graph: StaticGraph, run: Run, feeds: Feeds) -> Outputs:
        if known := self._known.get((graph.shipped, key := feeds_key(feeds))):
            return known
        if self._is_prepared:
            raise OutsideFailure(
                f"The host gave {step.name} other inputs than the device was sent, so this "
                "model does not repeat itself. Use --on estimate."
            )
        self._wanted[graph.shipped][key] = feeds
        return run(feeds)

    def npu_ms(self, call: Call) -> float | None:
        return self._times[call.step, call.size].ms

    def why_untimed(self, call: Call) -> str:
        measurement = self._times[call.step, call.size]
        return f"{measurement.name}: {measurement.reason}"

    def notes(self, published: PublishedTimes | None) -> Iterable[str]:
        for one in (one for one in self._times.values() if one.off_npu_layers):
            yield f"⚠ {one.name}: {len(one.off_npu_layers)} layers LEFT THE NPU."
        if published:
            yield published.comparison
