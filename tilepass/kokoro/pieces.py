"""Where Kokoro is cut. The four pieces reproduce the whole model bit for bit."""

from onnx import TensorProto

from tilepass.model.builder import Builder
from tilepass.model.cut import Port, cut
from tilepass.model.graph import Graph
from tilepass.model.load import Model
from tilepass.model.types import Dim, TensorType
from tilepass.passes.buckets.bucket import FOLDS_WELL
from tilepass.passes.lower import Bucket, lower
from tilepass.passes.plan import Choice, Plan

FRAMES = "frames"


def _port(tensor: str, name: str, *shape: Dim, dtype: int = TensorProto.FLOAT) -> dict[str, Port]:
    return {tensor: Port(name, TensorType(dtype, shape))}


GENERATOR = "/decoder/decoder/generator/"
_IDS = _port("input_ids", "input_ids", 1, "tokens", dtype=TensorProto.INT64)
_VOICE = _port("style", "voice", 1, 256)
_SPEED = _port("speed", "speed", 1)
_FEATURES = _port("/decoder/decoder/decode.3/Div_4_output_0", "features", 1, 512, "2*frames")
_STYLE = _port("/decoder/Slice_output_0", "style", 1, 128)
_F0 = _port("/decoder/decoder/Unsqueeze_output_0", "f0", 1, 1, "2*frames")
_HARMONICS = _port(f"{GENERATOR}Concat_3_output_0", "harmonics", 1, 22, "120*frames + 1")
SPECTRUM = f"{GENERATOR}conv_post/Conv_output_0"
_SPECTRUM = _port(SPECTRUM, "spectrum", 1, 22, "120*frames + 1")
_WAVEFORM = _port("waveform", "waveform", 1, "600*frames")

PIECES = {
    "front": (_IDS | _VOICE | _SPEED, _FEATURES | _STYLE | _F0),
    "source": (_F0, _HARMONICS),
    "generator": (_FEATURES | _STYLE | _HARMONICS, _SPECTRUM),
    "tail": (_SPECTRUM, _WAVEFORM),
}


def cut_piece(kokoro: Model, piece: str) -> Model:
    model = cut(kokoro, *PIECES[piece], name=f"kokoro_{piece}")
    return with_valid_stft(model) if piece == "source" else model


def with_valid_stft(source: Model) -> Model:
    """Kokoro gives STFT a signal of rank 2, which onnxruntime takes but ONNX's checker refuses."""
    builder = Builder(Graph(source))
    for node in builder.graph.nodes:
        if node.op == "STFT":
            signal = builder.op("Unsqueeze", [node.input(0), builder.ints([2])], "signal")
            builder.clone(node, [signal, *node.inputs[1:]], node.output)
        else:
            builder.keep(node)
    return builder.finish()


def squares_as_products(generator: Model) -> Model:
    """``Pow(x, 2)`` gives noise on V73, so even an untiled generator needs this to speak."""
    return lower(Graph(generator), Plan(default=Choice(rewrites=("square",)))).model


def make_bucket(generator: Model, frames: int, multiple: int = FOLDS_WELL) -> Model:
    """Masked, and not repaired: the stored plans were made for these bytes."""
    graph = Graph(squares_as_products(generator))
    return lower(graph, Plan(), bucket=Bucket(FRAMES, frames, multiple)).model
