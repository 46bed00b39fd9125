"""Follows a time axis and its valid length through a graph, and collects where it cannot."""

from dataclasses import dataclass

from tilepass.model.dims import length_of, required_inputs, symbols_in
from tilepass.model.graph import Graph, Node
from tilepass.model.load import Model
from tilepass.passes.ops.rule import Refusal, SlidingWindow, Step, Times, joined
from tilepass.passes.ops.table import rule_of
from tilepass.runner.lengths import Length, Time
from tilepass.support.errors import BadInput

_REFUSALS_SHOWN = 3


@dataclass(frozen=True)
class Timeline:
    """The time of each value that has one, and the step of each node that reads such a value.

    Nothing is known of what lies behind a refusal.
    """

    model: Model
    times: dict[str, Time]
    steps: dict[Node, Step]
    refusals: dict[Node, str]

    def require_whole(self) -> "Timeline":
        if not self.refusals:
            return self
        # Arithmetic on a length is at fault only through the node that uses its result.
        ranked = sorted(self.refusals, key=lambda node: rule_of(node.op).reads_only_shape)
        faults = [f"{node.op} node {node.label!r}: {self.refusals[node]}" for node in ranked]
        cut = f"tilepass cut {self.model.argument} -o pieces"
        raise BadInput(
            f"Cannot mask {'; nor '.join(faults[:_REFUSALS_SHOWN])}. "
            f"Leave that part on the host, and bucket the piece named npu: {cut}"
        )


def step_of(node: Node, graph: Graph, times: Times) -> Step:
    """Raises Refusal where time cannot be followed through ``node``."""
    rule = rule_of(node.op).time
    own = {name: times[name] for name in node.reads if name in times}
    if rule.two_axes or not any(time.also for time in own.values()):
        return rule.follow(node, graph, own)
    by_axis = ({name: time.axes[index] for name, time in own.items()} for index in (0, -1))
    steps = [rule.follow(node, graph, one) for one in by_axis]
    kinds = {step.kind for step in steps}
    is_sum = node.op == "ReduceSum" and "reduces" in kinds
    slides = any(step.window not in (None, SlidingWindow()) for step in steps)
    if slides or (kinds & {"reduces", "ends"} and not is_sum):
        raise Refusal("it works along one of two time axes, which only attention may do")
    left = [step.time for step in steps if step.time]
    return Step(
        "reduces" if is_sum else steps[0].kind, joined(left) if left else None, steps[0].window
    )


def follow(graph: Graph, symbol: str) -> Timeline:
    line = Timeline(graph.model, input_times(graph, symbol), {}, {})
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
    times: dict[str, Time] = {}
    for name, kind in required_inputs(graph.model.proto).items():
        for axis, dim in enumerate(kind.shape or ()):
            if symbol not in symbols_in(dim):
                continue
            length = length_of(str(dim))
            known = times[name].axes if name in times else []
            if length is None or len(known) == 2:
                raise BadInput(
                    f"Input {name!r} needs one or two time axes, of the form a*{symbol} + b."
                )
            times[name] = joined([*known, Time(axis, length)])
    if not times:
        raise BadInput(f"No input of {graph.model.name} has a dimension named {symbol!r}.")
    return times
