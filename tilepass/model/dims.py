"""Input shapes: symbolic dimensions that may be tied together, and pinning them."""

import ast
import operator
import re
from bisect import bisect_left
from collections.abc import Callable, Mapping, Sequence
from shlex import quote

from onnx import ModelProto

from tilepass.model.graph import Graph
from tilepass.model.load import Model
from tilepass.model.types import Dim, TensorType, format_shape
from tilepass.runner.lengths import Length
from tilepass.support.errors import BadInput

Shapes = Mapping[str, Sequence[int]]
Axis = tuple[str, int]  # An input's name, and the number of one of its axes.
_OPERATORS: dict[type, Callable[[int, int], int]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.FloorDiv: operator.floordiv,
}
_LONGEST_FORMULA = 200
NOMINAL_SIZE = 64  # For a length that nobody has given.
GIVE_SHAPE = "Give the size of each of its axes with --shape."


def required_inputs(proto: ModelProto) -> dict[str, TensorType]:
    """The inputs that have no default, in order."""
    defaults = {tensor.name for tensor in proto.graph.initializer}
    return {v.name: TensorType.of(v) for v in proto.graph.input if v.name not in defaults}


def evaluate(dim: str, size_of: Callable[[str], int]) -> int:
    """A dimension such as ``120*frames + 1``. Text that is no formula is one symbol."""

    def value(node: ast.expr) -> int:
        if isinstance(node, ast.Name):
            return size_of(node.id)
        if isinstance(node, ast.Constant) and isinstance(node.value, int):
            return node.value
        if isinstance(node, ast.BinOp) and type(node.op) in _OPERATORS:
            return _OPERATORS[type(node.op)](value(node.left), value(node.right))
        raise ValueError(dim)

    try:
        is_formula = len(dim) < _LONGEST_FORMULA and re.search(r"\d|\s|[*+]", dim)
        return value(ast.parse(dim.strip(), mode="eval").body) if is_formula else size_of(dim)
    except (SyntaxError, ValueError, ZeroDivisionError):
        return size_of(dim)


def length_of(dim: str) -> Length | None:
    """The length that a dimension's name gives, such as ``2*T + 1`` or ``(T + 1)//2``."""
    if len(symbols_in(dim)) > 1:
        return None
    quotient = re.fullmatch(r"\((.*)\)\s*//\s*(\d+)", dim)
    linear, divisor = (quotient[1], int(quotient[2])) if quotient else (dim, 1)
    at = [evaluate(linear, dict.fromkeys(symbols_in(linear), n).__getitem__) for n in range(4)]
    line = Length(at[1] - at[0], at[0])
    is_linear = line.scale > 0 and at == [line.at(n) for n in range(4)]
    return Length(line.scale, line.offset, divisor) if is_linear else None


def symbols_in(dim: Dim) -> list[str]:
    found: dict[str, int] = {}
    if isinstance(dim, str):
        evaluate(dim, lambda symbol: found.setdefault(symbol, 1))
    return list(found)


def symbol_sizes(proto: ModelProto, shapes: Shapes) -> dict[str, int]:
    """Check ``shapes`` against the model, and give the size that they imply for each symbol.

    As in onnxruntime, axes of one name may differ. The name then has the first one's size.
    """
    declared = {value.name: TensorType.of(value) for value in proto.graph.input}
    sizes: dict[str, int] = {}
    for name, shape in shapes.items():
        if name not in declared:
            names = ", ".join(required_inputs(proto))
            raise BadInput(f"The model has no input {name!r}. Its inputs are: {names}.")
        dims = declared[name].shape
        fits = dims is None or (
            len(dims) == len(shape)
            and all(_fits(dim, size, sizes) for dim, size in zip(dims, shape, strict=True))
        )
        if not fits:
            tied = {s: sizes[s] for dim in dims or () for s in symbols_in(dim) if s in sizes}
            where = "".join(f", where {symbol} is {size}" for symbol, size in tied.items())
            raise BadInput(
                f"The shape {format_shape(shape)} does not fit input {name!r}, which is "
                f"{declared[name]}{where}. Correct --shape or --inputs."
            )
    return sizes


def shared_axes(proto: ModelProto) -> dict[Axis, Axis]:
    """Each axis of an input that has the name of an earlier one, with the first of that name."""
    firsts: dict[str, Axis] = {}
    found = {}
    for name, kind in required_inputs(proto).items():
        for axis, dim in enumerate(kind.shape or ()):
            if isinstance(dim, str) and firsts.setdefault(dim, (name, axis)) != (name, axis):
                found[name, axis] = firsts[dim]
    return found


def clashing_axes(proto: ModelProto, shapes: Shapes) -> list[Axis]:
    """The ``shared_axes`` to which ``shapes`` gives another size than to the first."""
    return [
        (name, axis)
        for (name, axis), (first, own) in shared_axes(proto).items()
        if name in shapes and first in shapes and shapes[name][axis] != shapes[first][own]
    ]


def _fits(dim: Dim, size: int, sizes: dict[str, int]) -> bool:
    if not isinstance(dim, str):
        return dim in (None, size)
    free = [symbol for symbol in symbols_in(dim) if symbol not in sizes]
    if len(free) > 1 or not re.search(r"\w", dim):  # A name such as "?" ties nothing.
        return True

    def at(guess: int) -> int:
        return evaluate(dim, lambda symbol: sizes.get(symbol, guess))

    if not free:
        return at(0) == size or symbols_in(dim) == [dim]
    least = bisect_left(range(1 << 40), size, key=at)  # Sizes grow with their symbols.
    if at(least) == size:
        sizes[free[0]] = least
    return at(least) == size


def resolve(
    proto: ModelProto, shapes: Shapes, free: tuple[int, int] | None = None
) -> dict[str, tuple[int, ...]]:
    """A shape for each required input.

    What ``shapes`` leaves open takes its size from ``free``, as (batch, any other axis).
    Without ``free``, an open dimension is an error.
    """
    sizes = symbol_sizes(proto, shapes)
    resolved = {name: tuple(shape) for name, shape in shapes.items()}
    inputs = required_inputs(proto)

    def size_of(name: str, symbol: str | None, is_batch: bool) -> int:
        if symbol in sizes:
            return sizes[symbol]
        if free is None:
            is_ranked = inputs[name].shape is not None
            raise BadInput(
                f"Input {name!r} is {inputs[name]}, and a fixed shape is needed here. "
                + ("Give one, such as:" + shape_options(proto, shapes) if is_ranked else GIVE_SHAPE)
            )
        size = free[0] if is_batch else free[1]
        return sizes.setdefault(symbol, size) if symbol and re.search(r"\w", symbol) else size

    def size_at(name: str, dim: Dim, is_batch: bool) -> int:
        if isinstance(dim, str):
            return evaluate(dim, lambda symbol: size_of(name, symbol, is_batch))
        return size_of(name, None, is_batch) if dim is None else dim

    # Higher ranks first: their first axis shows which symbol is the batch.
    for name in sorted(inputs, key=lambda name: -len(inputs[name].shape or ())):
        dims = inputs[name].shape
        if name in resolved:
            continue
        if dims is None:
            dims = (None,) if free is None else ()
        resolved[name] = tuple(
            size_at(name, dim, axis == 0 and len(dims) > 1) for axis, dim in enumerate(dims)
        )
    return {name: resolved[name] for name in (*inputs, *shapes)}


def shape_options(proto: ModelProto, shapes: Shapes) -> str:
    """Options that fix every open input, each with a space in front, for a command to suggest."""
    resolved = resolve(proto, shapes, free=(1, NOMINAL_SIZE))
    names = (name for name, kind in required_inputs(proto).items() if not kind.is_static)
    return "".join(" --shape " + quote(f"{n}={','.join(map(str, resolved[n]))}") for n in names)


def pin(model: Model, shapes: Shapes, in_place: bool = False) -> Model:
    """``model`` with static inputs, and the output shapes that follow from them."""
    resolved = resolve(model.proto, shapes)
    if all(kind.is_static for kind in required_inputs(model.proto).values()):
        return model
    pinned = model if in_place else model.copy()
    graph = pinned.proto.graph
    for value in graph.input:
        if value.name in resolved:
            kind = TensorType(value.type.tensor_type.elem_type, resolved[value.name])
            value.type.CopyFrom(kind.declare(value.name).type)
    types = Graph(pinned).types
    for value in (*graph.output, *graph.value_info):
        if value.name in types and types[value.name].is_static:
            value.type.CopyFrom(types[value.name].declare(value.name).type)
    return pinned
