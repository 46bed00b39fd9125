"""The original's own nodes between the borders of the NPU's piece, for checks to compare with."""

import numpy as np
from onnx import numpy_helper

from tilepass.importing.observed import Observed
from tilepass.model.builder import Builder
from tilepass.model.cut import model_of, nodes_between
from tilepass.model.dims import required_inputs
from tilepass.model.graph import Graph
from tilepass.model.load import Model
from tilepass.model.types import TensorType
from tilepass.passes.ops.table import rule_of


def original_of(npu: Model, original: Graph, exported: Observed) -> Model:
    """It has the inputs and outputs of ``npu``. ``exported`` is what was seen of ``original``.

    Where it reads the shape of a tensor that stays on the host, zeros stand in for that tensor.
    """
    inputs = required_inputs(npu.proto)
    outputs = {value.name: TensorType.of(value) for value in npu.proto.graph.output}
    available, only_measured = {*inputs, *original.weights}, set()
    for node in original.nodes:
        if rule_of(node.op).reads_only_shape and node.input(0) not in available:
            only_measured.add(node.input(0))
            available.update(node.outputs)
        elif available.issuperset(node.reads):
            available.update(node.outputs)
    nodes = nodes_between(original, {*inputs, *only_measured}, outputs)
    builder = Builder(original)
    for name in sorted(only_measured.intersection(n for node in nodes for n in node.reads)):
        shape = [
            _size(name, axis, list(inputs), builder, exported)
            for axis in range(len(exported.shapes[name][0]))
        ]
        sizes = builder.op("Concat", [_ints([], builder), *shape], f"{name}/shape", axis=0)
        builder.op("ConstantOfShape", [sizes], f"{name}/zeros", name)
    piece = model_of(original, nodes, inputs, outputs, "original")
    graph = piece.proto.graph
    all_nodes = [*builder.nodes, *(node.proto for node in nodes)]
    del graph.node[:]
    graph.node.extend(all_nodes)
    return piece


def _size(name: str, axis: int, inputs: list[str], builder: Builder, seen: Observed) -> str:
    """From the length of an input. A size that follows none cannot have mattered to the piece."""
    sizes, symbol = seen.lengths(name, axis), seen.symbol(name, axis)
    for source in inputs:
        time = seen.time_axis(source)
        if symbol is None or time is None or seen.symbol(source, time) is not symbol:
            continue
        known = seen.lengths(source, time)
        if len(set(known)) == 1:
            continue
        size = builder.op("Shape", [source], "length")
        steps = [
            ("Gather", time),
            ("Sub", known[0]),
            ("Mul", max(sizes) - min(sizes)),
            ("Div", max(known) - min(known)),
            ("Add", sizes[0]),
        ]
        for op, operand in steps:
            size = builder.op(op, [size, _ints([operand], builder)], "length")
        return size
    return _ints([sizes[0]], builder)


def _ints(values: list[int], builder: Builder) -> str:
    tensor = numpy_helper.from_array(np.array(values, np.int64))
    return builder.op("Constant", [], "length", value=tensor)
