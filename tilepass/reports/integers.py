"""The trade between speed and accuracy that an integer search found."""

from collections.abc import Iterator

from tilepass.planning.integers.outcome import IntegerOutcome
from tilepass.reports.blocks import Block, Chart, Grid, Heading, Text
from tilepass.reports.figures import counted, decibels, number

_LAYERS_SHOWN = 8
_CLIPPED_SHOWN = 5
_WEIGHTS = {"8": "one 8-bit plane", "8+8": "two 8-bit planes", "16": "16 bits"}


def integer_blocks(result: IntegerOutcome) -> Iterator[Block]:
    yield Heading(f"Speed against accuracy, in 16-bit integers on {result.rows} rows")
    plans = [
        [
            f"{rung.name} (chosen)" if rung.chosen else rung.name,
            number(rung.ms, " ms"),
            decibels(rung.snr_db),
            number(rung.unpriced_ops),
        ]
        for rung in result.rungs
    ]
    yield Grid(["Plan", "Estimated time", "Emulated SNR", "Unpriced ops"], plans, range(1, 4))
    yield Text(
        f"Calibrated on {counted(result.calibrated_on, 'sample')}. Each SNR is the worst on "
        f"{counted(result.held_out, 'other')}."
    )
    yield from _chart(result)
    yield from _layers(result)
    if result.clipped:
        yield Heading(f"Held-out inputs were clipped in {counted(len(result.clipped), 'value')}")
        clipped = [
            [one.value, *(f"{low:.3g} to {high:.3g}" for low, high in (one.range, one.seen))]
            for one in result.clipped[:_CLIPPED_SHOWN]
        ]
        yield Grid(["Value", "Range", "Reached"], clipped, range(1, 3))
        yield Text("Add louder and more varied files to --inputs.", warning=True)


def _chart(result: IntegerOutcome) -> Iterator[Block]:
    points = [(r.chosen, (r.ms, r.snr_db)) for r in result.rungs if r.ms and r.snr_db is not None]
    series = {
        "chosen": [point for chosen, point in points if chosen],
        "other plans": [point for chosen, point in points if not chosen],
    }
    if points:
        yield Chart(
            "Speed against accuracy",
            "Estimated time, ms",
            "Emulated SNR, dB",
            {name: own for name, own in series.items() if own},
            kind="dots",
            limit=("--min-snr", result.min_snr_db),
        )


def _layers(result: IntegerOutcome) -> Iterator[Block]:
    measured = [one for one in result.layers if one.one_plane_db or one.activations_db]
    if not measured:
        return
    yield Heading("The layers that cost the most accuracy")
    rows = [
        [
            layer.name,
            _WEIGHTS[layer.weights],
            decibels(layer.one_plane_db),
            decibels(layer.activations_db),
            number(layer.saving_ms, " ms"),
        ]
        for layer in measured[:_LAYERS_SHOWN]
    ]
    columns = [
        "Layer",
        "Its weights",
        "SNR with one plane",
        "SNR of activations",
        "One plane saves",
    ]
    yield Grid(columns, rows, range(2, 5))
    yield Text("Each SNR is the output's on the CPU, with only that part of that layer rounded.")
