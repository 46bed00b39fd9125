"""The type of a tensor, as plain Python."""

from collections.abc import Iterable
from math import prod
from typing import Any, NamedTuple

import numpy as np
from onnx import TensorProto, ValueInfoProto, helper

Dim = int | str | None
Shape = tuple[Dim, ...]
FP16_MAX = 65504.0
FLOATS = frozenset(
    {TensorProto.FLOAT, TensorProto.FLOAT16, TensorProto.BFLOAT16, TensorProto.DOUBLE}
)


class TensorType(NamedTuple):
    """``dtype`` is 0 and ``shape`` is None where they are not known."""

    dtype: int = 0
    shape: Shape | None = None

    @classmethod
    def of(cls, value: ValueInfoProto) -> "TensorType":
        tensor = value.type.tensor_type
        if not tensor.HasField("shape"):
            return cls(tensor.elem_type)
        dims = (
            dim.dim_value if dim.HasField("dim_value") and dim.dim_value >= 0
            else dim.dim_param or None
            for dim in tensor.shape.dim
        )  # fmt: skip
        return cls(tensor.elem_type, tuple(dims))

    @property
    def numpy_dtype(self) -> np.dtype[Any]:
        return helper.tensor_dtype_to_np_dtype(self.dtype)

    @property
    def is_static(self) -> bool:
        return self.shape is not None and all(isinstance(dim, int) for dim in self.shape)

    def declare(self, name: str) -> ValueInfoProto:
        return helper.make_tensor_value_info(name, self.dtype, self.shape)

    def __str__(self) -> str:
        dtype = self.numpy_dtype.name if self.dtype else "?"
        return f"{dtype}{'[...]' if self.shape is None else format_shape(self.shape)}"


def known_size(dims: Iterable[Dim]) -> int:
    """The product of the dimensions that are numbers."""
    return prod(dim for dim in dims if isinstance(dim, int))


def format_shape(shape: Iterable[Dim]) -> str:
    unnamed = "unk__"  # The prefix of the names that shape inference makes up.
    dims = ("?" if dim is None or str(dim).startswith(unnamed) else str(dim) for dim in shape)
    return f"[{','.join(dims)}]"
