"""The user's inputs, fitted to a static model: some to calibrate on, and some held out."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from tilepass.checks.feeds import read_feeds, read_npz
from tilepass.checks.sources import Inputs, sources_of
from tilepass.model.dims import required_inputs
from tilepass.model.load import Model
from tilepass.model.padding import Padding
from tilepass.model.runtime import Feeds, digests
from tilepass.model.types import known_size
from tilepass.support.errors import BadInput

_MOST_SAMPLES = 64
_MOST_HELD_OUT = 3
_WINDOWS_OF_ONE_INPUT = 8


class Sample(NamedTuple):
    """``length`` is the valid part of a bucket. ``source`` numbers the input that it came from."""

    feeds: Feeds
    length: int | None = None
    source: int = 0


class Samples(NamedTuple):
    calibration: list[Sample]
    held_out: list[Sample]


def spread(count: int, most: int) -> list[int]:
    return [int(n) for n in np.linspace(count - 1, 0, min(count, most)).round()[::-1]]


def read_samples(inputs: Inputs, model: Model, halve: bool = True) -> list[Sample]:
    """An input that is too long for ``model`` is cut into windows. Copies are dropped.

    With ``halve``, a lone input to a bucket gives at least two.
    """
    found_sources, padding = sources_of(inputs), Padding.of(model)
    sources = [found_sources[index] for index in spread(len(found_sources), _MOST_SAMPLES)]
    most = min(_WINDOWS_OF_ONE_INPUT, _MOST_SAMPLES // len(sources))
    samples: dict[str, Sample] = {}
    for number, source in enumerate(sources):
        origin = f"Input {number + 1}" if isinstance(source, Mapping) else str(source)
        arrays = dict(source) if isinstance(source, Mapping) else read_npz(source)
        arrays = {name: np.asarray(array) for name, array in arrays.items()}
        try:
            if padding:
                found = list(_in_bucket(arrays, padding, most, halve and len(sources) == 1))
            else:
                found = list(_in_shape(arrays, model, most))
            found = [Sample(read_feeds(one.feeds, model), one.length, number) for one in found]
        except BadInput as error:
            raise BadInput(f"{origin}: {error}") from error
        for name, array in arrays.items():
            if array.dtype.kind == "f" and not np.isfinite(array).all():
                raise BadInput(f"{origin} has NaN or infinity in {name!r}. Leave that input out.")
        for sample in found:
            samples.setdefault(str(sorted(digests(sample.feeds).items())), sample)
    return list(samples.values())


def split(samples: list[Sample]) -> Samples:
    """About a quarter is held out: whole inputs, if there are several."""
    if len(samples) < 2:
        raise BadInput(
            "Integers need at least two different inputs: one to calibrate on, and one to check "
            "on. Give --inputs a folder of real .npz files, ten or more if you can."
        )
    sources = sorted({sample.source for sample in samples})
    if len(sources) == 1:
        return Samples(samples[:-1], samples[-1:])
    count = min(max(len(sources) // 4, 1), _MOST_HELD_OUT)
    held = {sources[(2 * n + 1) * len(sources) // (2 * count)] for n in range(count)}
    firsts = {sample.source: sample for sample in reversed(samples)}
    return Samples([s for s in samples if s.source not in held], [firsts[n] for n in sorted(held)])


def excerpt(feeds: Feeds, padding: Padding, total: int, start: int, length: int) -> Sample:
    """``length`` of the ``total`` steps of ``feeds``, which begin again past their end."""
    taken = {name: array for name, array in feeds.items() if name not in padding.masks}
    for name, padded in padding.inputs.items():
        first = padded.valid.scale * start // padded.valid.divisor
        steps = (first + np.arange(padded.valid.at(length))) % max(padded.valid.at(total), 1)
        taken[name] = feeds[name].take(steps, padded.axis)
    return Sample(padding.feeds(taken, length), length)


def _in_bucket(arrays: Feeds, padding: Padding, most: int, halve: bool) -> Iterator[Sample]:
    total = _length_of(arrays, padding)
    length = min(padding.size, max(total // 2, 1) if halve else total)
    for start in range(0, total - length + 1, length)[:most]:
        yield excerpt(arrays, padding, total, start, length)


def _length_of(arrays: Feeds, padding: Padding) -> int:
    """From the masks if the input is padded already, or else from its shapes."""
    for name, padded in padding.inputs.items():
        if name not in arrays or arrays[name].ndim != padded.rank:
            raise BadInput(f"it has no array of {padded.rank} axes for input {name!r}.")
    if padding.masks and padding.masks.keys() <= arrays.keys():
        counts = [(p, int(np.count_nonzero(arrays[name]))) for name, p in padding.masks.items()]
    else:
        counts = [(p, arrays[name].shape[p.axis]) for name, p in padding.inputs.items()]
    first, count = counts[0]
    guess = (count * first.valid.divisor - first.valid.offset) // first.valid.scale
    for n in range(guess + first.valid.divisor, max(guess - 1, 0), -1):
        if all(padded.valid.at(n) == count for padded, count in counts):
            return n
    if all(padded.size == count for padded, count in counts):
        return padding.size
    raise BadInput(
        f"its lengths, {[count for _, count in counts]}, fit no number of {padding.symbol}."
    )


def _in_shape(arrays: Feeds, model: Model, most: int) -> Iterator[Sample]:
    """An axis of another length is taken for time: it is cut into windows, or repeated."""
    other = {}
    for name, kind in required_inputs(model.proto).items():
        wanted = [known_size([dim]) for dim in kind.shape or ()]
        shape = arrays[name].shape if name in arrays else ()
        axes = [axis for axis, n in enumerate(shape[: len(wanted)]) if n != wanted[axis]]
        if len(shape) == len(wanted) and len(axes) == 1 and arrays[name].size:
            other[name] = axes[0], wanted[axes[0]]
    windows = min((arrays[n].shape[axis] // size for n, (axis, size) in other.items()), default=1)
    for window in range(min(max(windows, 1), most)):
        cut = {
            name: arrays[name].take(window * size + np.arange(size), axis, mode="wrap")
            for name, (axis, size) in other.items()
        }
        yield Sample({**arrays, **cut})
