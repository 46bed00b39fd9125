"""Puts QuantizeLinear and DequantizeLinear around every float node.

Each value keeps its name, and then holds what the integers stand for. Inputs and outputs stay
float.
"""

from collections.abc import Callable, Mapping
from math import prod

import numpy as np
from onnx import TensorProto

from tilepass.model.builder import Builder
from tilepass.model.graph import Graph, Node
from tilepass.model.load import Model
from tilepass.model.runtime import Array
from tilepass.passes.ops.channels import reduced_axes
from tilepass.passes.ops.rule import Refusal
from tilepass.passes.ops.table import rule_of
from tilepass.passes.quantise.kernels import (
    MEAN_DROPPED,
    TOP,
    Plane,
    Weights,
    finest_steps,
    fits_8_bits,
    held_exactly,
    plane,
)
from tilepass.passes.quantise.parameters import QuantParams, Range, hull
from tilepass.passes.through.convs import unchunked
from tilepass.passes.through.windows import DENSE_TAPS

_SUMS = ("ReduceMean", "ReduceSum", "GlobalAveragePool")
_LONGEST_SUM = 2**15  # Hexagon adds 16-bit numbers in a signed 32.


def needs_range(graph: Graph) -> list[str]:
    """The values whose scales come from calibration."""
    nodes = (node for node in graph.nodes if rule_of(node.op).integers.output == "calibration")
    made = (name for node in nodes for name in node.outputs)
    names = (*(value.name for value in graph.model.proto.graph.input), *made)
    return [name for name in names if _is_data(name, graph)]


def _is_data(name: str, graph: Graph) -> bool:
    return graph.type(name).dtype == TensorProto.FLOAT and name not in graph.weights


def takes_16_bits(node: Node, graph: Graph) -> bool:
    """Hexagon's results are wrong for 16-bit weights in a long or a dilated kernel."""
    is_short = all(isinstance(n, int) and n <= DENSE_TAPS for n in graph.shape(node.input(1))[2:])
    return is_short and set(node.attribute("dilations", [1])) == {1}


def to_qdq(
    graph: Graph,
    ranges: Mapping[str, Range],
    weights: Callable[[Node], Weights],
    new_forms: bool,
    narrow: bool,
) -> Model:
    """Spends ``graph``. Raises Refusal if ``ranges`` lacks one of ``needs_range``.

    With ``new_forms``, a MatMul's computed matrix is signed, or Hexagon would keep only 8 of its
    bits, a Conv's bias makes up for what its sums drop, and a long sum goes an axis at a time.
    A ``narrow`` chip takes no 16-bit operand in the place of weights.
    """
    if unknown := [node for node in graph.nodes if not graph.type(node.output).dtype]:
        raise Refusal(
            f"the type of what {unknown[0].op} node {unknown[0].label!r} makes is unknown"
        )
    if missing := [name for name in needs_range(graph) if unchunked(name) not in ranges]:
        raise Refusal(f"it has no range for the value {missing[0]!r}")
    writer = _Writer(graph, ranges)
    for node in graph.nodes:
        if not any(_is_data(name, graph) for name in (*node.reads, *node.outputs)):
            writer.builder.keep(node)
        elif rule_of(node.op).is_layer and graph.constant(node.input(1)) is not None:
            writer.product(node, weights(node), new_forms, narrow)
        elif narrow and node.op in _NARROW_FORMS:
            _NARROW_FORMS[node.op](writer, node)
        else:
            writer.other(node, new_forms)
    return writer.builder.finish(in_place=True)


class _Writer:
    """Emits the integer form of each node, and knows each value's quantisation parameters."""

    def __init__(self, graph: Graph, ranges: Mapping[str, Range]) -> None:
        self.graph, self.ranges, self.builder = graph, ranges, Builder(graph)
        self.params: dict[str, QuantParams] = {}
        self.aliases: dict[str, str] = {}
        for value in graph.model.proto.graph.input:
            if _is_data(name := value.name, graph):
                self.params[name] = QuantParams.over(*ranges[name])
                self.aliases[name] = self.rounded(name, self.params[name])

    def constants(self, params: QuantParams) -> list[str]:
        step, zero = np.array(params.scale, np.float32), np.array(params.zero_point, np.uint16)
        add = self.builder.constant
        return self.builder.once(("step", params), lambda: [add(step, "step"), add(zero, "zero")])

    def rounded(self, value: str, params: QuantParams, out: str = "") -> str:
        stem, constants = out or value, self.constants(params)
        levels = self.builder.op("QuantizeLinear", [value, *constants], f"{stem}/q")
        return self.builder.op("DequantizeLinear", [levels, *constants], f"{stem}/dq", out)

    def operand(self, name: str, symmetric: bool = False) -> str:
        """``name`` as a reader takes it. A float constant is quantised on first use."""
        is_float = self.graph.type(name).dtype == TensorProto.FLOAT
        if name not in self.params and is_float and (array := self.graph.array(name)) is not None:
            if not np.isfinite(array).all():
                raise Refusal(f"the constant {name!r} is not finite")
            params = QuantParams.over(array.min(initial=0), array.max(initial=0))
            if symmetric:
                step = np.float32(np.abs(array).max() or 1) / (2**15 - 1)
                params = QuantParams(float(step), 2**15)
            self.params[name] = params
            inputs = [self.builder.constant(params.levels(array), f"{name}/q")]
            inputs += self.constants(params)
            self.aliases[name] = self.builder.op("DequantizeLinear", inputs, f"{name}/dq")
        return self.aliases.get(name, name)

    def signed(self, part: Plane, stem: str) -> str:
        """Equal planes, as of every chunk of a Conv, are stored once.

        Equal levels with other steps are not: the compiler would use the first steps for all.
        """
        key = (part.levels.dtype.str, part.levels.shape, *(array.tobytes() for array in part))
        arrays = (*part, np.zeros_like(part.steps, part.levels.dtype))
        inputs = self.builder.once(key, lambda: [self.builder.constant(a, stem) for a in arrays])
        axis = {"axis": 0} if part.steps.ndim else {}
        return self.builder.op("DequantizeLinear", inputs, f"{stem}/dq", "", **axis)

    def bias(self, values: Array, steps: Array, stem: str) -> str:
        levels = np.clip(np.round(values.astype(np.float64) / steps), -(2**31), 2**31 - 1)
        return self.signed(Plane(levels.astype(np.int32), steps), f"{stem}/bias")

    def as_weights(self, name: str, bits: int = 16, unit: float | None = None) -> str:
        """A computed value, rounded again to the signed integers that constant weights have."""
        step = np.array(np.abs(self.params[name].range).max() / TOP[bits], np.float32)
        step = held_exactly(step, unit) if unit else step
        stem, zero = f"{name}/signed", np.zeros((), f"int{bits}")
        constants = [self.builder.constant(array, stem) for array in (step, zero)]
        levels = self.builder.op("QuantizeLinear", [self.operand(name), *constants], stem)
        return self.builder.op("DequantizeLinear", [levels, *constants], stem)

    def op(
        self, op_type: str, inputs: list[str], params: QuantParams, stem: str, out: str = ""
    ) -> str:
        """A new node, whose result is rounded to ``params``."""
        result = self.rounded(self.builder.op(op_type, inputs, f"{stem}/{op_type}"), params, out)
        self.params[result] = params
        return result

    def matmul_in_planes(self, node: Node) -> None:
        """The computed matrix as two 8-bit planes: itself, rounded, and what that left out."""
        name, data, matrix = node.output, self.operand(node.input(0)), node.input(1)
        self.operand(matrix)
        params, peak = self._params_of(name, node), np.abs(self.params[matrix].range).max()
        unit = params.scale / self.params[node.input(0)].scale
        high, half_step = self.as_weights(matrix, 8, unit), peak / TOP[8] / 2
        coarse = self.rounded(high, QuantParams.over(-peak, peak))
        rest = self.op(
            "Sub", [self.operand(matrix), coarse], QuantParams.over(-half_step, half_step), name
        )
        low = self.as_weights(rest, 8, unit)
        parts = [
            self.op("MatMul", [data, high], params, name),
            self.op("MatMul", [data, low], QuantParams(params.scale, 2**15), name),
        ]
        self.op("Add", parts, params, name, name)

    def norm_then_scale(self, node: Node) -> None:
        """The norm's own scale is one, which 8 bits hold exactly."""
        name, shape = node.output, self.graph.dims(node.input(0))[node.attribute("axis", -1) :]
        data, scale = map(self.operand, node.inputs[:2])
        ones = Plane(np.ones(shape, np.uint8), np.array(1, np.float32))
        zeros = self.bias(0 * ones.levels, np.array(self.params[node.input(0)].scale, "f4"), name)
        stem, peak = self.builder.fresh(f"{name}/normal"), np.sqrt(prod(shape))
        self.builder.clone(node, [data, self.signed(ones, f"{name}/ones"), zeros], stem)
        inputs = [self.rounded(stem, QuantParams.over(-peak, peak)), scale]
        params = self._params_of(name, node)
        if not node.input(2):
            self.op("Mul", inputs, params, name, name)
            return
        shift = self.operand(node.input(2))
        (low, high), (least, most) = params.range, self.params[node.input(2)].range
        scaled = self.op("Mul", inputs, QuantParams.over(low - most, high - least), name)
        self.op("Add", [scaled, shift], params, name, name)

    def other(self, node: Node, new_forms: bool) -> None:
        if node.op == "Identity" and node.output not in self.graph.outputs:
            self.aliases[node.output] = self.operand(node.input(0))
            self.params[node.output] = self.params[node.input(0)]
            return
        inputs, form = list(node.inputs), rule_of(node.op).integers
        if node.op == "LayerNormalization":  # Hexagon takes its scale with no other zero point.
            self.operand(node.input(1), symmetric=True)
        inputs[: form.operands] = map(self.operand, inputs[: form.operands])
        if new_forms and node.op == "MatMul":
            inputs[1] = self.as_weights(node.input(1))
        if new_forms and node.op in _SUMS:
            inputs[0] = self._partly_summed(node, inputs[0])
        if form.has_bias and (shift := self.graph.array(node.input(2))) is not None:
            step = self.params[node.input(0)].scale * self.params[node.input(1)].scale
            step = max(step, np.abs(shift).max() / 2**30)
            inputs[2] = self.bias(shift, np.array(step, np.float32), node.output)
        clone = self.builder.clone(node, inputs)
        for position, name in enumerate(node.outputs):
            if _is_data(name, self.graph):
                self.params[name] = self._params_of(name, node)
                clone.output[position] = self.builder.fresh(f"{name}/real")
                self.rounded(clone.output[position], self.params[name], name)

    def _partly_summed(self, node: Node, data: str) -> str:
        """What ``node`` can reduce without overflow, and with the result that ``data`` gives."""
        shape, params = self.graph.dims(node.input(0)), self.params[node.input(0)]
        axes = reduced_axes(node, self.graph)
        while prod(shape[axis] for axis in axes) > _LONGEST_SUM:
            axis = max(axes, key=shape.__getitem__)
            if shape[axis] > _LONGEST_SUM:
                raise Refusal(
                    f"{node.op} node {node.label!r} adds up {shape[axis]} numbers along one axis, "
                    f"and Hexagon's integers overflow past {_LONGEST_SUM}; use a smaller size"
                )
            op = "ReduceSum" if node.op == "ReduceSum" else "ReduceMean"
            if op == "ReduceSum":
                params = params._replace(scale=params.scale * shape[axis])
            part = self.builder.op(op, [data, [axis]], f"{node.output}/part")
            data, shape[axis] = self.rounded(part, params), 1
        return data

    def _params_of(self, name: str, node: Node) -> QuantParams:
        factor = self.graph.scalar(node.input(1)) if node.op in ("Mul", "Div") else None
        if factor and factor > 0 and node.input(0) in self.params:  # The integers stay as they are.
            scale, zero_point = self.params[node.input(0)]
            step = np.float32(scale * factor if node.op == "Mul" else scale / factor)
            return QuantParams(float(step), zero_point)
        output = rule_of(node.op).integers.output
        if isinstance(output, tuple):
            return QuantParams(*output)
        if output == "calibration":
            return QuantParams.over(*self.ranges[name])
        sources = {self.params[read] for read in node.reads if read in self.params}
        ends = [params.range for params in sources]
        if node.op == "Pad" and (fill := self.graph.scalar(node.input(2))):
            ends.append((fill, fill))
        widest = (params for params in sources if params.range == hull(ends))
        return next(widest, None) or QuantParams.over(*hull(ends))

    def product(self, node: Node, weights: Weights, unbiased: bool, narrow: bool) -> None:
        """A Conv, a Gemm or the like, with constant weights."""
        graph, name = self.graph, node.output
        kernel, bias = graph.array(node.input(1)), graph.array(node.input(2))
        assert kernel is not None
        if node.input(2) and bias is None:
            raise Refusal(f"the bias of {node.op} node {node.label!r} is not a constant")
        params = self.params[name] = QuantParams.over(*self.ranges[unchunked(name)])
        data = self.operand(node.input(0))
        step = self.params[node.input(0)].scale
        finest, per_channel = finest_steps(bias, step, params.scale), node.op == "Conv"
        unbiased &= per_channel and node.attribute("group", 1) == 1
        if per_channel and fits_8_bits(kernel):
            weights, unbiased = "8", False  # A copy must keep its zeros.
        elif weights == "16" and not takes_16_bits(node, graph):
            weights = "8+8"

        def emit(
            part: Plane, shift: Array | None, onto: QuantParams, role: str, out: str = ""
        ) -> str:
            stem = self.builder.fresh(f"{name}/{role}")
            inputs = [data, self.signed(part, f"{stem}/weights")]
            if unbiased:
                dropped = MEAN_DROPPED[8 * part.levels.itemsize] * part.steps * np.float32(step)
                shift = dropped if shift is None else shift + dropped
            if shift is not None:
                inputs.append(self.bias(shift, part.steps * np.float32(step), stem))
            self.builder.clone(node, inputs, stem, stem if role == "low" else "")
            return self.rounded(stem, onto, out)

        unit = params.scale / step if narrow else None
        high = plane(kernel, 16 if weights == "16" else 8, finest, per_channel, unit)
        if weights != "8+8":
            emit(high, bias, params, "real", name)
            return
        finest = finest_steps(None, step, params.scale)
        low = plane(kernel - high.values(), 8, finest, per_channel, unit)
        parts = [
            emit(high, bias, params, "high"),
            emit(low, None, QuantParams(params.scale, 2**15), "low"),
        ]
        self.rounded(self.builder.op("Add", parts, f"{name}/real"), params, name)


_NARROW_FORMS = {"MatMul": _Writer.matmul_in_planes, "LayerNormalization": _Writer.norm_then_scale}
