"""Which nodes a model cannot afford in fp16, because what follows magnifies their rounding.

A piece may be accurate by itself and still spoil the result. A VITS decoder turns an error of
-60 dB in its text encoder into one of -30 dB in the waveform, though not in its spectrum.
"""

import logging
from collections.abc import Collection, Sequence
from functools import cached_property
from itertools import accumulate
from math import inf, prod

from tilepass.checks.execute import HELD, CannotRun, Outputs, opened_at, run_on_cpu
from tilepass.checks.judge import spare_db
from tilepass.model.graph import RANDOM_OPS, Node
from tilepass.model.runtime import Feeds
from tilepass.partition.cutting.partitions import Partition, inputs_of
from tilepass.partition.cutting.selection import Selector
from tilepass.passes.algebra.square import squared
from tilepass.passes.rounding import rounding_to_fp16

log = logging.getLogger(__name__)
# The main piece adds its own noise, and the next input may be less kind.
_MARGIN_DB = 6.0
_HOPELESS_DB = 15.0  # Leaving out three quarters of a piece gains less than this.
_SHARES_LEFT_OUT = (1 / 4, 2 / 4, 3 / 4)
_NEAR = 0.06  # Of a piece's FLOPs.


class Sensitivity:
    """Runs the whole model on the CPU with some nodes rounded, given its durations and pitch.

    ``reasons`` gathers every node that was found unaffordable. Without ``min_snr``, none is.
    The outputs ``by_spectrum`` need not keep that.
    """

    def __init__(
        self,
        selector: Selector,
        inputs: Sequence[Feeds],
        points: Collection[str],
        min_snr: float | None,
        by_spectrum: Collection[str],
    ) -> None:
        self._selector, self._graph, self._inputs = selector, selector.graph, inputs
        noises = (node.output for node in self._graph.nodes if node.op in RANDOM_OPS)
        self._pinned = [name for name in (*sorted(points), *noises) if name in self._graph.producer]
        self._min_snr, self._by_spectrum = min_snr, by_spectrum
        self._affordable: Partition = set()
        self.reasons: dict[Node, str] = {}

    def unaffordable(self, piece: Partition) -> dict[Node, str]:
        """As little of the front of ``piece`` as must stay on the host, each with the reason."""
        if piece <= self._affordable or self._min_snr is None:
            return {}
        ordered = [node for node in self._graph.nodes if node in piece]
        spare, start = self._spare_db(ordered), 0
        if spare < _MARGIN_DB:
            starts = self._starts(ordered) if spare > _MARGIN_DB - _HOPELESS_DB else []
            passing = (one for one in starts if self._spare_db(ordered[one:]) >= _MARGIN_DB)
            start = next(passing, len(ordered))
        self._affordable.update(ordered[start:])
        why = (
            f"in fp16 its part of the model would leave the output {spare:+.0f} dB against the "
            f"gate, and a piece must leave {_MARGIN_DB:+g}; a lower --min-snr admits it"
        )
        left_out = dict.fromkeys(ordered[:start], why)
        self.reasons |= left_out
        return left_out

    def _starts(self, ordered: list[Node]) -> list[int]:
        """Near each quarter of the work, the place where the least crosses."""
        selector = self._selector
        done = list(accumulate((selector.costs.flops[node] for node in ordered), initial=0))

        def crossing(start: int) -> int:
            names = inputs_of(set(ordered[start:]), self._graph)
            return sum(prod(selector.seen.shapes.get(name, [()])[-1]) for name in names)

        places = range(1, len(ordered))
        near = (
            [n for n in places if abs(done[n] / done[-1] - s) <= _NEAR] for s in _SHARES_LEFT_OUT
        )
        return [min(candidates, key=crossing) for candidates in near if candidates]

    @cached_property
    def _expected(self) -> list[Outputs]:
        return run_on_cpu(self._graph.model, self._inputs, self._pinned)

    def _spare_db(self, nodes: Sequence[Node]) -> float:
        """Infinite where a run cannot tell. The package's checks still will."""
        log.info("Trying %d nodes in fp16", len(nodes))
        graph = self._graph
        # A square may overflow here, where a repair will keep it from doing so on the NPU.
        squares = {node.output for node in nodes if squared(node, graph)}
        chosen = {node for node in nodes if squares.isdisjoint((node.output, *node.reads))}
        try:
            holder = [{name: run[name] for name in self._pinned} for run in self._expected]
            model = opened_at(rounding_to_fp16(graph, chosen, weights=True), holder[0])
            feeds = [
                {**given, **{HELD.format(name): value for name, value in own.items()}}
                for given, own in zip(self._inputs, holder, strict=True)
            ]
            made = run_on_cpu(model, feeds)
        except CannotRun:
            return inf
        wanted = [{name: run[name] for name in graph.outputs} for run in self._expected]
        runs = zip(wanted, made, strict=True)
        return min(spare_db(*run, self._min_snr or 0, self._by_spectrum) for run in runs)
