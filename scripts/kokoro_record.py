"""Makes the record of the emulator's results that ships, from a fresh default build of Kokoro.

Run it after any change to the bytes of Kokoro's graphs, or to the compiler's version.
"""

import argparse
from collections.abc import Iterator
from pathlib import Path

from tilepass.build.choosing.record import FILE, Record, Recorded, key_of
from tilepass.build.reporting.outcome import Build
from tilepass.chips import DEFAULT_CHIP
from tilepass.kokoro.recipe import build
from tilepass.model.load import load
from tilepass.runner.reading import read_package


def entries(folder: Path, outcome: Build) -> Iterator[Recorded]:
    """Only checks in which the graph itself gave the result."""
    times = {row.workload: row.ours for row in outcome.estimates.tables[0].rows}
    for step in read_package(folder).npu_steps:
        own = [one for one in outcome.checks if one.chip and one.scope == step.name]
        shortest = 1
        for graph in step.graphs:
            fitting = [one for one in own if shortest <= one.frames[step.name] <= graph.size]
            shortest = graph.size + 1
            if checks := [one for one in fitting if not one.float_windows]:
                key = key_of(load(folder / graph.shipped), DEFAULT_CHIP)
                yield Recorded(*key, times[f"{step.name}, {graph.size} frames"], checks)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("package", type=Path, help="where to leave the package")
    folder = parser.parse_args().package
    Record(list(entries(folder, build(folder, fresh=True)))).save(FILE)
    print("Wrote", FILE)
