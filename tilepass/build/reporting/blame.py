"""From a step that fails to the nodes of its piece that are the cause."""

import re
from collections.abc import Iterator
from contextlib import suppress

from tilepass.build.choosing.graphs import SizedGraph, lowered
from tilepass.build.steps import Step
from tilepass.build.writing.framing import window_names
from tilepass.checks.execute import CannotRun
from tilepass.checks.samples import Samples
from tilepass.checks.verification import Divergence
from tilepass.chips import Chip
from tilepass.model.graph import Graph, Node
from tilepass.partition.cutting.partitions import descendants, is_layer
from tilepass.passes.plan import PLAIN
from tilepass.support.errors import OutsideFailure
from tilepass.support.limits import EMULATE_SECONDS, MIN_PACKAGE_SNR_DB
from tilepass.targets.htp.losses import first_loss

_SUDDEN_DB = 3.0  # Rounding that adds up crosses the gate by less, and no one layer is to blame.


def refused_in(step: Step, graph: SizedGraph, reason: str) -> Iterator[tuple[str, str]]:
    """The values whose nodes the compiler's ``reason`` names, each with why it stays on the host.

    It names a few. Others of the same op, settings and ranks would fail alike.
    """
    compiled, piece = Graph(graph.model), Graph(step.piece.model)
    own = {new: old for old, new in window_names(step.bucket(graph.size)).items()}
    labels = re.findall(r"node '(.*?)'", reason)
    named = [_source(node, compiled, piece, own) for node in compiled.nodes if node.label in labels]

    def kind(node: Node) -> object:
        operands = [(len(piece.shape(name)), name in piece.weights) for name in node.inputs]
        return node.op, operands, [one.SerializeToString() for one in node.proto.attribute]

    is_general = "does not take" in reason
    kinds = [kind(node) for node in named if node and is_general and not is_layer(node)]
    for node in piece.nodes:
        if node in named or kind(node) in kinds:
            yield node.output, f"the compiler refuses {node.op} node {node.label!r}"


def lossy_in(step: Step, label: str, chip: Chip) -> Iterator[tuple[str, str]]:
    """The values whose nodes lose the accuracy at once, each with why it stays on the host.

    A node may only magnify the rounding of what it reads, so they begin at the layer before it.
    """
    loss = first_loss_in(step, label, MIN_PACKAGE_SNR_DB, chip)
    if loss is None or loss.snr_db > MIN_PACKAGE_SNR_DB - _SUDDEN_DB:
        return
    compiled, piece = Graph(lowered(step, step.sizes[0], PLAIN)), Graph(step.piece.model)
    own = {new: old for old, new in window_names(step.bucket(step.sizes[0])).items()}
    if node := _source(compiled.producer[loss.tensor], compiled, piece, own):
        why = f"{node.op} node {node.label!r} keeps only {loss.snr_db:.0f} dB in fp16"
        names = piece.upstream([node.output], lambda one: () if is_layer(one) else one.reads)
        yield from ((name, why) for name in sorted(names - piece.weights - piece.inputs))


def first_loss_in(step: Step, label: str, min_snr: float, chip: Chip) -> Divergence | None:
    """Where the step's untuned graph first falls below ``min_snr`` in the emulator, on an input."""
    graph = Graph(lowered(step, step.sizes[0], PLAIN))
    feeds = Samples.fitted(step.samples[label], graph.model, halve=False).feeds[0]
    with suppress(OutsideFailure, CannotRun):
        if chip.fp16:
            return first_loss(graph, feeds, sorted(graph.outputs), min_snr, EMULATE_SECONDS, chip)
    return None


def _source(node: Node, lowered: Graph, piece: Graph, own: dict[str, str]) -> Node | None:
    """A rewrite keeps the name of the last value that it replaces."""
    later = sorted({node, *descendants(lowered, node.outputs)}, key=lambda one: one.index)
    names = (own.get(one.output, one.output) for one in later)
    return next((piece.producer[name] for name in names if name in piece.producer), None)
