"""Small work that fp16 gets wrong on inputs that no sample shows, and that a guard cannot see."""

from collections.abc import Iterator

import numpy as np

from tilepass.checks.execute import CannotRun, run_on_cpu
from tilepass.importing.observed import Observed
from tilepass.model.graph import Graph, Node
from tilepass.model.runtime import Feeds
from tilepass.partition.cutting.partitions import ancestors, descendants, is_layer
from tilepass.passes.algebra.ranges import largest_inverse
from tilepass.passes.algebra.square import squared
from tilepass.passes.ops.table import rule_of, values_read

_ADDS = ("Add", "Sub", "Sum")
_KEPT = (
    0.9  # Of a state, from call to call. Its rounding errors then add up over ten calls or more.
)
_FEW = 4
_BENIGN_FLOOR = 0.01  # Under a logarithm.
_LAYERS_OF_A_SPECTRUM = 2  # A Fourier transform, and a bank of filters.


def fragile(graph: Graph, seen: Observed, example: Feeds) -> dict[Node, str]:
    """The nodes that stay on the host for that, each with its reason."""
    reasons = {
        "its phase follows a time step or a position, and grows too large for fp16": _clocks(
            graph, seen
        ),
        "it leads to the logarithm of a spectrum, whose empty bands fp16 fills": _spectra(graph),
        "it adds to a state from call to call, and so would add up its errors": _running_states(
            graph, example
        ),
    }
    return {node: why for why, nodes in reasons.items() for node in nodes}


def _clocks(graph: Graph, seen: Observed) -> Iterator[Node]:
    """Sines of many rates times a few numbers, which an input gives with no real layer between."""

    def size(name: str) -> int:
        return int(np.prod(seen.shapes.get(name, [()])[-1]))

    def is_real_layer(node: Node) -> bool:
        """An outer product has one term in each sum."""
        return is_layer(node) and seen.shapes.get(node.input(0), [(0,)])[-1][-1:] != (1,)

    layers = [node.output for node in graph.nodes if is_real_layer(node)]
    computed = {*layers, *(node.output for node in descendants(graph, layers))}
    for node in graph.nodes:
        phase = node.input(0)
        if rule_of(node.op).values.periodic and phase not in computed | graph.weights:
            sources = graph.upstream([phase], values_read) & graph.inputs
            if all(size(name) < size(phase) or size(name) <= _FEW for name in sources):
                yield node


def _spectra(graph: Graph) -> Iterator[Node]:
    for log in graph.nodes:
        if log.op != "Log" or largest_inverse(log.input(0), graph) <= 1 / _BENIGN_FLOOR:
            continue
        layers_passed, found = {log.input(0): 0}, [log]
        for node in reversed(graph.nodes[: log.index]):
            passed = [layers_passed[name] for name in node.outputs if name in layers_passed]
            if not passed or node.output in graph.weights:
                continue
            found.append(node)
            is_last = is_layer(node) and any(squared(n, graph) or n.op == "Abs" for n in found)
            if not is_last and (count := min(passed) + is_layer(node)) < _LAYERS_OF_A_SPECTRUM:
                layers_passed |= dict.fromkeys(values_read(node), count)
        takes_magnitudes = any(squared(n, graph) or n.op in ("Abs", "ReduceL2") for n in found)
        if takes_magnitudes and not any(node.op in ("Exp", "Sigmoid") for node in found):
            yield from found


def _running_states(graph: Graph, example: Feeds) -> Iterator[Node]:
    """From an input to an output of its shape, by sums and no layer, with most of it kept."""
    paths = {}
    for name in sorted(graph.inputs & example.keys()):
        later = descendants(graph, [name]) if example[name].dtype.kind == "f" else set()
        past_layers = descendants(graph, (node.output for node in later if is_layer(node)))
        for output in sorted(graph.outputs):
            last = graph.producer.get(output)
            if last in later and last not in past_layers and not is_layer(last):
                path = later & ancestors(graph, [output])
                if any(node.op in _ADDS for node in path):
                    paths[name, output] = path
    if not paths:
        return
    states = list(dict.fromkeys(name for name, _ in paths))
    raised = [{**example, name: np.array(example[name] + 1)} for name in states]
    try:
        usual, *moved = run_on_cpu(graph.model, [example, *raised])
    except CannotRun:
        return
    found: set[Node] = set()
    for (name, output), path in paths.items():
        before, after = usual[output], moved[states.index(name)][output]
        is_alike = np.shape(before) == np.shape(after) == example[name].shape
        if is_alike and np.size(before) and np.max(after - before) >= _KEPT:
            found |= path
    made = {name for node in found for name in node.outputs}
    for node in graph.nodes:  # Their quotient is small, where both may outgrow fp16.
        data = set(node.reads) - graph.weights
        if node in found or (data and data <= made and not is_layer(node)):
            made.update(node.outputs)
            yield node
