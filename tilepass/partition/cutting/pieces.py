"""The models of a cut. The host's are copied from the original."""

from collections.abc import Mapping, Sequence

from tilepass.model.cut import model_of, nodes_between
from tilepass.model.dims import required_inputs
from tilepass.model.graph import Graph, Node
from tilepass.model.load import Model
from tilepass.model.types import TensorType
from tilepass.partition.cutting.own_tables import npu_piece
from tilepass.partition.cutting.ports import port_type
from tilepass.partition.cutting.selection import Selection, Selector


def pieces_of(
    original: Graph, selector: Selector, chosen: Mapping[str, Selection]
) -> dict[str, Model]:
    """The ``chosen`` pieces and the host's round them, in running order, without an empty one.

    The host's are named before, then before_ and the name of the next piece, and after.
    """
    canonical = selector.graph
    declared = {value.name: TensorType.of(value) for value in original.model.proto.graph.output}
    hosts, offered = _host_nodes(original, selector, chosen, list(declared))
    # What the steps from each one on read, so what the step before it must hand over.
    needed, leaving = set(declared), {}
    kept: dict[str, set[str]] = {}
    for name in reversed(hosts):
        if name in chosen:
            made = [value for value in offered[name] if value in needed]
            leaving[name] = {
                v: port_type(v, canonical, selector.seen, chosen[name].clock) for v in made
            }
            needed.update(chosen[name].inputs)
        kept[name] = set(needed)
        needed.update(value for node in hosts[name] for value in node.reads)
    types: dict[str, TensorType] = {}
    for name, piece in chosen.items():
        types |= piece.inputs | leaving[name]
    if len(chosen) > 1:  # Two pieces may each call their own length frames.
        types = {name: _unnamed(kind) for name, kind in types.items()}
    types |= required_inputs(original.model.proto)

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
        return model_of(original, nodes, next(ports), next(ports), name)

    pieces: dict[str, Model] = {}
    done: set[str] = set()
    for number, (name, piece) in enumerate(chosen.items()):
        made = [value for node in hosts[name] for value in node.outputs]
        if outputs := [v for v in made if v in kept[name] and v not in original.weights]:
            title = f"before_{name}" if number else "before"
            pieces[title] = host_piece(hosts[name], outputs, title)
        # A stored plan names its bucket's bytes, which must not change with the name of a step.
        title = name if name.startswith("npu") else "npu"
        pieces[name] = npu_piece(selector, piece, leaving[name], title)
        done.update(outputs, leaving[name])
    if hosts["after"]:
        pieces["after"] = host_piece(
            hosts["after"], [n for n in declared if n not in done], "after"
        )
    return pieces


def _host_nodes(
    original: Graph, selector: Selector, chosen: Mapping[str, Selection], results: Sequence[str]
) -> tuple[dict[str, list[Node]], dict[str, list[str]]]:
    """The nodes that run ahead of each piece, and "after"; and the values that each can give."""
    known: set[str] = set()
    hosts, offered = {}, {}
    for name, piece in chosen.items():
        hosts[name] = nodes_between(original, known, piece.inputs)
        known |= {value for node in hosts[name] for value in node.outputs} - original.weights
        made = (v for node in selector.graph.nodes if node in piece.nodes for v in node.outputs)
        offered[name] = [value for value in made if value in selector.shared and value not in known]
        known.update(offered[name])
    hosts["after"] = nodes_between(original, known, results)
    return hosts, offered


def _unnamed(kind: TensorType) -> TensorType:
    shape = kind.shape and tuple(dim if isinstance(dim, int) else None for dim in kind.shape)
    return TensorType(kind.dtype, shape)
