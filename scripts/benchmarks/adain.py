"""Estimates tiling on a lone AdaIN, and inside the 64-frame generator."""

from dataclasses import replace

import tilepass
from benchmarks import alternatives
from benchmarks.measuring import Outcome
from benchmarks.synthetic import separate_chains
from tilepass.chips import DEFAULT_CHIP
from tilepass.kokoro.export import Parts
from tilepass.model.load import Model
from tilepass.pipeline.estimate import simulate_all
from tilepass.pipeline.workloads import Candidate, tabulate
from tilepass.support.limits import COMPILE_SECONDS
from tilepass.targets.htp.compiler import compiler_setup
from tilepass.targets.results import CheckOutcome, Results, Table

CHANNELS, LENGTH, FRAMES = 128, 19_200, 64
TILES = (64, 32, 16)  # The last is the one that is graded.


def table(
    title: str, workload: str, models: dict[int | None, Model], check: CheckOutcome | None
) -> Table:
    found = [
        replace(
            Candidate.of(f"tile {tile}" if tile else "whole", model), workload=workload, tile=tile
        )
        for tile, model in models.items()
    ]
    measured = list(
        zip(found, simulate_all(found, COMPILE_SECONDS, True, DEFAULT_CHIP), strict=True)
    )
    return replace(tabulate(measured, check), title=title)


def tiled_table(title: str, workload: str, whole: Model) -> Table:
    done = {tile: tilepass.rewrite(whole, tile) for tile in TILES}
    exact = all(
        one.summary.verification and not one.summary.regions_skipped for one in done.values()
    )
    models = {None: whole} | {tile: one.result for tile, one in done.items()}
    return table(title, workload, models, "passed" if exact else "failed")


def run() -> Outcome:
    shape = f"float32[1,{CHANNELS},{LENGTH}]"
    apart = {
        tile: Model(separate_chains(CHANNELS, LENGTH, tile or CHANNELS)) for tile in (None, *TILES)
    }
    generator = alternatives.pinned(Parts().piece("generator"), FRAMES)
    tables = [
        table("AdaIN at tile 16, as separate chains", shape, apart, None),
        tiled_table("AdaIN at tile 16, with Split and Concat", shape, apart[None]),
        tiled_table("The generator at tile 16", f"{FRAMES} frames, float32", generator),
    ]
    return Results(tables, compiler_setup(DEFAULT_CHIP)), {}
