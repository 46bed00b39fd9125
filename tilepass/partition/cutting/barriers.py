"""The nodes that must stay on the host, each with its reason."""

from collections.abc import Collection, Container
from math import gcd, inf

from onnx import TensorProto

from tilepass.importing.exports.contrib import rounds_activations
from tilepass.importing.exports.reserved import hands_over
from tilepass.importing.observed import Observed, from_shapes_alone
from tilepass.model.graph import Graph, Node
from tilepass.passes.analysis.timeline import step_of
from tilepass.passes.ops.attention import OFFSETS
from tilepass.passes.ops.rule import Refusal, joined
from tilepass.passes.ops.table import rule_of, values_read_outside_layers
from tilepass.runner.lengths import Length, Time

OF_A_LENGTH = "it computes a length or a position, which only a run can tell"
_NPU_TYPES = (TensorProto.FLOAT, TensorProto.FLOAT16, TensorProto.BOOL)
_COARSE_PHASE = 32.0  # From here on, fp16 has steps of 0.03 radians.


def phases(graph: Graph) -> list[str]:
    return [node.input(0) for node in graph.nodes if rule_of(node.op).values.periodic]


def barriers(graph: Graph, seen: Observed, sensitive: Collection[str]) -> dict[Node, str]:
    """``graph`` has the shapes that were ``seen``. The sizes of its ``phases`` were too.

    ``sensitive`` values are durations that get rounded, or a pitch that gets summed.
    """
    of_shapes, summed = from_shapes_alone(graph) - graph.weights, _running_sums(graph)
    angles, kept_exact = _angles(graph), _on_the_way_to_a_sum(sensitive, graph)
    found: dict[Node, str] = {}
    for node in graph.nodes:
        try:
            if node.output in of_shapes:
                raise Refusal(OF_A_LENGTH)
            if hands_over(node):
                raise Refusal("a package has another use for the name of its port")
            _check(node, graph, seen)
            if node.output in kept_exact or any(n in sensitive for n in node.reads):
                raise Refusal(
                    "it takes durations or a pitch, whose last bits move all that follows"
                )
            if node.op == "Greater" and graph.scalar(node.input(1)) == -inf:
                raise Refusal("in fp16 it cannot tell -inf from a very low number")
            if _casts_a_mask_of_the_host(node, graph, found):
                raise Refusal("it reads a mask that the host makes")
            phase = node.input(0) if rule_of(node.op).values.periodic else ""
            if phase in summed or seen.sizes.get(phase, 0) > _COARSE_PHASE:
                raise Refusal("its phase grows too large for fp16")
            if node.output in angles:
                raise Refusal("it finds a phase, which in fp16 can jump by a whole turn")
        except Refusal as refusal:
            found[node] = str(refusal)
    return found


def _on_the_way_to_a_sum(sensitive: Collection[str], graph: Graph) -> set[str]:
    """What is made of ``sensitive`` values for a running sum, which adds up every error."""
    sums = (node.output for node in graph.nodes if node.op == "CumSum")
    summed = graph.upstream(sums, values_read_outside_layers)
    found = set(sensitive)
    for node in graph.nodes:
        if node.output in summed and not found.isdisjoint(values_read_outside_layers(node)):
            found.update(node.outputs)
    return found.difference(sensitive)


def _casts_a_mask_of_the_host(node: Node, graph: Graph, on_host: Container[Node]) -> bool:
    """Floats cross to the NPU as they are, and booleans do not."""
    source = graph.producer.get(node.input(0))
    is_mask = node.op == "Cast" and graph.type(node.input(0)).dtype == TensorProto.BOOL
    return is_mask and (source is None or source in on_host)


def _running_sums(graph: Graph) -> set[str]:
    """What grows with time, until a layer or a periodic function bounds it."""
    found: set[str] = set()
    for node in graph.nodes:
        rule = rule_of(node.op)
        passes_on = not (rule.values.periodic or rule.is_layer or node.op == "Less")
        if node.op == "CumSum" or (passes_on and node.input(0) in found):
            found.update(node.outputs)
    return found


def _angles(graph: Graph) -> set[str]:
    """An atan2 as exporters spell it: the Atan of a ratio, put into its quadrant."""
    found: set[str] = set()
    for node in graph.nodes:
        begins = node.op == "Atan" and graph.made_by(node.input(0), "Div")
        if begins or (node.op in ("Add", "Sub", "Where") and not found.isdisjoint(node.reads)):
            found.add(node.output)
    return found


def _check(node: Node, graph: Graph, seen: Observed) -> None:
    data = [name for name in node.reads if name not in graph.weights]
    rule = rule_of(node.op)
    if rounds_activations(node):
        raise Refusal(
            "with accuracy_level 4 the original rounds its activations to 8 bits, which over many "
            "layers is too much noise for a check at 40 dB; quantise with accuracy_level 0"
        )
    if rule.time.kind == "opaque":
        rule.time.follow(node, graph, {})
    if not rule.compiles:
        raise Refusal("the NPU's compiler has no such op")
    used = [name for name in node.outputs if name in seen.shapes]
    if any(symbol.is_hidden for symbol in seen.axis_symbols([*data, *used])):
        raise Refusal("a size of it changes only at lengths far from those that were run")
    for name in (*data, *used):
        if len(seen.open_axes(name)) > 2 or len(seen.axis_symbols([name])) > 1:
            raise Refusal("its tensors have axes of several lengths that change with the input")
    for name in (*data, *used):
        is_code = node.op == "Gather" and name == node.input(1) and node.input(0) in graph.weights
        is_index = is_code or name.startswith(OFFSETS)
        if seen.dims(name) is None or not (is_index or graph.type(name).dtype in _NPU_TYPES):
            raise Refusal("it does not compute in floats of 32 bits or fewer")
    times = {name: time for name in data if (time := _time_of(name, seen))}
    if times:
        step_of(node, graph, times)
    elif any(_time_of(name, seen) for name in used):
        raise Refusal(OF_A_LENGTH)


def _time_of(name: str, seen: Observed) -> Time | None:
    """Its time axes, each with the step and one of the lengths that the runs showed."""
    axes = []
    for axis in seen.open_axes(name):
        first, *others = seen.lengths(name, axis)
        axes.append(Time(axis, Length(gcd(*(other - first for other in others)), first)))
    return joined(axes) if axes else None
