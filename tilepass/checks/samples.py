"""The user's inputs: read, cut or repeated to other lengths, and held out."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple, TypeVar

import numpy as np

from tilepass.checks.feeds import checked_feeds, read_arrays
from tilepass.checks.sources import Inputs, sources_of
from tilepass.model.dims import Shapes, required_inputs
from tilepass.model.load import Model
from tilepass.model.padding import Padding
from tilepass.model.runtime import Array, Feeds, digests
from tilepass.model.types import known_size
from tilepass.runner.lengths import Length, Time
from tilepass.support.errors import BadInput

T = TypeVar("T")
_MOST_SAMPLES = 64
_MOST_HELD_OUT = 3
_WINDOWS_OF_ONE_INPUT = 8


class Sample(NamedTuple):
    """The feeds of one run. ``source`` names the user's input that they came from.

    ``length`` is how much of a bucket they fill, and None for any other model.
    """

    feeds: Feeds
    length: int | None = None
    source: str = ""


class Samples(tuple[Sample, ...]):
    """Finite and distinct samples for one model. Of very many inputs, an even selection."""

    @classmethod
    def read(cls, inputs: Inputs, model: Model) -> "Samples":
        """One sample for each input, as it is."""
        return cls.distinct(
            Sample(checked_feeds(one.arrays, model, one.origin), source=one.label)
            for one in _read(inputs)
        )

    @classmethod
    def fitted(cls, inputs: Inputs, model: Model, halve: bool = True) -> "Samples":
        """For a static model: long inputs are cut into windows, short ones padded or repeated.

        With ``halve``, a lone input to a bucket gives at least two samples.
        """
        found, padding = _read(inputs), Padding.of(model)
        most = min(_WINDOWS_OF_ONE_INPUT, _MOST_SAMPLES // len(found))
        samples = []
        for one in found:
            if padding:
                windows = _in_bucket(one, padding, most, halve and len(found) == 1)
            else:
                windows = _in_shape(one.arrays, model, most)
            for feeds, length, _ in windows:
                samples.append(Sample(checked_feeds(feeds, model, one.origin), length, one.label))
        return cls.distinct(samples)

    @classmethod
    def distinct(cls, samples: Iterable[Sample]) -> "Samples":
        """Without copies: one that is held out must not have a twin that is calibrated on."""
        firsts: dict[str, Sample] = {}
        for sample in samples:
            firsts.setdefault(str(sorted(digests(sample.feeds).items())), sample)
        return cls(firsts.values())

    @property
    def feeds(self) -> list[Feeds]:
        return [sample.feeds for sample in self]

    @property
    def by_source(self) -> dict[str, Feeds]:
        """The first sample of each input."""
        firsts: dict[str, Feeds] = {}
        for sample in self:
            firsts.setdefault(sample.source, sample.feeds)
        return firsts

    def hold_out(self) -> "Split":
        """About a quarter is held out: whole inputs, if there are several."""
        if len(self) < 2:
            raise BadInput(
                "Integers need at least two different inputs: one to calibrate on, and one to "
                "check on. Give --inputs a folder of real .npz files, ten or more if you can."
            )
        sources = list(self.by_source)
        if len(sources) == 1:
            return Split(Samples(self[:-1]), Samples(self[-1:]))
        count = min(max(len(sources) // 4, 1), _MOST_HELD_OUT)
        held = [sources[(2 * n + 1) * len(sources) // (2 * count)] for n in range(count)]
        return Split(
            Samples(sample for sample in self if sample.source not in held),
            Samples(next(sample for sample in self if sample.source == name) for name in held),
        )


class Split(NamedTuple):
    """Samples to calibrate on, and others to judge the result on."""

    calibration: Samples
    held_out: Samples


def evenly(items: Sequence[T], most: int) -> list[T]:
    """At most so many of ``items``, at equal distances. The last is always among them."""
    places = np.linspace(len(items) - 1, 0, min(len(items), most)).round()
    return [items[int(place)] for place in reversed(places)]


def excerpt(feeds: Feeds, lengths: Mapping[str, Time], start: int, frames: int) -> dict[str, Array]:
    """``frames`` frames from ``start``. Past its end, the input begins again."""
    taken = dict(feeds)
    for name in feeds.keys() & lengths.keys():
        for time in lengths[name].axes:
            have, length = feeds[name].shape[time.axis], time.length
            steps = length.scale * start // length.divisor + np.arange(length.at(frames))
            # Wrapping by whole frames keeps inputs of different rates in step.
            period = max(have - max(length.offset // length.divisor, 0), 1)
            wrapped = np.where(steps < have, steps, steps % period)
            taken[name] = taken[name].take(wrapped, time.axis)
    return taken


def padded_excerpt(sample: Sample, padding: Padding, start: int, frames: int) -> Sample:
    """An excerpt of the ``length`` frames of ``sample``, padded for a bucket."""
    assert sample.length is not None
    lengths = {name: padded.time for name, padded in padding.inputs.items()}
    taken = excerpt(padding.trim(sample.feeds, sample.length), lengths, start, frames)
    return Sample(padding.feeds(taken, frames), frames, sample.source)


def resized(feeds: Feeds, shapes: Shapes) -> dict[str, Array]:
    """The inputs in ``shapes``, each cut or repeated to its shape there."""
    taken, new_sizes = {}, {}
    for name, shape in shapes.items():
        array = feeds[name]
        for axis, (old, new) in enumerate(zip(array.shape, shape, strict=True)):
            if old != new:
                array, new_sizes[old] = array.take(np.arange(new) % old, axis), new
        taken[name] = array
    for name, array in taken.items():  # An input that states another's length must follow it.
        if "len" in name.lower() and array.size == 1 and array.item() in new_sizes:
            taken[name] = np.full_like(array, new_sizes[array.item()])
    return taken


class _Input(NamedTuple):
    """One of the user's inputs. ``label`` is short and unique; ``origin`` is for error messages."""

    label: str
    origin: str
    arrays: Feeds


def _read(inputs: Inputs) -> list[_Input]:
    found: dict[str, _Input] = {}
    for number, source in evenly(list(enumerate(sources_of(inputs), 1)), _MOST_SAMPLES):
        if isinstance(source, Mapping):
            label, origin = f"input {number}", f"Input {number}"
        else:
            label, origin = Path(source).name, str(source)
        if label in found:
            label = f"{label} ({number})"
        arrays = read_arrays(source)
        for name, array in arrays.items():
            if array.dtype.kind == "f" and not np.isfinite(array).all():
                raise BadInput(
                    f"{origin} has NaN or infinity in {name!r}, and inputs must be finite. "
                    "Correct it, or leave that input out."
                )
        found[label] = _Input(label, origin, arrays)
    return list(found.values())


def _in_bucket(given: _Input, padding: Padding, most: int, halve: bool) -> Iterator[Sample]:
    total = _length_of(given, padding)
    length = min(padding.size, max(total // 2, 1) if halve else total)
    for start in range(0, total - length + 1, length)[:most]:
        yield padded_excerpt(Sample(given.arrays, total), padding, start, length)


def _length_of(given: _Input, padding: Padding) -> int:
    """From the masks if the input is padded already, or else from its shapes."""
    arrays = given.arrays
    for name, padded in padding.inputs.items():
        if name not in arrays or arrays[name].ndim != padded.rank:
            raise BadInput(f"{given.origin} has no array of {padded.rank} axes for input {name!r}.")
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
    lengths = [count for _, count in counts]
    raise BadInput(f"{given.origin}: its lengths, {lengths}, fit no number of {padding.symbol}.")


def _in_shape(arrays: Feeds, model: Model, most: int) -> Iterator[Sample]:
    """An axis of another length is taken for time: it is cut into windows, or repeated."""
    lengths = {}  # With a window for a frame.
    for name, kind in required_inputs(model.proto).items():
        wanted = [known_size([dim]) for dim in kind.shape or ()]
        shape = arrays[name].shape if name in arrays else ()
        axes = [axis for axis, n in enumerate(shape[: len(wanted)]) if n != wanted[axis]]
        if len(shape) == len(wanted) and len(axes) == 1 and arrays[name].size:
            lengths[name] = Time(axes[0], Length(wanted[axes[0]]))
    counts = (arrays[n].shape[one.axis] // one.length.scale for n, one in lengths.items())
    windows = min(counts, default=1)
    for window in range(min(max(windows, 1), most)):
        yield Sample(excerpt(arrays, lengths, window, 1))
