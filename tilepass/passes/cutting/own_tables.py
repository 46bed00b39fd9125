"""Tables of positions that the original lacks, since tilepass made them for a layer's new form.

A piece makes these itself. So it has the inputs of the original's nodes, nothing crosses, and
its buckets hold them as constants.
"""

from collections.abc import Collection, Container, Mapping

from tilepass.model.cut import assemble, nodes_between
from tilepass.model.graph import Graph
from tilepass.model.load import Model
from tilepass.model.types import TensorType
from tilepass.passes.cutting.selection import Selection, Selector
from tilepass.passes.exports.hoisting import sunk
from tilepass.passes.ops.table import rule_of

Ports = Mapping[str, TensorType]


def without_own_tables(piece: Selection, tables: Container[str], selector: Selector) -> Selection:
    """``piece`` without ``tables`` among its inputs, if its other inputs tell their lengths."""
    seen = selector.seen
    given = {name: kind for name, kind in piece.inputs.items() if name not in tables}
    measured = _measured(selector.graph, piece.inputs.keys() - given.keys(), given)
    known = seen.symbols(name for name in given if seen.time_axis(name) is not None)
    return piece._replace(inputs=given) if seen.symbols(measured) <= known else piece


def npu_piece(selector: Selector, piece: Selection, outputs: Ports, name: str) -> Model:
    """The nodes of ``piece``. Where they measure a value of the host, they measure an input."""
    graph = selector.graph
    made = {value for node in piece.nodes for value in node.outputs}
    tables = {value for node in piece.nodes for value in node.reads} - made - graph.weights
    if outside := _measured(graph, tables, piece.inputs) - made - piece.inputs.keys():
        ports = dict.fromkeys(sorted(outside), TensorType()) | piece.inputs
        model = assemble(graph, nodes_between(graph, ports, outputs), ports, outputs, name)
        graph = sunk(Graph(model), piece.inputs, selector.seen)
    nodes = nodes_between(graph, piece.inputs, outputs)
    read = {value for node in nodes for value in node.reads}
    inputs = {value: kind for value, kind in piece.inputs.items() if value in read}
    return assemble(graph, nodes, inputs, outputs, name)


def _measured(graph: Graph, tables: Collection[str], given: Container[str]) -> set[str]:
    """The values from whose shapes ``tables`` are computed."""

    def is_size(name: str) -> bool:
        return name in graph.producer and rule_of(graph.producer[name].op).reads_only_shape

    sources = graph.upstream(
        (name for name in tables if name not in given),
        lambda node: () if is_size(node.output) else node.reads,
    )
    return {graph.producer[name].input(0) for name in sources if is_size(name)}
