"""Turns a compiler failure into the node's name and the real cause, which only its log has."""

import re
from pathlib import Path

from tilepass.model.graph import Graph
from tilepass.model.load import Model
from tilepass.model.types import known_size

_BLAMED = re.compile(r'<E> "(?P<node>.+)" generated: (?P<cause>.+)')
_REFUSED = re.compile(r"Operator type: (?P<op>\S+) Node name: (?P<node>.*) Node index")
_ERROR = re.compile(r"::ERROR:(.+)")
_SHOWN = 5


def explain(log: Path, model: Model) -> str | None:
    """None if the log blames nothing in the model."""
    blamed, cause = None, None
    refused: dict[str, str] = {}
    with log.open(errors="replace") as lines:
        for line in lines:
            blamed = blamed or _BLAMED.search(line)
            cause = cause or _ERROR.search(line)
            if match := _REFUSED.search(line):
                refused[f"{match['op']} node {match['node']!r}"] = match["op"]
    if blamed:
        return f"{_node(blamed['node'], Graph(model))}: {_readable(blamed['cause'])}"
    if refused:
        more = f" and {len(refused) - _SHOWN} more" if len(refused) > _SHOWN else ""
        return (
            f"V73 does not take {', '.join(list(refused)[:_SHOWN])}{more}: the op, its type or "
            "its rank is not supported. Cut the model there, or replace the op"
        )
    if cause:
        return f"{_readable(cause[1])}{_largest(Graph(model)) if 'TCM' in cause[1] else ''}"
    return None


def _node(compiler_name: str, graph: Graph) -> str:
    """The compiler adds suffixes of its own to a node's name."""
    nodes = (n for n in graph.nodes if n.label and compiler_name.startswith(n.label))
    node = max(nodes, key=lambda node: len(node.label), default=None)
    return f"{node.op} node {node.label!r}" if node else f"node {compiler_name!r}"


def _largest(graph: Graph) -> str:
    node = max(graph.nodes, key=lambda node: known_size(graph.shape(node.output)))
    return f". The log names no node; the largest tensor is made by {node.op} node {node.label!r}"


def _readable(cause: str) -> str:
    def megabytes(match: re.Match[str]) -> str:
        return f"{int(match[1], 0) / 2**20:.1f} MB"

    cause = re.sub(r" \((Op ID: |0x)[0-9a-f]+\)", "", cause)
    cause = re.sub(r"\b(0x[0-9a-f]+|\d+(?= bytes))( bytes)?", megabytes, cause)
    return re.sub(r"\bTCM\b", "VTCM", cause).strip().rstrip("!.")
