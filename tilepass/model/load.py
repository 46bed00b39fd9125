"""Opening a model, with a clear error for whatever is not one."""

from dataclasses import dataclass
from pathlib import Path
from shlex import quote

from google.protobuf.message import DecodeError
from onnx import ModelProto

from tilepass.model.external import is_external, locate
from tilepass.model.walk import all_tensors
from tilepass.support.errors import BadInput
from tilepass.support.files import StrPath, read_bytes
from tilepass.support.limits import MAX_NESTING


@dataclass(frozen=True)
class Model:
    """A ModelProto, and the file beside which its external data lies."""

    proto: ModelProto
    path: Path | None = None

    @property
    def name(self) -> str:
        return self.path.name if self.path else self.proto.graph.name or "model"

    @property
    def argument(self) -> str:
        """The file, as a command names it."""
        path = str(self.path or self.name)
        return quote(f"./{path}" if path.startswith("-") else path)

    def copy(self) -> "Model":
        proto = ModelProto()
        proto.CopyFrom(self.proto)
        return Model(proto, self.path)

    def side_files(self) -> set[Path]:
        return {locate(t, self.path).file for t in all_tensors(self.proto) if is_external(t)}


ModelSource = StrPath | ModelProto | Model


def load(source: ModelSource, compiled: bool = False) -> Model:
    """The model behind a path or a ModelProto. External weights stay on the disk.

    Only if it may be ``compiled`` can it hold a context binary.
    """
    if isinstance(source, Model):
        return source
    if isinstance(source, ModelProto):
        model = Model(source)
    else:
        model = Model(_parse(read_bytes(source), Path(source)), Path(source))
    proto = model.proto
    if not (proto.ir_version and proto.opset_import and proto.graph.output):
        raise BadInput(
            f"{model.path or 'This'} is not a whole ONNX model: it lacks an IR version, an opset "
            "or outputs. If it is truncated, copy or export it again."
        )
    if not compiled and any(node.op_type == "EPContext" for node in proto.graph.node):
        raise BadInput(
            f"{model.name} is already compiled: it wraps a context binary in an EPContext node, "
            "and holds no graph to work on. Give the ONNX model that it was compiled from."
        )
    model.side_files()
    return model


def _parse(data: bytes, path: Path) -> ModelProto:
    if not data:
        raise BadInput(f"{path} is empty, not an ONNX model. Copy or export it again.")
    if data.startswith(b"version https://git-lfs"):
        raise BadInput(f"{path} is a Git LFS pointer, not the model. Run: git lfs pull")
    if data[4:8] == b"ORTM":
        raise BadInput(
            f"{path} is in onnxruntime's own .ort format, which cannot be turned back. "
            "Give the ONNX model that it was converted from."
        )
    try:
        return ModelProto.FromString(data)
    except DecodeError as error:
        if not data.startswith(b"\x08"):  # Every ONNX file opens with its IR version.
            raise BadInput(f"{path} is not an ONNX model. {_way_to_onnx(path)}") from error
        raise BadInput(
            f"{path} is truncated or damaged (or nests subgraphs more than {MAX_NESTING} deep). "
            "Copy or export it again."
        ) from error


def _way_to_onnx(path: Path) -> str:
    if path.suffix.lower() in (".bin", ".dlc"):
        return "If it is a context binary or a DLC, give the ONNX model that it was compiled from."
    return "Export the model to ONNX."
