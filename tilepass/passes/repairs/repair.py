"""Applies every workaround that a graph needs, and says what it did."""

from collections.abc import Container
from dataclasses import dataclass, field

from onnx import inliner

from tilepass.model.builder import Builder
from tilepass.model.dims import Shapes, required_inputs, resolve
from tilepass.model.graph import Graph, Node
from tilepass.model.load import Model
from tilepass.model.walk import nested_graphs
from tilepass.passes.analysis.members import OLDEST_OPSET
from tilepass.passes.analysis.quantised import quantised_nodes
from tilepass.passes.ops.rule import Refusal
from tilepass.passes.opsets import converted
from tilepass.passes.repairs.convs import may_be_short
from tilepass.passes.repairs.table import HAZARDS, USUAL_HAZARDS, Hazard
from tilepass.passes.rewriting import Replaces, rewritten
from tilepass.support.errors import BadInput

_SUSPECTS = {"Conv", "ConvTranspose", "Resize", "Pow"}  # Hazards go unseen in a subgraph.


@dataclass
class Repaired:
    """A graph after its repairs: the same object if there were none. Each node has its reason."""

    graph: Graph
    repaired: list[tuple[Node, str]] = field(default_factory=list)
    left: list[tuple[Node, str]] = field(default_factory=list)

    @property
    def model(self) -> Model:
        return self.graph.model

    def leave(self, node: Node, reason: str) -> None:
        self.left.append((node.for_a_report(), reason))


def repair(
    graph: Graph, shapes: Shapes | None = None, only: Container[str] = USUAL_HAZARDS
) -> Repaired:
    """Works around the hazards named in ``only``.

    ``shapes`` gives the lengths at which a dynamic model will be compiled.
    """
    if graph.opset < OLDEST_OPSET:
        raise BadInput(f"Opset {graph.opset} is too old. Convert it to {OLDEST_OPSET} or later.")
    done = Repaired(graph)
    proto = graph.model.proto
    if proto.functions:
        graph = Graph(Model(inliner.inline_local_functions(proto), graph.model.path))
    is_dynamic = not all(kind.is_static for kind in required_inputs(proto).values())
    sizes = resolve(proto, shapes, free=(1, 1)) if shapes and is_dynamic else None
    for hazard in (one for one in HAZARDS if one.name in only):
        # Only this workaround holds at every length, whichever length it was chosen for.
        view = graph.with_shapes(sizes) if sizes and hazard.name == "short-conv" else graph
        if result := _work_around(hazard, view, done):
            done.graph = graph = result
    view = graph.with_shapes(sizes) if sizes else graph
    for node in graph.nodes:
        if may_be_short(node, view):
            done.leave(node, "its length is open, so it may be too short; give --shape")
        if any(n.op_type in _SUSPECTS for body in nested_graphs([node.proto]) for n in body.node):
            done.leave(node, "the compiler takes no subgraphs; leave it on the host")
    return done


def _work_around(hazard: Hazard, graph: Graph, done: Repaired) -> Graph | None:
    found = {node.output: node for node in graph.nodes if hazard.applies(node, graph)}
    if not found:
        return None
    try:
        graph = converted(graph, hazard.opset) if graph.opset < hazard.opset else graph
    except Refusal as refusal:
        for node in found.values():
            done.leave(node, f"{hazard.fault}, but {refusal}")
        return None
    in_integers = quantised_nodes(graph)

    def rewrite(node: Node, graph: Graph, builder: Builder) -> Replaces:
        yield node
        if node in in_integers:
            raise Refusal("it computes in integers; repair the float model first")
        hazard.workaround(node, builder)

    result, changed, refused = rewritten(graph, rewrite, found, in_place=bool(done.repaired))
    done.repaired += [(node.for_a_report(), hazard.fault) for node in changed]
    for node, reason in refused.items():
        done.leave(node, f"{hazard.fault}, but {reason}")
    return result if changed else None
