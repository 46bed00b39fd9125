"""How a bucket is fed. The bucket carries this in its metadata."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from tilepass.model.load import Model
from tilepass.model.runtime import Array, Feeds
from tilepass.support.documents import Document, parse
from tilepass.support.errors import BadInput


@dataclass(frozen=True)
class Length:
    """The valid samples of a tensor: ``(scale * n + offset) // divisor`` for an input of n."""

    scale: int
    offset: int = 0
    divisor: int = 1

    def at(self, n: int) -> int:
        return (self.scale * n + self.offset) // self.divisor


@dataclass(frozen=True)
class Padded:
    axis: int
    rank: int
    dtype: str
    size: int
    valid: Length


@dataclass(frozen=True)
class Padding(Document):
    """``flops`` is the work of the unpadded model at ``size``."""

    FORMAT = "tilepass.bucket"

    symbol: str
    size: int
    inputs: dict[str, Padded]
    masks: dict[str, Padded]
    outputs: dict[str, Padded]
    flops: int | None = None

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
        for name, padded in (self.inputs | self.masks).items():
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
        for name, padded in (self.inputs | self.outputs).items():
            if name in trimmed:
                trimmed[name] = trimmed[name].take(range(padded.valid.at(n)), padded.axis)
        return trimmed
