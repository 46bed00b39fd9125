"""``tilepass rewrite``."""

import logging
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path

from onnx import ModelProto, TensorProto

from tilepass.checks.applying import Applied, apply_checked
from tilepass.checks.execute import CannotRun
from tilepass.checks.feeds import FeedSource, make_feeds, read_feeds, shapes_of
from tilepass.checks.repairing import check_against
from tilepass.checks.verification import MIN_SNR_DB, Verification
from tilepass.chips import DEFAULT_CHIP, ChipSource, find_chip
from tilepass.importing.probe import observe
from tilepass.model import dims
from tilepass.model.builder import remove_named
from tilepass.model.findings import Finding, findings
from tilepass.model.graph import Graph
from tilepass.model.load import Model, ModelSource, load
from tilepass.model.runtime import Feeds
from tilepass.model.save import check_output
from tilepass.model.weights import fingerprint
from tilepass.passes.analysis.regions import Analysis, Region, analyse
from tilepass.passes.analysis.sizes import Sizes
from tilepass.passes.apply import apply, as_done
from tilepass.passes.binding import bind
from tilepass.passes.decide import Decision, as_asked, planned
from tilepass.passes.lower import Lowered, lower
from tilepass.passes.ops.rule import Refusal
from tilepass.passes.plan import Asked, Plan, asked_by, inexact_in
from tilepass.passes.views.fold import DEFAULT_ROWS
from tilepass.support.documents import Document
from tilepass.support.errors import BadInput, CheckFailed
from tilepass.support.files import StrPath
from tilepass.support.limits import MIN_EMULATED_SNR_DB
from tilepass.targets.hub.request import DryRun
from tilepass.targets.results import Results
from tilepass.verbs.inspect import VTCM_BYTES, RegionReport, describe
from tilepass.verbs.made import Made
from tilepass.verbs.outlook import Done, Outlook, forecast, next_steps

log = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class Summary(Document):
    """``verification`` is None if the check was off, or if nothing changed.

    ``outlook`` is None unless tiles were asked for.
    """

    FORMAT = "tilepass.rewrite"

    model: str
    output: str | None = None
    regions_rewritten: int
    regions_skipped: int
    adain_sites: int
    norms: int
    nodes_before: int
    nodes_after: int
    largest_tile_bytes: int | None
    vtcm_bytes: int = VTCM_BYTES
    assumption: str | None
    inexact: list[str]
    verification: Verification | None
    notes: list[str] = field(default_factory=list)
    regions: list[RegionReport]
    refusals: list[Finding]
    profile: Results | None = None
    dry_run: DryRun | None = None
    repairs: list[Finding] = field(default_factory=list)
    unrepaired: list[Finding] = field(default_factory=list)
    convs_folded: int = 0
    unfolded: list[Finding] = field(default_factory=list)
    outlook: Outlook | None = None


def rewrite(
    model: ModelSource,
    tile: int | None = None,
    *,
    fold: bool = False,
    rows: int | None = None,
    conv_tiles: bool = False,
    algebra: Iterable[str] = (),
    plan: StrPath | Plan | None = None,
    output: StrPath | None = None,
    only: str | None = None,
    min_bytes: int = 0,
    shapes: dims.Shapes | None = None,
    pin: bool = False,
    inputs: FeedSource | None = None,
    verify: bool = True,
    repair: bool = False,
    chip: ChipSource = DEFAULT_CHIP,
    fold_convs: bool = False,
) -> Made[Summary]:
    """Rewrite and check ``model``, and write it if ``output`` is given. The input is not changed.

    ``shapes`` sizes the check and the working sets; with ``pin`` the result keeps them.
    ``repair`` first replaces what the NPU's compiler gets wrong. ``fold_convs`` keeps the graph on
    ``rows`` rows through its Convs, which changes bits. Alone, neither tiles anything. Raises
    CheckFailed if the check cannot be made.
    """
    asked = asked_by(tile, fold, rows, conv_tiles, algebra, repair=repair, fold_convs=fold_convs)
    pattern = _name_pattern(only)
    chip = find_chip(chip)
    if min_bytes < 0:
        raise BadInput(f"--min-bytes must be 0 or more, not {min_bytes}.")
    if plan is not None and any(
        (tile, fold, rows, conv_tiles, algebra, only, min_bytes, pin, repair, fold_convs)
    ):
        raise BadInput("A plan makes every choice. Leave out --plan, or the other choices.")
    log.info("Reading the model")
    source = load(model)
    if output is not None:
        check_output(output, source, [f for f in (plan, inputs) if isinstance(f, str | Path)])
    origin = "The plan" if isinstance(plan, Plan) else str(plan)
    if plan is None:
        through = (rows or DEFAULT_ROWS) if fold_convs else None
        steps, notes = Plan(repair=repair, fold_convs=through), list[str]()
    else:
        stored = plan if isinstance(plan, Plan) else Plan.load(plan)
        source, steps, notes = _fitted(stored, origin, source)
    given = None if inputs is None else read_feeds(inputs, source)
    shapes = shapes_of(given, shapes)
    original = Graph(dims.pin(source, shapes) if pin else source)
    if asked.fast and plan is None:
        original = _with_lengths(original, given)
    try:
        # The regions' turn comes under the check, which leaves whole those that fail it.
        before = None if steps.integers else "regions"
        lowered = lower(original, steps, shapes=shapes, before=before)
        sizes = Sizes(lowered.graph, shapes)
        log.info("Finding regions")
        analysis = Analysis(lowered.graph, [], {}) if steps.integers else analyse(lowered.graph)
        if plan is None:
            decisions = _select(analysis, asked, pattern, min_bytes, sizes)
        else:
            decisions = planned(analysis, steps)
    except Refusal as refusal:
        raise BadInput(f"{origin} does not fit {source.name}: {refusal}. Tune again.") from None
    # A newer opset alone is no reason to change a model.
    changes = _is_reshaped(lowered) or any(decision.choice for decision in decisions.values())
    result, verification = original.model, None
    if changes and verify:
        result, decisions, verification = _applied(original, lowered, analysis, decisions, given)
    if steps.integers and verification is None:
        notes.append("Only real inputs can check integers. Give --inputs for that.")
    elif changes and not steps.integers and lowered.graph.opset != original.opset:
        notes.append(f"Opset {original.opset} was lifted to {lowered.graph.opset}.")
    unasked = {"reorder"}.difference(asked.choice.rewrites) if plan is None else set()
    as_applied = as_done(analysis, decisions, unasked)
    summary = _summarise(original, lowered, analysis, as_applied, sizes)
    outlook = None
    if asked.choice.tile and plan is None:
        outlook = forecast(decisions, lowered.graph, sizes)
        if not chip.fp16:
            outlook = Outlook(False, f"the {chip} has no fp16, and takes only integer graphs")
        if isinstance(model, str | Path) and output is not None:
            feeds = Path(inputs) if isinstance(inputs, str | Path) else None
            ran = verification.runs if verification else []
            files = Done(source, Path(output), asked.choice.tile, shapes, feeds, chip, ran)
            outlook = replace(outlook, next_steps=next_steps(outlook, files, analysis, sizes))
    if changes and not verify:
        _warn_of_fp16(decisions, lowered.graph)
        is_ours = not isinstance(model, ModelProto | Model)  # So no copy of the weights is needed.
        choices = {region: decision.choice for region, decision in decisions.items()}
        result = apply(analysis, choices, in_place=is_ours)
    summary = replace(summary, vtcm_bytes=chip.vtcm_bytes, verification=verification, notes=notes)
    done = Made(result, replace(summary, nodes_after=len(result.proto.graph.node), outlook=outlook))
    return done if output is None else done.save(output)


def _is_reshaped(lowered: Lowered) -> bool:
    return bool(lowered.repaired or lowered.inexact)


def _applied(
    original: Graph,
    lowered: Lowered,
    analysis: Analysis,
    decisions: dict[Region, Decision],
    given: Feeds | None,
) -> Applied:
    """The regions are checked against the lowered graph, and the result against ``original``."""
    shapes = lowered.shapes or {}
    proven = apply_checked(analysis, decisions, shapes, given)
    # Made-up inputs would not fit the ranges of integers.
    if lowered.graph is original or (lowered.in_integers and given is None):
        return proven
    exact = not _is_reshaped(lowered) and not inexact_in(
        d.choice for d in proven.decisions.values()
    )
    min_snr = MIN_EMULATED_SNR_DB if lowered.in_integers else MIN_SNR_DB
    verification = check_against(original, proven.model, shapes, given, exact, min_snr)
    return proven._replace(verification=verification)


def _summarise(
    original: Graph,
    lowered: Lowered,
    analysis: Analysis,
    decisions: Mapping[Region, Decision],
    sizes: Sizes,
) -> Summary:
    reports = describe(decisions, analysis.graph, sizes)
    rewritten = [one for one, d in zip(reports, decisions.values(), strict=True) if d.choice]
    return Summary(
        model=original.model.name,
        regions_rewritten=len(rewritten),
        regions_skipped=len(reports) - len(rewritten),
        adain_sites=sum(report.adain_sites for report in rewritten),
        norms=sum(report.norms for report in rewritten),
        nodes_before=len(original.nodes),
        nodes_after=len(original.nodes),
        largest_tile_bytes=max((report.tile_bytes for report in rewritten), default=None),
        assumption=sizes.assumption,
        inexact=[*lowered.inexact, *inexact_in({d.choice for d in decisions.values()})],
        verification=None,
        regions=reports,
        refusals=findings(analysis.refusals.items()),
        repairs=findings(lowered.repaired),
        unrepaired=findings(lowered.unrepaired),
        convs_folded=len(lowered.folded),
        unfolded=findings(lowered.unfolded),
    )


def _warn_of_fp16(decisions: Mapping[Region, Decision], graph: Graph) -> None:
    rewritten = (region for region, decision in decisions.items() if decision.choice)
    if any(region.largest(graph).dtype == TensorProto.FLOAT16 for region in rewritten):
        log.warning("In fp16 a new Split or Concat can add a rounding, and only the check tells.")


def _name_pattern(only: str | None) -> re.Pattern[str] | None:
    try:
        return None if only is None else re.compile(only)
    except re.error as error:
        raise BadInput(f"--only is not a regular expression: {error}. Correct it.") from error


def _select(
    analysis: Analysis, asked: Asked, only: re.Pattern[str] | None, min_bytes: int, sizes: Sizes
) -> dict[Region, Decision]:
    """``only`` is searched for in the names of a region's nodes and values."""
    decisions = as_asked(analysis, asked)
    largest_bytes = cache(sizes.largest_bytes)
    for region in decisions:
        names = (name for m in region.members for name in (m.node.proto.name, m.node.output))
        if only and not any(map(only.search, names)):
            decisions[region] = Decision.left("no name in it matches --only")
        elif min_bytes and largest_bytes(region.chain) < min_bytes:
            decisions[region] = Decision.left("its tensors are smaller than --min-bytes")
    return decisions


def _with_lengths(graph: Graph, given: Feeds | None) -> Graph:
    """A static graph, with the shapes that a run shows and inference misses written into it.

    An export's own arithmetic on shapes often hides every length after it, and nothing would fold.
    """
    inputs = dims.required_inputs(graph.model.proto).values()
    hidden = [name for name in graph.producer if not graph.type(name).is_static]
    if not hidden or not all(kind.is_static for kind in inputs):
        return graph
    try:
        seen = observe(graph, [given or make_feeds(graph, {}, (1, 1), 0)]).typed(graph)
    except (CannotRun, BadInput, CheckFailed):
        return graph
    # A length that depends on the data stays open in ``seen``.
    found = [n for n in hidden if seen.type(n).is_static and seen.type(n).dtype]
    model = graph.model.copy()
    remove_named(model.proto.graph.value_info, set(found))
    declared = (seen.type(name).declare(name) for name in found if name not in graph.outputs)
    model.proto.graph.value_info.extend(declared)
    return Graph(model)


def _fitted(plan: Plan, origin: str, model: Model) -> tuple[Model, Plan, list[str]]:
    """``model`` at the plan's shapes, the plan for it, and a note if it was made for another."""
    if plan.fingerprint == fingerprint(model):
        return dims.pin(model, plan.shapes) if plan.shapes else model, plan, []
    refusal = BadInput(
        f"{origin} was made for another model ({plan.model}, fingerprint "
        f"{plan.fingerprint[:12]}), not for this {model.name}. Run tune on this one."
    )
    if plan.structure is None or plan.integers:  # A calibration holds for its own weights alone.
        raise refusal
    try:
        static = dims.pin(model, plan.shapes)
        moved = bind(plan, Graph(static))
    except (BadInput, Refusal):
        raise refusal from None
    note = (
        f"{origin} was made for other weights or another size ({plan.model}), and its schedule "
        "fits. Run tilepass emulate on the result."
    )
    return static, moved, [note]
