"""The costliest stretch between barriers that the host can enter once and leave once."""

from collections.abc import Callable, Collection, Container, Iterable, Mapping

from tilepass.model.graph import Graph, Node
from tilepass.support.sets import DisjointSets

Stretch = set[Node]
LAYERS = ("Conv", "ConvTranspose", "MatMul", "Gemm")
_SEEDS_TRIED = 8


def ancestors(graph: Graph, names: Iterable[str]) -> Stretch:
    """The nodes that make ``names``, and all that lead to those."""
    return {graph.producer[name] for name in graph.upstream(names) if name in graph.producer}


def descendants(graph: Graph, names: Iterable[str]) -> Stretch:
    reached, found = set(names), set()
    for node in graph.nodes:
        if not reached.isdisjoint(node.reads):
            found.add(node)
            reached.update(node.outputs)
    return found


def inputs_of(stretch: Collection[Node], graph: Graph) -> list[str]:
    names = (name for node in graph.nodes if node in stretch for name in node.reads)
    outside = (name for name in names if graph.producer.get(name) not in stretch)
    return [name for name in dict.fromkeys(outside) if name not in graph.weights]


def outputs_of(stretch: Collection[Node], graph: Graph) -> list[str]:
    names = (name for node in graph.nodes if node in stretch for name in node.outputs)
    return [
        name
        for name in names
        if name in graph.outputs or any(node not in stretch for node in graph.readers(name))
    ]


def costliest(
    graph: Graph,
    barriers: Container[Node],
    cost: Mapping[Node, int],
    admits: Callable[[Stretch], bool],
) -> Stretch:
    """Empty if ``admits`` takes none."""

    def total(nodes: Stretch) -> int:
        return sum(cost[node] for node in nodes)

    seeds = sorted(_between_barriers(graph, barriers), key=total, reverse=True)
    stretches = filter(admits, (grown(seed, graph, barriers) for seed in seeds))
    return max(
        (one for _, one in zip(range(_SEEDS_TRIED), stretches, strict=False)),
        key=total,
        default=set(),
    )


def _between_barriers(graph: Graph, barriers: Container[Node]) -> list[Stretch]:
    """Joined nodes with as many barriers behind them. No path between two of them meets one."""
    passed: dict[Node, int] = {}
    sets: DisjointSets[Node] = DisjointSets()
    for node in graph.nodes:
        sources = [graph.producer[name] for name in node.reads if name in graph.producer]
        passed[node] = max((passed[s] + (s in barriers) for s in sources), default=0)
        if node not in barriers:
            for other in (node, *sources):
                if other not in barriers and passed[other] == passed[node]:
                    sets.join(node, other)
    groups: dict[Node, Stretch] = {}
    for node in sets:
        groups.setdefault(sets.find(node), set()).add(node)
    return list(groups.values())


def grown(seed: Stretch, graph: Graph, barriers: Container[Node]) -> Stretch:
    """``seed`` with each node that leads to it, unless the host needs that node's result first."""
    leading = ancestors(graph, (name for node in seed for name in node.reads)) - seed
    first = ancestors(graph, (name for n in leading if n in barriers for name in n.outputs))
    return seed | (leading - first)


def first_neck(stretch: Stretch, graph: Graph, timed: Callable[[str], bool]) -> str | None:
    """The first value inside ``stretch`` through which all that has a time axis passes."""
    alive = set(filter(timed, inputs_of(stretch, graph)))
    waiting, leaving = set(stretch), outputs_of(stretch, graph)
    for node in (node for node in graph.nodes if node in stretch):
        waiting.remove(node)
        alive.update(filter(timed, node.outputs))
        alive = {n for n in alive if n in leaving or not waiting.isdisjoint(graph.readers(n))}
        if len(alive) == 1 and node.output in alive:
            return node.output
    return None


def trimmed(stretch: Stretch, graph: Graph, fixed: Container[str]) -> Stretch:
    """Leaves cheap nodes at the ends to a host that runs there anyway, if fewer values cross."""
    stretch = set(stretch)
    for node in [node for node in reversed(graph.nodes) if node in stretch]:
        readers = [reader for name in node.outputs for reader in graph.readers(name)]
        is_last = readers and stretch.isdisjoint(readers)
        if is_last and node.op not in LAYERS and not any(n in fixed for n in node.outputs):
            rest = stretch - {node}
            if len(outputs_of(rest, graph)) <= len(outputs_of(stretch, graph)):
                stretch = rest
    leads: dict[Node, Stretch] = {}  # For each node with no layer behind it, all that is.
    for node in [node for node in graph.nodes if node in stretch]:
        sources = [graph.producer[name] for name in node.reads if name in graph.producer]
        inside = stretch.intersection(sources)
        if node.op in LAYERS or not inside <= leads.keys() or any(n in fixed for n in node.reads):
            continue
        leads[node] = {node}.union(*(leads[source] & stretch for source in inside))
        rest = stretch - leads[node]
        has_host = not graph.inputs.issuperset(inputs_of(leads[node], graph))
        if has_host and len(inputs_of(rest, graph)) < len(inputs_of(stretch, graph)):
            stretch = rest
    return stretch
