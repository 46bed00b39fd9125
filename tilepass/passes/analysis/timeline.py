"""Follows a time axis and its valid length through a graph, and collects where it cannot."""

from dataclasses import dataclass

from tilepass.model.dims import evaluate, required_inputs, symbols_in
from tilepass.model.graph import Graph, Node
from tilepass.model.padding import Length
from tilepass.passes.ops.rule import Refusal, Step, Time, Times
from tilepass.passes.ops.table import rule_of
from tilepass.support.errors import BadInput

_REFUSALS_SHOWN = 3


@dataclass(frozen=True)
class Timeline:
    """The time of each value that has one, and the step of each node that reads such a value.

    Nothing is known of what lies behind a refusal.
    """

    times: dict[str, Time]
    steps: dict[Node, Step]
    refusals: dict[Node, str]

    def require_whole(self) -> "Timeline":
        if not self.refusals:
            return self
        # Arithmetic on a length is at fault only through the node that uses its result.
        ranked = sorted(
            self.refusals.items(), key=lambda pair: rule_of(pair[0].op).reads_only_shape
        )
        faults = [f"{node.op} node {node.label!r}: {why}" for node, why in ranked]
        raise BadInput(
            f"Cannot mask {'; nor '.join(faults[:_REFUSALS_SHOWN])}. "
            "Leave that part on the host: tilepass cut MODEL -o DIR, then bucket DIR/npu.onnx."
        )


def step_of(node: Node, graph: Graph, times: Times) -> Step:
    """Raises Refusal where time cannot be followed through ``node``."""
    return rule_of(node.op).time.follow(node, graph, times)


def follow(graph: Graph, symbol: str) -> Timeline:
    line = Timeline(input_times(graph, symbol), {}, {})
    lost: set[str] = set()
    for node in graph.nodes:
        if not lost.isdisjoint(node.reads):
            lost.update(node.outputs)
        elif any(name in line.times for name in node.reads):
            try:
                line.steps[node] = step = step_of(node, graph, line.times)
            except Refusal as refusal:
                line.refusals[node] = str(refusal)
                if not rule_of(node.op).reads_only_shape:
                    lost.update(node.outputs)
                continue
            if step.time:
                line.times.update(dict.fromkeys(filter(None, node.outputs), step.time))
    return line


def trace(graph: Graph, symbol: str) -> dict[str, Time]:
    """The time axis of every value that has one. Raises BadInput at a refusal."""
    return follow(graph, symbol).require_whole().times


def length_after(node: Node, graph: Graph, time: Time) -> Length:
    """The length of what a Conv, or another op with a window, makes."""
    after = step_of(node, graph, {node.input(0): time}).time
    if after is None:
        raise Refusal("its result has no time axis")
    return after.length


def input_times(graph: Graph, symbol: str) -> dict[str, Time]:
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
