"""Where a corpus's NPU graphs run, and where their times come from."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Any

from tilepass.build.running import PatientRunner
from tilepass.model.load import load
from tilepass.model.runtime import Array, Feeds
from tilepass.runner import Call
from tilepass.runner.package import NpuStep, StaticGraph
from tilepass.runner.runner import Run
from tilepass.stages import feeds_key
from tilepass.support.errors import OutsideFailure
from tilepass.targets.hub.device import DeviceRun
from tilepass.targets.hub.request import Request
from tilepass.targets.measurement import Measurement, Source

Outputs = dict[str, Array]
Send = Callable[[list[Request]], tuple[list[DeviceRun], dict[str, str]]]


class Measured(PatientRunner):
    """The graphs are timed where they run: on this computer's CPU, or on its NPU."""

    @property
    def source(self) -> Source:
        return "device" if self.on == "npu" else "cpu"

    def npu_ms(self, call: Call) -> float | None:
        return 1000 * call.seconds

    def why_untimed(self, call: Call) -> str:
        return f"the package holds no estimate for {call.step} at {call.size} frames"

    def next_phrase(self) -> None:
        """What was kept for the last phrase's repeats may go."""


class Estimated(Measured):
    """Times are the simulator's, so a repeat, which times the host, need not run a graph again."""

    source = "estimate"

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._known: dict[tuple[str, str], Outputs] = {}

    def npu_ms(self, call: Call) -> float | None:
        return call.estimated_ms

    def next_phrase(self) -> None:
        self._known.clear()

    def open_npu(self, step: NpuStep, graph: StaticGraph) -> Run:
        opened = super().open_npu(step, graph)

        def run(feeds: Feeds) -> Outputs:
            if (key := (graph.shipped, feeds_key(feeds))) not in self._known:
                self._known[key] = opened(feeds)
            return self._known[key]

        return run


class OnHub(Measured):
    """A graph's windows, from the whole corpus, are the samples of one request."""

    source = "device"

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._wanted: dict[str, dict[str, Feeds]] = defaultdict(dict)
        self._known: dict[tuple[str, str], Outputs] = {}
        self._times: dict[tuple[str, int | None], Measurement] = {}
        self._is_prepared = False

    def prepare(self, corpus: Callable[[], object], send: Send) -> dict[str, str]:
        """Step by step, since each reads what the device made of the last. Gives the set-up."""
        setup: dict[str, str] = {}
        for step in self.package.npu_steps:
            self._wanted.clear()
            corpus()
            graphs = [graph for graph in step.graphs if graph.shipped in self._wanted]
            runs, setup = send(list(self._requests(step, graphs)))
            for graph, run in zip(graphs, runs, strict=True):
                if run.measurement.status != "ok":
                    raise OutsideFailure(f"{run.measurement.name}: {run.measurement.reason}.")
                self._times[step.name, graph.size] = run.measurement
                keys = ((graph.shipped, key) for key in self._wanted[graph.shipped])
                self._known.update(zip(keys, run.outputs, strict=True))
        self._is_prepared = True
        return setup

    @property
    def measurements(self) -> list[Measurement]:
        return list(self._times.values())

    def npu_ms(self, call: Call) -> float | None:
        return self._times[call.step, call.size].ms

    def why_untimed(self, call: Call) -> str:
        measurement = self._times[call.step, call.size]
        return f"{measurement.name}: {measurement.reason}"

    def open_npu(self, step: NpuStep, graph: StaticGraph) -> Run:
        on_cpu = super().open_npu(step, graph)

        def run(feeds: Feeds) -> Outputs:
            if known := self._known.get((graph.shipped, key := feeds_key(feeds))):
                return known
            if self._is_prepared:
                raise OutsideFailure(
                    f"The host gave {step.name} other inputs than the device was sent, so this "
                    "model does not repeat itself. Use --on estimate."
                )
            self._wanted[graph.shipped][key] = feeds
            return on_cpu(feeds)

        return run

    def _requests(self, step: NpuStep, graphs: Iterable[StaticGraph]) -> Iterable[Request]:
        for graph in graphs:
            samples = list(self._wanted[graph.shipped].values())
            yield Request(f"{step.name}.{graph.size}.onnx", load(self.file(graph.shipped)), samples)
