"""Several models over one file of weights."""

import hashlib
from collections.abc import Iterable, Iterator
from pathlib import Path

from onnx import TensorProto

from tilepass.model.encoding import encode
from tilepass.model.external import point_to
from tilepass.model.load import Model
from tilepass.model.weights import self_contained
from tilepass.support.files import write_pieces

_SHARED_FROM = 1024
_ALIGNMENT = 64


def save_sharing(models: Iterable[tuple[Path, Model]], weights: Path) -> None:
    """``weights`` lies beside the models, and holds each distinct large tensor once."""
    offsets: dict[bytes, int] = {}

    def distinct() -> Iterator[bytes]:
        end = 0
        for path, model in models:
            copy = Model(self_contained(model))
            for tensor in copy.proto.graph.initializer:
                data = tensor.raw_data
                # onnxruntime cannot read shapes or a Split's sizes from a side file, however many.
                if len(data) < _SHARED_FROM or tensor.data_type == TensorProto.INT64:
                    continue
                digest = hashlib.sha256(data).digest()
                if digest not in offsets:
                    gap = -end % _ALIGNMENT
                    offsets[digest], end = end + gap, end + gap + len(data)
                    yield from (bytes(gap), data)
                point_to(tensor, weights.name, offsets[digest], len(data))
            write_pieces(path, encode(copy))

    write_pieces(weights, distinct())
