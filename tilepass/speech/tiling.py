"""Whether a package's tiled graphs give the bits of the untiled ones, on a phrase's own windows."""

from collections import defaultdict
from functools import lru_cache
from pathlib import Path
from typing import Any

from tilepass.checks.judge import Backend, Gate, judge
from tilepass.model.runtime import Feeds, Staged, cpu_session, run
from tilepass.runner import Runner
from tilepass.runner.executors import Executor, ModelFile, Run
from tilepass.runner.results import Array
from tilepass.stages import feeds_key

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


def _open(path: Path) -> Any:
    return cpu_session(Staged(path))
