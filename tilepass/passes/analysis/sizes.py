"""How much memory a region needs."""

from math import prod

from tilepass.model.dims import NOMINAL_SIZE, Shapes, required_inputs, resolve, symbol_sizes
from tilepass.model.graph import Graph
from tilepass.model.types import format_shape
from tilepass.passes.analysis.regions import Chain, Region

_UNKNOWN_LENGTH = 1000
_FP16_BYTES = 2


class Sizes:
    """Element counts, with a nominal size for each dimension that ``shapes`` leaves open."""

    def __init__(self, graph: Graph, shapes: Shapes) -> None:
        proto = graph.model.proto
        symbol_sizes(proto, shapes)
        resolved = resolve(proto, shapes, free=(1, NOMINAL_SIZE))
        self._open = {n: resolved[n] for n, t in required_inputs(proto).items() if not t.is_static}
        self._graph = graph
        self._sized = graph.with_shapes(resolved) if self._open else graph
        self._guessed = False

    def elements(self, name: str) -> int:
        shape = self._sized.shape(name) or self._graph.shape(name)
        known = [dim for dim in shape if isinstance(dim, int)]
        if all(isinstance(dim, int) for dim in shape[1:]):
            return prod(known)
        self._guessed = True
        return prod(known) * _UNKNOWN_LENGTH

    def largest_bytes(self, chain: Chain) -> int:
        return max(
            self.elements(name) * self._graph.type(name).numpy_dtype.itemsize
            for member in chain.members
            for name, _ in member.tensors()
        )

    def working_set(self, region: Region) -> int:
        """The most fp16 bytes alive at once. A value lives from its first use to its last."""
        steps = [{name for name, _ in member.tensors()} for member in region.members]
        last_use = {name: index for index, names in enumerate(steps) for name in names}
        alive: dict[str, int] = {}
        total = peak = 0
        for index, names in enumerate(steps):
            for name in names - alive.keys():
                alive[name] = self.elements(name) * _FP16_BYTES
                total += alive[name]
            peak = max(peak, total)
            total -= sum(alive.pop(name) for name in names if last_use[name] == index)
        return peak

    @property
    def assumption(self) -> str | None:
        """What the figures given so far have taken for granted."""
        parts = [f"{name} {format_shape(shape)}" for name, shape in self._open.items()]
        if self._guessed:
            parts.append(f"{_UNKNOWN_LENGTH:,} positions where only a run tells the length")
        return ", ".join(parts) or None
