"""Follows a time axis and its valid length through a graph, or says where it cannot."""

from typing import NamedTuple

from tilepass.model.dims import evaluate, required_inputs, symbols_in
from tilepass.model.graph import Graph, Node
from tilepass.model.padding import Length
from tilepass.passes.ops.table import RULES, Refusal, broadcasting, reduced_axes, reduction, unary
from tilepass.support.errors import BadInput

# These can turn padding into infinity or NaN, which no mask can zero again.
_UNBOUNDED = frozenset(
    {"Exp", "Log", "Sqrt", "Reciprocal", "Mod", "Tan", "Asin", "Acos", "Acosh", "Atanh"}
    | {"Sinh", "Cosh"}
)
_SUMS = ("ReduceMean", "ReduceSum", "ReduceSumSquare", "ReduceL1", "ReduceL2", "GlobalAveragePool")


class Time(NamedTuple):
    axis: int
    length: Length


def trace(graph: Graph, symbol: str) -> dict[str, Time]:
    """The time axis of every value that has one."""
    times = _input_times(graph, symbol)
    for node in graph.nodes:
        if not any(name in times for name in node.reads):
            continue
        try:
            if time := _output_time(node, graph, times):
                times.update(dict.fromkeys(node.outputs, time))
        except Refusal as refusal:
            raise BadInput(
                f"Cannot mask {node.op} node {node.label!r}: {refusal}. "
                "Cut the model before that node, and run the rest on the host."
            ) from None
    return times


def length_after(node: Node, graph: Graph, time: Time) -> Length:
    """The length of what a Conv, ConvTranspose or Pad makes."""
    length = time.length
    if node.op == "Pad":
        return _extended(length, sum(pad_widths(node, graph, time.axis)))
    kernel = graph.shape(node.input(1))[2:]
    index = time.axis - 2
    size = kernel[index] if 0 <= index < len(kernel) else None
    explicit = node.attribute("auto_pad", b"NOTSET") in (b"NOTSET", b"VALID")
    if not isinstance(size, int) or not explicit or node.attribute("output_shape"):
        raise Refusal("it needs time on a spatial axis, a fixed kernel and explicit pads")
    stride = node.attribute("strides", [1] * len(kernel))[index]
    reach = (size - 1) * node.attribute("dilations", [1] * len(kernel))[index] + 1
    pads = sum(node.attribute("pads", [0, 0] * len(kernel))[index :: len(kernel)])
    if node.op == "Conv":
        span = _extended(length, pads - reach + stride)
        return _simplified(Length(span.scale, span.offset, span.divisor * stride))
    if length.divisor != 1 and stride != 1:
        raise Refusal("it upsamples a length that was rounded down")
    extra = node.attribute("output_padding", [0] * len(kernel))[index]
    stretched = Length(length.scale * stride, length.offset * stride, length.divisor)
    return _extended(stretched, reach - stride - pads + extra)


def pad_widths(node: Node, graph: Graph, axis: int) -> list[int]:
    pads = graph.ints(node, "pads", 1)
    if not pads or node.input(3) or min(pads) < 0:
        raise Refusal("its pads must be constant, not negative, and given for every axis")
    return pads[axis :: len(pads) // 2]


def _extended(length: Length, by: int) -> Length:
    return Length(length.scale, length.offset + by * length.divisor, length.divisor)


def _simplified(length: Length) -> Length:
    if length.scale % length.divisor:
        return length
    return Length(length.scale // length.divisor, length.offset // length.divisor)


def _input_times(graph: Graph, symbol: str) -> dict[str, Time]:
    times = {}
    for name, kind in required_inputs(graph.model.proto).items():
        for axis, dim in enumerate(kind.shape or ()):
            if symbol not in symbols_in(dim):
                continue
            sizes = [dict.fromkeys(symbols_in(dim), n) for n in range(4)]
            at = [evaluate(str(dim), size.__getitem__) for size in sizes]
            length = Length(at[1] - at[0], at[0])
            linear = length.scale > 0 and at == [length.at(n) for n in range(4)]
            if name in times or len(sizes[0]) > 1 or not linear:
                raise BadInput(f"Input {name!r} needs one time axis, of the form a*{symbol} + b.")
            times[name] = Time(axis, length)
    if not times:
        raise BadInput(f"No input of {graph.model.name} has a dimension named {symbol!r}.")
    return times


def _output_time(node: Node, graph: Graph, times: dict[str, Time]) -> Time | None:
    rule = RULES.get(node.op)
    if rule and (rule.split is broadcasting or (rule.split is unary and node.op not in _UNBOUNDED)):
        return _elementwise_time(node, graph, times)
    if node.op == "Concat":
        return _beside_time(node, graph, {times.get(name) for name in node.inputs})
    if node.op in _UNBOUNDED:
        raise Refusal("it could make the padding infinite")
    if any(name in times for name in node.reads[1:]):
        raise Refusal("there is no masked form of this op")
    time = times[node.reads[0]]
    if node.op in ("Conv", "ConvTranspose"):
        return Time(time.axis, length_after(node, graph, time))
    if node.op == "Pad":
        is_zeros = node.attribute("mode", b"constant") == b"constant" and not (
            node.input(2) and graph.scalar(node.input(2)) != 0
        )
        begin, end = pad_widths(node, graph, time.axis)
        if (end and not is_zeros) or (begin and node.attribute("mode") == b"wrap"):
            raise Refusal("it reads the end of the time axis, which padding moves")
        return Time(time.axis, length_after(node, graph, time))
    if node.op in ("InstanceNormalization", "BatchNormalization") and time.axis >= 2:
        return time
    if node.op == "Split":
        return _beside_time(node, graph, {time})
    if node.op == "Transpose":
        order = node.attribute("perm") or range(len(graph.shape(node.output)))[::-1]
        return Time(list(order).index(time.axis), time.length)
    if (rule and rule.split is reduction) or node.op == "GlobalAveragePool":
        return _reduced_time(node, graph, time)
    raise Refusal("there is no masked form of this op")


def _elementwise_time(node: Node, graph: Graph, times: dict[str, Time]) -> Time:
    rank = len(graph.shape(node.output))
    shift = {name: rank - len(graph.shape(name)) for name in node.reads}
    found = {Time(times[n].axis + shift[n], times[n].length) for n in node.reads if n in times}
    time = found.pop()
    if found or not rank:
        raise Refusal("its operands do not agree on the time axis")
    for name in node.reads:
        axis = time.axis - shift[name]
        if name not in times and axis >= 0 and graph.shape(name)[axis] != 1:
            raise Refusal("an operand of fixed length runs along time")
    exponent = graph.scalar(node.input(1)) if node.op == "Pow" else 1.0
    divides = node.op in ("Div", "Mod") and node.input(1) in times
    if divides or exponent is None or exponent < 0 or not exponent.is_integer():
        raise Refusal("it could make the padding infinite")
    return time


def _beside_time(node: Node, graph: Graph, found: set[Time | None]) -> Time:
    time = found.pop()
    if (
        found
        or time is None
        or node.attribute("axis", 0) % len(graph.shape(node.output)) == time.axis
    ):
        raise Refusal("it cuts or joins along time")
    return time


def _reduced_time(node: Node, graph: Graph, time: Time) -> Time | None:
    axes = reduced_axes(node, graph)
    if node.op not in _SUMS and (time.axis in axes or "Log" in node.op):
        raise Refusal("zeros in the padding would change its result")
    if time.axis in axes:
        return None
    dropped = 0 if node.attribute("keepdims", 1) else sum(axis < time.axis for axis in axes)
    return Time(time.axis - dropped, time.length)
