"""Tunes two decoders in integers, estimates them beside their alternatives, and emulates them on
an unseen phrase. A first run takes about two hours.
"""

from argparse import ArgumentParser
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from piper_decoder import FULL_WIDTH, MEDIUM, decoder_and_inputs

import tilepass
from benchmarks.measuring import Outcome, ratio
from benchmarks.stock_quantiser import stock_w8a16
from tilepass.checks.samples import Samples
from tilepass.chips import DEFAULT_CHIP
from tilepass.model.dims import pin
from tilepass.model.load import Model
from tilepass.model.runtime import Feeds
from tilepass.planning.cost import TRUSTED_UNPRICED_OPS
from tilepass.planning.integers.scoring import Scorer
from tilepass.targets.grading import fastest_first
from tilepass.targets.htp import stand_ins
from tilepass.targets.htp.compiler import compiler_setup, simulate
from tilepass.targets.htp.emulator import run_emulated
from tilepass.targets.results import Results, Row, Table
from tilepass.verbs.workloads import Entrant

FRAMES = 64
EXPORT, STOCK, FP16 = "export in fp16", "stock w8a16", "tuned fp16"
_UNSEEN_PHRASE = 9
_NO_LIMIT = 7200


class Workload(NamedTuple):
    """``original`` takes the same inputs as ``ours``. Rivals are made when they are timed."""

    title: str
    frames: int
    original: Model
    ours: Model
    rivals: dict[str, Callable[[], Model]]
    unseen: Feeds
    min_snr: float
    notes: list[str]


def decoder(title: str, voice: str, phrases: int, budget: float) -> Workload:
    model, latents = decoder_and_inputs(voice)
    static, seen = pin(model, {"latent": (1, 192, FRAMES)}), latents[:phrases]
    tuned = tilepass.tune(static, precision="int16", inputs=seen, min_snr=50, budget=budget)
    rivals = {
        EXPORT: lambda: static,
        STOCK: lambda: stock_w8a16(static, [one.feeds for one in Samples.fitted(seen, static)]),
        FP16: lambda: tilepass.tune(static, budget=budget, emulate=False).result,
    }
    notes = [f"tune took {tuned.summary.seconds:.0f} s. {tuned.summary.why}", *tuned.summary.notes]
    return Workload(title, FRAMES, static, tuned.result, rivals, latents[_UNSEEN_PHRASE], 50, notes)


def measure(work: Workload, rivals: list[str], timeout: float) -> Row:
    samples = Samples.fitted(work.unseen, work.original, halve=False)[:1]
    outputs = run_emulated(work.ours, samples[0].feeds, _NO_LIMIT, DEFAULT_CHIP)
    snr = Scorer(work.original, samples).snr_db(outputs)
    ours = simulate(stand_ins.priceable(work.ours), "int16", _NO_LIMIT, False, DEFAULT_CHIP)
    return Row(
        workload=f"{work.frames} frames",
        ours=replace(ours, snr_db={"waveform": snr}),
        alternatives=[
            simulate(stand_ins.priceable(work.rivals[name]()), name, timeout, False, DEFAULT_CHIP)
            for name in rivals
        ],
        flops=Entrant.of(work.title, work.original).flops,
        frames=work.frames,
        check="passed" if snr >= work.min_snr else "failed",
    )


def targets(name: str, work: Workload, row: Row) -> Iterator[tuple[str, bool]]:
    ours, times = row.ours, {one.name: one.ms for one in row.alternatives}
    snr, unpriced = ours.snr_db["waveform"], ours.unpriced_ops
    yield f"{name} keeps {work.min_snr:g} dB in the emulator: {snr:.1f}", snr >= work.min_snr
    trusted = unpriced is not None and unpriced <= TRUSTED_UNPRICED_OPS
    yield f"{name} at most {TRUSTED_UNPRICED_OPS} unpriced ops: {unpriced}", trusted
    if name == "piper":
        gain = ratio(times.get(EXPORT), ours.ms)
        yield f"{name} 6× faster than its export: {gain:.2f}×", gain >= 6
    else:
        gain = ratio(next((one.ms for one in fastest_first(row.alternatives)), None), ours.ms)
        yield f"{name} 2× faster than its fastest alternative: {gain:.2f}×", gain >= 2


def add_arguments(parser: ArgumentParser) -> None:
    names = ["piper", "hifigan"]
    rivals = [EXPORT, STOCK, FP16]
    parser.add_argument("--only", nargs="+", choices=names, default=names)
    parser.add_argument("--against", nargs="*", choices=rivals, default=rivals)
    parser.add_argument("--budget", type=float, default=1100, help="seconds for each tune")
    parser.add_argument("--timeout", type=float, default=900, help="for each rival's compile")


def run(only: list[str], against: list[str], budget: float, timeout: float) -> Outcome:
    makers = {
        "piper": partial(decoder, "Piper's decoder", MEDIUM, 9, budget),
        "hifigan": partial(decoder, "HiFi-GAN V1", FULL_WIDTH, 7, budget),
    }
    tables: dict[str, Table] = {}
    met: dict[str, bool] = {}
    for name in only:
        work = makers[name]()
        row = measure(work, against, timeout)
        notes = [*work.notes, *filter(None, [stand_ins.note(work.ours)])]
        tables.setdefault(work.title, Table(work.title, [], notes)).rows.append(row)
        met.update(targets(name, work, row))
    return Results(list(tables.values()), compiler_setup(DEFAULT_CHIP)), met
