"""The one list of passes. ``lower`` takes a graph through it, as a plan says."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple

from tilepass.model.dims import Shapes
from tilepass.model.graph import Graph, Node
from tilepass.model.load import Model
from tilepass.model.padding import masks_of
from tilepass.model.runtime import Array
from tilepass.passes.analysis.regions import analyse
from tilepass.passes.apply import apply
from tilepass.passes.buckets.bucket import FOLDS_WELL, masked
from tilepass.passes.decide import planned
from tilepass.passes.ops.rule import Refusal
from tilepass.passes.opsets import lifted
from tilepass.passes.plan import Plan
from tilepass.passes.quantise.activations import (
    batch_norms_as_scalings,
    native_gelus,
    snakes_as_cosines,
)
from tilepass.passes.quantise.centres import Centres, carriers, centred_in_biases
from tilepass.passes.quantise.gains import scalings_as_convs, with_gains
from tilepass.passes.quantise.kernels import Weights
from tilepass.passes.quantise.loud_angles import with_loud_angles_apart
from tilepass.passes.quantise.masks import drop_early_masks, masked_later, widen_masks
from tilepass.passes.quantise.norms import native_norms
from tilepass.passes.quantise.qdq import to_qdq
from tilepass.passes.quantise.quantisable import quantisable
from tilepass.passes.quantise.sites import unshare_norms
from tilepass.passes.repairs.repair import repair
from tilepass.passes.repairs.table import ONLY_IN_FP16
from tilepass.passes.rewriting import after
from tilepass.passes.streamline import STREAMLINING
from tilepass.passes.through.fold import fold_through
from tilepass.passes.views.fold import DEFAULT_ROWS

FOLD_CONVS, INT16 = "fold-convs", "int16"
NodeReasons = list[tuple[Node, str]]


class Bucket(NamedTuple):
    """A static size for the dimension ``symbol``. Time axes are padded to ``multiple``.

    ``tables`` are constants for the inputs that depend only on positions. A bucket that is
    written as a file is not ``streamlined``, since stored plans name its bytes.
    """

    symbol: str
    size: int
    multiple: int = FOLDS_WELL
    tables: Mapping[str, Array] = {}
    streamlined: bool = False


@dataclass(frozen=True)
class Lowered:
    """A graph on its way through the passes, and what they did.

    ``graph`` is the object that was given for as long as no pass has changed it.
    """

    graph: Graph
    bucket: Bucket | None = None
    shapes: Shapes | None = None
    passes_done: int = 0
    repaired: NodeReasons = field(default_factory=list)
    unrepaired: NodeReasons = field(default_factory=list)
    # For the output of each Conv that was folded, those of the Convs in its place.
    folded: Mapping[str, list[str]] = field(default_factory=dict)
    unfolded: NodeReasons = field(default_factory=list)
    # For the output of each Conv that a pass made of another, the name that plans know it by.
    origins: Mapping[str, str] = field(default_factory=dict)
    in_integers: bool = False
    # The values that hold only 0 and 1, and the mask of each value whose padding nothing reads.
    masks: frozenset[str] = frozenset()
    masked_later: Mapping[str, str] = field(default_factory=dict)
    centres: Centres = field(default_factory=dict)  # Those that are still to be taken off.

    @property
    def model(self) -> Model:
        return self.graph.model

    @property
    def inexact(self) -> list[str]:
        """The passes over the whole graph that have changed bits."""
        return [FOLD_CONVS] * bool(self.folded) + [INT16] * self.in_integers

    def origin(self, name: str) -> str:
        return self.origins.get(name, name)

    def resume(self, plan: Plan, before: str | None = None) -> "Lowered":
        """Go on through the passes. A search runs the first ones once for all its plans."""
        state, names = self, [one.name for one in PASSES]
        end = len(PASSES) if before is None else names.index(before)
        for one in PASSES[self.passes_done : end]:
            if one.applies(state, plan):
                state = one.run(state, plan)
        return replace(state, passes_done=end)


def lower(
    graph: Graph,
    plan: Plan,
    *,
    bucket: Bucket | None = None,
    shapes: Shapes | None = None,
    before: str | None = None,
) -> Lowered:
    """Run the passes, or those ``before`` the one named. Raises Refusal if ``plan`` does not fit.

    With ``bucket``, the graph is first made static. One that stays dynamic is repaired for the
    input ``shapes`` at which it will be compiled.
    """
    return Lowered(graph, bucket, shapes).resume(plan, before)


def _streamline(state: Lowered, plan: Plan) -> Lowered:
    """Masks would come between the nodes of a formula, and leave a slower workaround or none."""
    done = repair(state.graph, only={"layer-norm", "exp"})
    return replace(state, graph=after(done.graph, *STREAMLINING), repaired=done.repaired)


def _mask(state: Lowered, plan: Plan) -> Lowered:
    assert state.bucket is not None
    return replace(state, graph=Graph(masked(state.graph, *state.bucket)))


def _lift(state: Lowered, plan: Plan) -> Lowered:
    graph = lifted(state.graph)
    if not plan.integers:
        return replace(state, graph=graph)
    return replace(state, graph=quantisable(graph), masks=masks_of(graph.model))


def _repair(state: Lowered, plan: Plan, before_folding: bool) -> Lowered:
    hazards = set(plan.hazards)
    if plan.integers:
        hazards -= ONLY_IN_FP16
    elif before_folding and plan.fold_convs:
        hazards.discard("short-conv")  # Once it has rows, a short Conv is sound.
    done = repair(state.graph, state.shapes, only=hazards)
    repaired = state.repaired + done.repaired
    return replace(state, graph=done.graph, repaired=repaired, unrepaired=done.left)


def _integer_activations(state: Lowered, plan: Plan) -> Lowered:
    snakes = partial(snakes_as_cosines, masks=state.masks, by_kernel=plan.has_new_forms)
    return replace(state, graph=after(state.graph, snakes, native_gelus, batch_norms_as_scalings))


def _equalise(state: Lowered, plan: Plan) -> Lowered:
    assert plan.integers is not None
    graph, centres, gains = state.graph, plan.integers.centres, plan.integers.gains
    free = {n: c for n, c in centres.items() if plan.has_new_forms and carriers(n, graph)}
    state = replace(state, centres={n: c for n, c in centres.items() if n not in free})
    origins: dict[str, str] = {}
    louder = partial(with_gains, gains=gains, masks=state.masks)
    apart = partial(with_loud_angles_apart, gains=gains, masks=state.masks, origins=origins)
    graph = centred_in_biases(graph, free)
    graph = after(graph, louder, apart, in_place=graph is not state.graph)
    return replace(state, graph=graph, origins=origins)


def _fold(state: Lowered, plan: Plan) -> Lowered:
    graph, dense = state.graph, set[str]()
    if integers := plan.integers:
        if unknown := sorted(integers.weights.keys() - graph.producer.keys()):
            raise Refusal(f"no layer makes the value {unknown[0]!r}")
        dense = {name for name in graph.producer if integers.weights_of(state.origin(name)) == "16"}
    done = fold_through(graph, plan.fold_convs or DEFAULT_ROWS, dense, plan.has_new_forms)
    origins = {new: state.origin(old) for old, convs in done.convs.items() for new in convs}
    return replace(
        state,
        graph=Graph(done.model) if done.convs else graph,
        folded=done.convs,
        unfolded=list(done.refused.items()),
        origins={**state.origins, **origins},
        masks=state.masks | {done.forms.get(mask, mask) for mask in state.masks},
        centres={done.forms.get(name, name): centre for name, centre in state.centres.items()},
    )


def _regions(state: Lowered, plan: Plan) -> Lowered:
    analysis = analyse(state.graph)
    model = apply(analysis, {r: decision.choice for r, decision in planned(analysis, plan).items()})
    return state if model is state.model else replace(state, graph=Graph(model))


def _integer_norms(state: Lowered, plan: Plan) -> Lowered:
    masks, is_new = state.masks, plan.has_new_forms
    graph = after(
        Graph(state.model.copy()),  # The next pass spends it.
        *[partial(unshare_norms, masks=masks)] * is_new,
        partial(native_norms, masks=masks, centres=state.centres, new_forms=is_new),
        partial(scalings_as_convs, keep_gains=is_new),
        partial(drop_early_masks, masks=masks),
        in_place=True,
    )
    unread = masked_later(graph, masks)
    graph = after(graph, partial(widen_masks, masks=masks), in_place=True)
    blocks = {f"{mask}/{role}" for mask in masks for role in ("block", "selector")}
    return replace(state, graph=graph, masks=masks | blocks, masked_later=unread)


def _quantise(state: Lowered, plan: Plan) -> Lowered:
    """Spends the graph that it is given."""
    integers = plan.integers
    assert integers is not None

    def weights(node: Node) -> Weights:
        return integers.weights_of(state.origin(node.output))

    model = to_qdq(state.graph, integers.ranges, weights, plan.has_new_forms, integers.narrow)
    return replace(state, graph=Graph(model), in_integers=True)


class Pass(NamedTuple):
    """One entry of the list."""

    name: str
    applies: Callable[[Lowered, Plan], object]
    run: Callable[[Lowered, Plan], Lowered]


PASSES = (
    Pass("streamline", lambda state, _: state.bucket and state.bucket.streamlined, _streamline),
    Pass("mask", lambda state, _: state.bucket, _mask),
    Pass("lift", lambda *_: True, _lift),
    Pass(
        "repair",
        lambda _, plan: plan.repair or plan.integers,
        partial(_repair, before_folding=True),
    ),
    Pass("integer activations", lambda _, plan: plan.integers, _integer_activations),
    Pass("equalise", lambda _, plan: plan.integers, _equalise),
    Pass("fold", lambda _, plan: plan.fold_convs or plan.integers, _fold),
    Pass(
        "repair what is folded",
        lambda _, plan: plan.repair and plan.fold_convs and not plan.integers,
        partial(_repair, before_folding=False),
    ),
    Pass("regions", lambda _, plan: plan.groups or plan.default, _regions),  # Algebra, then tiles.
    Pass("integer norms", lambda _, plan: plan.integers, _integer_norms),
    Pass("quantise", lambda _, plan: plan.integers, _quantise),
)
