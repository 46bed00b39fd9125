"""Where emulated arithmetic first falls short of fp32, and the likely cause."""

import logging

import numpy as np

from tilepass.checks.compare import compare
from tilepass.checks.divergence import side_by_side
from tilepass.checks.execute import run_on_cpu
from tilepass.checks.verification import Divergence
from tilepass.chips import Chip
from tilepass.model.graph import Graph, Node
from tilepass.model.runtime import Array, Feeds
from tilepass.model.types import FLOATS, FP16_MAX
from tilepass.passes.algebra.formulas import GELU
from tilepass.targets.htp.emulator import emulate_inside
from tilepass.targets.htp.hazards import FP16_SMALLEST_NORMAL, wrong_result

log = logging.getLogger(__name__)


def first_loss(
    graph: Graph,
    feeds: Feeds,
    outputs: list[str],
    min_snr: float,
    seconds: float,
    chip: Chip,
) -> Divergence | None:
    """The first float value behind ``outputs`` that is below ``min_snr``."""
    log.info("Looking for the first tensor that falls below %g dB", min_snr)
    suspects = graph.upstream(outputs) - graph.weights - _inside_gelus(graph)
    names = [
        name
        for node in graph.nodes
        for name in node.outputs
        if name in suspects and graph.type(name).dtype in FLOATS and graph.type(name).is_static
    ]
    for name, expected, emulated in side_by_side(
        names,
        lambda batch: run_on_cpu(graph.model, [feeds], batch)[0],
        lambda batch: emulate_inside(graph, feeds, batch, seconds, chip),
    ):
        difference = compare(expected, emulated)
        if difference.snr_db < min_snr:
            node = graph.producer[name]
            cause = _likely_cause(node, graph, expected, _operands(node, graph, feeds))
            figures = (difference.max_abs_diff, difference.snr_db)
            return Divergence(name, node.label, node.op, *figures, cause)
    return None


def _inside_gelus(graph: Graph) -> set[str]:
    """The compiler takes an Erf only as a part of a GELU, which must not be opened."""
    matches = {n.output: found["x"] for n in graph.nodes if (found := GELU.match(n.output, graph))}
    sources = set(matches.values())
    inside = graph.upstream(matches, lambda node: set(node.reads) - sources)
    return inside - matches.keys()


def _operands(node: Node, graph: Graph, feeds: Feeds) -> list[Array]:
    names = [name for name in node.reads if graph.type(name).dtype in FLOATS]
    values = run_on_cpu(graph.model, [feeds], names)[0]
    return [values[name] for name in names]


def _likely_cause(node: Node, graph: Graph, result: Array, operands: list[Array]) -> str:
    sizes = [np.abs(array[np.isfinite(array)].astype(np.float64)) for array in (result, *operands)]
    peaks = [float(size.max()) for size in sizes if size.any()]
    if max(peaks, default=0) > FP16_MAX:
        return f"overflow: values reach {max(peaks):.3g}, and fp16 ends at {FP16_MAX:,.0f}"
    if fault := wrong_result(node, graph):
        return f"a known bad op: {fault}"
    if min(peaks, default=1) < FP16_SMALLEST_NORMAL:
        return f"subnormal: values of at most {min(peaks):.3g} keep few bits in fp16, or none"
    if node.op.startswith("Reduce") and sizes[1].sum() / max(result.size, 1) > FP16_MAX:
        return f"overflow: its running sum passes {FP16_MAX:,.0f}"
    return "no known cause: rounding that adds up, or an op miscompiled at this shape"
