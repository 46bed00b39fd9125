"""The three models of a cut. The host's two are copied from the original."""

from collections.abc import Mapping

from tilepass.model.cut import assemble, nodes_between
from tilepass.model.dims import required_inputs
from tilepass.model.graph import Graph, Node
from tilepass.model.load import Model
from tilepass.model.types import TensorType
from tilepass.passes.cutting.ports import port_type
from tilepass.passes.cutting.selection import Selection, Selector


def pieces_of(original: Graph, selector: Selector, chosen: Selection) -> dict[str, Model]:
    """Before, npu and after, in running order, without an empty one."""
    canonical, results = selector.graph, [value.name for value in original.model.proto.graph.output]
    before = nodes_between(original, (), chosen.inputs)
    from_before = {name for node in before for name in node.outputs} - original.weights
    made = [name for node in canonical.nodes if node in chosen.nodes for name in node.outputs]
    from_npu = [name for name in made if name in selector.shared and name not in from_before]
    after = nodes_between(original, {*from_before, *from_npu}, results)
    needed = {name for node in after for name in node.reads}.union(results)
    leaving = {
        name: port_type(name, canonical, selector.seen, chosen.clock)
        for name in from_npu
        if name in needed
    }
    declared = {value.name: TensorType.of(value) for value in original.model.proto.graph.output}
    types = chosen.inputs | leaving | required_inputs(original.model.proto)

    def host_type(name: str) -> TensorType:
        """Only the rank: a size that no run changed may still be open."""
        shape = selector.seen.dims(name) or original.type(name).shape
        dtype = original.type(name).dtype or canonical.type(name).dtype
        loose = TensorType(dtype, shape and (None,) * len(shape))
        return types.get(name) or declared.get(name) or loose

    def host_piece(nodes: list[Node], outputs: list[str], name: str) -> Model:
        own = {value for node in nodes for value in node.outputs}
        reads = dict.fromkeys(value for node in nodes for value in node.reads)
        given = [value for value in reads if value not in own and value not in original.weights]
        ports = ({value: host_type(value) for value in side} for side in (given, outputs))
        return assemble(original, nodes, next(ports), next(ports), name)

    pieces = {}
    if before:
        crossing = needed | chosen.inputs.keys()
        outputs = [n for node in before for n in node.outputs if n in from_before and n in crossing]
        pieces["before"] = host_piece(before, outputs, "before")
    pieces["npu"] = _npu_piece(canonical, chosen.inputs, leaving)
    if after:
        rest = [name for name in results if name not in from_before and name not in leaving]
        pieces["after"] = host_piece(after, rest, "after")
    return pieces


def _npu_piece(
    graph: Graph, inputs: Mapping[str, TensorType], outputs: Mapping[str, TensorType]
) -> Model:
    nodes = nodes_between(graph, inputs, outputs)
    read = {name for node in nodes for name in node.reads}
    return assemble(graph, nodes, {n: t for n, t in inputs.items() if n in read}, outputs, "npu")
