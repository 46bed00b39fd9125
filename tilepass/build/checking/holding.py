"""Executors under which a package can be compared with its original, sample by sample."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import cache

from tilepass.checks.execute import HELD, OWN, Outputs, opened_at, repeatable
from tilepass.checks.points import Point, held_values
from tilepass.model.laying_out import lay_out
from tilepass.model.load import Model, load
from tilepass.model.weights import self_contained
from tilepass.runner.executors import Executor, ModelFile, Run
from tilepass.runner.package import WINDOW_INPUT
from tilepass.runner.results import Array, Feeds
from tilepass.support import children


def seeded(inner: Executor) -> Executor:
    """The host's random ops draw the numbers that the original drew, in every run."""

    def execute(file: ModelFile) -> Run:
        if file.graph is not None:
            return inner(file)
        if (with_seeds := _with_seeds(file)) is None:
            return inner(file)
        return lambda feeds: _open(inner, file, with_seeds)(feeds)

    return execute


def _with_seeds(file: ModelFile) -> Model | None:
    model = load(file.path, compiled=True)
    return None if (result := repeatable(model)) is model else result


class Holder:
    """Makes one runner go on from the original's values at ``points``, and notes its own."""

    def __init__(self, points: Sequence[Point]) -> None:
        self._names = held_values(points)
        self._held: Outputs = {}
        self._own: Outputs = {}

    @contextmanager
    def holding(self, expected: Outputs) -> Iterator[Outputs]:
        """For one run, of which ``expected`` are the original's values. Gives the package's."""
        self._held, self._own = {name: expected[name] for name in self._names}, {}
        try:
            yield self._own
        finally:
            self._held = {}

    def executor(self, inner: Executor) -> Executor:
        def execute(file: ModelFile) -> Run:
            if file.graph is not None or not self._names:
                return inner(file)
            plain = cache(lambda: inner(file))
            with_held = cache(lambda: self._open_with_held(inner, file) or plain())
            return lambda feeds: (
                with_held()(self._replaced(feeds)) if self._held else plain()(feeds)
            )

        return execute

    def _replaced(self, feeds: Feeds) -> Feeds:
        """For the values that an earlier step made. One window of such a value is left alone."""
        whole = [n for n, held in self._held.items() if n in feeds and feeds[n].shape == held.shape]
        for name in whole:
            self._own.setdefault(name, feeds[name])
        return {**feeds, **{name: self._held[name] for name in whole}}

    def _open_with_held(self, inner: Executor, file: ModelFile) -> Run | None:
        """For the values that this model makes and may go on to read, if there are any."""
        model = load(file.path, compiled=True)
        made = {name for node in model.proto.graph.node for name in node.output}
        names = [name for name in self._held if name in made]
        if not names or _trims(model):
            return None
        run = _open(inner, file, opened_at(model, {name: self._held[name] for name in names}))

        def with_held(feeds: Feeds) -> dict[str, Array]:
            outputs = run({**feeds, **{HELD.format(n): self._held[n] for n in names}})
            for name in names:
                self._own.setdefault(name, outputs.pop(OWN.format(name)))
            return outputs

        return with_held


def _trims(model: Model) -> bool:
    """Such a model makes an NPU step's outputs, one window at a time."""
    return any(value.name == WINDOW_INPUT for value in model.proto.graph.input)


def _open(inner: Executor, file: ModelFile, model: Model) -> Run:
    """``model`` in place of ``file``."""
    model = Model(self_contained(model)) if model.side_files() else model  # It is about to move.
    with ExitStack() as stack:
        folder = stack.enter_context(children.workspace())
        if file.on == "emulator":  # A child opens it later.
            file.at_close(stack.pop_all().close)
        return inner(replace(file, path=lay_out(model, folder / file.path.name).path))
