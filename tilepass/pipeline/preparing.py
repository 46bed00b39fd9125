"""What happens to a whole graph before, or in place of, the rewrites of its regions."""

import logging
from dataclasses import dataclass, field

from tilepass.model.dims import Shapes
from tilepass.model.graph import Graph, Node
from tilepass.passes.ops.table import Refusal
from tilepass.passes.plan import Plan
from tilepass.passes.quantise.prepare import prepare
from tilepass.passes.quantise.quantise import quantise
from tilepass.passes.repairs.repair import repair
from tilepass.passes.through.fold import fold_through
from tilepass.passes.views.fold import DEFAULT_ROWS
from tilepass.support.errors import BadInput

log = logging.getLogger(__name__)
FOLD_CONVS = "fold-convs"
INT16 = "int16"
Reasons = list[tuple[Node, str]]


@dataclass
class Prepared:
    """``graph`` is the same object if nothing was done. ``inexact`` names what changes bits."""

    graph: Graph
    cured: Reasons = field(default_factory=list)
    unrepaired: Reasons = field(default_factory=list)
    convs_folded: int = 0
    unfolded: Reasons = field(default_factory=list)
    inexact: list[str] = field(default_factory=list)


def in_floats(graph: Graph, shapes: Shapes, repairs: bool, rows: int | None) -> Prepared:
    """Repairs if asked to, and with ``rows`` folds through the Convs."""
    done = Prepared(graph)

    def mend(*skip: str) -> None:
        log.info("Repairing")
        repaired = repair(done.graph, shapes, skip)
        done.cured, done.unrepaired = done.cured + repaired.cured, repaired.left
        done.graph = Graph(repaired.model) if repaired.cured else done.graph

    if rows and repairs:
        mend("short-conv")  # Once it has rows, a short Conv is sound.
    if rows:
        log.info("Folding through the Convs")
        folded = fold_through(done.graph, rows)
        done.convs_folded, done.unfolded = len(folded.convs), list(folded.refused.items())
        if folded.convs:
            done.graph, done.inexact = Graph(folded.model), [FOLD_CONVS]
    if repairs:
        mend()
    return done


def in_integers(graph: Graph, plan: Plan, origin: str) -> Prepared:
    assert plan.integers is not None
    log.info("Quantising")
    try:
        model, arranged = quantise(
            prepare(graph.model), plan.fold_convs or DEFAULT_ROWS, plan.integers
        )
    except Refusal as refusal:
        raise BadInput(
            f"{origin} does not fit {graph.model.name}: {refusal}. Tune again."
        ) from None
    folded = arranged.folded
    return Prepared(
        Graph(model),
        convs_folded=len(folded.convs),
        unfolded=list(folded.refused.items()),
        inexact=[FOLD_CONVS, INT16] if folded.convs else [INT16],
    )
