"""The short accounts that verify, emulate and tune give."""

from collections.abc import Iterator

from tilepass.checks.verification import Divergence, Verification
from tilepass.chips import DEFAULT_CHIP, find_chip
from tilepass.pipeline.emulate import Emulation
from tilepass.reports.blocks import Block, Cell, Facts, Grid, Heading, Text
from tilepass.reports.figures import counted, decibels, number, size
from tilepass.reports.integers import integer_blocks
from tilepass.reports.performance import results_blocks, setup_text
from tilepass.reports.regions import finding_blocks
from tilepass.reports.rewriting import inexact_facts, verdict_text
from tilepass.tuning.outcome import Tuning

_TRIALS_SHOWN = 6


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
    facts = {
        "Why": result.why,
        "Took": number(result.seconds, " s"),
        **inexact_facts(result.inexact),
    }
    if result.verification:
        facts["Verdict"] = verdict_text(result.verification)
    if result.emulated_snr_db is not None:
        facts["In the emulator"] = decibels(result.emulated_snr_db)
    if result.output:
        facts["Wrote"] = f"{result.output} and {result.plan}"
    yield Facts(facts)
    yield from map(Text, result.notes)
