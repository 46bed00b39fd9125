"""``tilepass rewrite``."""

import logging
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from onnx import ModelProto, TensorProto

from tilepass.checks.feeds import FeedSource, read_feeds, shapes_of
from tilepass.checks.verification import Verification
from tilepass.chips import DEFAULT_CHIP, ChipSource, find_chip
from tilepass.model import dims
from tilepass.model.graph import Graph
from tilepass.model.load import Model, ModelSource, load
from tilepass.model.runtime import Feeds
from tilepass.model.save import check_output, save
from tilepass.passes.analysis.regions import Analysis, Region, analyse
from tilepass.passes.analysis.sizes import Sizes
from tilepass.passes.apply import apply, as_done
from tilepass.passes.decide import Decision
from tilepass.passes.opsets import lifted
from tilepass.passes.plan import Choice, Plan, choice_of, inexact_in
from tilepass.passes.views.fold import DEFAULT_ROWS
from tilepass.pipeline.inspect import describe, findings
from tilepass.pipeline.inspection import VTCM_BYTES, Finding, RegionReport
from tilepass.pipeline.preparing import Prepared, in_floats, in_integers
from tilepass.pipeline.proof import prove
from tilepass.pipeline.repairing import check_against
from tilepass.pipeline.selection import check_plan_fits, name_pattern, replay, select
from tilepass.support.documents import Document
from tilepass.support.errors import BadInput
from tilepass.support.files import StrPath
from tilepass.support.limits import MIN_EMULATED_SNR_DB
from tilepass.targets.hub.request import DryRun
from tilepass.targets.results import Results

log = logging.getLogger(__name__)
_BLOCK_CHANNELS = 32


@dataclass(frozen=True, kw_only=True)
class Summary(Document):
    """``verification`` is None if the check was off, or if nothing changed."""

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
    choice, pattern = choice_of(tile, fold, rows, conv_tiles, algebra), name_pattern(only)
    if fold_convs:
        choice = choice_of(tile, fold, rows if fold else None, conv_tiles, algebra)
    if (repair or fold_convs) and not any(
        (tile, fold, rows and not fold_convs, conv_tiles, algebra)
    ):
        choice = Choice()
    vtcm_bytes = find_chip(chip).vtcm_bytes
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
    steps = plan if plan is None or isinstance(plan, Plan) else Plan.load(plan)
    if steps:
        check_plan_fits(steps, origin, source)
        source = dims.pin(source, steps.shapes) if steps.shapes else source
    given = None if inputs is None else read_feeds(inputs, source)
    shapes = shapes_of(given, shapes)
    original = Graph(dims.pin(source, shapes) if pin else source)
    if steps and steps.integers:
        done = _in_integers(original, steps, origin, given if verify else None, vtcm_bytes)
        return done if output is None else done.save(output)
    through = steps.fold_convs if steps else (rows or DEFAULT_ROWS) if fold_convs else None
    prepared = in_floats(lifted(original), shapes, steps.repair if steps else repair, through)
    graph, reshaped = prepared.graph, bool(prepared.cured or prepared.convs_folded)
    sizes = Sizes(graph, shapes)
    log.info("Finding regions")
    analysis = analyse(graph)
    if steps:
        decisions = replay(analysis, steps, origin)
    else:
        decisions = select(analysis, choice, pattern, min_bytes, sizes)
    # A newer opset alone is no reason to change a model.
    changes = reshaped or any(decision.choice for decision in decisions.values())
    result, verification = original.model, None
    if verify and changes:
        result, decisions, verification = prove(analysis, decisions, shapes, given)
        if graph is not original:
            exact = not reshaped and not inexact_in(d.choice for d in decisions.values())
            verification = check_against(original, result, shapes, given, exact)
    summary = _summarise(analysis, as_done(analysis, decisions), sizes)
    summary = _with_preparation(summary, prepared, original, vtcm_bytes)
    if changes and graph.opset != original.opset:
        summary.notes.append(f"Opset {original.opset} was lifted to {graph.opset}.")
    if changes and not verify:
        _warn_of_fp16(decisions, graph)
        is_ours = not isinstance(model, ModelProto | Model)  # So no copy of the weights is needed.
        choices = {region: decision.choice for region, decision in decisions.items()}
        result = apply(analysis, choices, in_place=is_ours)
    nodes = len(result.proto.graph.node)
    done = Rewritten(result, replace(summary, nodes_after=nodes, verification=verification))
    return done if output is None else done.save(output)


def _in_integers(
    original: Graph, plan: Plan, origin: str, given: Feeds | None, vtcm_bytes: int
) -> Rewritten:
    """Made-up inputs would not fit the plan's ranges, so only ``given`` ones make a check."""
    prepared = in_integers(original, plan, origin)
    result, verification = prepared.graph.model, None
    if given is not None:
        verification = check_against(original, result, {}, given, min_snr=MIN_EMULATED_SNR_DB)
    summary = Summary(
        model=original.model.name,
        regions_rewritten=0,
        regions_skipped=0,
        adain_sites=0,
        norms=0,
        nodes_before=0,
        nodes_after=len(prepared.graph.nodes),
        largest_tile_bytes=None,
        assumption=None,
        inexact=[],
        verification=verification,
        notes=[] if given else ["Only real inputs can check integers. Give --inputs for that."],
        regions=[],
        refusals=[],
    )
    return Rewritten(result, _with_preparation(summary, prepared, original, vtcm_bytes))


def _with_preparation(
    summary: Summary, prepared: Prepared, original: Graph, vtcm_bytes: int
) -> Summary:
    return replace(
        summary,
        nodes_before=len(original.nodes),
        vtcm_bytes=vtcm_bytes,
        inexact=[*prepared.inexact, *summary.inexact],
        repairs=findings(prepared.cured),
        unrepaired=findings(prepared.unrepaired),
        convs_folded=prepared.convs_folded,
        unfolded=findings(prepared.unfolded),
    )


def _summarise(analysis: Analysis, decisions: Mapping[Region, Decision], sizes: Sizes) -> Summary:
    graph = analysis.graph
    reports = describe(decisions, graph, sizes)
    done = [r for r, decision in zip(reports, decisions.values(), strict=True) if decision.choice]
    choices = {decision.choice for decision in decisions.values()}
    notes = [
        f"A tile of {tile} is not a multiple of {_BLOCK_CHANNELS}, so it half-fills on-chip memory "
        "blocks and can be slower. Compare with: tilepass estimate"
        for tile in sorted({choice.tile or 0 for choice in choices})
        if tile % _BLOCK_CHANNELS
    ]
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
        notes=notes,
        regions=reports,
        refusals=findings(analysis.refusals.items()),
    )


def _warn_of_fp16(decisions: Mapping[Region, Decision], graph: Graph) -> None:
    rewritten = (region for region, decision in decisions.items() if decision.choice)
    if any(region.largest(graph).dtype == TensorProto.FLOAT16 for region in rewritten):
        log.warning("In fp16 a new Split or Concat can add a rounding, and only the check tells.")
