"""Which nodes a model cannot afford in fp16, because what follows magnifies their rounding.

A piece may be accurate by itself and still spoil the result. A VITS decoder turns an error of
-60 dB in its text encoder into one of -30 dB in the waveform, though not in its spectrum.
In wav2vec2, one attention has scores of 18,000, which fp16 rounds to a multiple of 16.
"""

import logging
from bisect import bisect_left
from collections.abc import Collection, Sequence
from functools import cached_property
from itertools import accumulate, groupby
from math import inf, prod

from tilepass.checks.compare import SNR_LIMIT_DB
from tilepass.checks.execute import HELD, CannotRun, Outputs, opened_at, run_on_cpu
from tilepass.checks.judge import spare_db
from tilepass.checks.points import spare_db_of_choice
from tilepass.model.graph import RANDOM_OPS, Node
from tilepass.model.runtime import Feeds
from tilepass.partition.cutting.partitions import Partition, inputs_of
from tilepass.partition.cutting.selection import Selector
from tilepass.passes.algebra.square import squared
from tilepass.passes.rounding import rounding_to_fp16

log = logging.getLogger(__name__)
# The main piece adds its own noise, and the next input may be less kind.
_MARGIN_DB = 6.0
_PARTS = 64
_SUDDEN_DB = 10.0
_A_FEW_LAYERS = 0.15  # Of the model's FLOPs.


class Sensitivity:
    """Runs the whole model on the CPU with some nodes rounded, given its durations and pitch.

    ``reasons`` gathers every node that was found unaffordable. Without ``min_snr``, none is.
    The outputs ``by_spectrum`` need not keep that, and those ``by_choice`` keep their winners too.
    """

    def __init__(
        self,
        selector: Selector,
        inputs: Sequence[Feeds],
        points: Collection[str],
        min_snr: float | None,
        by_spectrum: Collection[str],
        by_choice: Collection[str],
    ) -> None:
        self._selector, self._graph, self._inputs = selector, selector.graph, inputs
        noises = (node.output for node in self._graph.nodes if node.op in RANDOM_OPS)
        self._pinned = [name for name in (*sorted(points), *noises) if name in self._graph.producer]
        self._min_snr, self._by_spectrum = min_snr, by_spectrum
        self._by_choice = self._graph.outputs.intersection(by_choice)
        self._affordable: Partition = set()
        self._asked: dict[frozenset[Node], dict[Node, str]] = {}
        self.reasons: dict[Node, str] = {}

    def unaffordable(self, piece: Partition, is_main: bool) -> dict[Node, str]:
        """The shortest run of ``piece`` that must stay on the host, each node with the reason."""
        if self._min_snr is None:
            return {}
        if not is_main:
            return self._of_further(piece)
        if (key := frozenset(piece)) not in self._asked:  # A cut may be chosen several times.
            self._asked[key] = self._of_main(piece)
        return self._asked[key]

    def _of_further(self, piece: Partition) -> dict[Node, str]:
        if piece <= self._affordable:
            return {}
        ordered = [node for node in self._graph.nodes if node in piece]
        spare = self._spare_db(ordered)
        lossy = self._lossy(ordered, _MARGIN_DB) if spare < _MARGIN_DB else []
        self._affordable |= piece.difference(lossy)
        return self._left_out(lossy, spare)

    def _of_main(self, piece: Partition) -> dict[Node, str]:
        """Only a few layers. Other losses are for the repairs, the integers and the emulator."""
        ordered = [node for node in self._graph.nodes if node in piece]
        spare = self._spare_db(ordered)
        is_overflow = spare + (self._min_snr or 0) <= -SNR_LIMIT_DB
        if spare >= 0 or is_overflow:
            return {}
        lossy = self._lossy(ordered, max(spare + _SUDDEN_DB, 0))
        is_few = self._selector.costs.share(lossy) <= _A_FEW_LAYERS
        return self._left_out(lossy, spare) if is_few else {}

    def _left_out(self, nodes: Sequence[Node], spare: float) -> dict[Node, str]:
        why = (
            f"in fp16 its part of the model would leave the output {spare:+.0f} dB against the "
            f"gate, and a further piece must leave {_MARGIN_DB:+g}; a lower --min-snr admits it"
        )
        left_out = dict.fromkeys(nodes, why)
        self.reasons |= left_out
        return left_out

    def _lossy(self, ordered: list[Node], least_db: float) -> list[Node]:
        """What lies between the longest tail that can be rounded, and then the longest head."""

        def passes_without(start: int, end: int) -> bool:
            return self._spare_db(ordered[:start] + ordered[end:]) >= least_db

        ends = [*self._borders(ordered), len(ordered)]
        last = bisect_left(ends[:-1], True, key=lambda end: passes_without(0, end))
        first = bisect_left(ends[:last], True, key=lambda n: not passes_without(n, ends[last]))
        return ordered[[0, *ends][first] : ends[last]]

    def _borders(self, ordered: list[Node]) -> list[int]:
        """In each equal part of the work, the place where the least crosses."""
        selector = self._selector
        done = list(accumulate((selector.costs.flops[node] for node in ordered), initial=0))

        def crossing(start: int) -> int:
            names = inputs_of(set(ordered[start:]), self._graph)
            return sum(prod(selector.seen.shapes.get(name, [()])[-1]) for name in names)

        parts = groupby(range(1, len(ordered)), lambda n: _PARTS * done[n] // (done[-1] + 1))
        return [min(places, key=crossing) for _, places in parts]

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
        runs = list(zip(wanted, made, strict=True))
        spares = [spare_db(*run, self._min_snr or 0, self._by_spectrum) for run in runs]
        spares += [spare_db_of_choice(a[n], b[n]) for a, b in runs for n in self._by_choice]
        return min(spares)
