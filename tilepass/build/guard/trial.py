"""One real window of a static graph, and runs of it on the CPU."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np

from tilepass.build.framing import padding_of, window_names
from tilepass.build.graphs import Shipped
from tilepass.checks.samples import excerpt
from tilepass.model.load import Model
from tilepass.model.padding import Padding
from tilepass.model.runtime import Array, Feeds, cpu_session, run
from tilepass.model.staging import stage
from tilepass.support import children

_FILLED = 0.75  # The rest is padding, whose values the guard must put up with too.
MASKED_BELOW = -1e4  # Attention adds such numbers to the scores that it hides.


@dataclass(frozen=True)
class Trial:
    """Real inputs of a graph, unpadded and under their window names.

    ``samples`` are all of the user's, whole. ``window`` is ``frames`` frames of one of them.
    """

    padding: Padding
    samples: list[dict[str, Array]]
    window: dict[str, Array]
    frames: int

    @classmethod
    def of(cls, graph: Shipped, renamed: Model) -> "Trial":
        part, names = graph.part, window_names(graph.model)

        def named(feeds: Feeds) -> dict[str, Array]:
            return {names[name]: array for name, array in feeds.items() if name in names}

        longest = max(part.frames, key=part.frames.__getitem__)
        frames = min(max(round(_FILLED * graph.size), part.timing.shortest), graph.size)
        start = max(part.frames[longest] - frames, 0) // 2
        window = excerpt(part.samples[longest], part.lengths, start, frames)
        samples = [named(sample) for sample in part.samples.values()]
        return cls(padding_of(renamed), samples, named(window), frames)

    @property
    def floats(self) -> list[str]:
        """The float inputs, but for attention's masks, which are out of range by design."""
        return [
            name
            for name, array in self.window.items()
            if array.dtype.kind == "f"
            and all(sample[name].min(initial=0) > MASKED_BELOW for sample in self.samples)
        ]

    @property
    def signals(self) -> list[str]:
        """The float inputs that can be louder or quieter: no mask, and no table over two times."""
        return [
            name
            for name in self.floats
            if not (name in self.padding.inputs and self.padding.inputs[name].also)
            and not all(np.isin(sample[name], (0, 1)).all() for sample in self.samples)
        ]

    def feeds(self, changed: Mapping[str, Array] | None = None) -> dict[str, Array]:
        """The window as the graph takes it, with some inputs ``changed``."""
        return self.padding.feeds({**self.window, **(changed or {})}, self.frames)

    def by_step(self, name: str, array: Array) -> Array:
        """An input or output in float64 with time first. Without time, it is one step."""
        padded = (self.padding.inputs | self.padding.outputs).get(name)
        values = array.astype(np.float64)
        return np.moveaxis(values, padded.axis, 0) if padded else values[None]


def opened(model: Model) -> Callable[[Feeds], dict[str, Array]]:
    """``model`` in a session of its own, which rewrites nothing."""
    with children.workspace() as folder:
        return partial(run, cpu_session(stage(model, folder / "model.onnx")))
