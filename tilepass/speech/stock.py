"""The model that a package was built from: the reference for its audio, and a rival in time."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from tilepass.build.pinning import Pins
from tilepass.checks.execute import Outputs, exposing
from tilepass.checks.points import figures, find_points, pinned_values
from tilepass.model.graph import Graph
from tilepass.model.load import load
from tilepass.model.runtime import Array, Feeds, cpu_session, run
from tilepass.model.staging import stage as lay_out
from tilepass.runner import Runner
from tilepass.runner.executors import Run
from tilepass.runner.package import StageFigure
from tilepass.runner.sessions import on_cpu
from tilepass.support import children


@dataclass(frozen=True)
class PointValues:
    """One run's durations and pitch, as the stock model and as a package predicted them."""

    stock: Outputs
    own: Outputs


@dataclass(frozen=True)
class PairedRun:
    """The audio of both. The package went on from the stock model's values, so it is comparable."""

    stock_audio: Array
    own_audio: Array
    values: PointValues


class Stock:
    """The stock model in ``path``. A runner that is compared with it needs ``pins.executor``."""

    def __init__(self, path: Path, threads: int) -> None:
        self._path, self._threads = path, threads
        model = load(path)
        self._audio = model.proto.graph.output[0].name
        self._points = find_points(Graph(model))
        self.pins = Pins(self._points)
        with children.workspace() as folder:
            exposed = exposing(model, pinned_values(self._points))
            self._reference = cpu_session(lay_out(exposed, folder / "stock.onnx"))

    @cached_property
    def as_in_an_app(self) -> Run:
        """The session to time: with onnxruntime's optimisations, which the reference lacks."""
        return on_cpu(self._path, self._threads)

    def beside(self, runner: Runner, feeds: Feeds) -> PairedRun:
        expected = run(self._reference, feeds)
        with self.pins.holding(expected) as own:
            audio = runner.run(feeds).outputs[self._audio]
        stock_audio = expected.pop(self._audio)
        return PairedRun(stock_audio.ravel(), audio.ravel(), PointValues(expected, own))

    def stages(self, runs: Sequence[PointValues]) -> list[StageFigure]:
        """The figures of the durations and the pitch, over all of ``runs``."""
        return figures(self._points, [one.stock for one in runs], [one.own for one in runs])
