"""Takes the usual mean off a value before its masked norm, at no cost: through biases.

The Conv that makes the value subtracts the mean. Where a residual sum reads the value too, the
Conv on its other side adds the mean again.
"""

from collections import defaultdict
from collections.abc import Mapping

import numpy as np

from tilepass.model.builder import Builder
from tilepass.model.graph import Graph, Node
from tilepass.model.runtime import Array
from tilepass.model.types import known_size
from tilepass.passes.algebra.formulas import CENTRED_ON_VALID
from tilepass.passes.ops.table import rule_of
from tilepass.passes.rewriting import Replaces, rewritten
from tilepass.support.errors import BadInput

Centres = Mapping[str, list[float]]


def by_channel(data: str, stored: Mapping[str, list[float]], graph: Graph) -> Array:
    """What a plan has stored for each channel of ``data``."""
    if len(stored[data]) != (channels := graph.shape(data)[1]):
        raise BadInput(f"The plan's list for {data!r} must have {channels} numbers. Tune again.")
    return np.array(stored[data], np.float32)


def carriers(data: str, graph: Graph) -> list[tuple[Node, int]] | None:
    """The Convs whose biases can centre ``data``, each with the sign of its change."""
    masking = graph.made_by(data, "Mul")
    if masking is None or data in graph.outputs:
        return None
    sums = [node for node in graph.readers(data) if not _only_centres(node, data, graph)]
    if any(node.op != "Add" or node.inputs.count(data) != 1 for node in sums):
        return None
    others = [name for node in sums for name in node.inputs if name != data]
    found = [_conv_behind(name, graph.shape(data), graph) for name in (masking.input(0), *others)]
    convs = [conv for conv in found if conv]
    return [(conv, 1 if n else -1) for n, conv in enumerate(convs)] if convs == found else None


def centred_in_biases(graph: Graph, centres: Centres) -> Graph:
    """Each of ``centres`` must have ``carriers``."""
    changes: dict[str, list[Array]] = defaultdict(list)
    for data in centres:
        for conv, sign in carriers(data, graph) or ():
            changes[conv.output].append(sign * by_channel(data, centres, graph))

    def shift(node: Node, graph: Graph, builder: Builder) -> Replaces:
        yield node
        old = graph.array(node.input(2))
        new = np.array(changes[node.output] + ([] if old is None else [old])).sum(0, np.float32)
        builder.clone(
            node, [*node.inputs[:2], builder.constant(new, f"{node.output}/centred_bias")]
        )

    return rewritten(graph, shift, changes).graph


def _only_centres(reader: Node, data: str, graph: Graph) -> bool:
    """Whether ``reader`` takes the mean off ``data``, or makes that mean and nothing else."""
    last: Node | None = reader
    for op in ("ReduceMean", "Div"):
        last = graph.sole_reader(last.output) if last and last.op == op else last
    found = last and CENTRED_ON_VALID.match(last.output, graph)
    return bool(found and found["x"] == data)


def _conv_behind(name: str, like: tuple[object, ...], graph: Graph) -> Node | None:
    """A Conv whose bias reaches ``name`` unchanged, and reaches nothing else."""
    node, shape = graph.producer.get(name), graph.shape(name)
    if node is None or not graph.sole_reader(name) or shape[:2] != like[:2]:
        return None
    if len(shape) != len(like) or known_size(shape[2:]) == 1:
        return None
    if rule_of(node.op).is_convolution:
        return node if not node.input(2) or graph.constant(node.input(2)) else None
    sources = {"Add": node.inputs, "Slice": node.inputs[:1]}.get(node.op, ())
    if len(set(sources)) < len(sources):
        return None
    return next(filter(None, (_conv_behind(source, like, graph) for source in sources)), None)
