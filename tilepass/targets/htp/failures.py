"""Turns a compiler failure into the node's name and the real cause, which only its log has."""

import re
from pathlib import Path

from tilepass.model.graph import Graph
from tilepass.model.load import Model
from tilepass.model.types import known_size
from tilepass.support.errors import shortened

_BLAMED = re.compile(r'<E> "(?P<node>.+)" generated: (?P<cause>.+)')
_UNIT = re.compile(r"\tOperator type: (?P<op>\S+) Node name: (?P<node>.*) Node index")
_REASON = re.compile(r"\tREASON : (.+)")
_UNSUPPORTED = re.compile(r"\{ name: (.*?), type: (\w+) \}")
_ERROR = re.compile(r"::ERROR:(.+)")
_SHOWN = 5


def explain(log: Path, model: Model) -> str | None:
    """None if the log blames nothing in the model."""
    blamed, cause, reason = None, None, None
    refused: list[tuple[str, str]] = []
    has_failed = False  # The log lists the nodes that pass validation too.
    with log.open(errors="replace") as lines:
        for line in lines:
            blamed = blamed or _BLAMED.search(line)
            cause = cause or _ERROR.search(line)
            if not line.startswith("\t"):
                has_failed = "Validation FAILED" in line
                if "Unsupported nodes in QNN EP" in line:
                    refused += _UNSUPPORTED.findall(line)
            elif has_failed:
                reason = reason or _REASON.match(line)
                if unit := _UNIT.match(line):
                    refused.append((unit["node"], unit["op"]))
    if blamed:
        return f"{_node(blamed['node'], Graph(model))}: {_readable(blamed['cause'])}"
    if refused:
        return _refusal(refused, reason[1] if reason else "", Graph(model))
    if cause:
        return f"{_readable(cause[1])}{_largest(Graph(model)) if 'TCM' in cause[1] else ''}"
    return None


def _refusal(refused: list[tuple[str, str]], reason: str, graph: Graph) -> str:
    nodes = list(dict.fromkeys(f"{op} node {_label(name, graph)!r}" for name, op in refused))
    more = f" and {len(nodes) - _SHOWN} more" if len(nodes) > _SHOWN else ""
    said = f" (it says: {shortened(reason, 300).rstrip('.')})" if reason else ""
    return (
        f"the compiler does not take {', '.join(nodes[:_SHOWN])}{more}: the op, its attributes, "
        f"its type or its rank is not supported{said}. Cut the model there, or replace the op"
    )


def _label(compiler_name: str, graph: Graph) -> str:
    """onnxruntime renames a node whose layout it changes."""
    name = re.sub(r"_token_\d+$", "", compiler_name)
    labels = {node.label for node in graph.nodes}
    return name if name in labels and compiler_name not in labels else compiler_name


def _node(compiler_name: str, graph: Graph) -> str:
    """The compiler adds suffixes of its own to a node's name."""
    nodes = (n for n in graph.nodes if n.label and _extends(compiler_name, n.label))
    node = max(nodes, key=lambda node: len(node.label), default=None)
    return f"{node.op} node {node.label!r}" if node else f"node {compiler_name!r}"


def _extends(name: str, label: str) -> bool:
    """``Conv_12`` is not ``Conv_1`` with a suffix."""
    return name.startswith(label) and not name[len(label) :][:1].isalnum()


def _largest(graph: Graph) -> str:
    node = max(graph.nodes, key=lambda node: known_size(graph.shape(node.output)))
    return f". The log names no node; the largest tensor is made by {node.op} node {node.label!r}"


def _readable(cause: str) -> str:
    def megabytes(match: re.Match[str]) -> str:
        return f"{int(match[1], 0) / 2**20:.1f} MB"

    cause = re.sub(r" \((Op ID: |0x)[0-9a-f]+\)", "", cause)
    cause = re.sub(r"\b(0x[0-9a-f]+|\d+(?= bytes))( bytes)?", megabytes, cause)
    return re.sub(r"\bTCM\b", "VTCM", cause).strip().rstrip("!.")
