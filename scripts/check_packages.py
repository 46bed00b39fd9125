"""Builds each export from one input, and emulates it on new ones, far shorter and far longer.

The inputs are random, so this suits vocoders with random weights.
"""

import argparse
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from tilepass import TilepassError
from tilepass.build.build import MIN_SNR_DB, build
from tilepass.build.running import run
from tilepass.checks.compare import snr_db
from tilepass.checks.execute import run_on_cpu
from tilepass.checks.time_dimension import any_length
from tilepass.model.load import load

BUILT_WITH, SHORT, LONG = 40, 8, 400


def check(path: Path, package: Path, budget: float) -> bool:
    model = load(path)
    given, *unseen = any_length(model, None).feeds([BUILT_WITH, SHORT, LONG])
    outcome = build(model, given, package, budget=budget)
    snr = []
    for feeds, expected in zip(unseen, run_on_cpu(model, unseen), strict=True):
        outputs = run(package, feeds, on="emulator").outputs
        snr.append(min(snr_db(array, outputs[name]) for name, array in expected.items()))
    graph = next(step for step in outcome.steps if step.on_npu).graphs[0]
    row = outcome.estimates.tables[0].rows[0]
    times = [f"{m.ms:.2f}" if m.ms else m.status for m in row.measurements]
    cells = (path.name, graph.size, graph.precision, *times, *(f"{one:.1f}" for one in snr))
    print("|", " | ".join(map(str, cells)), f"| {outcome.seconds:.0f} |", flush=True)
    return min(snr) >= MIN_SNR_DB


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", type=Path, nargs="+")
    parser.add_argument("--budget", type=float, default=120)
    arguments, passed = parser.parse_args(), []
    print(
        "| Export | Window | Precision | As exported, estimated ms | Package, estimated ms | "
        f"dB at {SHORT} frames | dB at {LONG} | Build, s |\n" + "|---" * 8 + "|"
    )
    for path in arguments.models:
        try:
            with TemporaryDirectory() as folder:
                passed.append(check(path, Path(folder, "package"), arguments.budget))
        except TilepassError as error:
            print(f"{path.name}: {error}", flush=True)
            passed.append(False)
    sys.exit(0 if all(passed) else 1)
