"""A package's tiled graphs beside the untiled ones: their bits, and their simulated times."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import lru_cache

from tilepass.checks.judge import Backend, Gate, judge
from tilepass.chips import find_chip
from tilepass.model.load import load
from tilepass.model.runtime import Feeds, LaidOut, cpu_session, run
from tilepass.runner import Call, Runner
from tilepass.runner.executors import Executor, ModelFile, Run
from tilepass.runner.results import Array
from tilepass.stages import feeds_key
from tilepass.support.errors import OutsideFailure
from tilepass.targets.htp.compiler import simulate
from tilepass.targets.measurement import Measurement

_OPEN_SESSIONS = 4  # Each holds its own copy of the weights.
_Key = tuple[str, int]  # A step and a size.


class Tiling:
    """Records the windows that tiled graphs get, and then runs both forms of each on the CPU.

    It compiles the untiled form of each graph that a corpus reaches, for ``seconds`` at most.
    """

    def __init__(self, runner: Runner, executor: Executor, seconds: float) -> None:
        self._runner, self._executor, self._seconds = runner, executor, seconds
        self.graphs = {
            (step.name, graph.size): (graph.untiled_model, graph.float_model)
            for step in runner.package.npu_steps
            for graph in step.graphs
            if graph.untiled_model
        }
        self._windows: dict[_Key, list[Feeds]] = defaultdict(list)
        self._measured: dict[_Key, Measurement] = {}
        self._session = lru_cache(_OPEN_SESSIONS)(lambda path: cpu_session(LaidOut(path)))

    def execute(self, model: ModelFile) -> Run:
        opened, step, graph = self._executor(model), model.step, model.graph
        if not (step and graph and graph.untiled_model):
            return opened

        def recorded(feeds: Feeds) -> dict[str, Array]:
            self._windows[step.name, graph.size].append(feeds)
            return opened(feeds)

        return recorded

    def next_phrase(self) -> None:
        self._windows.clear()

    def bit_exact(self) -> dict[str, bool]:
        """For each tiled step that the phrase has reached."""
        verdicts: dict[str, bool] = {}
        for (step, size), windows in self._windows.items():
            untiled, tiled = map(self._backend, self.graphs[step, size])
            distinct = list({feeds_key(one): one for one in windows}.values())
            judgement = judge(untiled, tiled, distinct, Gate())
            verdicts[step] = verdicts.get(step, True) and judgement.passed
        return verdicts

    def _backend(self, name: str) -> Backend[Feeds]:
        return lambda windows: [run(self._session(self._runner.file(name)), one) for one in windows]

    def untiled_ms(self, calls: Sequence[Call]) -> float | None:
        """What ``calls`` would take with no tiles. None if none is tiled, or one has no time."""
        keys = [(call.step, call.size or 0) for call in calls]
        if self.graphs.keys().isdisjoint(keys):
            return None
        times = [
            self._untiled(key).ms if key in self.graphs else call.estimated_ms
            for key, call in zip(keys, calls, strict=True)
        ]
        return None if None in times else sum(filter(None, times))

    def notes(self) -> Iterator[str]:
        for one in (one for one in self._measured.values() if one.status != "ok"):
            yield f"There is no time for {one.name}: {one.reason}."
        if self._measured:
            yield "The untiled graphs are timed without the guard's taps, which the tiled have."

    def _untiled(self, key: _Key) -> Measurement:
        if key not in self._measured:
            assert self._runner.chip
            name, chip = f"the untiled {key[0]} at {key[1]} frames", find_chip(self._runner.chip)
            model = load(self._runner.file(self.graphs[key][0]))
            try:
                self._measured[key] = simulate(model, name, self._seconds, False, chip)
            except OutsideFailure as error:  # The package's own times need no compiler.
                reason = str(error).rstrip(".")
                self._measured[key] = Measurement(
                    name=name, source="estimate", status="failed", reason=reason
                )
        return self._measured[key]
