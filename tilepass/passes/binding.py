"""Moves a plan to another graph: one with other weights, other names or another size."""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple, TypeVar

from tilepass.model.dims import required_inputs
from tilepass.model.graph import Graph
from tilepass.model.types import known_size
from tilepass.model.weights import fingerprint
from tilepass.passes.analysis.regions import Region, analyse
from tilepass.passes.analysis.structure import Skeleton, first_of_its_kind
from tilepass.passes.lower import lower
from tilepass.passes.ops.rule import Refusal
from tilepass.passes.plan import Choice, Plan, Structure

T = TypeVar("T")


class _Places(NamedTuple):
    """The layers or the regions that a plan can name in one graph, and the place of each."""

    by_name: dict[str, str]
    regions: list[Region]


def structure_of(graph: Graph) -> Structure:
    kinds = required_inputs(graph.model.proto).values()
    return Structure(Skeleton(graph).key, sum(known_size(kind.shape or ()) for kind in kinds), {})


def made_for(plan: Plan, graph: Graph) -> Plan:
    """``plan``, whose names are those of ``graph``, with what ``bind`` needs to move it."""
    return _signed(plan, graph, _places(plan, graph))


def bind(plan: Plan, graph: Graph, names: Mapping[str, str] | None = None) -> Plan:
    """The schedule of ``plan`` for ``graph``. Raises Refusal if that has another structure.

    The calibration is dropped, unless ``graph`` is the plan's own model with other ``names``
    for some values. A plan that records no structure is matched by its names.
    """
    if plan.structure and plan.structure.key != Skeleton(graph).key:
        raise Refusal("its layers are not those of the model that the plan was made for")
    plan = plan.schedule if names is None else renamed(plan, names)
    places = _places(plan, graph)
    if plan.integers:
        weights = _weights_in(plan, plan.integers.weights, places)
        plan = replace(plan, integers=replace(plan.integers, weights=weights))
    elif plan.groups:
        plan = plan.with_choices(_choices_in(plan, places))
    return _signed(replace(plan, shapes={}), graph, places)


def _places(plan: Plan, graph: Graph) -> _Places:
    if plan.integers:
        return _Places(Skeleton(lower(graph, plan, before="equalise").graph).layers, [])
    if not plan.groups:
        return _Places({}, [])
    folded = lower(graph, plan, before="regions").graph
    regions = analyse(folded).regions
    return _Places(Skeleton(folded).regions(regions), regions)


def _signed(plan: Plan, graph: Graph, places: _Places) -> Plan:
    structure = replace(structure_of(graph), places=places.by_name)
    model = graph.model
    return replace(plan, model=model.name, fingerprint=fingerprint(model), structure=structure)


def _weights_in(plan: Plan, kinds: Mapping[str, T], places: _Places) -> dict[str, T]:
    if plan.structure:
        stored = {plan.structure.places.get(name): kind for name, kind in kinds.items()}
        return {name: stored[place] for name, place in places.by_name.items() if place in stored}
    by_stem = {_stem(name): kind for name, kind in kinds.items()}
    found = {name: by_stem[_stem(name)] for name in places.by_name if _stem(name) in by_stem}
    if kinds and not found:
        raise Refusal("it has none of the layers that the plan names")
    return found


def _choices_in(plan: Plan, places: _Places) -> dict[str, Choice]:
    choices = plan.choices
    if plan.structure:
        stored = {at: choices.get(name, plan.default) for name, at in plan.structure.places.items()}
        return {
            name: stored.get(place, stored.get(first_of_its_kind(place), plan.default))
            for name, place in places.by_name.items()
        }
    found = {}
    for region in places.regions:
        values = (member.node.output for member in (*region.members, *region.chain.members))
        if named := next((value for value in values if value in choices), None):
            found[region.name] = choices[named]
    if not found:
        raise Refusal("it has none of the regions that the plan names")
    return found


def _stem(name: str) -> str:
    """A bucket renames a Conv's output at the sizes where it must fit or mask it."""
    return name.removesuffix("/natural").removesuffix("/unmasked")


def renamed(plan: Plan, names: Mapping[str, str]) -> Plan:
    """The passes name what they make after the value that it comes from, behind a slash."""

    def keyed(by_value: Mapping[str, T]) -> dict[str, T]:
        split = ((name.partition("/"), entry) for name, entry in by_value.items())
        return {names.get(top, top) + slash + rest: entry for (top, slash, rest), entry in split}

    integers = plan.integers and replace(
        plan.integers,
        weights=keyed(plan.integers.weights),
        ranges=keyed(plan.integers.ranges),
        centres=keyed(plan.integers.centres),
        gains=keyed(plan.integers.gains),
    )
    structure = plan.structure and replace(plan.structure, places=keyed(plan.structure.places))
    return replace(plan, integers=integers, structure=structure).with_choices(keyed(plan.choices))
