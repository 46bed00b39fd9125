"""The simulator's say in which pieces stay on the NPU, and in how long a window is."""

from math import inf

from tilepass.build.writing.framing import padding_of
from tilepass.chips import Chip
from tilepass.model.graph import Graph
from tilepass.model.load import Model
from tilepass.model.types import known_size
from tilepass.partition.cutting.cost import host_ms, trip_ms
from tilepass.passes.lower import lower
from tilepass.planning.cost import TRUSTED_UNPRICED_OPS
from tilepass.planning.floats import FOLDED_THROUGH
from tilepass.support.limits import COMPILE_SECONDS
from tilepass.targets.htp.compiler import simulate

FASTER_ON_HOST = "It is faster here"


def window_ms(bucket: Model, chip: Chip) -> float:
    """Of one call, with its Convs folded as a search would most likely leave them."""
    graph = lower(Graph(bucket), FOLDED_THROUGH).graph
    estimate = simulate(graph.model, "a window", COMPILE_SECONDS, both_chips=False, chip=chip)
    is_priced = (estimate.unpriced_ops or 0) <= TRUSTED_UNPRICED_OPS
    return estimate.ms + _trip_ms(graph) if estimate.ms and is_priced else inf


def why_it_loses(bucket: Model, npu_ms: float | None) -> str | None:
    """If the host would be done with a full ``bucket`` before the NPU and the trip are."""
    flops = padding_of(bucket).flops
    if not (flops and npu_ms):
        return None
    on_npu, on_host = npu_ms + _trip_ms(Graph(bucket)), host_ms(flops)
    if on_npu < on_host:
        return None
    return (
        f"{FASTER_ON_HOST}: the NPU and the trip take an estimated {on_npu:.3g} ms, and its "
        f"arithmetic a projected {on_host:.3g} at a host's assumed rate."
    )


def _trip_ms(graph: Graph) -> float:
    return trip_ms(sum(known_size(graph.shape(name)) for name in graph.inputs | graph.outputs))
