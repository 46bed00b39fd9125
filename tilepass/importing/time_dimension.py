"""Which of a model's open dimensions is time, and which others grow with it."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import combinations, islice, product
from typing import NamedTuple

import numpy as np

from tilepass.checks.execute import CannotRun, try_on_cpu
from tilepass.checks.feeds import shapes_of
from tilepass.importing.lengths import (
    batch_symbols,
    feeds_at,
    named,
    open_symbols,
    rates_of,
    size_of,
)
from tilepass.model.dims import (
    Axis,
    Shapes,
    clashing_axes,
    evaluate,
    required_inputs,
    shape_options,
    shared_axes,
    symbol_sizes,
    symbols_in,
)
from tilepass.model.graph import Graph
from tilepass.model.load import Model
from tilepass.model.runtime import Feeds
from tilepass.model.types import Dim, TensorType
from tilepass.runner.lengths import Length
from tilepass.support.errors import BadInput

_USUAL_LENGTH = 32
_RATIOS_TRIED = 64
_MOST_PAIRED = 5


class Timed(NamedTuple):
    """A model whose only open dimension is ``symbol``. ``notes`` say what became of the others."""

    model: Model
    symbol: str
    notes: list[str]


class OpenModel(NamedTuple):
    """A model with a batch of one, to be run at any length on inputs like ``example``.

    ``beside_time`` are open dimensions that no output's length follows, each with its known size.
    """

    graph: Graph
    example: Feeds | None
    beside_time: dict[str, int]

    def feeds(self, lengths: Sequence[int]) -> list[Feeds]:
        """One for each length, or just one if every shape is fixed."""
        symbols = open_symbols(self.graph.model)
        feeds = []
        for length in lengths if symbols else lengths[:1]:
            sizes = {symbol: length + self.beside_time.get(symbol, 0) for symbol in symbols}
            feeds.append(feeds_at(self.graph, sizes, self.example, seed=length))
        return feeds


class _Roles(NamedTuple):
    """What the open dimensions are: time, ``ties`` to it, or ``free`` to change on their own."""

    symbol: str
    ties: dict[str, str]
    free: list[str]


def with_time(model: Model, dim: str | None, shapes: Shapes, example: Feeds | None) -> Timed:
    """Finds time, ties the dimensions that grow with it, and fixes the others."""
    given = shapes_of(example, shapes)
    symbol_sizes(model.proto, given)
    apart = clashing_axes(model.proto, given)
    # A size that is given for just one axis of a name may be meant for that axis alone.
    in_doubt = [
        axis
        for axis, first in _shared_beside_batch(model).items()
        if (axis[0] in given) != (first[0] in given)
    ]
    if apart or in_doubt:
        inputs = required_inputs(model.proto)
        names = [(inputs[name].shape or ())[axis] for name, axis in apart + in_doubt]
        with suppress(BadInput):  # A name that was split no longer says which axis is time.
            split = named(model, given, apart + in_doubt)
            return _fixed_but_time(split, None if dim in names else dim, given, example)
    return _fixed_but_time(named(model, given, apart), dim, given, example)


def _fixed_but_time(model: Model, dim: str | None, given: Shapes, example: Feeds | None) -> Timed:
    """Changes ``model``, which must be a copy."""
    roles, known = _roles(model, dim, given, example)
    others = [s for s in open_symbols(model) if s != roles.symbol]
    if unknown := [s for s in others if s not in roles.ties and s not in known]:
        raise BadInput(
            f"Besides {roles.symbol!r}, dimension {unknown[0]!r} of {model.name} is open, and a "
            f"bucket is static. Give the shapes, such as:{shape_options(model.proto, given)}"
        )
    settled = {s: roles.ties.get(s) or known[s] for s in others}
    _settle(model, settled, roles.symbol)
    return Timed(model, roles.symbol, [f"Dimension {s} is {size}." for s, size in settled.items()])


def any_length(model: Model, example: Feeds | None) -> OpenModel:
    """Ties what grows with time. What can change on its own stays open, whatever its name."""
    given = shapes_of(example)
    clashing = clashing_axes(model.proto, given)
    shared = [*dict.fromkeys([*clashing, *_shared_beside_batch(model)])]
    for apart in (shared, clashing) if shared != clashing else (clashing,):
        result = named(model, given, apart)
        with suppress(BadInput):
            roles, known = _roles(result, None, given, example)
            rest = set(open_symbols(result)) - {roles.symbol, *roles.ties, *roles.free}
            may_fix = known.keys() if apart == clashing else set(batch_symbols(result))
            if rest <= may_fix:
                _settle(result, {s: known[s] for s in rest} | roles.ties, roles.symbol)
                return OpenModel(Graph(result), example, {s: known.get(s, 0) for s in roles.free})
    _settle(result, dict.fromkeys(batch_symbols(result), 1), "")
    return OpenModel(Graph(result), example, {})


def _shared_beside_batch(model: Model) -> dict[Axis, Axis]:
    inputs, batches = required_inputs(model.proto), batch_symbols(model)
    return {
        (name, axis): first
        for (name, axis), first in shared_axes(model.proto).items()
        if (inputs[name].shape or ())[axis] not in batches
    }


def _roles(
    model: Model, dim: str | None, given: Shapes, example: Feeds | None
) -> tuple[_Roles, dict[str, int]]:
    """With the size of each dimension that has one: a batch's is 1, unless it is given."""
    symbols = open_symbols(model)
    if not symbols or (dim is not None and dim not in symbols):
        raise BadInput(_no_such_dimension(model, dim, symbols))
    batches = [symbol for symbol in batch_symbols(model) if symbol != dim]
    known = dict.fromkeys(batches, 1) | symbol_sizes(model.proto, given)
    candidates = [symbol for symbol in symbols if symbol not in batches]
    if len(candidates) == 1:
        return _Roles(candidates[0], {}, []), known
    return _by_trial(Graph(model), candidates, dim, known, example), known


def _settle(model: Model, settled: Mapping[str, int | str], symbol: str) -> None:
    for value in model.proto.graph.input:
        kind = TensorType.of(value)
        shape = tuple(_substituted(own, settled, symbol) for own in kind.shape or ())
        value.CopyFrom(TensorType(kind.dtype, shape).declare(value.name))


def _no_such_dimension(model: Model, dim: str | None, symbols: Sequence[str]) -> str:
    if symbols:
        return f"{model.name} has no dimension {dim!r}. Give --dim one of: {', '.join(symbols)}."
    return (
        f"Every input of {model.name} has a fixed shape, so it has no length to pad. Export it "
        f"with a dynamic time axis, or use it as it is with: tilepass tune {model.argument}"
    )


def _substituted(dim: Dim, settled: Mapping[str, int | str], symbol: str) -> Dim:
    if not isinstance(dim, str) or settled.keys().isdisjoint(symbols_in(dim)):
        return dim

    def at(n: int) -> int:
        return evaluate(dim, lambda own: size_of(settled.get(own, n), {symbol: n}))

    scale, offset = at(2) - at(1), 2 * at(1) - at(2)
    return Length(scale, offset).formula(symbol) if scale else offset


def _by_trial(
    graph: Graph,
    candidates: list[str],
    dim: str | None,
    known: dict[str, int],
    example: Feeds | None,
) -> _Roles:
    """Time is what changes the output's length: one dimension alone, or those that must agree.

    Some that grow together without the others, as a text and its mask do, become one in ``graph``.
    """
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
    for group in _parts(bound, sizes) if base is not None else ():
        halves = group, [s for s in bound if s not in group]
        if None not in outputs(*({s: 2 * sizes[s] for s in half} for half in halves)):
            kept = dim if dim and dim in group else group[0]
            _settle(graph.model, dict.fromkeys(group, kept), kept)
            rest = [s for s in candidates if s == kept or s not in group]
            return _by_trial(Graph(graph.model), rest, dim, known, example)
    drivers = [s for s, shapes in zip(candidates, alone, strict=True) if shapes not in (None, base)]
    free = [s for s in candidates if s not in (*bound, *drivers)]
    if base is not None and len(bound) > 1 and (dim in bound or not (dim or drivers)):
        symbol = dim or min(bound, key=sizes.__getitem__)
        n = sizes[symbol]
        lines = {s: Length(k := round(sizes[s] / n), sizes[s] - k * n) for s in bound}
        if outputs({s: line.at(2 * n) for s, line in lines.items()})[0] is not None:
            ties = {s: one.formula(symbol) for s, one in lines.items() if one.scale and s != symbol}
            return _Roles(symbol, ties, free)
    unsized = [s for s in candidates if s not in known]
    for chosen in ([dim] if dim else [], drivers, unsized):
        if len(chosen) == 1:
            return _Roles(chosen[0], {}, [s for s in free if s != chosen[0]])
    raise BadInput(
        f"Several dimensions of {graph.model.name} could be time: {', '.join(candidates)}. Name "
        "one with --dim. If they grow together, give one set of inputs with --inputs or --shape."
    )


def _parts(bound: Sequence[str], sizes: Mapping[str, int]) -> Iterator[Sequence[str]]:
    """Those of one size, and their pairs, since two lengths may be equal by chance."""
    for size in dict.fromkeys(map(sizes.__getitem__, bound)):
        equal = [s for s in bound if sizes[s] == size]
        pairs = combinations(equal, 2) if 2 < len(equal) <= _MOST_PAIRED else ()
        yield from (one for one in (*pairs, equal) if 1 < len(one) < len(bound))
