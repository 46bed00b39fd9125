"""``tilepass inspect``."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Literal

from tilepass.chips import DEFAULT_CHIP, Chip, ChipSource, find_chip
from tilepass.importing.lengths import batch_symbols, open_symbols
from tilepass.model.dims import NOMINAL_SIZE, Shapes, required_inputs, resolve, shape_options
from tilepass.model.findings import Finding, findings
from tilepass.model.graph import Graph, Node
from tilepass.model.load import ModelSource, load
from tilepass.partition.work import Work, work_by_layer
from tilepass.passes.analysis.kinds import contents
from tilepass.passes.analysis.regions import Region, analyse
from tilepass.passes.analysis.sizes import Sizes
from tilepass.passes.analysis.timeline import follow
from tilepass.passes.decide import Decision, as_asked
from tilepass.passes.marks import role_of
from tilepass.passes.opsets import lifted
from tilepass.passes.plan import asked_by
from tilepass.passes.views.costs import fusable
from tilepass.passes.views.tile import tile_sizes
from tilepass.support.documents import Document
from tilepass.support.errors import BadInput
from tilepass.targets.htp.hazards import hazard
from tilepass.targets.htp.precision import is_quantised

VTCM_BYTES = DEFAULT_CHIP.vtcm_bytes
Kind = Literal["AdaIN", "Snake", "other"]


@dataclass(frozen=True, kw_only=True)
class RegionReport:
    """One region, its working sets in fp16, and the ``reasons`` for what was not done to it."""

    name: str
    kind: Kind
    shape: str
    nodes: int
    adain_sites: int
    norms: int
    choice: str
    tiles: int
    folded: bool
    whole_bytes: int
    tile_bytes: int
    reasons: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class NextStep:
    command: str
    why: str


@dataclass(frozen=True, kw_only=True)
class Inspection(Document):
    """What ``inspect`` found. ``assumption`` gives the sizes taken for the open dimensions."""

    FORMAT = "tilepass.inspection"

    model: str
    choice: str
    vtcm_bytes: int = VTCM_BYTES
    assumption: str | None = None
    regions: list[RegionReport]
    refusals: list[Finding]
    hazards: list[Finding]
    lost_fusions: list[Finding]
    work: list[Work] = field(default_factory=list)
    next_steps: list[NextStep] = field(default_factory=list)
    brief: bool = False  # Whether it is shown on one screen. It holds everything either way.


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


# What ``inspect`` concludes: which command comes next.


def next_steps(graph: Graph, chip: Chip, shapes: Shapes) -> list[NextStep]:
    """Each runs as it is printed. A model that has no file has none."""
    model = graph.model
    if model.path is None:
        return []
    file, for_chip = model.argument, "" if chip == DEFAULT_CHIP else f" --chip {chip.name}"
    symbols, batches = open_symbols(model), batch_symbols(model, unless_alone=False)
    dims = (dim for kind in required_inputs(model.proto).values() for dim in kind.shape or [None])
    is_named, times = None not in dims, [symbol for symbol in symbols if symbol not in batches]
    is_fixed, shape = is_named and not times, shape_options(model.proto, shapes)
    if is_quantised(model) or (is_fixed and chip.fp16 and any(map(role_of, graph.nodes))):
        why = "it is rewritten or quantised already, so check it; --inputs takes real inputs"
        return [NextStep(f"tilepass emulate {file}{shape}{for_chip}", why)]
    if not chip.fp16:
        why = f"the {chip} has no fp16, and a build in int16 needs real inputs, with --inputs"
        return [NextStep("tilepass build --help", why)]
    why = "every step at once, to a checked package; --inputs takes real inputs"
    build = NextStep(f"tilepass build {file} -o package{for_chip}", why)
    if is_fixed:
        why = "its length is fixed, so it can be repaired and tuned as it is"
        return [build, NextStep(f"tilepass tune {file}{shape}{for_chip}", why)]
    if is_named and len(times) == 1 and _can_be_masked(graph, times[0]):
        why = "the NPU needs a fixed length"
        return [build, NextStep(f"tilepass bucket {file} --size {NOMINAL_SIZE}", why)]
    return [build, NextStep(f"tilepass cut {file} -o pieces", "it finds what the NPU can run")]


def _can_be_masked(graph: Graph, symbol: str) -> bool:
    """As it stands, with no tensor left empty."""
    with suppress(BadInput):
        times = follow(graph, symbol).require_whole().times.values()
        return all(time.length.at(NOMINAL_SIZE) > 0 for time in times)
    return False
