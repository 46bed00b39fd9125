"""The short accounts that verify, emulate and tune give."""

from collections.abc import Iterator

from tilepass.checks.verification import Divergence, Verification
from tilepass.chips import DEFAULT_CHIP, find_chip
from tilepass.planning.outcome import ClassOutcome, Tuning
from tilepass.reports.blocks import Block, Facts, Grid, Heading, Text
from tilepass.reports.figures import counted, decibels, number, size
from tilepass.reports.inspection import finding_blocks
from tilepass.reports.integers import integer_blocks
from tilepass.reports.performance import results_blocks, setup_text
from tilepass.reports.rewriting import verdict_text
from tilepass.verbs.emulate import Emulation

_TRIALS_SHOWN = 6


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
    yield Grid(["Output", "SNR against fp32"], rows, range(1, 2))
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
        yield from integer_blocks(result.integers)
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
    rows = [
        [
            trial.name,
            number(trial.ms, " ms") if trial.ms else trial.status,
            size(trial.ddr_bytes),
            number(trial.unpriced_ops),
        ]
        for rank, trial in enumerate(kind.trials)
        if rank < _TRIALS_SHOWN or trial.name in ("whole", kind.choice)
    ]
    tried = f"Slice ({len(rows)} of {len(kind.trials)} tried)"
    return Grid([tried, "Estimated time", "DDR traffic", "Unpriced ops"], rows, range(1, 4))
