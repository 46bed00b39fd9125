"""What a build fixes: the batch, the dimensions that no mask can follow, and switches."""

from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np

from tilepass.checks.feeds import shapes_of
from tilepass.checks.samples import resized
from tilepass.importing.exports.loops import switched_branch
from tilepass.importing.exports.spelling import respelled
from tilepass.importing.lengths import batch_symbols, named, open_symbols
from tilepass.importing.time_dimension import any_length
from tilepass.model.dims import Shapes, evaluate, required_inputs, symbol_sizes, symbols_in
from tilepass.model.graph import Graph, Node
from tilepass.model.load import Model
from tilepass.model.runtime import Feeds
from tilepass.model.types import Dim, TensorType
from tilepass.passes.ops.table import values_read
from tilepass.runner.package import Limit

_RANK_OF_A_2D_KERNEL = _RANK_OF_A_CACHE = 4
_PAST_KEYS = {
    "Attention": 4,
    "com.microsoft.GroupQueryAttention": 3,
    "com.microsoft.MultiHeadAttention": 6,
}


def switches_to_pin(model: Model, inputs: Mapping[str, Feeds]) -> dict[str, bool]:
    """The inputs that choose an If's branch, as a merged decoder's does, as most have them."""
    given = required_inputs(model.proto)
    ifs = (node for node in model.proto.graph.node if node.op_type == "If")
    names = sorted({node.input[0] for node in ifs if node.input[0] in given})
    usual = Counter(tuple(bool(one[name].item()) for name in names) for one in inputs.values())
    return dict(zip(names, max(usual, key=lambda flags: (usual[flags], flags)), strict=True))


def switched(model: Model, switches: Mapping[str, bool]) -> Model:
    return respelled(Graph(model), switched_branch, switches).model


def shapes_to_pin(model: Model, asked: Shapes, inputs: Mapping[str, Feeds]) -> dict[str, list[int]]:
    """Those ``asked`` for, or else images, new tokens or a lone batch, as most ``inputs`` are."""
    if asked:
        symbol_sizes(model.proto, asked)
        return {name: list(shape) for name, shape in asked.items()}
    example = next(iter(inputs.values()))
    # Only a run shows that both axes are free, so first look at what is declared.
    if _images(declared := named(model, shapes_of(example))):
        names = _images(any_length(model, example).graph.model)
    else:
        every = [*inputs.values()]
        names = _new_tokens(Graph(model), every) or _lone_batch(declared, every)
    sizes = Counter(tuple(feeds[name].shape for name in names) for feeds in inputs.values())
    return dict(zip(names, map(list, max(sizes, key=sizes.__getitem__)), strict=True))


def pinned(model: Model, shapes: Shapes) -> Model:
    """Other inputs stay open, but for the dimensions that they share with these."""
    sizes, result = symbol_sizes(model.proto, shapes), model.copy()

    def fixed(dim: Dim) -> Dim:
        is_known = isinstance(dim, str) and sizes.keys() >= set(symbols_in(dim))
        return evaluate(str(dim), sizes.__getitem__) if is_known else dim

    for value in result.proto.graph.input:
        kind = TensorType.of(value)
        shape: tuple[Dim, ...] = tuple(map(fixed, shapes.get(value.name) or kind.shape or ()))
        if shape:
            value.CopyFrom(TensorType(kind.dtype, shape).declare(value.name))
    return result


def settled_axes(model: Model, example: Feeds) -> list[Limit]:
    """The axes that ``model`` leaves open, and that its pieces will have at only one size."""
    declared = required_inputs(model.proto)
    return [
        Limit(name, axis, size, least=size)
        for name, kind in required_inputs(any_length(model, example).graph.model.proto).items()
        for axis, size in enumerate(kind.shape or ())
        if isinstance(size, int) and size != (declared[name].shape or [None] * (axis + 1))[axis]
    ]


def declaring(model: Model, limits: Sequence[Limit]) -> Model:
    """A model whose inputs refuse any other size."""
    result, sizes = model.copy(), {(one.input, one.axis): one.size for one in limits}
    for value in result.proto.graph.input:
        for axis, dim in enumerate(value.type.tensor_type.shape.dim):
            if (value.name, axis) in sizes:
                dim.dim_value = sizes[value.name, axis]
    return result


def fitting(model: Model, inputs: Mapping[str, Feeds]) -> dict[str, Feeds]:
    """The ``inputs`` that a pinned model takes, or else all, cut or repeated until it does."""
    declared = required_inputs(model.proto)

    def wanted(feeds: Feeds) -> dict[str, tuple[int, ...]]:
        shapes = {name: array.shape for name, array in feeds.items()}
        for name, kind in declared.items():
            pairs = zip(kind.shape or shapes[name], shapes[name], strict=True)
            shapes[name] = tuple(dim if isinstance(dim, int) else size for dim, size in pairs)
        return shapes

    fit = {label: feeds for label, feeds in inputs.items() if wanted(feeds) == shapes_of(feeds)}
    return fit or {
        f"{label}, fitted to --shape": resized(feeds, wanted(feeds))
        for label, feeds in inputs.items()
    }


def _images(model: Model) -> list[str]:
    """The inputs of a model of 2-D Convs that have two open dimensions beside the batch."""
    batch, found = set(batch_symbols(model)), []
    for name, kind in required_inputs(model.proto).items():
        if len({symbol for dim in kind.shape or () for symbol in symbols_in(dim)} - batch) > 1:
            found.append(name)
    if not found:
        return []
    graph = Graph(model)
    kernels = (node.input(1) for node in graph.nodes if node.op.startswith("Conv"))
    return found if any(len(graph.shape(k)) == _RANK_OF_A_2D_KERNEL for k in kernels) else []


def _lone_batch(model: Model, inputs: Sequence[Feeds]) -> list[str]:
    """The open inputs, if only a batch is open and it is always 1. It would pass for time."""
    batch = batch_symbols(model, unless_alone=False)
    sizes = {n for one in inputs for n in symbol_sizes(model.proto, shapes_of(one)).values()}
    if batch != open_symbols(model) or sizes != {1}:
        return []
    return [name for name, kind in required_inputs(model.proto).items() if not kind.is_static]


def _new_tokens(graph: Graph, inputs: Sequence[Feeds]) -> list[str]:
    """The inputs that a decoder's first cache grows by. A piece can follow only one length."""
    if not any(node.op.endswith(("Softmax", "Attention")) for node in graph.nodes):
        return []
    declared, lengths = required_inputs(graph.model.proto), {}
    for name, kind in declared.items():
        axes = [n for n, dim in enumerate(kind.shape or ()) if n and not isinstance(dim, int)]
        if len(axes) == 1:
            lengths[name] = np.array([feeds[name].shape[axes[0]] for feeds in inputs])
    caches = {name for name in lengths if len(declared[name].shape or ()) == _RANK_OF_A_CACHE}
    for past, new in map(_joined, graph.nodes):
        if past in caches and lengths[past].any():
            read = graph.upstream(new, values_read)
            # Positions may be counted from a mask, which is as long as both together.
            totals = {tuple(own + lengths[past]) for own in lengths.values()}
            return [n for n, own in lengths.items() if n in read and tuple(own) not in totals]
    return []


def _joined(node: Node) -> tuple[str, Sequence[str]]:
    """What may be a cache of keys, and what ``node`` adds to it."""
    if node.op == "Concat":
        return node.input(0), node.inputs[1:]
    return node.input(_PAST_KEYS[node.op]) if node.op in _PAST_KEYS else "", node.inputs[:3]
