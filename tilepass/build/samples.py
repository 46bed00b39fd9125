"""The user's inputs, and inputs of other lengths made from them."""

from collections.abc import Mapping, Sequence

import numpy as np

from tilepass.checks.feeds import FeedSource
from tilepass.checks.samples import Samples
from tilepass.checks.samples import excerpt as excerpt
from tilepass.model.load import Model
from tilepass.model.runtime import Feeds
from tilepass.runner.package import Length


def read_inputs(sources: Sequence[FeedSource], model: Model) -> dict[str, Feeds]:
    return Samples.read(sources, model).by_source


def loudest_start(outputs: Feeds, lengths: Mapping[str, Length], total: int, frames: int) -> int:
    """Where to take a short excerpt. The SNR of a pause would say nothing."""
    name = next((name for name in outputs if name in lengths), None)
    if name is None or frames >= total:
        return 0
    samples = np.moveaxis(np.nan_to_num(outputs[name].astype(np.float64)), lengths[name].axis, 0)
    energy = [np.square(frame).sum() for frame in np.array_split(samples, total)]
    return int(np.convolve(energy, np.ones(frames), "valid").argmax())
