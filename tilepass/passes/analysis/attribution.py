"""From the name that a profiler gives a layer, back to a region."""

import re
from collections.abc import Callable

from tilepass.model.graph import Graph
from tilepass.passes.analysis.regions import analyse
from tilepass.passes.marks import role_of, unmarked
from tilepass.passes.ops.table import rule_of
from tilepass.support.sets import DisjointSets


def region_finder(graph: Graph) -> Callable[[str], str | None]:
    """Compilers replace punctuation in a node's name, and add suffixes to it."""
    region_of = {m.node: region.name for region in analyse(graph).regions for m in region.members}
    rewritten = [node for node in graph.nodes if role_of(node)]
    joined: DisjointSets[str] = DisjointSets()
    for node in rewritten:
        for source in (graph.producer[name] for name in node.reads if name in graph.producer):
            if role_of(source):
                joined.join(node.output, source.output)
    names: dict[str, str] = {}
    for node in sorted(rewritten, key=lambda node: bool(rule_of(node.op).moves)):
        region_of[node] = names.setdefault(joined.find(node.output), unmarked(node.output))
    known = {_plain(node.label): region_of.get(node) for node in graph.nodes}

    def find(layer: str) -> str | None:
        words = _plain(layer)
        prefixes = (words[:end] for end in range(len(words), 0, -1))
        return next((known[prefix] for prefix in prefixes if prefix in known), None)

    return find


def _plain(name: str) -> tuple[str, ...]:
    return tuple(re.findall(r"[^\W_]+", name))
