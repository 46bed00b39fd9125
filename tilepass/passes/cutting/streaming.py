"""Whether the host's last piece can take the NPU's result window by window."""

from collections.abc import Collection

from tilepass.model.graph import RANDOM_OPS, Graph
from tilepass.model.observed import Observed
from tilepass.model.walk import all_nodes
from tilepass.passes.analysis.timeline import step_of
from tilepass.passes.cutting.barriers import time_of
from tilepass.passes.cutting.selection import Selection, Selector
from tilepass.passes.ops.rule import Refusal, Step, Window


def stream_axes(
    leaving: Collection[str],
    after: Graph | None,
    exported: Observed,
    selector: Selector,
    chosen: Selection,
) -> dict[str, int]:
    """For each output that comes in parts, the axis that joins them. Empty if it cannot stream.

    Every other output is the same whichever window ``after`` is given. ``leaving`` are the NPU's
    outputs, and ``exported`` is what was seen of the original.
    """
    graph = selector.graph
    times = {name: time for name in leaving if (time := time_of(name, selector.seen))}
    in_parts = _made_from_windows(times, after, exported) if after else set(times)
    if in_parts is None:
        return {}
    for node in graph.nodes:
        if node not in chosen.nodes and any(name in times for name in node.reads):
            try:
                step = step_of(node, graph, times)
            except Refusal:
                return {}
            if step.time is None or not _needs_no_neighbour(step):
                return {}
            times.update(dict.fromkeys(node.outputs, step.time))
    outputs = sorted(graph.outputs & in_parts)
    return {name: times[name].axis for name in outputs} if times.keys() >= {*outputs} else {}


def _needs_no_neighbour(step: Step) -> bool:
    window = step.window or Window()
    return step.kind != "reduces" and window._replace(up=1, beyond=None) == Window()


def _made_from_windows(
    windows: Collection[str], after: Graph, exported: Observed
) -> set[str] | None:
    """The values that differ from window to window. None if one meets the whole input's length.

    The op table reads the canonical graph, but it is the original's nodes that run.
    """
    if any(node.op_type in RANDOM_OPS - {"Dropout"} for node in all_nodes(after.model.proto)):
        return None
    found = set(windows)
    for node in after.nodes:
        if not found.isdisjoint(node.reads):
            if exported.symbols(name for name in node.reads if name not in found):
                return None
            found.update(name for name in node.outputs if not exported.is_constant(name))
    return found
