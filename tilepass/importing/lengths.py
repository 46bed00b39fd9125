"""A model's open dimensions: their names, the batch, and inputs of any length."""

import re
from collections.abc import Collection, Mapping
from math import prod

from tilepass.checks.execute import CannotRun, gave_outputs, try_on_cpu
from tilepass.checks.feeds import make_feeds
from tilepass.checks.samples import resized
from tilepass.importing.observed import from_shapes_alone
from tilepass.model.dims import GIVE_SHAPE, Axis, Shapes, evaluate, required_inputs, symbols_in
from tilepass.model.graph import Graph, Node
from tilepass.model.load import Model
from tilepass.model.runtime import Feeds
from tilepass.model.types import FLOATS, Dim, TensorType, known_size
from tilepass.passes.ops.windows import resize_scales
from tilepass.support.errors import BadInput

# They differ modulo small numbers. The later ones are for models that take only round lengths.
PROBED_LENGTHS = (19, 24, 33, 46, 32, 64, 96, 160)
_SHORTEST = (19, 32)  # Of each kind.
_MOST_STRIDE_PROBED = 8
_MOST_AUDIO_CHANNELS = 2
_LONGEST_FRAME = 4096
_LONGER = (1, 4, 16, 64, 256)  # For a window that is far longer than its hop.


def probed_lengths(graph: Graph) -> list[int]:
    """Long enough for every layer, where the input is audio and strides or frames shorten it."""
    rates = [*filter(None, rates_of(graph).values())] or [1]
    stride = round(1 / min(rates))
    if stride <= _MOST_STRIDE_PROBED or max(rates) > _MOST_STRIDE_PROBED:
        stride = 1
    if _takes_a_waveform(graph):
        longer = (stride * times for times in _LONGER if stride * times <= _LONGEST_FRAME)
        stride = next((one for one in longer if _runs_at(one, graph)), stride)
    if stride == 1:
        return list(PROBED_LENGTHS)
    beyond_whole_frames = (19, 0, 1, 46, 0, 0, 0, 0)
    return [n * stride + more for n, more in zip(PROBED_LENGTHS, beyond_whole_frames, strict=True)]


def rates_of(graph: Graph) -> dict[str, float]:
    """Roughly how many samples each value has for a frame, from strides alone and with no run."""
    rates = {name: _declared(kind) for name, kind in required_inputs(graph.model.proto).items()}
    of_shapes = from_shapes_alone(graph)
    for node in graph.nodes:
        if node.output not in of_shapes:
            before = max((rates[name] for name in node.reads if name in rates), default=1.0)
            rates.update(dict.fromkeys(node.outputs, before * _stretch(node, graph)))
    return rates


def _declared(kind: TensorType) -> float:
    """Such as 120 for ``120*frames + 1``."""
    formulas = [dim for dim in kind.shape or () if isinstance(dim, str)]
    return max((evaluate(f, lambda _: 2) - evaluate(f, lambda _: 1) for f in formulas), default=1)


def _stretch(node: Node, graph: Graph) -> float:
    if node.op == "Resize":
        return prod(resize_scales(node, graph) or ())
    if node.op == "STFT":
        return 1 / (graph.scalar(node.input(1)) or 1)
    stride: int = prod(node.attribute("strides", ())) or 1
    return stride if node.op == "ConvTranspose" else 1 / stride


def _takes_a_waveform(graph: Graph) -> bool:
    kinds = required_inputs(graph.model.proto).values()
    timed = [kind for kind in kinds if not kind.is_static]
    is_narrow = all(known_size(kind.shape or ()) <= _MOST_AUDIO_CHANNELS for kind in timed)
    return is_narrow and any(kind.dtype in FLOATS for kind in timed)


def _runs_at(stride: int, graph: Graph) -> bool:
    sizes = (dict.fromkeys(open_symbols(graph.model), n * stride) for n in _SHORTEST)
    try:
        runs = try_on_cpu(graph.model, [feeds_at(graph, one, None, 0) for one in sizes], enough=1)
    except CannotRun:
        return False
    return any(map(gave_outputs, runs))


def named(model: Model, shapes: Shapes, apart: Collection[Axis] = ()) -> Model:
    """A copy in which every open dimension has a name, and no input has a default.

    The axes in ``apart`` get a name of their own.
    """
    result = model.copy()
    inputs, graph = required_inputs(model.proto), result.proto.graph
    del graph.input[:], graph.value_info[:]
    result.proto.ir_version = max(result.proto.ir_version, 4)
    for name, kind in inputs.items():
        if kind.shape is None and name not in shapes:
            raise BadInput(f"Input {name!r} has no shape. {GIVE_SHAPE}")
        dims = (None,) * len(shapes[name]) if kind.shape is None else kind.shape
        stem = re.sub(r"\W|^(?=\d)", "_", name)
        shape = list(dims)
        for axis, dim in enumerate(dims):
            has_name = isinstance(dim, int) or re.search(r"[^\W\d]", dim or "")
            if not has_name or (name, axis) in apart:
                shape[axis] = f"{stem}_{axis}"
        graph.input.append(TensorType(kind.dtype, tuple(shape)).declare(name))
    return result


def open_symbols(model: Model) -> list[str]:
    shapes = (kind.shape or () for kind in required_inputs(model.proto).values())
    return list(dict.fromkeys(s for shape in shapes for dim in shape for s in symbols_in(dim)))


def batch_symbols(model: Model, unless_alone: bool = True) -> list[str]:
    """Those called so, or else those on a first axis, ``unless_alone``: then it may be time."""
    symbols = open_symbols(model)
    found: set[str] = set()
    for kind in required_inputs(model.proto).values():
        own = [symbols_in(dim) for dim in kind.shape or ()]
        called = [s for names in own for s in names if re.search(r"(?i)batch|^(b|bs)$", s)]
        found.update(called or (own[0] if len(own) > 1 else ()))
    return [] if unless_alone and found == set(symbols) else [s for s in symbols if s in found]


def feeds_at(graph: Graph, sizes: Mapping[str, int], example: Feeds | None, seed: int) -> Feeds:
    """Inputs with each symbol at its size: ``example``, cut or repeated, or else made up."""
    shapes = {
        name: [size_of(dim, sizes) for dim in kind.shape or ()]
        for name, kind in required_inputs(graph.model.proto).items()
    }
    if example is None:
        return make_feeds(graph, shapes, (1, 1), seed)
    return resized(example, shapes)


def size_of(dim: Dim, sizes: Mapping[str, int]) -> int:
    return dim if isinstance(dim, int) else max(evaluate(str(dim), sizes.__getitem__), 0)
