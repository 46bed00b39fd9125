"""How each window of the last NPU step goes straight on to the package's outputs."""

from onnx import ModelProto

from tilepass.build.framing import HostNodes
from tilepass.build.steps import Step
from tilepass.model.types import TensorType
from tilepass.pipeline.piece import Piece
from tilepass.runner.package import Stream


def stream_of(last: Step) -> Stream | None:
    found = last.piece.streaming
    return Stream(last.name, found.axes) if found and last.sizing.overlap else None


def stream_trim(last: Step, original: Piece) -> ModelProto | None:
    """Drops the overlap from the host's results, if the host needed it: see ``Stream.trim``."""
    found = last.piece.streaming
    if not (found and found.host_looks_around):
        return None
    dtypes = {value.name: TensorType.of(value).dtype for value in original.proto.graph.output}
    nodes, inputs, outputs = HostNodes(), [], []
    for number, (name, axis) in enumerate(found.axes.items()):
        kind, whole = TensorType(dtypes[name], None), f"window_out{number}"
        inputs.append(kind.declare(whole))
        outputs.append(kind.declare(nodes.kept(whole, found.lengths[name], axis, name)))
    return nodes.model("stream", inputs, outputs)
