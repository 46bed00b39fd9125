"""What a pass says of many nodes, gathered for a report."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from tilepass.model.graph import Node


@dataclass(frozen=True)
class Finding:
    """One reason, with every node of one op that it applies to."""

    op: str
    reason: str
    nodes: list[str]


def findings(reasons: Iterable[tuple[Node, str]]) -> list[Finding]:
    grouped: dict[tuple[str, str], list[str]] = defaultdict(list)
    for node, reason in reasons:
        grouped[node.op, reason].append(node.label)
    found = (Finding(op, reason, nodes) for (op, reason), nodes in grouped.items())
    return sorted(found, key=lambda finding: -len(finding.nodes))
