"""The symbol of each axis that a node makes.

Given affine sizes, an op's own sizes are affine but for where it rounds or clamps. Either shows
at the ends of a symbol's range, so onnx's inference is asked for the node's shapes there.
"""

from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations

import numpy as np
import onnx
from onnx import GraphProto, ModelProto, TensorProto, numpy_helper, shape_inference

from tilepass.importing.observed import Observed
from tilepass.importing.symbolic.symbols import LONGEST, Line, Symbol, roots, tie
from tilepass.importing.symbolic.values import ELEMENTWISE
from tilepass.model.dims import required_inputs, symbol_sizes, symbols_in
from tilepass.model.graph import STANDARD_DOMAINS, Node
from tilepass.model.types import FLOATS, Shape, TensorType

_TAKES_ONLY_PARAMETERS = ("Range", "ConstantOfShape")
_BLIND_TO_ITS_DATA = ("Expand", "Tile", "Reshape")
_NEEDS_ROOM_FOR_ITS_KERNEL = ("Conv", "ConvTranspose")
_WHOLE_IN_FLOAT32 = 2**24  # Past it, the model itself cannot count in floats.
# The output shapes of a node when one symbol has another size.
_Trial = tuple[Symbol | None, int, Mapping[str, Shape]]


def follow_inputs(seen: Observed) -> None:
    proto = seen.graph.model.proto
    inputs = {name: kind for name, kind in required_inputs(proto).items() if name in seen.shapes}
    runs = [
        symbol_sizes(proto, {name: seen.shapes[name][run] for name in inputs})
        for run in range(seen.run_count)
    ]
    seen.named = {name: Symbol([sizes[name] for sizes in runs], least=1) for name in runs[0]}
    for name, kind in inputs.items():
        seen.axes[name] = []
        for axis, dim in enumerate(kind.shape or ()):
            sizes, own = seen.lengths(name, axis), symbols_in(dim)
            symbol = seen.named.get(own[0]) if len(own) == 1 else None
            if not isinstance(dim, int) and not (symbol and symbol.line(sizes)):
                symbol = Symbol(sizes, least=1)
            seen.axes[name].append(symbol)
    seen.axes |= {name: [None] * seen.rank(name) for name in seen.graph.initializers}


def follow_shapes(node: Node, seen: Observed) -> None:
    _tie_operands(node, seen)
    made = [name for name in node.outputs if seen.has_one_rank(name)]
    symbols = seen.axis_symbols(node.reads) + seen.value_symbols(_parameters(node, seen))
    for name in filter(None, node.outputs):
        if name not in made:  # Whatever is taken out of it may depend on any of these.
            seen.axes[name] = [*symbols]
    if node.op in ("Shape", "Size") or node.output in seen.graph.weights:
        seen.axes.update({name: [None] * seen.rank(name) for name in made})
    elif made and node.op in ELEMENTWISE and all(map(seen.has_one_rank, node.reads)):
        axes = range(-seen.rank(node.output), 0)
        seen.axes[node.output] = [_broadcast(node, axis, seen) for axis in axes]
    elif made:
        trials = list(_trials(node, roots(symbols), seen))
        for name in made:
            axes = range(seen.rank(name))
            seen.axes[name] = [_inferred(node, name, axis, trials, seen) for axis in axes]
        if node.op == "Reshape":
            _tie_reshaped(node, seen)
        if node.op in _NEEDS_ROOM_FOR_ITS_KERNEL:
            for symbol, line in _axis_lines(node.output, seen):
                symbol.require(line)


def _parameters(node: Node, seen: Observed) -> list[str]:
    """The inputs whose values may decide the shape of the result, as far as they are known."""
    if node.op in ELEMENTWISE or node.op in ("Concat", "Gather"):
        return []
    names = node.reads if node.op in _TAKES_ONLY_PARAMETERS else node.reads[1:]
    return [name for name in names if seen.is_short(name) and seen.each_run(name)]


def _tie_operands(node: Node, seen: Observed) -> None:
    """Axes that meet in a sum or a Concat must agree."""
    if node.op not in ELEMENTWISE and node.op != "Concat":
        return
    for first, second in combinations(filter(seen.has_one_rank, node.reads), 2):
        rank = min(len(seen.axes[first]), len(seen.axes[second]))
        for axis in range(-rank, 0):
            one, other = seen.axes[first][axis], seen.axes[second][axis]
            is_joined = node.op == "Concat" and node.attribute("axis") % rank == axis % rank
            agree = seen.lengths(first, axis) == seen.lengths(second, axis)
            if one and other and agree and not is_joined:
                tie(one, other)


def _tie_reshaped(node: Node, seen: Observed) -> None:
    """A Reshape keeps the number of elements."""
    before, after = ([*filter(None, seen.axes[name])] for name in (node.input(0), node.output))
    if len(before) == len(after) == 1:
        tie(before[0], after[0])


def _broadcast(node: Node, axis: int, seen: Observed) -> Symbol | None:
    """``axis`` counts from the last."""
    sizes = seen.lengths(node.output, axis)
    operands = [name for name in node.reads if len(seen.axes[name]) >= -axis]
    symbols = [seen.axes[name][axis] for name in operands if seen.lengths(name, axis) == sizes]
    if None in symbols and sizes[0] > 1:
        return None
    found = roots(symbols)
    if len(found) == 1:
        return found[0]
    return Symbol(sizes, least=0) if found or len(set(sizes)) > 1 else None


def _trials(node: Node, symbols: Sequence[Symbol], seen: Observed) -> Iterator[_Trial]:
    if not symbols:
        yield None, 0, _shapes_at(node, None, 0, seen)
    parameters = _parameters(node, seen)
    in_floats = any(seen.dtypes.get(name) in FLOATS for name in parameters if name in seen.elements)
    for symbol in symbols:
        axes = [line for n in node.reads for own, line in _axis_lines(n, seen) if own is symbol]
        values = [line for name in parameters for _, line in _lines(name, symbol, seen)]
        ends = [symbol.largest(axes + values, _WHOLE_IN_FLOAT32 if in_floats else LONGEST)]
        if node.op in ("Slice", "Squeeze"):  # What they do to a short axis is no line either.
            results = map(symbol.line, zip(*seen.shapes[node.output], strict=False))
            ends.append(_smallest(symbol, [*axes, *filter(None, results)]))
        for size in ends:
            yield symbol, size, _shapes_at(node, symbol, size, seen)


def _smallest(symbol: Symbol, axes: Sequence[Line]) -> int:
    """The least size at which none of ``axes`` is empty. A package takes nothing shorter."""
    if symbol.is_hidden:
        return int(symbol.runs[0] != 1)
    sizes = (np.ceil((1 - line.offset) / line.scale) for line in axes if line.scale > 0)
    return int(min(max(symbol.least, max(sizes, default=0)), *symbol.runs))


def _axis_lines(name: str, seen: Observed) -> Iterator[tuple[Symbol, Line]]:
    if not seen.has_one_rank(name):
        return
    for axis, symbol in enumerate(seen.axes[name]):
        if symbol and (line := symbol.root.line(seen.lengths(name, axis))):
            yield symbol.root, line


def _lines(name: str, symbol: Symbol | None, seen: Observed) -> Iterator[tuple[int, Line]]:
    """The elements of a short value that move with ``symbol``."""
    if not symbol or name not in seen.elements:
        return
    for index, own in enumerate(seen.elements[name].flat):
        if own and own.root is symbol:
            line = symbol.line([run.flat[index] for run in seen.runs[name]])
            if line:
                yield index, line


def _shapes_at(node: Node, symbol: Symbol | None, size: int, seen: Observed) -> dict[str, Shape]:
    """With ``symbol`` at ``size``, and all else as in the first run. Empty if onnx cannot tell."""
    if not all(map(seen.has_one_rank, node.reads)):
        return {}
    graph, parameters = GraphProto(node=[node.proto]), _parameters(node, seen)
    for name in dict.fromkeys(node.reads):
        if name in parameters and (runs := seen.each_run(name)):
            value = runs[0].copy()
            for index, line in _lines(name, symbol, seen):
                value.flat[index] = round(line.at(size))
            graph.initializer.append(numpy_helper.from_array(value, name))
            continue
        shape = list(seen.shapes[name][0])
        for axis, own in enumerate(seen.axes[name]):
            if own and own.root is symbol and (fit := own.root.line(seen.lengths(name, axis))):
                shape[axis] = round(fit.at(size))
        dtype = seen.dtypes.get(name) or TensorProto.FLOAT
        graph.input.append(TensorType(dtype, tuple(shape)).declare(name))
    opsets = seen.graph.model.proto.opset_import
    try:
        model = ModelProto(ir_version=onnx.IR_VERSION, opset_import=opsets, graph=graph)
        inferred = shape_inference.infer_shapes(model).graph.value_info
    except (shape_inference.InferenceError, onnx.checker.ValidationError, ValueError):
        return {}
    return {value.name: TensorType.of(value).shape or () for value in inferred}


def _inferred(
    node: Node, name: str, axis: int, trials: Sequence[_Trial], seen: Observed
) -> Symbol | None:
    sizes, rank = seen.lengths(name, axis), seen.rank(name)
    varies, new = len(set(sizes)) > 1, Symbol(sizes, least=0)
    moved = []
    for symbol, _, shapes in trials:
        found = shapes[name][axis] if len(shapes.get(name, ())) == rank else None
        if not isinstance(found, int):
            return new if varies or not _looks_fixed(node, name, axis, seen) else None
        if symbol and found != sizes[0]:
            moved.append(symbol)
    if not moved and not varies:
        return None
    if len(set(moved)) != 1 or not (line := moved[0].line(sizes)) or not line.has_whole_steps:
        return new
    ends = ((size, shapes[name][axis]) for symbol, size, shapes in trials if symbol is moved[0])
    return moved[0] if all(found == round(line.at(size)) for size, found in ends) else new


def _looks_fixed(node: Node, name: str, axis: int, seen: Observed) -> bool:
    """For an axis that no run changed, where onnx cannot tell: data decides, or a custom op.

    If such an axis of an NPU step does change, the package refuses the input.
    """
    if seen.graph.shape(name)[axis : axis + 1] == seen.shapes[name][0][axis : axis + 1]:
        return True
    deciding = node.reads[1:] if node.op in _BLIND_TO_ITS_DATA else node.reads
    symbols = seen.axis_symbols(node.reads) + seen.value_symbols(deciding)
    if any(symbol.is_hidden for symbol in symbols):
        return False
    another_axis_changed = len(set(seen.shapes[name])) > 1
    from_fixed_sequence = not symbols and not all(map(seen.has_one_rank, node.reads))
    is_custom = node.proto.domain not in STANDARD_DOMAINS
    return another_axis_changed or from_fixed_sequence or is_custom
