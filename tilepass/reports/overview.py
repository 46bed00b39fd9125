"""An inspection on one screen."""

from collections import defaultdict
from collections.abc import Iterator

from tilepass.pipeline.inspection import Inspection, RegionReport
from tilepass.reports.blocks import Block, Cell, Grid, Heading, Text
from tilepass.reports.figures import counted, on_chip_size

_CLASSES_SHOWN, _LAYERS_SHOWN, _HAZARDS_SHOWN = 5, 4, 5


def overview_blocks(found: Inspection) -> Iterator[Block]:
    yield Heading(f"{found.model} at {found.choice}: {counted(len(found.regions), 'region')}")
    if found.regions:
        yield from _classes(found)
    if found.work:
        rows: list[list[Cell]] = [
            [f"{work.layers} × {work.title}", work.such_as, f"{work.share:.0%}"]
            for work in found.work[:_LAYERS_SHOWN]
        ]
        yield Grid(["Layers, by channels", "Such as", "Work"], rows, range(2, 3))
    for hazard in found.hazards[:_HAZARDS_SHOWN]:
        yield Text(f"Hazard, {len(hazard.nodes)} × {hazard.op}: {hazard.reason}.")
    left = sum(len(finding.nodes) for finding in found.refusals)
    yield Text(
        f"--all lists every region, {counted(len(found.hazards), 'kind')} of hazard, and why "
        f"{counted(left, 'node')} stay whole."
    )
    yield from next_step_blocks(found)


def next_step_blocks(found: Inspection) -> Iterator[Block]:
    for label, step in zip(("Next", "Or, one step at a time"), found.next_steps, strict=False):
        yield Text(f"{label} ({step.why}):")
        yield Text(f"  {step.command}")


def _classes(found: Inspection) -> Iterator[Block]:
    """Regions on tensors of one shape, those that need the most memory first."""
    alike: dict[str, list[RegionReport]] = defaultdict(list)
    for region in found.regions:
        alike[region.shape].append(region)
    classes = sorted(alike.values(), key=lambda group: -sum(r.whole_bytes for r in group))
    rows: list[list[Cell]] = [
        [
            group[0].shape,
            ", ".join(dict.fromkeys(region.kind for region in group)),
            str(len(group)),
            *(
                on_chip_size(count) + (" (over)" if count > found.vtcm_bytes else "")
                for count in (max(r.whole_bytes for r in group), max(r.tile_bytes for r in group))
            ),
        ]
        for group in classes[:_CLASSES_SHOWN]
    ]
    yield Grid(["Regions on", "Kinds", "Count", "Whole", "One tile"], rows, range(2, 5))
    hidden = sum(map(len, classes[_CLASSES_SHOWN:]))
    sites, norms = (sum(r.adain_sites for r in found.regions), sum(r.norms for r in found.regions))
    yield Text(
        f"Largest working sets, against {on_chip_size(found.vtcm_bytes)} of VTCM"
        + (f", taking {found.assumption}." if found.assumption else ".")
        + (f" {counted(hidden, 'smaller region')} not shown." if hidden else "")
        + (f" {counted(sites, 'AdaIN site')} over {counted(norms, 'norm')}." if sites else "")
    )
