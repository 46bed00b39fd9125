"""The user's inputs, and inputs of other lengths made from them."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from tilepass.checks.feeds import FeedSource, read_feeds
from tilepass.model.load import Model
from tilepass.model.runtime import Array, Feeds
from tilepass.runner.package import Length

MAX_INPUTS = 64


def read_inputs(sources: Sequence[FeedSource], model: Model) -> dict[str, Feeds]:
    """By name. Of very many, an even selection."""
    inputs: dict[str, Feeds] = {}
    for index in (
        np.linspace(0, len(sources) - 1, min(len(sources), MAX_INPUTS)).round().astype(int)
    ):
        source = sources[index]
        name = f"input {index + 1}" if isinstance(source, Mapping) else Path(source).name
        inputs[f"{name} ({index + 1})" if name in inputs else name] = read_feeds(source, model)
    return inputs


def excerpt(
    feeds: Feeds, lengths: Mapping[str, Length], start: int, frames: int
) -> dict[str, Array]:
    """``frames`` frames from ``start``. Past its end, the input begins again."""
    taken = dict(feeds)
    for name in feeds.keys() & lengths.keys():
        length, array = lengths[name], feeds[name]
        steps = length.scale * start // length.divisor + np.arange(length.at(frames))
        # Wrapping by whole frames keeps inputs of different rates in step.
        period = max(array.shape[length.axis] - max(length.offset // length.divisor, 0), 1)
        inside = steps < array.shape[length.axis]
        taken[name] = array.take(np.where(inside, steps, steps % period), length.axis)
    return taken


def loudest_start(outputs: Feeds, lengths: Mapping[str, Length], total: int, frames: int) -> int:
    """Where to take a short excerpt. The SNR of a pause would say nothing."""
    name = next((name for name in outputs if name in lengths), None)
    if name is None or frames >= total:
        return 0
    samples = np.moveaxis(np.nan_to_num(outputs[name].astype(np.float64)), lengths[name].axis, 0)
    energy = [np.square(frame).sum() for frame in np.array_split(samples, total)]
    return int(np.convolve(energy, np.ones(frames), "valid").argmax())
