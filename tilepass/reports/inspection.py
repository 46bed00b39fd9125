"""An inspection: regions, their working sets against VTCM, and what was refused."""

from collections import Counter, defaultdict
from collections.abc import Iterator

from tilepass.model.findings import Finding
from tilepass.reports.blocks import Block, Cell, Chart, Grid, Heading, Series, Text
from tilepass.reports.fields import table
from tilepass.reports.figures import counted, on_chip_size
from tilepass.verbs.inspect import Inspection, RegionReport

_CLASSES_SHOWN, _LAYERS_SHOWN, _HAZARDS_SHOWN, _NAMES_SHOWN = 5, 4, 5, 2


def inspection_blocks(found: Inspection) -> Iterator[Block]:
    regions = found.regions
    yield Heading(f"{found.model} at {found.choice}: {counted(len(regions), 'region')}")
    if regions:
        yield from _classes(found) if found.brief else _each_region(found)
        yield working_set_chart(regions, found.vtcm_bytes)
    yield from _on_one_screen(found) if found.brief else _every_finding(found)
    for label, step in zip(("Next", "Or, one step at a time"), found.next_steps, strict=False):
        yield Text(f"{label} ({step.why}):")
        yield Text(f"  {step.command}")


def _on_one_screen(found: Inspection) -> Iterator[Block]:
    if found.work:
        busiest = found.work[:_LAYERS_SHOWN]
        yield table(
            busiest, title="Layers, by channels", layers="Count", such_as="Such as", share="Work"
        )
    for hazard in found.hazards[:_HAZARDS_SHOWN]:
        yield Text(f"Hazard, {len(hazard.nodes)} × {hazard.op}: {hazard.reason}.")
    left = sum(len(finding.nodes) for finding in found.refusals)
    yield Text(
        f"--all lists every region, {counted(len(found.hazards), 'kind')} of hazard, and why "
        f"{counted(left, 'node')} stay whole."
    )


def _every_finding(found: Inspection) -> Iterator[Block]:
    yield from reason_texts(found.regions)
    yield from finding_blocks("Left as they are", found.refusals)
    yield from finding_blocks("Hazards on the NPU", found.hazards)
    yield from finding_blocks("Fusions lost", found.lost_fusions)


def _classes(found: Inspection) -> Iterator[Block]:
    """Regions on tensors of one shape, those that need the most memory first."""
    alike: dict[str, list[RegionReport]] = defaultdict(list)
    for region in found.regions:
        alike[region.shape].append(region)
    classes = sorted(alike.values(), key=lambda group: -sum(r.whole_bytes for r in group))
    rows = [
        [
            group[0].shape,
            ", ".join(dict.fromkeys(region.kind for region in group)),
            str(len(group)),
            *_working_sets(group, found),
        ]
        for group in classes[:_CLASSES_SHOWN]
    ]
    yield Grid(["Regions on", "Kinds", "Count", "Whole", "One tile"], rows)
    hidden = sum(map(len, classes[_CLASSES_SHOWN:]))
    has_sites = any(region.adain_sites for region in found.regions)
    yield Text(
        f"Largest working sets, {_against_vtcm(found)}."
        + (f" {counted(hidden, 'smaller region')} not shown." if hidden else "")
        + (f" {_sites(found)}." if has_sites else "")
    )


def _each_region(found: Inspection) -> Iterator[Block]:
    rows = [
        [
            region.name,
            region.kind + (f" ×{region.adain_sites}" if region.adain_sites > 1 else ""),
            region.shape,
            region.choice,
            str(region.nodes),
            *_working_sets([region], found),
        ]
        for region in found.regions
    ]
    columns = ["Region", "Kind", "Shape", "Runs as", "Nodes", "Whole", "One tile"]
    yield Grid(columns, rows)
    yield Text(
        f"{_sites(found)}. Working sets are the fp16 bytes alive at once, {_against_vtcm(found)}. "
        "An unfolded [N,C,T] tensor can take 8 times its size."
    )


def _working_sets(regions: list[RegionReport], found: Inspection) -> Iterator[str]:
    """The largest among ``regions``: whole, and of one tile."""
    for count in (max(r.whole_bytes for r in regions), max(r.tile_bytes for r in regions)):
        yield on_chip_size(count) + (" (over)" if count > found.vtcm_bytes else "")


def _against_vtcm(found: Inspection) -> str:
    taking = f", taking {found.assumption}" if found.assumption else ""
    return f"against {on_chip_size(found.vtcm_bytes)} of VTCM{taking}"


def _sites(found: Inspection) -> str:
    sites = sum(region.adain_sites for region in found.regions)
    norms = sum(region.norms for region in found.regions)
    return f"{counted(sites, 'AdaIN site')} over {counted(norms, 'norm')}"


def working_set_chart(regions: list[RegionReport], vtcm_bytes: int) -> Chart:
    series: Series = {
        "whole": [(n, region.whole_bytes / 2**20) for n, region in enumerate(regions, 1)],
        "one tile": [(n, region.tile_bytes / 2**20) for n, region in enumerate(regions, 1)],
    }
    limit = ("VTCM", vtcm_bytes / 2**20)
    return Chart(
        "Working set of each region", "Region, in order", "MiB", series, "dots", limit=limit
    )


def reason_texts(regions: list[RegionReport]) -> Iterator[Text]:
    example = {reason: region.name for region in reversed(regions) for reason in region.reasons}
    counts = Counter(reason for region in regions for reason in region.reasons)
    for reason, count in counts.most_common():
        yield Text(
            f"{counted(count, 'region')} ({example[reason]}{', ...' * (count > 1)}): {reason}."
        )


def finding_blocks(title: str, findings: list[Finding]) -> Iterator[Block]:
    if findings:
        yield Heading(title)
        rows: list[list[Cell]] = [
            [one.op, str(len(one.nodes)), one.reason, one.nodes[:_NAMES_SHOWN]] for one in findings
        ]
        yield Grid(["Op", "Count", "Reason", "Such as"], rows)
