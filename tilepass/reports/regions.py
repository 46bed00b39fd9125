"""Regions, their working sets against VTCM, and what was refused."""

from collections import Counter
from collections.abc import Iterator

from tilepass.model.findings import Finding
from tilepass.pipeline.inspection import Inspection, RegionReport
from tilepass.reports.blocks import Block, Cell, Chart, Grid, Heading, Text
from tilepass.reports.figures import counted, on_chip_size
from tilepass.reports.overview import next_step_blocks, overview_blocks

_NAMES_SHOWN = 2


def inspection_blocks(found: Inspection) -> Iterator[Block]:
    regions = found.regions
    if found.brief:
        yield from overview_blocks(found)
        if regions:
            yield working_set_chart(regions, found.vtcm_bytes)
        return
    yield Heading(f"{found.model} at {found.choice}: {counted(len(regions), 'region')}")
    if regions:
        rows: list[list[Cell]] = [
            [
                region.name,
                region.kind + (f" ×{region.adain_sites}" if region.adain_sites > 1 else ""),
                region.shape,
                region.choice,
                str(region.nodes),
                *(
                    on_chip_size(count) + " (over)" * (count > found.vtcm_bytes)
                    for count in (region.whole_bytes, region.tile_bytes)
                ),
            ]
            for region in regions
        ]
        yield Grid(
            ["Region", "Kind", "Shape", "Runs as", "Nodes", "Whole", "One tile"], rows, range(4, 7)
        )
        sites, norms = (sum(r.adain_sites for r in regions), sum(r.norms for r in regions))
        yield Text(
            f"{counted(sites, 'AdaIN site')} over {counted(norms, 'norm')}. Working sets are the "
            f"fp16 bytes alive at once, against {on_chip_size(found.vtcm_bytes)} of VTCM"
            + (f", taking {found.assumption}." if found.assumption else ".")
            + " An unfolded [N,C,T] tensor can take 8 times its size."
        )
        yield working_set_chart(regions, found.vtcm_bytes)
    yield from reason_texts(regions)
    yield from finding_blocks("Left as they are", found.refusals)
    yield from finding_blocks("Hazards on the NPU", found.hazards)
    yield from finding_blocks("Fusions lost", found.lost_fusions)
    yield from next_step_blocks(found)


def working_set_chart(regions: list[RegionReport], vtcm_bytes: int) -> Chart:
    series: dict[str, list[tuple[float, float]]] = {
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
    if not findings:
        return
    yield Heading(title)
    yield Grid(
        ["Op", "Count", "Reason", "Such as"],
        [[f.op, str(len(f.nodes)), f.reason, f.nodes[:_NAMES_SHOWN]] for f in findings],
        range(1, 2),
    )
