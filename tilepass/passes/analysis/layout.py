"""Which axis holds the channels: axis 1, unless a tensor's neighbours show that it is the last."""

from collections import defaultdict
from contextlib import suppress
from enum import Enum, auto

from tilepass.model.graph import Graph, Node
from tilepass.model.types import Shape
from tilepass.passes.marks import role_of
from tilepass.passes.ops.channels import broadcasting, reduced_axes, reduction
from tilepass.passes.ops.rule import Refusal
from tilepass.passes.ops.table import rule_of
from tilepass.support.sets import DisjointSets


class Clue(Enum):
    """A sign of where a tensor has its channels."""

    REWRITTEN_FIRST = auto()
    REWRITTEN_LAST = auto()
    CONVOLUTION = auto()
    LINEAR_LAYER = auto()
    WEIGHT_ALONG_FIRST = auto()
    OPERAND_ALONG_FIRST = auto()
    OPERAND_ALONG_LAST = auto()
    REDUCES_LAST = auto()
    ONLY_LAST_IS_FIXED = auto()


def is_bulk(shape: Shape) -> bool:
    """Whether a tensor has both channels and positions, unlike a gamma, a mean or a mask."""
    return sum(dim != 1 for dim in shape[1:]) >= 2


def channels_last_tensors(graph: Graph) -> set[str]:
    """Tensors that meet in per-channel ops share a layout, so their clues are pooled."""
    sets: DisjointSets[str] = DisjointSets()
    found: list[tuple[str, Clue]] = []
    for node in graph.nodes:
        if node.output in graph.weights:
            continue
        bulk = [
            name
            for name in (*node.inputs, *node.outputs)
            if is_bulk(graph.shape(name)) and name not in graph.weights
        ]
        if not bulk:
            continue
        rule = rule_of(node.op)
        for name in bulk:
            sets.join(name, bulk[0] if rule.split and not rule.moves else name)
        clues = _clues(node, graph, graph.shape(bulk[0]))
        found += [(name, clue) for clue in clues for name in bulk]
    pooled: dict[str, set[Clue]] = defaultdict(set)
    for name, clue in found:
        pooled[sets.find(name)].add(clue)
    last = {root for root, clues in pooled.items() if _means_last(clues)}
    return {name for name in sets if sets.find(name) in last}


def _clues(node: Node, graph: Graph, shape: Shape) -> list[Clue]:
    last = len(shape) - 1
    role, rule = role_of(node), rule_of(node.op)
    if role and not rule.is_convolution:
        if role not in ("split", "concat"):
            return [] if role == "tile" else [Clue.REWRITTEN_FIRST]
        return [Clue.REWRITTEN_LAST if node.attribute("axis") == last else Clue.REWRITTEN_FIRST]
    ungroups = node.op == "Reshape" and graph.made_by(node.input(0), "InstanceNormalization")
    if rule.channels == "first" or ungroups:
        return [Clue.CONVOLUTION]
    if rule.channels == "last" and node.input(1) in graph.weights:
        return [Clue.LINEAR_LAYER]
    if rule.split is None:
        return []
    clues = []
    if not isinstance(shape[1], int) and isinstance(shape[last], int):
        clues.append(Clue.ONLY_LAST_IS_FIXED)
    if rule.split is reduction:
        with suppress(Refusal):
            clues += [Clue.REDUCES_LAST] * (last in reduced_axes(node, graph))
    elif rule.split is broadcasting:
        for name in node.inputs:
            own = graph.shape(name)
            along = {len(shape) - len(own) + a for a, dim in enumerate(own) if dim != 1} - {0}
            if along == {1}:
                is_weight = name in graph.weights
                clues.append(Clue.WEIGHT_ALONG_FIRST if is_weight else Clue.OPERAND_ALONG_FIRST)
            elif along == {last} and not _is_statistic(name, graph):
                clues.append(Clue.OPERAND_ALONG_LAST)
    return clues


def _is_statistic(name: str, graph: Graph) -> bool:
    """A mean over axis 1 lies along the last axis too, whichever of them holds the channels."""
    return name not in graph.weights and name in graph.producer


def _means_last(clues: set[Clue]) -> bool:
    if Clue.REWRITTEN_LAST in clues:
        return True
    if clues & {Clue.REWRITTEN_FIRST, Clue.CONVOLUTION, Clue.WEIGHT_ALONG_FIRST}:
        return False
    hints = clues & {Clue.OPERAND_ALONG_LAST, Clue.ONLY_LAST_IS_FIXED}
    if Clue.LINEAR_LAYER in clues or len(hints) == 2:
        return True
    return bool(hints) and not clues & {Clue.REDUCES_LAST, Clue.OPERAND_ALONG_FIRST}
