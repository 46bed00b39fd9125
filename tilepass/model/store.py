"""The weight store: a model's weights wait on the disk, so that a copy of it costs little.

A stored tensor is external data whose location is the digest of its bytes.
"""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager

from onnx import ModelProto

from tilepass.model.external import STORED, point_to, stores
from tilepass.model.load import Model
from tilepass.model.types import FLOATS
from tilepass.model.weights import self_contained
from tilepass.support.children import workspace

_STORED_FROM = 2**15  # Bytes.


@contextmanager
def weight_store() -> Iterator[None]:
    """A model that was ``stored`` in the block is of no use after it, unless made whole before."""
    with workspace() as folder:
        stores.append(folder)
        try:
            yield
        finally:
            stores.remove(folder)


def stored(model: Model) -> ModelProto:
    """``model`` with its large weights in the store, and no other side file."""
    proto = self_contained(model)
    for tensor in proto.graph.initializer:
        if tensor.data_type in FLOATS and len(data := tensor.raw_data) >= _STORED_FROM:
            name = STORED + hashlib.sha256(data).hexdigest()
            if not (file := stores[-1] / name).exists():
                file.write_bytes(data)
            point_to(tensor, name, 0, len(data))
    return Model(proto).copy().proto  # Only a copy is free of the bytes that were cleared.
