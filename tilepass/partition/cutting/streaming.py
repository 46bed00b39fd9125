"""Whether the host's last piece can take the NPU's result window by window.

It can if the two together have a bounded receptive field, as with an inverse STFT. The host then
runs on each whole window, overlap included, as if that were all the input.
"""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from tilepass.importing.exports.hoisting import sunk
from tilepass.importing.observed import Observed, from_shapes_alone
from tilepass.model.cut import model_of, nodes_between
from tilepass.model.dims import required_inputs
from tilepass.model.graph import RANDOM_OPS, Graph
from tilepass.model.load import Model
from tilepass.model.types import TensorType
from tilepass.model.walk import all_nodes
from tilepass.partition.cutting.partitions import descendants
from tilepass.partition.cutting.ports import Clock, port_type
from tilepass.passes.analysis.reach import Felt, from_the_end, reach_of, stride_of
from tilepass.passes.analysis.timeline import follow
from tilepass.passes.ops.rule import SlidingWindow
from tilepass.passes.ops.table import rule_of
from tilepass.runner.lengths import Length

# The inputs that say how large a result is, and not what it holds.
_SIZES_FROM = {"ConstantOfShape": 0} | dict.fromkeys(
    ("Expand", "Tile", "Reshape", "Slice", "Col2Im"), 1
)


@dataclass(frozen=True)
class Streaming:
    """The model's outputs that come in parts, with the axis and the length of each.

    Every other output is the same for each window. ``reach`` and ``stride`` are of the NPU's piece
    and the host's together. If ``host_looks_around``, the host needs a window's overlap too.
    """

    axes: dict[str, int]
    lengths: dict[str, Length]
    reach: tuple[int, int]
    stride: int
    host_looks_around: bool


def streaming_of(npu: Model, clock: Clock, graph: Graph, seen: Observed) -> Streaming | None:
    """``npu`` is the last piece for the NPU of the canonical ``graph``, which was ``seen``."""
    if any(rule_of(node.op_type).reads_only_shape for node in npu.proto.graph.node):
        return None  # Its tables of positions begin where the input does.
    leaving = [value.name for value in npu.proto.graph.output]
    inputs = required_inputs(npu.proto)
    own = nodes_between(graph, inputs, leaving)
    later = descendants(graph, leaving).difference(own)
    made = {name for node in (*own, *later) for name in node.outputs} | graph.weights
    of_shapes, edges = from_shapes_alone(graph), {}
    for name in sorted({name for node in later for name in node.reads} - made):
        inputs[name] = port_type(name, graph, seen, clock)
        if name in of_shapes and clock.counts(name, seen) and (felt := _edges(name, graph, seen)):
            edges[name] = felt
        elif name in of_shapes or not inputs[name].is_static:
            return None
    results = sorted(graph.outputs & made - graph.weights)
    outputs = dict.fromkeys([*leaving, *results], TensorType())
    nodes = nodes_between(graph, inputs, outputs)
    both = seen.typed(Graph(model_of(graph, nodes, inputs, outputs, "streamed")))
    line = follow(both, clock.symbol)
    if line.refusals or from_the_end(both, line):
        return None
    reach = reach_of(both, clock.symbol, edges)
    times = {name: line.times[name] for name in results if name in line.times}
    if reach is None or not times:
        return None
    windows = (step.window for node, step in line.steps.items() if nodes[node.index] in later)
    return Streaming(
        axes={name: time.axis for name, time in times.items()},
        lengths={name: time.length for name, time in times.items()},
        reach=(reach.left, reach.right),
        stride=stride_of(both, clock.symbol),
        host_looks_around=bool(edges) or any(map(_needs_neighbours, filter(None, windows))),
    )


def windowed(after: Model, npu: Model, original: Graph, exported: Observed) -> Model | None:
    """The host's last piece, taking every length from ``npu``'s result. None if it cannot.

    The op table reads the canonical graph, but it is the original's nodes that run.
    """
    leaving = {value.name: TensorType.of(value) for value in npu.proto.graph.output}
    outputs = {value.name: TensorType.of(value) for value in after.proto.graph.output}
    of_shapes = from_shapes_alone(original)
    given = {n: kind for n, kind in required_inputs(after.proto).items() if n not in of_shapes}
    made = {name for node in descendants(original, leaving) for name in node.outputs}
    sizes = (node for node in original.nodes if rule_of(node.op).reads_only_shape)
    measured = {node.input(0) for node in sizes} - made - of_shapes - leaving.keys()
    ports = dict.fromkeys(sorted(measured), TensorType()) | given | leaving
    nodes = nodes_between(original, ports, outputs)
    graph = sunk(Graph(model_of(original, nodes, ports, outputs, "after")), leaving, exported)
    nodes = nodes_between(graph, (), outputs)
    read = {name for node in nodes for name in node.reads}
    inputs = {name: kind for name, kind in ports.items() if name in read}
    if not inputs.keys() <= {*given, *leaving} or _meets_the_whole(graph, leaving, exported):
        return None
    result = model_of(graph, nodes, inputs, outputs, "after")
    draws = any(node.op_type in RANDOM_OPS - {"Dropout"} for node in all_nodes(result.proto))
    return None if draws else result


def _meets_the_whole(graph: Graph, windows: Collection[str], exported: Observed) -> bool:
    """Whether a window meets a value of the whole input's length, or its own length leaves."""
    found, of_data = set(windows), set(windows)
    for node in graph.nodes:
        if found.isdisjoint(node.reads):
            continue
        if exported.symbols(name for name in node.reads if name not in found):
            return True
        found.update(name for name in node.outputs if not exported.is_constant(name))
        if not (rule_of(node.op).reads_only_shape or of_data.isdisjoint(node.reads)):
            of_data.update(node.outputs)
    return not graph.outputs.isdisjoint(found - of_data)


def _needs_neighbours(window: SlidingWindow) -> bool:
    return window._replace(up=1, beyond=None) != SlidingWindow()


def _edges(name: str, graph: Graph, seen: Observed) -> Felt | None:
    """Of a value that is the same for every frame but near its ends, as an envelope is."""
    axis = seen.time_axis(name)
    if axis is None or name not in seen.values or _counts_frames(name, graph):
        return None
    *shorter, longest = sorted((np.moveaxis(run, axis, 0) for run in seen.values[name]), key=len)
    head = tail = 0
    for run in shorter:
        differ_at_the_end, differ_at_the_start = (
            np.nonzero(~np.isclose(run, part, rtol=1e-6, atol=0))[0]
            for part in (longest[: len(run)], longest[-len(run) :])
        )
        head = max(head, int(differ_at_the_start.max(initial=-1)) + 1)
        tail = max(tail, len(run) - int(differ_at_the_end.min(initial=len(run))))
    return Felt(head, tail) if head + tail < len(shorter[0]) else None


def _counts_frames(name: str, graph: Graph) -> bool:
    """Whether a length or a position goes into its numbers, which a longer input may then show."""
    sources = graph.upstream([name], lambda node: node.reads[: _SIZES_FROM.get(node.op)])
    nodes = (graph.producer[source] for source in sources if source in graph.producer)
    return any(
        rule_of(node.op).reads_only_shape or node.op.startswith(("Reduce", "Cum")) for node in nodes
    )
