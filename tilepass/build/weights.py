"""Several models over one file of weights."""

import hashlib
from collections.abc import Iterator, Mapping
from pathlib import Path

from onnx import TensorProto

from tilepass.model.encoding import encode
from tilepass.model.external import point_to
from tilepass.model.load import Model
from tilepass.support.files import write_pieces

_SHARED_FROM = 1024
_ALIGNMENT = 64


def save_sharing(models: Mapping[Path, Model], weights: Path) -> None:
    """``weights`` lies beside the models, and holds each distinct large tensor once."""
    copies = {path: model.copy() for path, model in models.items()}

    def distinct() -> Iterator[bytes]:
        offsets: dict[bytes, int] = {}
        end = 0
        for tensor in (t for model in copies.values() for t in model.proto.graph.initializer):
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

    write_pieces(weights, distinct())
    for path, model in copies.items():
        write_pieces(path, encode(model))
