"""Carries choices out: the algebraic rewrites first, then the views."""

from collections.abc import Container, Mapping
from dataclasses import replace

from tilepass.model.builder import Builder
from tilepass.model.graph import Graph
from tilepass.model.load import Model
from tilepass.passes.algebra import REWRITES
from tilepass.passes.algebra.loop import Outcome
from tilepass.passes.analysis.regions import Analysis, Region, analyse
from tilepass.passes.decide import Decision, decide
from tilepass.passes.plan import Choice
from tilepass.passes.views.emit import emit


def apply(analysis: Analysis, choices: Mapping[Region, Choice], in_place: bool = False) -> Model:
    """The rewritten model, or the same object if there was nothing to do."""
    rewritten, choices, _ = _run_algebra(analysis, choices, in_place)
    return emit(rewritten.graph, choices, in_place or rewritten is not analysis)


def as_done(
    analysis: Analysis, decisions: Mapping[Region, Decision], unasked: Container[str] = ()
) -> dict[Region, Decision]:
    """``decisions`` without the algebraic rewrites that change nothing in their regions.

    Each that is dropped gets a reason, unless it is ``unasked``.
    """
    outcomes = _run_algebra(analysis, {r: d.choice for r, d in decisions.items()}, False)[2]
    changed = {name: {n.output for n in outcome.changed} for name, outcome in outcomes.items()}
    refused = {
        name: {node.output: reason for node, reason in outcome.refused.items()}
        for name, outcome in outcomes.items()
    }
    done = {}
    for region, decision in decisions.items():
        values = [member.node.output for member in region.members]
        asked = decision.choice.rewrites
        acted = tuple(name for name in asked if not changed[name].isdisjoint(values))
        reasons = [
            f"no {name}: {next(filter(None, map(refused[name].get, values)), 'nothing matched')}"
            for name in asked
            if name not in acted and name not in unasked
        ]
        done[region] = Decision(
            replace(decision.choice, rewrites=acted), (*decision.reasons, *reasons)
        )
    return done


def _run_algebra(
    analysis: Analysis, choices: Mapping[Region, Choice], in_place: bool
) -> tuple[Analysis, Mapping[Region, Choice], dict[str, Outcome]]:
    outcomes = dict.fromkeys(REWRITES, Outcome([], {}))
    for name, rewrite in REWRITES.items():
        chosen = {value for value, choice in _by_value(choices).items() if name in choice.rewrites}
        if not chosen:
            continue
        builder = Builder(analysis.graph)
        outcomes[name] = rewrite.run(builder, chosen)
        if outcomes[name].changed:
            analysis = analyse(Graph(builder.finish(in_place)))
            choices = _inherit(analysis, _by_value(choices))
            in_place = True  # From here on the model is our own copy.
    return analysis, choices, outcomes


def _by_value(choices: Mapping[Region, Choice]) -> dict[str, Choice]:
    return {m.node.output: choice for region, choice in choices.items() for m in region.members}


def _inherit(analysis: Analysis, earlier: Mapping[str, Choice]) -> dict[Region, Choice]:
    """A region found after a rewrite takes the choice of the nodes that it grew from."""

    def wanted(region: Region) -> Choice:
        names = (m.node.output for part in (region.members, region.chain.members) for m in part)
        return next((earlier[name] for name in names if name in earlier), Choice())

    return {region: decision.choice for region, decision in decide(analysis, wanted).items()}
