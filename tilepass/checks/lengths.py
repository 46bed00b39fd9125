"""A model's open dimensions: which is the batch, which is time, and inputs of any length."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from tilepass.checks.execute import CannotRun, try_on_cpu
from tilepass.checks.feeds import make_feeds, shapes_of
from tilepass.model.dims import Shapes, bind, evaluate, formula, required_inputs, symbols_in
from tilepass.model.graph import Graph
from tilepass.model.load import Model
from tilepass.model.runtime import Feeds
from tilepass.model.types import Dim, TensorType
from tilepass.support.errors import BadInput

# They differ modulo small numbers. The later ones are for models that take only round lengths.
PROBED_LENGTHS = (19, 24, 33, 46, 32, 64, 96, 160)
_USUAL_LENGTH = 32


class Timed(NamedTuple):
    """``symbol`` is the only open dimension left. ``notes`` say what became of the others."""

    model: Model
    symbol: str
    notes: list[str]


def named(model: Model, shapes: Shapes) -> Model:
    """A copy in which every open dimension has a name, and no input has a default."""
    result = model.copy()
    inputs, graph = required_inputs(model.proto), result.proto.graph
    del graph.input[:], graph.value_info[:]
    result.proto.ir_version = max(result.proto.ir_version, 4)
    for name, kind in inputs.items():
        if kind.shape is None and name not in shapes:
            raise BadInput(f"Input {name!r} has no shape. Give one with --shape {name}=SIZE,...")
        dims = (None,) * len(shapes[name]) if kind.shape is None else kind.shape
        stem = re.sub(r"\W|^(?=\d)", "_", name)
        shape = [
            dim if isinstance(dim, int) or re.search(r"[^\W\d]", dim or "") else f"{stem}_{axis}"
            for axis, dim in enumerate(dims)
        ]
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
        name: [_size(dim, sizes) for dim in kind.shape or ()]
        for name, kind in required_inputs(graph.model.proto).items()
    }
    if example is None:
        return make_feeds(graph, shapes, (1, 1), seed)
    feeds, resized = {}, {}
    for name, shape in shapes.items():
        array = example[name]
        for axis, (old, new) in enumerate(zip(array.shape, shape, strict=True)):
            if old != new:
                array, resized[old] = array.take(range(new), axis, mode="wrap"), new
        feeds[name] = array
    for name, array in feeds.items():  # An input that states another's length must follow it.
        if "len" in name.lower() and array.size == 1 and array.item() in resized:
            feeds[name] = np.full_like(array, resized[array.item()])
    return feeds


def _size(dim: Dim, sizes: Mapping[str, int]) -> int:
    return dim if isinstance(dim, int) else max(evaluate(str(dim), sizes.__getitem__), 0)


def with_time(model: Model, dim: str | None, shapes: Shapes, example: Feeds | None) -> Timed:
    """Finds time, ties the dimensions that grow with it, and fixes the others."""
    given = shapes_of(example, shapes)
    model = named(model, given)
    symbols, known = open_symbols(model), bind(model.proto, given)
    if not symbols or (dim is not None and dim not in symbols):
        raise BadInput(_no_such_dimension(model, dim, symbols))
    batches = [symbol for symbol in batch_symbols(model) if symbol != dim]
    known = dict.fromkeys(batches, 1) | known
    candidates = [symbol for symbol in symbols if symbol not in batches]
    symbol = candidates[0]
    ties: dict[str, str] = {}
    if len(candidates) > 1:
        symbol, ties = _by_trial(Graph(model), candidates, dim, known, example)
    if unknown := [s for s in symbols if s != symbol and s not in ties and s not in known]:
        raise BadInput(
            f"Besides {symbol!r}, dimension {unknown[0]!r} of {model.name} is open, and a bucket "
            "is static. Give that input's shape with --shape NAME=SIZE,..."
        )
    settled: dict[str, int | str] = {
        s: ties.get(s, known.get(s, 0)) for s in symbols if s != symbol
    }
    for value in model.proto.graph.input:
        kind = TensorType.of(value)
        shape = tuple(_substituted(own, settled, symbol) for own in kind.shape or ())
        value.CopyFrom(TensorType(kind.dtype, shape).declare(value.name))
    return Timed(model, symbol, [f"Dimension {s} is {size}." for s, size in settled.items()])


def any_length(model: Model, example: Feeds | None) -> Model:
    """``model`` with a batch of one, and one time dimension if it has just one."""
    with suppress(BadInput):
        return with_time(model, None, {}, example).model
    model = named(model, shapes_of(example))
    batches = batch_symbols(model)
    for value in model.proto.graph.input:
        for dim in value.type.tensor_type.shape.dim:
            if dim.dim_param in batches:
                dim.dim_value = 1
    return model


def _no_such_dimension(model: Model, dim: str | None, symbols: Sequence[str]) -> str:
    if symbols:
        return f"{model.name} has no dimension {dim!r}. Give --dim one of: {', '.join(symbols)}."
    return (
        f"Every input of {model.name} has a fixed shape, so it has no length to pad. Export it "
        "with a dynamic time axis, or use it as it is with: tilepass tune"
    )


def _substituted(dim: Dim, settled: Mapping[str, int | str], symbol: str) -> Dim:
    if not isinstance(dim, str) or symbols_in(dim) == [symbol]:
        return dim

    def at(n: int) -> int:
        return evaluate(dim, lambda own: _size(settled.get(own, n), {symbol: n}))

    scale, offset = at(2) - at(1), 2 * at(1) - at(2)
    return formula(scale, offset, symbol) if scale else offset


def _by_trial(
    graph: Graph,
    candidates: list[str],
    dim: str | None,
    known: dict[str, int],
    example: Feeds | None,
) -> tuple[str, dict[str, str]]:
    """Time is what changes the output's length: one dimension alone, or those that must agree."""
    usual = max((known[s] for s in candidates if s in known), default=_USUAL_LENGTH)
    sizes = dict.fromkeys(candidates, usual) | known

    def outputs(*trials: dict[str, int]) -> list[list[tuple[int, ...]] | None]:
        with suppress(CannotRun):
            runs = try_on_cpu(graph.model, [feeds_at(graph, sizes | t, example, 0) for t in trials])
            return [
                None if isinstance(r, CannotRun) else [*map(np.shape, r.values())] for r in runs
            ]
        return [None] * len(trials)

    base, *alone = outputs({}, *({s: 2 * sizes[s]} for s in candidates))
    bound = [s for s, shapes in zip(candidates, alone, strict=True) if shapes is None]
    drivers = [s for s, shapes in zip(candidates, alone, strict=True) if shapes not in (None, base)]
    if base is not None and len(bound) > 1 and (dim in bound or not (dim or drivers)):
        symbol = dim or min(bound, key=sizes.__getitem__)
        n = sizes[symbol]
        lines = {s: (k := round(sizes[s] / n), sizes[s] - k * n) for s in bound}
        if outputs({s: 2 * n * k + c for s, (k, c) in lines.items()})[0] is not None:
            return symbol, {s: formula(k, c, symbol) for s, (k, c) in lines.items() if k}
    unsized = [s for s in candidates if s not in known]
    for found in ([dim] if dim else [], drivers, unsized):
        if len(found) == 1:
            return found[0], {}
    raise BadInput(
        f"Several dimensions of {graph.model.name} could be time: {', '.join(candidates)}. Name "
        "one with --dim. If they grow together, give one set of inputs with --inputs or --shape."
    )
