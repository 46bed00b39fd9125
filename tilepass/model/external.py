"""Weights in side files. They are located and checked on load, and read only on demand."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from math import prod
from pathlib import Path, PureWindowsPath

from onnx import TensorProto, helper

from tilepass.support.errors import BadInput

_CHUNK = 1 << 24
STORED = "tilepass-stored-"  # With a digest, the location of a tensor in one of ``stores``.
stores: list[Path] = []
_PACKED_BITS = re.compile(r"(?:U?INT|FLOAT)([246])(?:E\dM\d)?")


@dataclass(frozen=True)
class Extent:
    """Where one tensor's bytes lie."""

    file: Path
    offset: int
    length: int

    def chunks(self) -> Iterator[bytes]:
        with self.file.open("rb") as file:
            file.seek(self.offset)
            for start in range(0, self.length, _CHUNK):
                wanted = min(_CHUNK, self.length - start)
                chunk = file.read(wanted)
                if len(chunk) < wanted:
                    raise BadInput(f"{self.file} changed while it was being read. Run again.")
                yield chunk

    def read(self) -> bytes:
        return b"".join(self.chunks())


def is_external(tensor: TensorProto) -> bool:
    return bool(tensor.data_location == TensorProto.EXTERNAL)


def is_stored(tensor: TensorProto) -> bool:
    """Whether it is in the weight store, where every model finds it, whatever its own path."""
    locations = (entry.value for entry in tensor.external_data if entry.key == "location")
    return bool(stores and re.fullmatch(STORED + "[0-9a-f]{64}", next(locations, "")))


def locate(tensor: TensorProto, model_path: Path | None) -> Extent:
    fields = {entry.key: entry.value for entry in tensor.external_data}
    if is_stored(tensor):
        return Extent(stores[-1] / fields["location"], 0, int(fields["length"]))
    if model_path is None:
        raise BadInput(
            f"Tensor {tensor.name!r} is in a side file, and a ModelProto does not say where. "
            "Pass the model's path instead."
        )
    file = _side_file(fields.get("location", ""), model_path)
    size = file.stat().st_size
    try:
        offset = int(fields.get("offset") or 0)
        length = int(fields.get("length") or 0) or byte_count(tensor)
    except (ValueError, KeyError):
        offset = length = -1
    if offset < 0 or length < 0 or offset + length > size:
        raise BadInput(
            f"The external data file {file} does not hold all of tensor {tensor.name!r}: it is "
            "truncated, or a Git LFS pointer. Copy or download it again."
        )
    return Extent(file, offset, length)


def byte_count(tensor: TensorProto) -> int:
    """What onnxruntime reads where the optional length is 0 or left out."""
    packed = _PACKED_BITS.fullmatch(TensorProto.DataType.Name(tensor.data_type))
    whole = helper.tensor_dtype_to_np_dtype(tensor.data_type).itemsize
    return -(-prod(tensor.dims) * (int(packed[1]) if packed else 8 * whole) // 8)


def point_to(tensor: TensorProto, location: str, offset: int, length: int) -> None:
    del tensor.external_data[:]
    tensor.ClearField("raw_data")
    tensor.data_location = TensorProto.EXTERNAL
    for key, value in (("location", location), ("offset", offset), ("length", length)):
        tensor.external_data.add(key=key, value=str(value))


def embed(tensor: TensorProto, data: bytes) -> None:
    del tensor.external_data[:]
    tensor.ClearField("data_location")
    tensor.raw_data = data


def _side_file(location: str, model_path: Path) -> Path:
    folder = model_path.parent
    # A Hugging Face cache links the model and its side file into one folder of blobs.
    allowed = (folder.resolve(), model_path.resolve().parent)
    spelled = PureWindowsPath(location)  # Knows both kinds of separator and root.
    plain = location and "\0" not in location and not spelled.anchor and ".." not in spelled.parts
    file = (folder / location).resolve() if plain else None
    if file is None or not any(file.is_relative_to(root) for root in allowed):
        raise BadInput(
            f"{model_path} names external data outside its own folder ({location!r}). "
            "Save the model with its data beside it."
        )
    if not file.is_file():
        raise BadInput(
            f"{model_path} needs the external data file {folder / location}, which is missing. "
            "Put it beside the model."
        )
    return file
