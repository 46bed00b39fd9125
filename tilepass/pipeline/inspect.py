"""``tilepass inspect``."""

from collections.abc import Iterator, Mapping

from tilepass.chips import DEFAULT_CHIP, ChipSource, find_chip
from tilepass.model.dims import NOMINAL_SIZE, Shapes, resolve
from tilepass.model.findings import findings
from tilepass.model.graph import Graph, Node
from tilepass.model.load import ModelSource, load
from tilepass.passes.analysis.kinds import contents
from tilepass.passes.analysis.regions import Region, analyse
from tilepass.passes.analysis.sizes import Sizes
from tilepass.passes.decide import Decision, as_asked
from tilepass.passes.opsets import lifted
from tilepass.passes.plan import asked_by
from tilepass.passes.views.costs import fusable
from tilepass.passes.views.tile import tile_sizes
from tilepass.pipeline.advice import next_steps
from tilepass.pipeline.inspection import Inspection, Kind, RegionReport
from tilepass.pipeline.work import work_by_layer
from tilepass.targets.htp.hazards import hazard


def inspect(
    model: ModelSource,
    tile: int | None = None,
    *,
    fold: bool = False,
    rows: int | None = None,
    shapes: Shapes | None = None,
    chip: ChipSource = DEFAULT_CHIP,
) -> Inspection:
    """What ``rewrite`` would do with the same arguments, before its check."""
    asked = asked_by(tile, fold, rows)
    chip = find_chip(chip)
    graph = lifted(Graph(load(model)))
    sizes = Sizes(graph, shapes or {})
    analysis = analyse(graph)
    decisions = as_asked(analysis, asked)
    regions = describe(decisions, graph, sizes)
    sized = (
        graph.with_shapes(resolve(graph.model.proto, shapes, (1, NOMINAL_SIZE)))
        if shapes
        else graph
    )
    hazards = ((node, reason) for node in graph.nodes if (reason := hazard(node, sized)))
    return Inspection(
        model=graph.model.name,
        choice=str(asked.choice),
        assumption=sizes.assumption,
        regions=regions,
        refusals=findings(analysis.refusals.items()),
        hazards=findings(hazards),
        lost_fusions=findings(_lost_fusions(decisions, graph)),
        vtcm_bytes=chip.vtcm_bytes,
        work=work_by_layer(graph, shapes or {}),
        next_steps=next_steps(graph, chip, shapes or {}),
    )


def describe(
    decisions: Mapping[Region, Decision], graph: Graph, sizes: Sizes
) -> list[RegionReport]:
    reports = []
    for region, decision in decisions.items():
        choice, chain, found = decision.choice, region.chain, contents(region, graph)
        widths = tile_sizes(chain, choice.tile or chain.channels)
        kind: Kind = "AdaIN" if found.adain_sites else "Snake" if found.snakes else "other"
        whole = sizes.working_set(region)
        reports.append(
            RegionReport(
                name=region.name,
                kind=kind,
                shape=str(region.largest(graph)),
                nodes=len(region.members),
                adain_sites=found.adain_sites,
                norms=found.norms,
                choice=str(choice),
                tiles=len(widths),
                folded=bool(choice.rows),
                whole_bytes=whole,
                tile_bytes=whole * widths[0] // chain.channels,
                reasons=list(decision.reasons),
            )
        )
    return reports


def _lost_fusions(decisions: Mapping[Region, Decision], graph: Graph) -> Iterator[tuple[Node, str]]:
    reason = (
        "a runtime would fold it into the Conv before it, and cannot once it is rewritten; "
        "fuse it first, or leave its region out with --only"
    )
    rewritten = (region for region, decision in decisions.items() if decision.choice)
    return ((node, reason) for region in rewritten for node in fusable(region, graph))
