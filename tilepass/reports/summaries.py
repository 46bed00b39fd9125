"""The short accounts that rewrite, verify, emulate, tune and a dry run give."""

from collections.abc import Iterator

from tilepass.checks.verification import Divergence, Verification
from tilepass.chips import DEFAULT_CHIP, find_chip
from tilepass.pipeline.emulate import Emulation
from tilepass.pipeline.rewrite import Summary
from tilepass.reports.blocks import Block, Cell, Facts, Grid, Heading, Text
from tilepass.reports.figures import counted, decibels, number, on_chip_size, size
from tilepass.reports.integers import integer_blocks
from tilepass.reports.performance import results_blocks, setup_text
from tilepass.reports.regions import finding_blocks, reason_texts, working_set_chart
from tilepass.targets.hub.request import DryRun
from tilepass.tuning.outcome import Tuning

_TRIALS_SHOWN = 6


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
    facts |= _inexact(summary.inexact)
    if summary.output:
        facts["Wrote"] = summary.output
    yield Heading(summary.model)
    yield Facts(facts)
    yield from finding_blocks("Repaired", summary.repairs)
    yield from finding_blocks("Not repaired", summary.unrepaired)
    yield from finding_blocks("Not folded", summary.unfolded)
    if "Regions" in facts:
        yield from _region_blocks(summary)
    yield from map(
        Text, summary.notes + (summary.verification.notes if summary.verification else [])
    )
    if summary.profile:
        yield from results_blocks(summary.profile)
    if summary.dry_run:
        yield from dry_run_blocks(summary.dry_run)


def _region_blocks(summary: Summary) -> Iterator[Block]:
    yield from reason_texts(summary.regions)
    if summary.regions:
        yield working_set_chart(summary.regions, summary.vtcm_bytes)
    else:
        yield from finding_blocks("No per-channel chain was found", summary.refusals)


def _inexact(names: list[str]) -> dict[str, str]:
    return {"Changes bits": ", ".join(names)} if names else {}


def verdict_text(result: Verification) -> str:
    words = {"close": "not bit-exact, but close", "differs": "the models differ"}
    parts = [words.get(result.verdict, result.verdict)]
    if result.max_abs_diff is not None and result.verdict != "inconclusive":
        parts.append(f"maxAbsDiff {result.max_abs_diff:.3g}")
    if result.snr_db is not None:
        parts.append(f"SNR {decibels(result.snr_db)}")
    return ", ".join(parts) + (f", over {counted(len(result.runs), 'run')}" if result.runs else "")


def _place(found: Divergence) -> str:
    gap = "" if found.max_abs_diff is None else f"maxAbsDiff {found.max_abs_diff:.3g}, "
    return f"{found.tensor}, from {found.op} node {found.node} ({gap}SNR {decibels(found.snr_db)})"


def verification_blocks(result: Verification) -> Iterator[Block]:
    facts = {"Verdict": verdict_text(result)}
    if result.reason:
        facts["Why"] = result.reason
    if result.differing:
        facts["Differing"] = ", ".join(result.differing)
    if result.first_difference:
        facts["First tensor"] = _place(result.first_difference)
    yield Facts(facts)
    yield from map(Text, result.notes)


def emulation_blocks(result: Emulation) -> Iterator[Block]:
    outcome = "✅ passed" if result.passed else "❌ failed"
    chip = find_chip(result.setup.get("chip", DEFAULT_CHIP))
    arithmetic = f"V{chip.arch} {result.setup.get('arithmetic', 'fp16')}"
    yield Heading(f"{result.model} in emulated {arithmetic}: {outcome} at {result.min_snr_db:g} dB")
    rows: list[list[Cell]] = [[name, decibels(snr)] for name, snr in result.snr_db.items()]
    yield Grid(["Output", "SNR against fp32"], rows, range(1, 2))
    if loss := result.first_loss:
        yield Facts({"First loss": _place(loss), "Likely cause": loss.cause or "not known"})
    if result.feeds == "random":
        yield Text("The inputs were random. Some faults show only on real ones: give --inputs.")
    yield setup_text(result.setup)


def tuning_blocks(result: Tuning) -> Iterator[Block]:
    for kind in result.classes:
        yield Heading(f"{counted(kind.regions, 'region')} on {kind.name}: {kind.choice}")
        shown = [
            t
            for n, t in enumerate(kind.trials)
            if n < _TRIALS_SHOWN or t.name in ("whole", kind.choice)
        ]
        yield Grid(
            [
                f"Slice ({len(shown)} of {len(kind.trials)} tried)",
                "Estimated time",
                "DDR traffic",
                "Unpriced ops",
            ],
            [
                [
                    t.name,
                    number(t.ms, " ms") if t.ms else t.status,
                    size(t.ddr_bytes),
                    number(t.unpriced_ops),
                ]
                for t in shown
            ],
            range(1, 4),
        )
    yield from finding_blocks("Repaired first", result.repairs)
    yield from finding_blocks("Not folded", result.unfolded)
    if result.integers:
        yield from integer_blocks(result.integers)
    yield from results_blocks(result.estimates)
    if result.profile:
        yield from results_blocks(result.profile)
    facts = {"Why": result.why, "Took": number(result.seconds, " s"), **_inexact(result.inexact)}
    if result.verification:
        facts["Verdict"] = verdict_text(result.verification)
    if result.emulated_snr_db is not None:
        facts["In the emulator"] = decibels(result.emulated_snr_db)
    if result.output:
        facts["Wrote"] = f"{result.output} and {result.plan}"
    yield Facts(facts)
    yield from map(Text, result.notes)


def dry_run_blocks(plan: DryRun) -> Iterator[Block]:
    yield Heading(f"Dry run for {plan.device}: nothing was uploaded")
    rows: list[list[Cell]] = [
        [
            upload.name,
            [f"{name} {kind}" for name, kind in upload.inputs.items()],
            *map(size, (upload.model_bytes, upload.external_bytes, upload.input_bytes)),
        ]
        for upload in plan.uploads
    ]
    yield Grid(
        ["Would upload", "Inputs", "Model", "External weights", "Input data"], rows, range(2, 5)
    )
    yield Facts({f"{step.capitalize()} options": text for step, text in plan.options.items()})
