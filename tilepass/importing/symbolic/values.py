"""The symbols of the values that shapes decide, such as a bound of a Slice or the test of an If.

A short value has a symbol for each element. Any other, such as a Range of positions, has one:
its elements are then affine in their position too, and it is judged by its least and greatest.
"""

import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from onnx import helper

from tilepass.importing.observed import Observed
from tilepass.importing.symbolic.symbols import Line, Symbol, roots
from tilepass.model.graph import Node
from tilepass.model.runtime import Array

_AFFINE = ("Identity", "Add", "Sub", "Sum", "Neg")
_ROUNDING = ("Floor", "Ceil", "Round")
_SELECTING = ("Min", "Max", "Clip", "Relu", "Abs")
_COMPARING: dict[str, Callable[[Any, int], Any]] = {
    "Less": operator.lt,
    "LessOrEqual": operator.le,
    "Greater": operator.gt,
    "GreaterOrEqual": operator.ge,
    "Equal": lambda difference, _: np.sign(difference),
    "Sign": lambda difference, _: np.sign(difference),
}
ELEMENTWISE = frozenset(
    {*_AFFINE, *_ROUNDING, *_SELECTING, *_COMPARING}
    | {"Mul", "Div", "Mod", "Pow", "Where", "Cast", "And", "Or", "Xor", "Not", "Sqrt", "Mean"}
)
_RESHAPING = ("Reshape", "Squeeze", "Unsqueeze", "Flatten", "Transpose", "Expand", "Tile")
_PICKING = ("Gather", "Slice", "Split")


class _Operand(NamedTuple):
    """One element or a whole value, in each run, with its symbol."""

    runs: Sequence[Array]
    symbol: Symbol | None


def follow_values(node: Node, seen: Observed) -> None:
    for name in node.outputs:
        if name not in seen.runs or name in seen.graph.weights:
            continue
        if node.op == "Shape" and seen.has_one_rank(node.input(0)):
            axes = seen.axes[node.input(0)][node.attribute("start") : node.attribute("end")]
            seen.elements[name] = np.array(axes, object)
        elif seen.is_short(name):
            seen.elements[name] = _of_short(node, name, seen)
        else:
            seen.elements[name] = np.array(_of_whole(node, name, seen), object)


def _of_short(node: Node, name: str, seen: Observed) -> Array:
    runs = seen.runs[name]
    symbols = np.empty(runs[0].shape, object)
    if not seen.symbols(node.reads) or _begins_a_range(node, seen):
        return symbols
    are_short = all(seen.is_short(read) and seen.each_run(read) for read in node.reads)
    only_moves = node.op == "Concat" or (
        node.op in (*_RESHAPING, *_PICKING) and not seen.value_symbols(node.reads[1:])
    )
    if are_short and only_moves:
        return _moved(node, name, seen)
    for index in np.ndindex(symbols.shape):
        result = [run[index] for run in runs]
        if are_short and node.op in ELEMENTWISE:
            operands = [_element(read, index, symbols.shape, seen) for read in node.reads]
            symbols[index] = _elementwise(node, operands, result)
        elif symbol := _of_product(node, seen) or _of_whole(node, name, seen):
            symbols[index] = symbol if symbol in seen.symbols(node.reads) else _unproved(result)
    return symbols


def _begins_a_range(node: Node, seen: Observed) -> bool:
    """Whether it takes the first few positions, which are the same however many follow."""
    source = seen.graph.made_by(node.input(0), "Range")
    if node.op != "Slice" or source is None:
        return False
    bounds = [seen.each_run(name) for name in node.reads[1:]]
    from_the_start = all(runs and (runs[0] >= 0).all() for runs in bounds)
    parameters = [*node.reads[1:], source.input(0), source.input(2)]
    return from_the_start and not seen.value_symbols(parameters)


def _element(name: str, index: tuple[int, ...], shape: tuple[int, ...], seen: Observed) -> _Operand:
    runs = [np.broadcast_to(run, shape)[index] for run in seen.each_run(name) or ()]
    return _Operand(runs, np.broadcast_to(seen.elements.get(name, np.array(None)), shape)[index])


def _moved(node: Node, name: str, seen: Observed) -> Array:
    """Runs the node on the places of its elements, to see where each one goes."""
    symbols: list[Symbol | None] = []
    feeds = {read: runs[0] for read in node.reads if (runs := seen.each_run(read))}
    for read in node.reads if node.op == "Concat" else node.reads[:1]:
        shape = feeds[read].shape
        feeds[read] = len(symbols) + np.arange(feeds[read].size).reshape(shape)
        symbols.extend(np.broadcast_to(seen.elements.get(read, np.array(None)), shape).flat)
    return np.array(np.array(symbols, object)[evaluated(node, name, feeds, seen)], object)


def evaluated(node: Node, name: str, feeds: dict[str, Array], seen: Observed) -> Array:
    """One output of a node that only moves elements."""
    from onnx.reference import ReferenceEvaluator  # Slow to import.

    graph = helper.make_graph([node.proto], "moved", [], [])
    (moved,) = ReferenceEvaluator(graph, opsets={"": seen.graph.opset}).run([name], feeds)
    return np.asarray(moved)


def _of_product(node: Node, seen: Observed) -> Symbol | None:
    """A count of elements is affine if just one of its factors changes."""
    if node.op == "Size" and seen.has_one_rank(node.input(0)):
        factors = [*filter(None, seen.axes[node.input(0)])]
    elif node.op == "ReduceProd" and seen.is_short(node.input(0)):
        elements = seen.elements.get(node.input(0), np.array(None))
        factors = [*filter(None, elements.flat)] if elements.ndim == 1 else []
    else:
        return None
    return factors[0].root if len(factors) == 1 and not factors[0].is_hidden else None


def _of_whole(node: Node, name: str, seen: Observed) -> Symbol | None:
    """None means that other lengths give more or fewer of the same elements."""
    result, symbols = seen.runs[name], seen.value_symbols(node.reads)
    sizes = seen.axis_symbols([*node.reads, name])
    if not symbols and not sizes:
        return None
    if any(symbol.is_hidden for symbol in (*symbols, *sizes)):
        return _unproved(result)
    operands = [
        _Operand(seen.each_run(read) or (), next(iter(seen.value_symbols([read])), None))
        for read in node.reads
    ]
    if node.op == "ConstantOfShape" or (node.op == "Concat" and not symbols):
        return None
    if node.op in _RESHAPING and not operands[0].symbol:
        return None
    if node.op in _PICKING and not operands[0].symbol and _is_one_number(operands[0].runs):
        return None
    if node.op in ELEMENTWISE and not symbols:
        return None
    is_function_of_one_number = len(operands) == 1 and _is_one_number(operands[0].runs)
    keeps_shape = seen.shapes[name] == seen.shapes.get(node.input(0))
    if not symbols and is_function_of_one_number and keeps_shape and _is_one_number(result):
        return None
    if len(roots([*symbols, *sizes])) > 1:
        return _unproved(result)
    # From here on each operand must be positions, or one number: a table could hide anything.
    data = zip(node.reads, operands[:1] if node.op in _RESHAPING else operands, strict=False)
    for read, one in data:
        are_positions = one.symbol and seen.axis_symbols([read])
        is_number = one.runs and all(_is_one_number([run]) for run in one.runs)
        if not (are_positions or is_number):
            return _unproved(result)
    if node.op in _RESHAPING or (node.op == "Range" and not operands[2].symbol):
        return symbols[0]
    return _elementwise(node, operands, result) if node.op in ELEMENTWISE else _unproved(result)


def _elementwise(
    node: Node, operands: Sequence[_Operand], result: Sequence[Array]
) -> Symbol | None:
    if node.op == "Where" and not operands[0].symbol and _is_one_number(operands[0].runs):
        return operands[1 if np.all(operands[0].runs[0]) else 2].symbol
    symbols = roots(one.symbol for one in operands)
    if not symbols:
        return None
    if len(symbols) > 1 or symbols[0].is_hidden:
        return _unproved(result)
    symbol = symbols[0]
    if not _stays_affine(node, symbol, operands, result):
        return _unproved(result)
    if not _is_one_number(result):
        return symbol
    # Positions that pass a number may well hit it at another length.
    may_hit = node.op == "Equal" and _straddles(_difference(*operands))
    return _unproved(result) if may_hit else None


def _stays_affine(
    node: Node, symbol: Symbol, operands: Sequence[_Operand], result: Sequence[Array]
) -> bool:
    first, dtype = operands[0], result[0].dtype
    zero = _Operand([np.zeros(())] * len(first.runs), None)
    if node.op in _AFFINE:
        return True
    if node.op == "Mul":
        return not all(one.symbol for one in operands)
    if node.op == "Pow":
        return not operands[1].symbol and all(np.all(run == 1) for run in operands[1].runs)
    if node.op in ("Div", "Mod"):
        with np.errstate(all="ignore"):
            ratio = [np.divide(a, b) for a, b in zip(first.runs, operands[1].runs, strict=True)]
        if operands[1].symbol:
            return _is_one_number(ratio)
        return (node.op == "Div" and dtype.kind == "f") or _truncates_alike(symbol, ratio)
    if node.op in _ROUNDING:
        return _rounds_alike(symbol, first.runs)
    if node.op == "Cast" and dtype.kind == "b":
        return _keeps_its_side(symbol, first.runs, _COMPARING["Sign"])
    if node.op == "Cast":  # A narrow type wraps round, or runs out of digits.
        return dtype.itemsize >= 4 and (dtype.kind == "f" or _truncates_alike(symbol, first.runs))
    if node.op in _COMPARING:
        difference = _difference(first, operands[1] if len(operands) > 1 else zero)
        return _keeps_its_side(symbol, difference, _COMPARING[node.op])
    if node.op in _SELECTING and not node.proto.attribute:
        both = [*operands, zero] if node.op in ("Relu", "Abs") else operands
        pairs = [(one, other) for n, one in enumerate(both) for other in both[:n]]
        return all(_keeps_its_sign(symbol, _difference(*pair)) for pair in pairs)
    return False


def _difference(first: _Operand, second: _Operand) -> list[Array]:
    return [np.subtract(a, b, dtype=float) for a, b in zip(first.runs, second.runs, strict=True)]


def _extremes(symbol: Symbol, runs: Sequence[Array]) -> list[Line] | None:
    """The lines of the least and of the greatest element."""
    if not all(np.size(run) for run in runs):
        return None
    low, high = (symbol.line([pick(run) for run in runs]) for pick in (np.min, np.max))
    return [low, high] if low and high else None


def _rounds_alike(symbol: Symbol, runs: Sequence[Array]) -> bool:
    lines = _extremes(symbol, runs)
    return lines is not None and all(line.has_whole_steps for line in lines)


def _truncates_alike(symbol: Symbol, runs: Sequence[Array]) -> bool:
    """Integers round towards zero, which is up on one side of it and down on the other."""
    are_whole = all(np.array_equal(run, np.round(run)) for run in runs)
    return _rounds_alike(symbol, runs) and (are_whole or _keeps_its_sign(symbol, runs))


def _keeps_its_sign(symbol: Symbol, difference: Sequence[Array]) -> bool:
    """Either side gives the same result at zero."""
    return any(_keeps_its_side(symbol, difference, side) for side in (operator.ge, operator.le))


def _keeps_its_side(
    symbol: Symbol, difference: Sequence[Array], side: Callable[[Any, int], Any]
) -> bool:
    """Whether no length takes ``difference`` across zero, except where every run shows it."""
    lines = _extremes(symbol, difference)
    if lines is None:
        return False
    # Where positions cross in every run, a short input only has fewer of them.
    least = min(symbol.runs) if _straddles(difference) else symbol.least
    ends = (least, symbol.runs[0], symbol.largest(line._replace(offset=0) for line in lines))
    return all(len({side(line.at(n), 0) for n in ends}) == 1 for line in lines if line.scale)


def _straddles(runs: Sequence[Array]) -> bool:
    return all(np.min(run) < 0 < np.max(run) for run in runs)


def _is_one_number(runs: Sequence[Array]) -> bool:
    if not runs or not all(np.size(run) for run in runs):
        return False
    return all(np.all(run == np.ravel(runs[0])[0]) for run in runs)


def _unproved(runs: Sequence[Array]) -> Symbol:
    """A new symbol, which ties the value to nothing. It is hidden unless the value changed."""
    is_number = all(np.size(run) == 1 and np.isfinite(run).all() for run in runs)
    return Symbol([float(np.ravel(run)[0]) if is_number else 0.0 for run in runs])
