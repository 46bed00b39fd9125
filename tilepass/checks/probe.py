"""Runs a model at several lengths to see its shapes, which no inference gets from every export."""

from collections.abc import Sequence

from tilepass.checks.execute import CannotRun, run_on_cpu, try_on_cpu
from tilepass.model.builder import Builder
from tilepass.model.cut import assemble, nodes_between
from tilepass.model.graph import Graph
from tilepass.model.observed import Observed, from_shapes_alone
from tilepass.model.runtime import Array, Feeds
from tilepass.model.types import TensorType

_RUNS, _FEWEST_RUNS = 4, 3
_MAKES_NO_TENSOR = {"SplitToSequence", "Optional", "ai.onnx.ml.ZipMap"} | {
    f"Sequence{verb}" for verb in ("Construct", "Empty", "Erase", "Insert", "Map")
}


def observe(graph: Graph, feeds: Sequence[Feeds], sized: Sequence[str] = ()) -> Observed:
    """From the first few of ``feeds`` that run. Raises CannotRun if too few do."""
    fixed = from_shapes_alone(graph)
    wanted = [
        name
        for node in graph.nodes
        for name in node.outputs
        if name in fixed and node.op != "Constant" and _is_used_beyond(name, fixed, graph)
    ]
    of_lengths = [name for name in wanted if name not in graph.weights]
    builder = Builder(graph)
    shape_of = {name: builder.op("Shape", [name], f"{name}/shape") for name in _tensors(graph)}
    size_of = {
        name: builder.op("ReduceMean", [builder.op("Abs", [name], "size")], "size")
        for name in sized
    }
    probing = graph.model.copy()
    probing.proto.graph.node.extend(builder.nodes)
    results = try_on_cpu(
        probing, feeds, [*shape_of.values(), *size_of.values(), *of_lengths], _RUNS
    )
    runs = [result for result in results if not isinstance(result, CannotRun)]
    if len(runs) < min(_FEWEST_RUNS, len(feeds)):
        raise next(result for result in results if isinstance(result, CannotRun))
    shapes = {name: [tuple(run[s].tolist()) for run in runs] for name, s in shape_of.items()}
    values = {name: [run[name] for run in runs] for name in of_lengths}
    weights = _computed_once(graph, [name for name in wanted if name in graph.weights])
    shapes |= {name: [tuple(t.dims)] * len(runs) for name, t in graph.initializers.items()}
    sizes = {name: max(run[size].item() for run in runs) for name, size in size_of.items()}
    return Observed(shapes, values | {name: [value] for name, value in weights.items()}, sizes)


def _is_used_beyond(name: str, fixed: set[str], graph: Graph) -> bool:
    return name in graph.outputs or any(node.output not in fixed for node in graph.readers(name))


def _tensors(graph: Graph) -> list[str]:
    def is_sequence(name: str) -> bool:
        takers = (node for node in graph.readers(name) if node.input(0) == name)
        made = ("SplitToSequence", "SequenceConstruct")
        return any("Sequence" in node.op and node.op not in made for node in takers)

    made = (n for node in graph.nodes if node.op not in _MAKES_NO_TENSOR for n in node.outputs)
    used = (name for name in made if name in graph.outputs or graph.readers(name))
    return [name for name in (*sorted(graph.inputs), *used) if not is_sequence(name)]


def _computed_once(graph: Graph, names: list[str]) -> dict[str, Array]:
    if not names:
        return {}
    outputs = dict.fromkeys(names, TensorType())
    weights = assemble(graph, nodes_between(graph, (), names), {}, outputs, graph.model.name)
    return run_on_cpu(weights, [{}])[0]
