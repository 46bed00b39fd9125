"""The simulated time of each Conv with each kind of weights, on a slice of its own."""

from collections.abc import Iterator
from dataclasses import replace
from typing import get_args

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from tilepass.chips import Chip
from tilepass.model.graph import Graph, Node
from tilepass.model.load import Model
from tilepass.model.nodes import Names
from tilepass.model.types import known_size
from tilepass.passes.lower import lower
from tilepass.passes.plan import Integers, Plan
from tilepass.passes.quantise.kernels import Weights
from tilepass.passes.quantise.qdq import needs_range
from tilepass.passes.through.windows import trimming
from tilepass.targets.htp.compiler import simulate_many

Prices = dict[Weights, float]
KINDS: tuple[Weights, ...] = get_args(Weights)


def price(
    graph: Graph, layers: list[Node], rows: int, seconds: float, chip: Chip
) -> dict[str, Prices]:
    """By each layer's output. A kind that could not be timed is left out."""
    alike: dict[str, list[Node]] = {}
    for node in layers:
        shapes = [graph.shape(name) for name in (*node.inputs[:2], node.output)]
        alike.setdefault(f"{node.op} {shapes} {node.proto.attribute}", []).append(node)
    kinds = [kind for kind in KINDS if kind != "16" or chip.has_16_bit_weights]
    models = [one for nodes in alike.values() for one in _slices(nodes[0], graph, rows, kinds)]
    times = iter(simulate_many(models, seconds, chip))
    prices: dict[str, Prices] = {}
    for nodes in alike.values():
        found = {kind: ms for kind in kinds if (ms := next(times)) is not None}
        prices |= {node.output: found for node in nodes}
    return prices


def uncalibrated(graph: Graph, rows: int, integers: Integers) -> Model:
    """A model to time, and not to run: every value has the same made-up range."""
    plan = Plan(fold_convs=rows, integers=integers)
    arranged = lower(graph, plan, before="quantise")
    ranges = dict.fromkeys(needs_range(arranged.graph), (-8.0, 8.0))
    return arranged.resume(replace(plan, integers=replace(integers, ranges=ranges))).model


def _slices(node: Node, graph: Graph, rows: int, kinds: list[Weights]) -> Iterator[Model]:
    """A 1×1 Conv from and to two channels stands on each side, so that transfers cost little."""
    nodes = [node, *trimming(node.output, graph)]
    source, result = node.input(0), nodes[-1].output
    (batch, inputs, *positions), outputs = graph.shape(source), graph.shape(result)[1]
    random = np.random.default_rng(0)

    def kernel(name: str, *channels: object) -> TensorProto:
        shape = [*(known_size([n]) for n in channels), *(1 for _ in positions)]  # type: ignore[list-item]
        return numpy_helper.from_array(random.standard_normal(shape, np.float32), name)

    names = Names([source, *(name for one in nodes for name in (*one.reads, *one.outputs))])
    first, widen, narrow, last = map(names.fresh, ("tp.in", "tp.widen", "tp.narrow", "tp.out"))
    weights = [kernel(widen, inputs, 2), kernel(narrow, 2, outputs)]
    for name in dict.fromkeys(name for one in nodes for name in one.reads[1:]):
        weights.append(numpy_helper.from_array(np.asarray(graph.array(name)), name))
    body = helper.make_graph(
        [
            helper.make_node("Conv", [first, widen], [source]),
            *(one.proto for one in nodes),
            helper.make_node("Conv", [result, narrow], [last]),
        ],
        "slice",
        [helper.make_tensor_value_info(first, TensorProto.FLOAT, [batch, 2, *positions])],
        [helper.make_tensor_value_info(last, TensorProto.FLOAT, None)],
        weights,
    )
    proto = graph.model.proto
    model = helper.make_model(body, opset_imports=proto.opset_import, ir_version=proto.ir_version)
    for kind in kinds:
        integers = Integers({node.output: kind}, narrow="16" not in kinds)
        yield uncalibrated(Graph(Model(model)), rows, integers)
