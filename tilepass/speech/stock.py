"""The model that a package was built from: the reference for its audio, and a rival in time."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from tilepass.build.checking.holding import Holder
from tilepass.checks.compare import compare
from tilepass.checks.execute import Outputs, exposing
from tilepass.checks.points import figures, find_points, held_values, judged_by_spectrum
from tilepass.model.graph import Graph
from tilepass.model.laying_out import lay_out
from tilepass.model.load import load
from tilepass.model.runtime import Array, Feeds, cpu_session, run
from tilepass.runner import Runner
from tilepass.runner.executors import Run
from tilepass.runner.package import NpuStep, PointFigure
from tilepass.runner.sessions import on_cpu
from tilepass.support import children


@dataclass(frozen=True)
class PointValues:
    """One run's durations and pitch, as the stock model and as a package predicted them."""

    stock: Outputs
    own: Outputs


@dataclass(frozen=True)
class PairedRun:
    """The audio of both. The package went on from the stock model's values, so it is comparable.

    ``step_snr_db`` is what each NPU step keeps, given the stock model's values at its inputs.
    """

    stock_audio: Array
    own_audio: Array
    values: PointValues
    step_snr_db: dict[str, float]


class Stock:
    """The stock model in ``path``. A runner that is compared with it needs ``holder.executor``.

    If its sound is judged ``by_spectrum``, the ``steps`` of a package are also run alone.
    """

    def __init__(self, path: Path, threads: int, steps: Iterable[NpuStep] = ()) -> None:
        self._path, self._threads = path, threads
        graph = Graph(model := load(path))
        self._audio = model.proto.graph.output[0].name
        self._points = find_points(graph)
        self.by_spectrum = self._audio in judged_by_spectrum(self._points)
        ports = {name for step in steps for name in step.inputs | step.outputs}
        self._borders = sorted(ports & graph.producer.keys()) if self.by_spectrum else []
        self.holder = Holder(self._points)
        with children.workspace() as folder:
            exposed = exposing(model, [*held_values(self._points), *self._borders])
            self._reference = cpu_session(lay_out(exposed, folder / "stock.onnx"))

    @cached_property
    def as_in_an_app(self) -> Run:
        """The session to time: with onnxruntime's optimisations, which the reference lacks."""
        return on_cpu(self._path, self._threads)

    def beside(self, runner: Runner, feeds: Feeds) -> PairedRun:
        expected = run(self._reference, feeds)
        with self.holder.holding(expected) as own:
            audio = runner.run(feeds).outputs[self._audio]
        values = PointValues({name: expected[name] for name in own}, own)
        with self.holder.holding(expected):
            alone = _alone(runner, feeds, expected) if self._borders else {}
        return PairedRun(expected[self._audio].ravel(), audio.ravel(), values, alone)

    def stages(self, runs: Sequence[PointValues]) -> list[PointFigure]:
        """The figures of the durations and the pitch, over all of ``runs``."""
        return figures(self._points, [one.stock for one in runs], [one.own for one in runs])


def _alone(runner: Runner, feeds: Feeds, expected: Outputs) -> dict[str, float]:
    """A step whose outputs the stock model lacks is judged by what the host makes of them."""
    values, kept, waiting = dict(feeds), dict[str, float](), ""
    for step in runner.package.steps:
        made = runner.run_step(step, values).outputs
        known = {
            n: expected[n] for n in made if n in expected and expected[n].shape == made[n].shape
        }
        waiting = step.name if isinstance(step, NpuStep) else waiting
        if waiting and known:
            kept[waiting], waiting = min(compare(known[n], made[n]).snr_db for n in known), ""
        values |= made | known
    return kept
