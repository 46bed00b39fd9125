"""How long an input is, and the windows that cover it."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from tilepass.runner.package import WINDOW_INPUT, NpuStep, Overlap, StaticGraph
from tilepass.runner.results import Array, Feeds
from tilepass.support.errors import BadInput


class TooLong(BadInput):
    """The input does not fit the largest size of a step that cannot run in windows."""

    def __init__(self, step: str, frames: int, limit: int) -> None:
        super().__init__(step, frames, limit)
        self.step, self.frames, self.limit = step, frames, limit

    def __str__(self) -> str:
        return (
            f"This input has {self.frames:,} frames at step {self.step!r}, and the package holds "
            f"at most {self.limit:,}: that step looks at all of time, so it cannot run in windows. "
            f"Split the input, or build again with --sizes that reach {self.frames}."
        )


@dataclass(frozen=True)
class Window:
    """Of ``frames``, the graph reads ``start`` to ``stop``, and ``first`` to ``last`` are kept."""

    graph: StaticGraph
    start: int
    stop: int
    first: int
    last: int
    frames: int

    def with_overlap(self) -> "Window":
        """The same window, of which every frame is kept."""
        return replace(self, first=self.start, last=self.stop, frames=self.stop)

    def as_feeds(self) -> dict[str, Array]:
        bounds = [self.start, self.stop, self.first, self.last, self.frames]
        return {WINDOW_INPUT: np.array(bounds, np.int64)}


def count_frames(step: NpuStep, values: Feeds) -> int:
    timed = [
        (name, time, values[name].shape)
        for name, tensor in step.inputs.items()
        for time in tensor.time_axes
    ]
    frames = max((time.frames_in(shape) for _, time, shape in timed), default=1)
    for name, time, shape in timed:
        if (samples := shape[time.axis]) != time.length.at(frames):
            raise BadInput(
                f"{name!r} has length {samples:,}, but {frames:,} frames need "
                f"{time.length.at(frames):,}. Give inputs whose lengths agree."
            )
    return frames


def fits(step: NpuStep, frames: int) -> bool:
    return step.shortest <= frames and (step.overlap is not None or frames <= step.graphs[-1].size)


def windows(step: NpuStep, frames: int) -> Iterator[Window]:
    largest = step.graphs[-1]
    if frames < step.shortest:
        raise BadInput(
            f"This input has {max(frames, 0)} frames at step {step.name!r}, and the model needs "
            f"at least {step.shortest}. Give a longer one."
        )
    if step.overlap is None and frames > largest.size:
        raise TooLong(step.name, frames, largest.size)
    overlap, first = step.overlap or Overlap(0, 0), 0
    while first < frames:
        start = max(first - overlap.left, 0)
        graph = next((one for one in step.graphs if one.size >= frames - start), largest)
        stop = min(start + graph.size, frames)
        last = frames if stop == frames else stop - overlap.right
        yield Window(graph, start, stop, first, last, frames)
        first = last
