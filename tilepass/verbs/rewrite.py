"""``tilepass rewrite``."""

import logging
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from onnx import ModelProto, TensorProto

from tilepass.checks.applying import Applied, apply_checked
from tilepass.checks.feeds import FeedSource, read_feeds, shapes_of
from tilepass.checks.repairing import check_against
from tilepass.checks.verification import MIN_SNR_DB, Verification
from tilepass.chips import DEFAULT_CHIP, ChipSource, find_chip
from tilepass.model import dims
from tilepass.model.findings import Finding, findings
from tilepass.model.graph import Graph
from tilepass.model.load import Model, ModelSource, load
from tilepass.model.runtime import Feeds
from tilepass.model.save import check_output, save
from tilepass.passes.analysis.regions import Analysis, Region, analyse
from tilepass.passes.analysis.sizes import Sizes
from tilepass.passes.apply import apply, as_done
from tilepass.passes.decide import Decision, planned
from tilepass.passes.lower import Lowered, lower
from tilepass.passes.ops.rule import Refusal
from tilepass.passes.plan import Plan, asked_by, inexact_in
from tilepass.passes.views.fold import DEFAULT_ROWS
from tilepass.support.documents import Document
from tilepass.support.errors import BadInput
from tilepass.support.files import StrPath
from tilepass.support.limits import MIN_EMULATED_SNR_DB
from tilepass.targets.hub.request import DryRun
from tilepass.targets.results import Results
from tilepass.verbs.inspect import describe
from tilepass.verbs.inspection import VTCM_BYTES, RegionReport
from tilepass.verbs.outlook import Done, Outlook, forecast, next_steps
from tilepass.verbs.selection import fitted, name_pattern, select, with_lengths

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


@dataclass(frozen=True)
class Rewritten:
    """``result`` is the model with the place of its side files; every verb takes it."""

    result: Model
    summary: Summary

    @property
    def model(self) -> ModelProto:
        return self.result.proto

    def save(self, path: StrPath) -> "Rewritten":
        return Rewritten(save(self.result, path), replace(self.summary, output=str(path)))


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
) -> Rewritten:
    """Rewrite and check ``model``, and write it if ``output`` is given. The input is not changed.

    ``shapes`` sizes the check and the working sets; with ``pin`` the result keeps them.
    ``repair`` first replaces what the NPU's compiler gets wrong. ``fold_convs`` keeps the graph on
    ``rows`` rows through its Convs, which changes bits. Alone, neither tiles anything. Raises
    CheckFailed if the check cannot be made.
    """
    asked = asked_by(tile, fold, rows, conv_tiles, algebra, repair=repair, fold_convs=fold_convs)
    pattern = name_pattern(only)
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
        source, steps, notes = fitted(stored, origin, source)
    given = None if inputs is None else read_feeds(inputs, source)
    shapes = shapes_of(given, shapes)
    original = Graph(dims.pin(source, shapes) if pin else source)
    if asked.fast and plan is None:
        original = with_lengths(original, given)
    try:
        # The regions' turn comes under the check, which leaves whole those that fail it.
        before = None if steps.integers else "regions"
        lowered = lower(original, steps, shapes=shapes, before=before)
        sizes = Sizes(lowered.graph, shapes)
        log.info("Finding regions")
        analysis = Analysis(lowered.graph, [], {}) if steps.integers else analyse(lowered.graph)
        if plan is None:
            decisions = select(analysis, asked, pattern, min_bytes, sizes)
        else:
            decisions = planned(analysis, steps)
    except Refusal as refusal:
        raise BadInput(f"{origin} does not fit {source.name}: {refusal}. Tune again.") from None
    # A newer opset alone is no reason to change a model.
    changes = _is_reshaped(lowered) or any(decision.choice for decision in decisions.values())
    result, verification = original.model, None
    if changes and verify:
        result, decisions, verification = _applied(original, lowered, analysis, decisions, given)
    unasked = {"reorder"}.difference(asked.choice.rewrites) if plan is None else set()
    summary = _summarise(analysis, as_done(analysis, decisions, unasked), sizes)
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
    if steps.integers and verification is None:
        notes.append("Only real inputs can check integers. Give --inputs for that.")
    elif changes and not steps.integers and lowered.graph.opset != original.opset:
        notes.append(f"Opset {original.opset} was lifted to {lowered.graph.opset}.")
    summary = replace(
        _with_lowering(summary, lowered, original),
        nodes_after=len(result.proto.graph.node),
        vtcm_bytes=chip.vtcm_bytes,
        verification=verification,
        notes=notes,
        outlook=outlook,
    )
    done = Rewritten(result, summary)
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


def _with_lowering(summary: Summary, lowered: Lowered, original: Graph) -> Summary:
    return replace(
        summary,
        model=original.model.name,
        nodes_before=len(original.nodes),
        inexact=[*lowered.inexact, *summary.inexact],
        repairs=findings(lowered.repaired),
        unrepaired=findings(lowered.unrepaired),
        convs_folded=len(lowered.folded),
        unfolded=findings(lowered.unfolded),
    )


def _summarise(analysis: Analysis, decisions: Mapping[Region, Decision], sizes: Sizes) -> Summary:
    graph = analysis.graph
    reports = describe(decisions, graph, sizes)
    done = [r for r, decision in zip(reports, decisions.values(), strict=True) if decision.choice]
    choices = {decision.choice for decision in decisions.values()}
    return Summary(
        model=graph.model.name,
        regions_rewritten=len(done),
        regions_skipped=len(reports) - len(done),
        adain_sites=sum(report.adain_sites for report in done),
        norms=sum(report.norms for report in done),
        nodes_before=len(graph.nodes),
        nodes_after=len(graph.nodes),
        largest_tile_bytes=max((report.tile_bytes for report in done), default=None),
        assumption=sizes.assumption,
        inexact=inexact_in(choices),
        verification=None,
        regions=reports,
        refusals=findings(analysis.refusals.items()),
    )


def _warn_of_fp16(decisions: Mapping[Region, Decision], graph: Graph) -> None:
    rewritten = (region for region, decision in decisions.items() if decision.choice)
    if any(region.largest(graph).dtype == TensorProto.FLOAT16 for region in rewritten):
        log.warning("In fp16 a new Split or Concat can add a rounding, and only the check tells.")
