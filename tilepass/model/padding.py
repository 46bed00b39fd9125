"""How a bucket is fed. The bucket carries this in its metadata."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tilepass.model.load import Model
from tilepass.model.runtime import Array, Feeds
from tilepass.runner.lengths import Length, Time
from tilepass.support.documents import Document, parse
from tilepass.support.errors import BadInput


@dataclass(frozen=True)
class Padded:
    """How a tensor is padded along ``axis``. ``also`` is for a second time axis."""

    axis: int
    rank: int
    dtype: str
    size: int
    valid: Length
    also: "Padded | None" = None

    @property
    def time(self) -> Time:
        return Time(self.axis, self.valid, self.also.time if self.also else None)

    @property
    def axes(self) -> list["Padded"]:
        """Each axis on its own."""
        return [replace(self, also=None), *([self.also] if self.also else [])]


@dataclass(frozen=True)
class Padding(Document):
    """``flops`` is the work of the unpadded model at ``size``."""

    FORMAT = "tilepass.bucket"
    VERSION = 2

    symbol: str
    size: int
    inputs: dict[str, Padded]
    masks: dict[str, Padded]
    outputs: dict[str, Padded]
    flops: int | None = None

    def to_fields(self) -> dict[str, Any]:
        """Version 1 unless a tensor has two time axes, since stored plans name these bytes."""
        fields = super().to_fields()
        tensors = [one for role in ("inputs", "masks", "outputs") for one in fields[role].values()]
        if not any(one.get("also") for one in tensors):
            fields["version"] = 1
            for one in tensors:
                one.pop("also", None)
        return fields

    @classmethod
    def of(cls, model: Model) -> "Padding | None":
        origin = f"The bucket description in {model.name}"
        for entry in model.proto.metadata_props:
            if entry.key == cls.FORMAT:
                return cls.from_fields(parse(entry.value, origin), origin)
        return None

    def feeds(self, unpadded: Feeds, n: int) -> dict[str, Array]:
        """The bucket's inputs, from those that the dynamic model takes at length ``n``."""
        if not 1 <= n <= self.size:
            raise BadInput(f"This bucket holds 1 to {self.size} {self.symbol}, not {n}.")
        feeds = dict(unpadded)
        for name, mask in self.masks.items():
            shape = [mask.valid.at(n) if axis == mask.axis else 1 for axis in range(mask.rank)]
            feeds[name] = np.ones(shape, mask.dtype)
        for name, padded in _each_axis(self.inputs | self.masks):
            length = feeds[name].shape[padded.axis]
            if length != padded.valid.at(n):
                raise BadInput(
                    f"Input {name!r} has length {length}, but {n} {self.symbol} need "
                    f"{padded.valid.at(n)}."
                )
            widths = [(0, 0)] * padded.rank
            widths[padded.axis] = (0, padded.size - length)
            feeds[name] = np.pad(feeds[name], widths)
        return feeds

    def trim(self, tensors: Mapping[str, Array], n: int) -> dict[str, Array]:
        """Inputs or outputs without their padding."""
        trimmed = dict(tensors)
        for name, padded in _each_axis(self.inputs | self.outputs):
            if name in trimmed:
                trimmed[name] = trimmed[name].take(range(padded.valid.at(n)), padded.axis)
        return trimmed


def masks_of(model: Model) -> frozenset[str]:
    """The names of a bucket's mask inputs. Any other model has none."""
    padding = Padding.of(model)
    return frozenset(padding.masks if padding else ())


def _each_axis(tensors: Mapping[str, Padded]) -> list[tuple[str, Padded]]:
    return [(name, axis) for name, padded in tensors.items() for axis in padded.axes]
