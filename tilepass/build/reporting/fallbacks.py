"""The lengths past which a package's work goes back to the CPU, in the model's own terms."""

from bisect import bisect_right
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Literal

from tilepass.checks.feeds import shapes_of
from tilepass.importing.lengths import batch_symbols, feeds_at, named
from tilepass.model.dims import required_inputs, symbol_sizes
from tilepass.model.graph import Graph
from tilepass.model.load import Model
from tilepass.model.runtime import Feeds
from tilepass.runner import Runner
from tilepass.runner.package import NpuStep
from tilepass.runner.windows import count_frames
from tilepass.support.errors import TilepassError

_FINEST = 256  # A length is found to such a part of it, since each try runs the steps before.


@dataclass(frozen=True, kw_only=True)
class LengthLimit:
    """Past ``size`` along ``axis`` of ``input``, which is ``frames``, ``step`` runs on the CPU.

    With no ``step``, the whole model does. ``bound`` may put it below that size, or at any other.
    The size is ``approximate`` where the input's values decide the frames too, as a text's do.
    """

    step: str | None
    frames: int | None = None
    input: str | None = None
    axis: int | None = None
    size: int | None = None
    seconds: float | None = None
    bound: Literal["most", "least", "only"] = "most"
    approximate: bool = False


@dataclass(frozen=True)
class Example:
    """One run: each NPU step's ``frames``, and the ``seconds`` of its audio if those are known."""

    feeds: Feeds
    frames: Mapping[str, int]
    seconds: float | None


def length_limits(
    runner: Runner, original: Model, example: Example, longest: Mapping[str, int]
) -> Iterator[LengthLimit]:
    """``longest`` has a drop-in's own limits, by step."""
    package = runner.package
    if package.pinned:
        for one in package.pinned.limits:
            limit = LengthLimit(step=None, input=one.input, axis=one.axis, size=one.size)
            yield replace(limit, bound="only") if one.least == one.size else limit
    for step in package.npu_steps:
        if not any(tensor.length for tensor in step.inputs.values()):
            continue
        limits = []
        if step.shortest > 1:
            limits.append(LengthLimit(step=step.name, frames=step.shortest, bound="least"))
        if most := longest.get(step.name, None if step.overlap else step.graphs[-1].size):
            limits.append(LengthLimit(step=step.name, frames=most))
        yield from (_at_the_input(limit, step, runner, original, example) for limit in limits)


def _at_the_input(
    limit: LengthLimit, step: NpuStep, runner: Runner, original: Model, example: Example
) -> LengthLimit:
    """``limit`` on the axis that moves the step's frames, or in proportion on the longest."""
    frames, is_least = limit.frames or 1, limit.bound == "least"
    scale = frames / max(example.frames[step.name], 1)
    limit = replace(limit, seconds=example.seconds and scale * example.seconds)
    model = named(original, shapes_of(example.feeds))
    sizes, axes = symbol_sizes(model.proto, shapes_of(example.feeds)), _time_axes(model, runner)
    symbols, graph = sorted(axes, key=lambda symbol: -sizes[symbol]), Graph(model)

    def along(symbol: str, size: int) -> LengthLimit:
        return replace(limit, input=axes[symbol][0], axis=axes[symbol][1], size=size)

    @cache
    def frames_at(symbol: str, size: int) -> int:
        return _frames(runner, step, feeds_at(graph, sizes | {symbol: size}, example.feeds, 0))

    if not _follows_durations(step, runner, original):
        for symbol in symbols:
            with suppress(TilepassError):  # The model may take no such length.
                if frames_at(symbol, 2 * sizes[symbol]) > example.frames[step.name]:
                    most, guess = frames - is_least, round(scale * sizes[symbol])
                    size = _largest(partial(frames_at, symbol), most, guess)
                    return along(symbol, size + is_least)
    if not symbols:
        return limit
    return replace(along(symbols[0], round(scale * sizes[symbols[0]])), approximate=True)


def _time_axes(model: Model, runner: Runner) -> dict[str, tuple[str, int]]:
    """For each symbol that is neither a batch nor pinned, the first input and axis that have it."""
    pinned = runner.package.pinned.shapes if runner.package.pinned else {}
    axes: dict[str, tuple[str, int]] = {}
    for name, kind in required_inputs(model.proto).items():
        for axis, dim in enumerate(kind.shape or ()):
            if isinstance(dim, str) and dim.isidentifier() and name not in pinned:
                axes.setdefault(dim, (name, axis))
    return {symbol: axes[symbol] for symbol in axes if symbol not in batch_symbols(model)}


def _follows_durations(step: NpuStep, runner: Runner, original: Model) -> bool:
    figures = (figure for check in runner.package.checks for figure in check.stages)
    later = {figure.value for figure in figures if figure.kind == "durations"}
    for node in original.proto.graph.node:
        if not later.isdisjoint(node.input):
            later.update(node.output)
    return not later.isdisjoint(step.inputs)


def _frames(runner: Runner, step: NpuStep, feeds: Feeds) -> int:
    values, timed = dict(feeds), {name for name, one in step.inputs.items() if one.length}
    for earlier in runner.package.steps:
        if timed <= values.keys():
            break
        values |= runner.run_step(earlier, values).outputs
    return count_frames(step, values)


def _largest(frames_at: Callable[[int], int], most: int, guess: int) -> int:
    """The largest size that gives at most so many frames, sought outwards from ``guess``."""
    grain = stride = max(guess // _FINEST, 1)
    low = high = max(guess, 1)
    while low > 0 and frames_at(low) > most:
        low, high, stride = max(low - stride, 0), low, 2 * stride
    while frames_at(high) <= most and high <= 4 * guess + _FINEST:
        low, high, stride = high, high + stride, 2 * stride
    between = range(low + grain, high, grain)
    return low + grain * bisect_right(between, most, key=frames_at)
