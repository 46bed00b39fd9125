"""The accounts that rewrite and a dry run give. They import nothing of the compiler's."""

from collections.abc import Iterator

from tilepass.checks.verification import Verification
from tilepass.reports.blocks import Block, Code, Facts, Heading, Text
from tilepass.reports.fields import table
from tilepass.reports.figures import counted, decibels, on_chip_size
from tilepass.reports.inspection import finding_blocks, reason_texts, working_set_chart
from tilepass.reports.performance import results_blocks
from tilepass.targets.hub.request import DryRun
from tilepass.verbs.outlook import Outlook
from tilepass.verbs.rewrite import Summary

_BASIS = " That is a forecast from shapes."


def rewrite_blocks(summary: Summary) -> Iterator[Block]:
    tiled = sum(region.tiles > 1 for region in summary.regions)
    folded = sum(region.folded for region in summary.regions)
    counts = [f"{tiled} tiled"] * bool(tiled or not summary.regions_rewritten)
    counts += [f"{folded} folded"] * bool(folded)
    done = ", ".join(counts or [f"{summary.regions_rewritten} rewritten"])
    if summary.adain_sites:
        done += f" ({counted(summary.adain_sites, 'AdaIN site')}, {counted(summary.norms, 'norm')})"
    facts = {
        "Regions": f"{done}, {summary.regions_skipped} skipped",
        "Nodes": f"{summary.nodes_before:,} before, {summary.nodes_after:,} after",
    }
    if summary.convs_folded or summary.unfolded:
        left = sum(len(found.nodes) for found in summary.unfolded)
        facts["Convs"] = f"{summary.convs_folded} folded, {left} left as they were"
        if not summary.regions_rewritten:
            del facts["Regions"]
    if summary.repairs:
        facts["Repaired"] = counted(sum(len(found.nodes) for found in summary.repairs), "node")
    if (largest := summary.largest_tile_bytes) is not None:
        facts["Largest tile"] = (
            f"working set {on_chip_size(largest)} of {on_chip_size(summary.vtcm_bytes)} VTCM"
            + (f", at {summary.assumption}" if summary.assumption else "")
        )
    changed = summary.regions_rewritten or summary.repairs or summary.inexact
    unchecked = "not verified" if changed else "unchanged, so nothing to verify"
    facts["Verdict"] = verdict_text(summary.verification) if summary.verification else unchecked
    yield Heading(summary.model)
    yield Facts.known(facts | {"Changes bits": ", ".join(summary.inexact), "Wrote": summary.output})
    yield from finding_blocks("Repaired", summary.repairs)
    yield from finding_blocks("Not repaired", summary.unrepaired)
    yield from finding_blocks("Not folded", summary.unfolded)
    if "Regions" in facts:
        yield from _region_blocks(summary)
    yield from map(
        Text, summary.notes + (summary.verification.notes if summary.verification else [])
    )
    if summary.outlook and not summary.profile:  # A device's times need no forecast.
        yield from _outlook_blocks(summary.outlook, bool(summary.regions_rewritten))
    if summary.profile:
        yield from results_blocks(summary.profile)
    if summary.dry_run:
        yield from dry_run_blocks(summary.dry_run)


def _outlook_blocks(outlook: Outlook, has_tiles: bool) -> Iterator[Block]:
    if outlook.pays:
        yield Text(f"These tiles should pay on the NPU: {outlook.why}.{_BASIS}")
    elif has_tiles:
        yield Text(
            f"These tiles will not pay on the NPU as they are: {outlook.why}.{_BASIS}", warning=True
        )
    else:
        yield Text("Nothing was tiled, so this rewrite will not pay on the NPU.", warning=True)
    for step in outlook.next_steps:
        yield Text(f"{step.why}:")
        yield Code(step.command)


def _region_blocks(summary: Summary) -> Iterator[Block]:
    yield from reason_texts(summary.regions)
    if summary.regions:
        yield working_set_chart(summary.regions, summary.vtcm_bytes)
    else:
        yield from finding_blocks("No per-channel chain was found", summary.refusals)


def verdict_text(result: Verification) -> str:
    words = {"close": "not bit-exact, but close", "differs": "the models differ"}
    parts = [words.get(result.verdict, result.verdict)]
    if result.max_abs_diff is not None and result.verdict != "inconclusive":
        parts.append(f"maxAbsDiff {result.max_abs_diff:.3g}")
    if result.snr_db is not None:
        parts.append(f"SNR {decibels(result.snr_db)}")
    return ", ".join(parts) + (f", over {counted(len(result.runs), 'run')}" if result.runs else "")


def dry_run_blocks(plan: DryRun) -> Iterator[Block]:
    yield Heading(f"Dry run for {plan.device}: nothing was uploaded")
    yield table(
        plan.uploads,
        name="Would upload",
        inputs="Inputs",
        model_bytes="Model",
        external_bytes="Weights or binary",
        input_bytes="Input data",
    )
    yield Facts({f"{step.capitalize()} options": text for step, text in plan.options.items()})
