"""Which of a model's open dimensions is time, and which others grow with it."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import islice, product
from typing import NamedTuple

import numpy as np

from tilepass.checks.execute import CannotRun, try_on_cpu
from tilepass.checks.feeds import shapes_of
from tilepass.checks.lengths import batch_symbols, feeds_at, named, open_symbols, size_of
from tilepass.model.dims import Shapes, bind, evaluate, formula, symbols_in
from tilepass.model.graph import Graph
from tilepass.model.load import Model
from tilepass.model.runtime import Feeds
from tilepass.model.types import Dim, TensorType
from tilepass.passes.analysis.rates import rates_of
from tilepass.support.errors import BadInput

_USUAL_LENGTH = 32
_RATIOS_TRIED = 64


class Timed(NamedTuple):
    """``symbol`` is the only open dimension left. ``notes`` say what became of the others."""

    model: Model
    symbol: str
    notes: list[str]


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
        return evaluate(dim, lambda own: size_of(settled.get(own, n), {symbol: n}))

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

    if known.keys().isdisjoint(candidates) and outputs({})[0] is None:
        # An input at a higher rate, such as a source signal, must meet one of the model's rates.
        found = set(rates_of(graph).values())
        rates = sorted({round(up / down) for up in found for down in found if up >= 1 >= down > 0})
        ratios = (one for one in product(rates, repeat=len(candidates)) if min(one) == 1)
        guesses = [
            {symbol: usual * ratio for symbol, ratio in zip(candidates, one, strict=True)}
            for one in islice(ratios, _RATIOS_TRIED)
        ]
        runs = zip(guesses, outputs(*guesses), strict=True)
        sizes |= next((guess for guess, shapes in runs if shapes is not None), {})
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
    for chosen in ([dim] if dim else [], drivers, unsized):
        if len(chosen) == 1:
            return chosen[0], {}
    raise BadInput(
        f"Several dimensions of {graph.model.name} could be time: {', '.join(candidates)}. Name "
        "one with --dim. If they grow together, give one set of inputs with --inputs or --shape."
    )
