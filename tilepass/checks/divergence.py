"""Walks the inner values of two runs in order, to find the first that goes wrong."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from tilepass.checks.compare import compare
from tilepass.checks.execute import Outputs, run_on_cpu
from tilepass.checks.verification import Divergence
from tilepass.model.graph import Graph
from tilepass.model.runtime import Feeds

RunExposing = Callable[[Sequence[str]], Outputs]
_BATCH = 256  # Bounds memory: every exposed value is alive at the end of a run.
_MAX_BATCHES = 16


def side_by_side(
    names: Sequence[str], reference: RunExposing, actual: RunExposing
) -> Iterator[tuple[str, Any, Any]]:
    size = max(_BATCH, -(-len(names) // _MAX_BATCHES))
    for start in range(0, len(names), size):
        batch = names[start : start + size]
        ours, theirs = reference(batch), actual(batch)
        yield from ((name, ours[name], theirs[name]) for name in batch)


def first_difference(
    one: Graph, other: Graph, feeds: Feeds, differing: Sequence[str]
) -> Divergence | None:
    """Among the values that both models name, and that ``differing`` is computed from."""
    suspects = one.upstream(differing) & other.producer.keys()
    names = [name for node in one.nodes for name in node.outputs if name in suspects]
    for name, ours, theirs in side_by_side(
        names,
        lambda batch: run_on_cpu(one.model, [feeds], batch)[0],
        lambda batch: run_on_cpu(other.model, [feeds], batch)[0],
    ):
        difference = compare(ours, theirs)
        if not difference.equal:
            node = one.producer[name]
            figures = (difference.max_abs_diff, difference.snr_db, difference.mismatch)
            return Divergence(name, node.label, node.op, *figures)
    return None
