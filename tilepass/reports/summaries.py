"""The short accounts that verify, emulate and tune give."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from tilepass.checks.verification import Divergence, Verification
from tilepass.chips import DEFAULT_CHIP, find_chip
from tilepass.planning.outcome import ClassOutcome, IntegerOutcome, Tuning
from tilepass.reports.blocks import Block, Chart, Facts, Grid, Heading, Series, Text
from tilepass.reports.fields import table
from tilepass.reports.figures import counted, decibels, number, size
from tilepass.reports.inspection import finding_blocks
from tilepass.reports.performance import results_blocks, setup_text, time_of
from tilepass.reports.rewriting import verdict_text
from tilepass.verbs.emulate import Emulation

_TRIALS_SHOWN, _LAYERS_SHOWN, _CLIPPED_SHOWN = 6, 8, 5


def _place(found: Divergence) -> str:
    gap = "" if found.max_abs_diff is None else f"maxAbsDiff {found.max_abs_diff:.3g}, "
    return f"{found.tensor}, from {found.op} node {found.node} ({gap}SNR {decibels(found.snr_db)})"


def verification_blocks(result: Verification) -> Iterator[Block]:
    facts = {
        "Verdict": verdict_text(result),
        "Why": result.reason,
        "Differing": ", ".join(result.differing),
        "First tensor": _place(result.first_difference) if result.first_difference else None,
    }
    yield Facts.known(facts)
    yield from map(Text, result.notes)


def emulation_blocks(result: Emulation) -> Iterator[Block]:
    outcome = "✅ passed" if result.passed else "❌ failed"
    chip = find_chip(result.setup.get("chip", DEFAULT_CHIP))
    arithmetic = f"V{chip.arch} {result.setup.get('arithmetic', 'fp16')}"
    yield Heading(f"{result.model} in emulated {arithmetic}: {outcome} at {result.min_snr_db:g} dB")
    rows = [[name, decibels(snr)] for name, snr in result.snr_db.items()]
    yield Grid(["Output", "SNR against fp32"], rows)
    if loss := result.first_loss:
        yield Facts({"First loss": _place(loss), "Likely cause": loss.cause or "not known"})
    if result.feeds == "random":
        yield Text("The inputs were random. Some faults show only on real ones: give --inputs.")
    yield setup_text(result.setup)


def tuning_blocks(result: Tuning) -> Iterator[Block]:
    for kind in result.classes:
        yield Heading(f"{counted(kind.regions, 'region')} on {kind.name}: {kind.choice}")
        yield _trials_grid(kind)
    yield from finding_blocks("Repaired first", result.repairs)
    yield from finding_blocks("Not folded", result.unfolded)
    if result.integers:
        yield from _integer_blocks(result.integers)
    yield from results_blocks(result.estimates)
    if result.profile:
        yield from results_blocks(result.profile)
    emulated = result.emulated_snr_db
    facts = {
        "Why": result.why,
        "Took": number(result.seconds, " s"),
        "Changes bits": ", ".join(result.inexact),
        "Verdict": verdict_text(result.verification) if result.verification else None,
        "In the emulator": None if emulated is None else decibels(emulated),
        "Wrote": result.output and f"{result.output} and {result.plan}",
    }
    yield Facts.known(facts)
    yield from map(Text, result.notes)


def _trials_grid(kind: ClassOutcome) -> Grid:
    ranked, kept = enumerate(kind.trials), ("whole", kind.choice)
    trials = [trial for rank, trial in ranked if rank < _TRIALS_SHOWN or trial.name in kept]
    rows = [[t.name, time_of(t), size(t.ddr_bytes), number(t.unpriced_ops)] for t in trials]
    tried = f"Slice ({len(rows)} of {len(kind.trials)} tried)"
    return Grid([tried, "Estimated time", "DDR traffic", "Unpriced ops"], rows)


def _integer_blocks(result: IntegerOutcome) -> Iterator[Block]:
    """The trade between speed and accuracy that a search in integers found."""
    yield Heading(f"Speed against accuracy, in 16-bit integers on {result.rows} rows")
    rungs = (replace(rung, name=rung.name + " (chosen)" * rung.chosen) for rung in result.rungs)
    yield table(
        rungs, name="Plan", ms="Estimated time", snr_db="Emulated SNR", unpriced_ops="Unpriced ops"
    )
    yield Text(
        f"Calibrated on {counted(result.calibrated_on, 'sample')}. Each SNR is the worst on "
        f"{counted(result.held_out, 'other')}."
    )
    series: Series = defaultdict(list)
    for rung in sorted(result.rungs, key=lambda rung: not rung.chosen):
        if rung.ms and rung.snr_db is not None:
            series["chosen" if rung.chosen else "other plans"].append((rung.ms, rung.snr_db))
    if series:
        axes, limit = ("Estimated time, ms", "Emulated SNR, dB"), ("--min-snr", result.min_snr_db)
        yield Chart("Speed against accuracy", *axes, series, "dots", limit=limit)
    if measured := [one for one in result.layers if one.one_plane_db or one.activations_db]:
        yield Heading("The layers that cost the most accuracy")
        yield table(
            measured[:_LAYERS_SHOWN],
            name="Layer",
            weights="Bits of its weights",
            one_plane_db="SNR with one plane",
            activations_db="SNR of activations",
            saving_ms="One plane saves",
        )
        yield Text(
            "Each SNR is the output's on the CPU, with only that part of that layer rounded."
        )
    if result.clipped:
        yield Heading(f"Held-out inputs were clipped in {counted(len(result.clipped), 'value')}")
        clipped = [
            [one.value, *(f"{low:.3g} to {high:.3g}" for low, high in (one.range, one.seen))]
            for one in result.clipped[:_CLIPPED_SHOWN]
        ]
        yield Grid(["Value", "Range", "Reached"], clipped)
        yield Text("Add louder and more varied files to --inputs.", warning=True)
