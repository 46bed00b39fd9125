"""Tables of positions that the original lacks, since tilepass made them for a layer's new form.

A piece makes these itself. So it has the inputs of the original's nodes, nothing crosses, and
its buckets hold them as constants.
"""

from collections.abc import Collection, Container, Iterable, Mapping

from tilepass.importing.exports.hoisting import sunk
from tilepass.importing.observed import from_shapes_alone
from tilepass.model.cut import model_of, nodes_between
from tilepass.model.graph import Graph, Node
from tilepass.model.load import Model
from tilepass.model.types import TensorType
from tilepass.partition.cutting.selection import Selection, Selector
from tilepass.passes.ops.table import rule_of

Ports = Mapping[str, TensorType]


def without_own_tables(piece: Selection, tables: Container[str], selector: Selector) -> Selection:
    """``piece`` without ``tables`` among its inputs, if its other inputs tell their lengths."""
    graph, seen = selector.graph, selector.seen
    given = {name: kind for name, kind in piece.inputs.items() if name not in tables}
    own = piece.inputs.keys() - given.keys()
    if not own:
        return piece
    measured = _measured(graph, own, given)
    known = seen.symbols(name for name in given if seen.time_axis(name) is not None)
    if not seen.symbols(measured) <= known:
        return piece
    spared = selector.costs.share(nodes_between(graph, {*measured, *given}, own))
    return piece._replace(inputs=given, work_share=piece.work_share + spared)


def readers_of_tables(
    pieces: Iterable[Selection], tables: Container[str], graph: Graph
) -> dict[Node, str]:
    """The nodes whose ``tables`` still cross, with the reason that they must stay on the host."""
    crossing = (name for piece in pieces for name in piece.inputs if name in tables)
    why = "it needs a table of positions, whose length no input of its piece tells"
    return {node: why for name in crossing for node in graph.readers(name)}


def npu_piece(selector: Selector, piece: Selection, outputs: Ports, name: str) -> Model:
    """The nodes of ``piece``. Where they measure a value of the host, they measure an input."""
    graph = selector.graph
    made = {value for node in piece.nodes for value in node.outputs}
    tables = {value for node in piece.nodes for value in node.reads} - made - graph.weights
    if outside := _measured(graph, tables, piece.inputs) - made - piece.inputs.keys():
        ports = dict.fromkeys(sorted(outside), TensorType()) | piece.inputs
        model = model_of(graph, nodes_between(graph, ports, outputs), ports, outputs, name)
        graph = sunk(Graph(model), piece.inputs, selector.seen)
    nodes = nodes_between(graph, piece.inputs, outputs)
    read = {value for node in nodes for value in node.reads}
    inputs = {value: kind for value, kind in piece.inputs.items() if value in read}
    return model_of(graph, nodes, inputs, outputs, name)


def _measured(graph: Graph, tables: Collection[str], given: Container[str]) -> set[str]:
    """The values from whose shapes ``tables`` are computed."""
    of_shapes = from_shapes_alone(graph)

    def is_size(name: str) -> bool:
        """The size of another table is only a step on the way."""
        node = graph.producer.get(name)
        if node is None or not rule_of(node.op).reads_only_shape:
            return False
        return node.input(0) in given or node.input(0) not in of_shapes

    sources = graph.upstream(
        (name for name in tables if name not in given),
        lambda node: () if is_size(node.output) else node.reads,
    )
    return {graph.producer[name].input(0) for name in sources if is_size(name)}
