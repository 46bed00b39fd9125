"""Runs a model at several lengths to see its shapes, which no inference gets from every export."""

from collections.abc import Sequence

from tilepass.checks.execute import CannotRun, Outputs, run_on_cpu, try_on_cpu
from tilepass.importing.observed import Observed, from_shapes_alone
from tilepass.importing.symbolic.shapes import follow_inputs, follow_shapes
from tilepass.importing.symbolic.values import follow_values
from tilepass.model.builder import Builder
from tilepass.model.cut import model_of, nodes_between
from tilepass.model.graph import Graph
from tilepass.model.runtime import Feeds
from tilepass.model.types import TensorType

_RUNS, _FEWEST_RUNS = 4, 3
_MAKES_NO_TENSOR = {"SplitToSequence", "Optional", "ai.onnx.ml.ZipMap"} | {
    f"Sequence{verb}" for verb in ("Construct", "Empty", "Erase", "Insert", "Map")
}


def observe(graph: Graph, feeds: Sequence[Feeds], sized: Sequence[str] = ()) -> Observed:
    """From the first few of ``feeds`` that run. Raises CannotRun if too few do."""
    fixed = from_shapes_alone(graph)
    computed = [n for n in _tensors(graph) if n in fixed and not graph.made_by(n, "Constant")]
    seen = measure(graph, feeds, [name for name in computed if name not in graph.weights], sized)
    of_weights = [n for n in computed if n in graph.weights and _leaves(n, graph.weights, graph)]
    seen.runs |= {name: [value] for name, value in _computed_once(graph, of_weights).items()}
    seen.values = {name: own for name, own in seen.runs.items() if _leaves(name, fixed, graph)}
    follow_inputs(seen)
    for node in graph.nodes:
        follow_shapes(node, seen)
        follow_values(node, seen)
    return seen


def measure(
    graph: Graph, feeds: Sequence[Feeds], names: Sequence[str] = (), sized: Sequence[str] = ()
) -> Observed:
    """Every shape and the values ``names``, with nothing proved of other lengths."""
    builder = Builder(graph)
    shape_of = {name: builder.op("Shape", [name], f"{name}/shape") for name in _tensors(graph)}
    size_of = {n: builder.op("ReduceMean", [builder.op("Abs", [n], "size")], "size") for n in sized}
    probing = graph.model.copy()
    probing.proto.graph.node.extend(builder.nodes)
    results = try_on_cpu(probing, feeds, [*shape_of.values(), *size_of.values(), *names], _RUNS)
    runs = [result for result in results if not isinstance(result, CannotRun)]
    if len(runs) < min(_FEWEST_RUNS, len(feeds)):
        raise next(result for result in results if isinstance(result, CannotRun))
    shapes = {name: [tuple(run[s].tolist()) for run in runs] for name, s in shape_of.items()}
    shapes |= {name: [tuple(t.dims)] * len(runs) for name, t in graph.initializers.items()}
    sizes = {name: max(run[size].item() for run in runs) for name, size in size_of.items()}
    return Observed(graph, shapes, {n: [run[n] for run in runs] for n in names}, sizes=sizes)


def _leaves(name: str, group: set[str], graph: Graph) -> bool:
    """Whether something outside ``group`` is made from ``name``."""
    return name in graph.outputs or any(node.output not in group for node in graph.readers(name))


def _tensors(graph: Graph) -> list[str]:
    def is_sequence(name: str) -> bool:
        takers = (node for node in graph.readers(name) if node.input(0) == name)
        made = ("SplitToSequence", "SequenceConstruct")
        return any("Sequence" in node.op and node.op not in made for node in takers)

    made = (n for node in graph.nodes if node.op not in _MAKES_NO_TENSOR for n in node.outputs)
    used = (name for name in made if name in graph.outputs or graph.readers(name))
    return [name for name in (*sorted(graph.inputs), *used) if not is_sequence(name)]


def _computed_once(graph: Graph, names: list[str]) -> Outputs:
    if not names:
        return {}
    outputs = dict.fromkeys(names, TensorType())
    weights = model_of(graph, nodes_between(graph, (), names), {}, outputs, graph.model.name)
    return run_on_cpu(weights, [{}])[0]
