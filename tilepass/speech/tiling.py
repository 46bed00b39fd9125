"""A package's tiled graphs beside the untiled ones: their bits, and their simulated times."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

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


class TilingCheck:
    """Records the windows that tiled graphs get, and then runs both forms of each on the CPU."""

    def __init__(self, executor: Executor) -> None:
        self._executor = executor
        self._windows: dict[str, list[Feeds]] = defaultdict(list)
        self._session = lru_cache(_OPEN_SESSIONS)(_open)

    def execute(self, model: ModelFile) -> Run:
        opened, untiled = self._executor(model), model.graph and model.graph.untiled_model
        if not untiled:
            return opened

        def recorded(feeds: Feeds) -> dict[str, Array]:
            self._windows[untiled].append(feeds)
            return opened(feeds)

        return recorded

    def next_phrase(self) -> None:
        self._windows.clear()

    def bit_exact(self, runner: Runner) -> dict[str, bool]:
        """For each tiled step that the phrase has reached."""
        verdicts: dict[str, bool] = {}
        for step in runner.package.npu_steps:
            for graph in step.graphs:
                if graph.untiled_model not in self._windows:
                    continue
                windows = {feeds_key(one): one for one in self._windows[graph.untiled_model]}
                untiled = self._backend(runner.file(graph.untiled_model))
                tiled = self._backend(runner.file(graph.float_model))
                judgement = judge(untiled, tiled, list(windows.values()), Gate())
                verdicts[step.name] = verdicts.get(step.name, True) and judgement.passed
        return verdicts

    def _backend(self, path: Path) -> Backend[Feeds]:
        return lambda windows: [run(self._session(path), feeds) for feeds in windows]


class UntiledTimes:
    """Compiles the untiled form of each graph that a corpus reaches, for ``seconds`` at most."""

    def __init__(self, runner: Runner, seconds: float) -> None:
        self._runner, self._seconds = runner, seconds
        self._files = {
            (step.name, graph.size): graph.untiled_model
            for step in runner.package.npu_steps
            for graph in step.graphs
            if graph.untiled_model
        }
        self._measured: dict[tuple[str, int], Measurement] = {}

    def npu_ms(self, calls: Sequence[Call]) -> float | None:
        """What ``calls`` would take with no tiles. None if none is tiled, or one has no time."""
        keys = [(call.step, call.size or 0) for call in calls]
        if self._files.keys().isdisjoint(keys):
            return None
        times = [
            self._untiled(key).ms if key in self._files else call.estimated_ms
            for key, call in zip(keys, calls, strict=True)
        ]
        return None if None in times else sum(filter(None, times))

    def notes(self) -> Iterator[str]:
        for one in (one for one in self._measured.values() if one.status != "ok"):
            yield f"There is no time for {one.name}: {one.reason}."
        if self._measured:
            yield "The untiled graphs are timed without the guard's taps, which the tiled have."

    def _untiled(self, key: tuple[str, int]) -> Measurement:
        if key not in self._measured:
            assert self._runner.chip
            name, chip = f"the untiled {key[0]} at {key[1]} frames", find_chip(self._runner.chip)
            model = load(self._runner.file(self._files[key]))
            try:
                self._measured[key] = simulate(model, name, self._seconds, False, chip)
            except OutsideFailure as error:  # The package's own times need no compiler.
                reason = str(error).rstrip(".")
                self._measured[key] = Measurement(
                    name=name, source="estimate", status="failed", reason=reason
                )
        return self._measured[key]


def _open(path: Path) -> Any:
    return cpu_session(LaidOut(path))
