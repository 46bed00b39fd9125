"""Carries choices out: the algebraic rewrites first, then the views."""

from collections.abc import Mapping

from tilepass.model.builder import Builder
from tilepass.model.graph import Graph
from tilepass.model.load import Model
from tilepass.passes.algebra import REWRITES
from tilepass.passes.analysis.regions import Analysis, Region, analyse
from tilepass.passes.decide import decide
from tilepass.passes.plan import Choice
from tilepass.passes.views.emit import emit


def apply(analysis: Analysis, choices: Mapping[Region, Choice], in_place: bool = False) -> Model:
    """The rewritten model, or the same object if there was nothing to do."""
    for name, rewrite in REWRITES.items():
        chosen = {value for value, choice in _by_value(choices).items() if name in choice.rewrites}
        if not chosen:
            continue
        builder = Builder(analysis.graph)
        rewrite.run(builder, chosen)
        if builder.nodes != [node.proto for node in analysis.graph.nodes]:
            analysis = analyse(Graph(builder.finish(in_place)))
            choices = _inherit(analysis, _by_value(choices))
            in_place = True  # From here on the model is our own copy.
    return emit(analysis.graph, choices, in_place)


def _by_value(choices: Mapping[Region, Choice]) -> dict[str, Choice]:
    return {m.node.output: choice for region, choice in choices.items() for m in region.members}


def _inherit(analysis: Analysis, earlier: Mapping[str, Choice]) -> dict[Region, Choice]:
    """A region found after a rewrite takes the choice of the nodes that it grew from."""

    def wanted(region: Region) -> Choice:
        names = (m.node.output for part in (region.members, region.chain.members) for m in part)
        return next((earlier[name] for name in names if name in earlier), Choice())

    return {region: decision.choice for region, decision in decide(analysis, wanted).items()}


def apply_everywhere(model: Model, choice: Choice) -> Model:
    """``choice`` wherever it is legal, with no check of the result."""
    analysis = analyse(Graph(model))
    decisions = decide(analysis, lambda _: choice)
    return apply(analysis, {region: decision.choice for region, decision in decisions.items()})
