"""The model that a package was built from: the reference for its audio, and a rival in time."""

from collections.abc import Iterable, Iterator
from functools import cached_property
from pathlib import Path

import numpy as np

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

Paired = tuple[Array, Array, dict[str, float]]  # The stock audio, the package's, each step's SNR.


class Stock:
    """The stock model in ``path``. A runner that is compared with it needs ``holder.executor``.

    If its sound is judged ``by_spectrum``, the ``steps`` of a package are also run alone. ``seen``
    has the durations and the pitch of each run so far: the stock model's, and the package's.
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
        self.seen: list[tuple[Outputs, Outputs]] = []
        with children.workspace() as folder:
            exposed = exposing(model, [*held_values(self._points), *self._borders])
            self._reference = cpu_session(lay_out(exposed, folder / "stock.onnx"))

    @cached_property
    def as_in_an_app(self) -> Run:
        """The session to time: with onnxruntime's optimisations, which the reference lacks."""
        return on_cpu(self._path, self._threads)

    def beside(self, runner: Runner, runs: Iterable[Feeds]) -> Paired:
        """The package goes on from the stock model's durations and pitch, so it is comparable."""
        stock, own, kept = [], [], dict[str, float]()
        for feeds in runs:
            expected = run(self._reference, feeds)
            stock.append(expected[self._audio])
            with self.holder.holding(expected) as values:
                own.append(runner.run(feeds).outputs[self._audio])
            self.seen.append(({name: expected[name] for name in values}, values))
            if self._borders:
                with self.holder.holding(expected):
                    for step, snr in _alone(runner, feeds, expected):
                        kept[step] = min(snr, kept.get(step, snr))
        return np.concatenate(stock, axis=None), np.concatenate(own, axis=None), kept

    def stages(self) -> list[PointFigure]:
        return figures(self._points, *zip(*self.seen, strict=True))


def _alone(runner: Runner, feeds: Feeds, expected: Outputs) -> Iterator[tuple[str, float]]:
    """A step whose outputs the stock model lacks is judged by what the host makes of them."""
    values, waiting = dict(feeds), ""
    for step in runner.package.steps:
        made = runner.run_step(step, values).outputs
        known = {
            n: expected[n] for n in made if n in expected and expected[n].shape == made[n].shape
        }
        waiting = step.name if isinstance(step, NpuStep) else waiting
        if waiting and known:
            yield waiting, min(compare(known[n], made[n]).snr_db for n in known)
            waiting = ""
        values |= made | known
