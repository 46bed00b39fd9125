"""Carries choices out: the algebraic rewrites first, then the views."""

from collections.abc import Container, Mapping
from dataclasses import replace

from tilepass.model.load import Model
from tilepass.passes.algebra import REWRITES
from tilepass.passes.analysis.regions import Analysis, Region, analyse
from tilepass.passes.decide import Decision, decide
from tilepass.passes.plan import Choice
from tilepass.passes.rewriting import rewritten
from tilepass.passes.views.emit import emit

_Outcome = tuple[set[str], dict[str, str]]  # The values that changed, and why others did not.


def apply(analysis: Analysis, choices: Mapping[Region, Choice], in_place: bool = False) -> Model:
    """The rewritten model, or the same object if there was nothing to do."""
    later, choices, _ = _run_algebra(analysis, choices, in_place)
    return emit(later.graph, choices, in_place or later is not analysis)


def as_done(
    analysis: Analysis, decisions: Mapping[Region, Decision], unasked: Container[str] = ()
) -> dict[Region, Decision]:
    """``decisions`` without the algebraic rewrites that change nothing in their regions.

    Each that is dropped gets a reason, unless it is ``unasked``.
    """
    outcomes = _run_algebra(analysis, {r: d.choice for r, d in decisions.items()}, False)[2]
    done = {}
    for region, decision in decisions.items():
        values = [member.node.output for member in region.members]
        acted, reasons = [], list(decision.reasons)
        for name in decision.choice.rewrites:
            changed, refused = outcomes[name]
            if not changed.isdisjoint(values):
                acted.append(name)
            elif name not in unasked:
                reason = next(filter(None, map(refused.get, values)), "nothing matched")
                reasons.append(f"no {name}: {reason}")
        done[region] = Decision(replace(decision.choice, rewrites=tuple(acted)), tuple(reasons))
    return done


def _run_algebra(
    analysis: Analysis, choices: Mapping[Region, Choice], in_place: bool
) -> tuple[Analysis, Mapping[Region, Choice], dict[str, _Outcome]]:
    outcomes: dict[str, _Outcome] = {name: (set(), {}) for name in REWRITES}
    for name, row in REWRITES.items():
        chosen = {value for value, choice in _by_value(choices).items() if name in choice.rewrites}
        if not chosen:
            continue
        graph, changed, refused = rewritten(analysis.graph, row.rewrite, chosen, in_place)
        outcomes[name] = {n.output for n in changed}, {n.output: why for n, why in refused.items()}
        if changed:
            analysis = analyse(graph)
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
