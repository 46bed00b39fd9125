"""Estimates tiling on a lone AdaIN, and inside the 64-frame generator."""

from dataclasses import replace

import alternatives
from benchmarking import finish, parser
from synthetic import separate_chains

import tilepass
from tilepass.kokoro.store import Store
from tilepass.model.load import Model, load
from tilepass.pipeline.estimate import simulate_all
from tilepass.pipeline.workloads import Candidate, tabulate
from tilepass.support.limits import COMPILE_SECONDS
from tilepass.targets.htp.compiler import compiler_setup
from tilepass.targets.results import Check, Results, Table

CHANNELS, LENGTH, FRAMES = 128, 19_200, 64
TILES = (64, 32, 16)  # The last is the one that is graded.


def table(title: str, workload: str, models: dict[int | None, Model], check: Check | None) -> Table:
    found = [
        replace(
            Candidate.of(f"tile {tile}" if tile else "whole", model), workload=workload, tile=tile
        )
        for tile, model in models.items()
    ]
    measured = list(zip(found, simulate_all(found, COMPILE_SECONDS), strict=True))
    return replace(tabulate(measured, check), title=title)


def tiled_table(title: str, workload: str, whole: Model) -> Table:
    done = {tile: tilepass.rewrite(whole, tile) for tile in TILES}
    exact = all(
        one.summary.verification and not one.summary.regions_skipped for one in done.values()
    )
    models = {None: whole} | {tile: one.result for tile, one in done.items()}
    return table(title, workload, models, "passed" if exact else "failed")


def main() -> None:
    arguments = parser(__doc__, "adain").parse_args()
    shape = f"float32[1,{CHANNELS},{LENGTH}]"
    apart = {
        tile: Model(separate_chains(CHANNELS, LENGTH, tile or CHANNELS)) for tile in (None, *TILES)
    }
    generator = alternatives.pinned(load(Store().piece("generator")), FRAMES)
    tables = [
        table("AdaIN at tile 16, as separate chains", shape, apart, None),
        tiled_table("AdaIN at tile 16, with Split and Concat", shape, apart[None]),
        tiled_table("The generator at tile 16", f"{FRAMES} frames, float32", generator),
    ]
    finish(Results(tables, compiler_setup()), arguments.output)


if __name__ == "__main__":
    main()
