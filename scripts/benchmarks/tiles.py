"""Estimates `rewrite --tile 16` beside its input. Kokoro's four buckets compile for an hour."""

from argparse import ArgumentParser
from collections.abc import Iterator
from dataclasses import replace
from math import inf
from pathlib import Path

import piper_decoder

import tilepass
from benchmarks.measuring import Outcome, ratio
from benchmarks.synthetic import lone_adain, sites_between_convs
from tilepass.chips import DEFAULT_CHIP
from tilepass.cli.options import parse_shapes
from tilepass.kokoro.defaults import BUCKETS
from tilepass.kokoro.export import Parts
from tilepass.model.dims import pin
from tilepass.model.load import Model, load
from tilepass.targets.htp.compiler import estimate_setup, simulate
from tilepass.targets.results import Results, Row, Table
from tilepass.verbs.workloads import Entrant

TILE = 16
ADAIN, KOKORO = "AdaIN, [1,128,19200]", "Kokoro's generator, {} frames"
LEAST_GAINS = {ADAIN: 4, KOKORO.format(64): 3}


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--buckets", type=int, nargs="*", default=BUCKETS, help="Kokoro's")
    parser.add_argument(
        "--model",
        nargs="+",
        action="append",
        default=[],
        dest="others",
        metavar=("FILE", "NAME=SHAPE"),
        help="one more model, with the shapes of its open inputs",
    )
    parser.add_argument("--timeout", type=float, default=3600, help="seconds for each compile")


def workloads(buckets: list[int], others: list[list[str]]) -> Iterator[tuple[str, Model]]:
    yield ADAIN, Model(lone_adain(128, 19_200))
    for length in (7680, 7686, 7681):  # 8 rows, 7 rows, and a prime.
        yield (
            f"Two AdaIN and Snake sites, [1,128,{length}]",
            Model(sites_between_convs(128, length)),
        )
    decoder, _ = piper_decoder.decoder_and_inputs(piper_decoder.MEDIUM)
    yield "Piper's decoder, 64 frames", pin(decoder, {"latent": (1, 192, 64)})
    for file, *shapes in others:
        yield " ".join([Path(file).name, *shapes]), pin(load(file), parse_shapes(shapes))
    parts = Parts() if buckets else None
    for frames in buckets:
        yield KOKORO.format(frames), parts.bucket(frames)


def measure(workload: str, model: Model, timeout: float) -> tuple[Row, bool]:
    """The row, and whether the summary forecast a gain."""
    done = tilepass.rewrite(model, TILE)
    ours, theirs = (
        simulate(one, name, timeout, both_chips=False, chip=DEFAULT_CHIP)
        for name, one in ((f"tile {TILE}", done.result), ("input", model))
    )
    verification = done.summary.verification
    row = Row(
        workload=workload,
        ours=replace(ours, tile=TILE),
        alternatives=[theirs],
        flops=Entrant.of(workload, model).flops,
        check=verification and ("passed" if verification.verdict == "bit-exact" else "failed"),
    )
    print(f"{workload}: {theirs.ms} ms as given, {ours.ms} ms in tiles", flush=True)
    return row, done.summary.outlook.pays


def targets(row: Row, is_forecast: bool) -> Iterator[tuple[str, bool]]:
    name, ours, theirs = row.workload, row.ours, row.alternatives[0]
    # Tiles that compile where their input does not are a gain of any size.
    gain = inf if ours.ms and theirs.status == "failed" else ratio(theirs.ms, ours.ms)
    if least := LEAST_GAINS.get(name):
        yield f"{name}: at least {least}× faster: {gain:.2f}×", gain >= least
        counts = ours.unpriced_ops, theirs.unpriced_ops
        are_few = None not in counts and counts[0] <= counts[1]
        yield f"{name}: no more unpriced ops: {counts[0]} against {counts[1]}", are_few
    yield f"{name}: bit-exact", row.check != "failed"
    told = "should pay" if is_forecast else "will not pay"
    yield (
        f"{name}: gains, or is told that it will not: {gain:.2f}×, {told}",
        gain >= 1.05 or not is_forecast,
    )


def run(buckets: list[int], others: list[list[str]], timeout: float) -> Outcome:
    measured = [measure(name, model, timeout) for name, model in workloads(buckets, others)]
    table = Table(f"Tiles of {TILE} channels", [row for row, _ in measured])
    met = dict(pair for one in measured for pair in targets(*one))
    return Results([table], estimate_setup(DEFAULT_CHIP)), met
