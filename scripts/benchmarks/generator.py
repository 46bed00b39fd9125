"""Kokoro's generator in a package, beside that of a package which release 0.1.0 built in int16.

It is emulated alone, between the stock model's own steps, on voices and phrases that calibration
never saw. That takes a core about four seconds for each frame of a graph.
"""

from argparse import ArgumentParser
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from kokoro_samples import HELD_OUT, Take, model_feeds

from benchmarks.measuring import Outcome, ratio
from tilepass.build.running import open_runner
from tilepass.checks.compare import snr_db
from tilepass.checks.execute import run_on_cpu
from tilepass.chips import DEFAULT_CHIP
from tilepass.kokoro.assets import model_file
from tilepass.model.dims import required_inputs
from tilepass.model.load import load
from tilepass.planning.cost import TRUSTED_UNPRICED_OPS
from tilepass.runner import Runner
from tilepass.runner.package import NpuStep, StaticGraph
from tilepass.speech.speak import open_speaker
from tilepass.support.limits import COMPILE_SECONDS
from tilepass.targets.htp import stand_ins
from tilepass.targets.htp.compiler import compiler_setup, simulate
from tilepass.targets.measurement import Measurement
from tilepass.targets.results import Results, Row, Table

MOST_MS_PER_FRAME = {64: 0.30, 160: 0.30, 400: 0.45}
MIN_SNR_DB = 40
MOST_PADDING = 0.25
LONGEST_WHOLE_SECONDS = 10
PROSE = Path(__file__).with_name("prose.txt")  # Model-written.


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("earlier", type=Path, help="the package of release 0.1.0")
    parser.add_argument("package", type=Path)
    voices = [voice for takes in HELD_OUT.values() for voice, *_ in takes]
    parser.add_argument("--voices", nargs="*", choices=voices, default=voices, help="to emulate")


def generator_of(runner: Runner) -> NpuStep:
    return runner.package.npu_steps[-1]


def emulated(runner: Runner, take: Take) -> float:
    """The waveform's SNR. It is NaN if the NPU's result was not used."""
    step, feeds = generator_of(runner), model_feeds(take)
    after = runner.package.steps[-1]
    also = {*step.inputs, *required_inputs(load(runner.file(after.model)).proto)} - {*step.outputs}
    (stock,) = run_on_cpu(load(model_file()), [feeds], also=sorted(also))
    values = dict(stock)
    for later in (step, after):
        result = runner.run_step(later, values)
        if result.float_windows:
            return float("nan")
        values |= result.outputs
    (waveform,) = runner.package.outputs
    return snr_db(stock[waveform], values[waveform])


def row_of(runner: Runner, graph: StaticGraph, earlier: NpuStep, takes: list[Take]) -> Row:
    model = stand_ins.priceable(load(runner.file(graph.shipped)))
    ours = simulate(model, "this checkout", COMPILE_SECONDS, False, DEFAULT_CHIP)
    snrs = {voice: emulated(runner, (voice, *rest)) for voice, *rest in takes}
    passed = all(snr >= MIN_SNR_DB for snr in snrs.values())
    return Row(
        workload=f"{graph.size} frames",
        ours=replace(ours, snr_db=snrs),
        alternatives=[
            Measurement(name="0.1.0", source="estimate", ms=one.estimated_ms[DEFAULT_CHIP.name])
            for one in earlier.graphs
            if one.size == graph.size
        ],
        frames=graph.size,
        check=None if not snrs else "passed" if passed else "failed",
    )


def targets(row: Row) -> Iterator[tuple[str, bool]]:
    if most := MOST_MS_PER_FRAME.get(row.frames or 0):
        per_frame, unpriced = ratio(row.ours.ms, row.frames), row.ours.unpriced_ops
        yield f"{row.workload}: at most {most} ms per frame: {per_frame:.3f}", per_frame <= most
        trusted = unpriced is not None and unpriced <= TRUSTED_UNPRICED_OPS
        yield f"{row.workload}: at most {TRUSTED_UNPRICED_OPS} unpriced ops: {unpriced}", trusted
    for voice, snr in row.ours.snr_db.items():
        yield f"{row.workload}: {voice} keeps {MIN_SNR_DB} dB: {snr:.1f}", snr >= MIN_SNR_DB


def on_prose(package: Path) -> Iterator[tuple[str, bool]]:
    speaker, spent, needed, cut = open_speaker(package), 0.0, 0.0, 0
    sentences = list(speaker.front.read(PROSE.read_text("utf-8")))
    for sentence in sentences:
        chunks = list(speaker.chunks([sentence]))
        seconds = sum(len(chunk.samples) for chunk in chunks) / speaker.front.sample_rate
        cut += len(chunks) > 1 and seconds <= LONGEST_WHOLE_SECONDS
        for call in (call for chunk in chunks for call in chunk.calls if call.estimated_ms):
            spent += call.estimated_ms
            needed += call.estimated_ms * call.frames / call.size
    padding = spent / needed - 1
    yield (
        f"padding adds at most {MOST_PADDING:.0%} on prose: {padding:.1%}",
        padding <= MOST_PADDING,
    )
    yield f"no sentence within {LONGEST_WHOLE_SECONDS} s is cut: {cut} of {len(sentences)}", not cut


def run(earlier: Path, package: Path, voices: list[str]) -> Outcome:
    then = generator_of(open_runner(earlier))
    with open_runner(package, "emulator") as runner:
        graphs = generator_of(runner).graphs
        rows = [
            row_of(runner, graph, then, [t for t in HELD_OUT.get(graph.size, []) if t[0] in voices])
            for graph in graphs
        ]
        notes = list(filter(None, [stand_ins.note(load(runner.file(graphs[0].shipped)))]))
    met = {target: is_met for row in rows for target, is_met in targets(row)}
    table = Table("Kokoro's generator, with its masks and its guard's taps", rows, notes)
    return Results([table], compiler_setup(DEFAULT_CHIP)), met | dict(on_prose(package))
