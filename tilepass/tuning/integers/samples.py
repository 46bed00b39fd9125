"""The former names of checks/samples.py, until their callers have moved."""

from collections.abc import Sequence

from tilepass.checks import samples
from tilepass.checks.samples import Sample as Sample
from tilepass.model.padding import Padding
from tilepass.model.runtime import Feeds

Samples = samples.Split
read_samples = samples.Samples.fitted


def split(found: Sequence[Sample]) -> samples.Split:
    return samples.Samples(found).hold_out()


def spread(count: int, most: int) -> list[int]:
    return samples.evenly(range(count), most)


def excerpt(feeds: Feeds, padding: Padding, total: int, start: int, length: int) -> Sample:
    return samples.padded_excerpt(Sample(feeds, total), padding, start, length)
