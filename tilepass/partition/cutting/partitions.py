"""The costliest partition between barriers that the host can enter once and leave once."""

from collections.abc import Callable, Collection, Container, Iterable, Iterator, Mapping

from tilepass.model.graph import Graph, Node
from tilepass.passes.ops.table import rule_of
from tilepass.support.sets import DisjointSets

Partition = set[Node]
_SEEDS_TRIED = 8


def is_layer(node: Node) -> bool:
    return rule_of(node.op).is_layer


def ancestors(graph: Graph, names: Iterable[str]) -> Partition:
    """The nodes that make ``names``, and all that lead to those."""
    return {graph.producer[name] for name in graph.upstream(names) if name in graph.producer}


def descendants(graph: Graph, names: Iterable[str]) -> Partition:
    reached, found = set(names), set()
    for node in graph.nodes:
        if not reached.isdisjoint(node.reads):
            found.add(node)
            reached.update(node.outputs)
    return found


def inputs_of(partition: Collection[Node], graph: Graph) -> list[str]:
    names = (name for node in graph.nodes if node in partition for name in node.reads)
    outside = (name for name in names if graph.producer.get(name) not in partition)
    return [name for name in dict.fromkeys(outside) if name not in graph.weights]


def outputs_of(partition: Collection[Node], graph: Graph) -> list[str]:
    names = (name for node in graph.nodes if node in partition for name in node.outputs)
    return [
        name
        for name in names
        if name in graph.outputs or any(node not in partition for node in graph.readers(name))
    ]


def costliest(
    graph: Graph,
    barriers: Container[Node],
    cost: Mapping[Node, int],
    admits: Callable[[Partition], bool],
) -> Partition:
    """Empty if ``admits`` takes none."""

    def total(nodes: Partition) -> int:
        return sum(cost[node] for node in nodes)

    seeds = sorted(_between_barriers(graph, barriers), key=total, reverse=True)
    partitions = filter(admits, (grown(seed, graph, barriers) for seed in seeds))
    return max(
        (one for _, one in zip(range(_SEEDS_TRIED), partitions, strict=False)),
        key=total,
        default=set(),
    )


def _between_barriers(graph: Graph, barriers: Container[Node]) -> list[Partition]:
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
    groups: dict[Node, Partition] = {}
    for node in sets:
        groups.setdefault(sets.find(node), set()).add(node)
    return list(groups.values())


def grown(seed: Partition, graph: Graph, barriers: Container[Node]) -> Partition:
    """``seed`` with each node that leads to it, unless the host needs that node's result first."""
    leading = ancestors(graph, (name for node in seed for name in node.reads)) - seed
    first = ancestors(graph, (name for n in leading if n in barriers for name in n.outputs))
    return seed | (leading - first)


def necks(partition: Partition, graph: Graph, timed: Callable[[str], bool]) -> Iterator[str]:
    """The values inside ``partition`` through which all that has a time axis passes, in order."""
    alive = set(filter(timed, inputs_of(partition, graph)))
    waiting, leaving = set(partition), outputs_of(partition, graph)
    for node in (node for node in graph.nodes if node in partition):
        waiting.remove(node)
        alive.update(filter(timed, node.outputs))
        alive = {n for n in alive if n in leaving or not waiting.isdisjoint(graph.readers(n))}
        if len(alive) == 1 and node.output in alive:
            yield node.output


def trimmed(partition: Partition, graph: Graph, fixed: Container[str]) -> Partition:
    """Leaves cheap nodes at the ends to a host that runs there anyway, if fewer values cross."""
    partition = set(partition)
    for node in [node for node in reversed(graph.nodes) if node in partition]:
        readers = [reader for name in node.outputs for reader in graph.readers(name)]
        is_last = readers and partition.isdisjoint(readers)
        if is_last and not is_layer(node) and not any(n in fixed for n in node.outputs):
            rest = partition - {node}
            if len(outputs_of(rest, graph)) <= len(outputs_of(partition, graph)):
                partition = rest
    leads: dict[Node, Partition] = {}  # For each node with no layer behind it, all that is.
    for node in [node for node in graph.nodes if node in partition]:
        sources = [graph.producer[name] for name in node.reads if name in graph.producer]
        inside = partition.intersection(sources)
        if is_layer(node) or not inside <= leads.keys() or any(n in fixed for n in node.reads):
            continue
        leads[node] = {node}.union(*(leads[source] & partition for source in inside))
        rest = partition - leads[node]
        has_host = not graph.inputs.issuperset(inputs_of(leads[node], graph))
        if has_host and _crossing(rest, graph) < _crossing(partition, graph):
            partition = rest
    return partition


def _crossing(partition: Partition, graph: Graph) -> int:
    return len(inputs_of(partition, graph)) + len(outputs_of(partition, graph))
