"""Kokoro's real-time factor from end to end: packages against kokoro eval --tuned, in one run.

The host's time is measured on one thread and the NPU's is the simulator's, so each sum is a
projection. Make the packages first, with tilepass kokoro build.
"""

import argparse
import logging
import sys
import tempfile
import time
from pathlib import Path
from statistics import fmean

from tilepass.kokoro.evaluate import evaluate as evaluate_buckets
from tilepass.reports.blocks import Grid, Text
from tilepass.reports.terminal import print_blocks
from tilepass.speech.evaluate import evaluate
from tilepass.targets.host import host_setup

TARGET = 0.55
BASELINE = "kokoro eval --tuned"
COLUMNS = ["Host RTF (cpu)", "NPU RTF (estimate)", "End-to-end RTF (projection)", "Of the first"]


def of_buckets(folder: str, repeats: int) -> dict[str, tuple[float, float]]:
    """The RTF of the NPU and of the whole, for each phrase that has both."""
    result = evaluate_buckets(folder=folder, tuned=True, on="estimate", repeats=repeats)
    timings = {phrase.text: phrase.rewritten for phrase in passed(result).phrases}
    return {text: (t.rtf, t.end_to_end_rtf) for text, t in timings.items() if t.end_to_end_rtf}


def of_package(package: Path, folder: str, repeats: int) -> dict[str, tuple[float, float]]:
    result = evaluate(package, folder=folder, on="estimate", repeats=repeats)
    return {one.text: (one.npu_rtf, one.rtf) for one in passed(result).phrases if one.rtf}


def passed(result):
    if result.failures:
        sys.exit(result.failures[0])
    return result


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("packages", type=Path, nargs="+")
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--busy", action="store_true", help="count this process's CPU time")
    arguments = parser.parse_args()
    if arguments.busy:
        # All runs on one thread, so this is its wall time less the wait for a core.
        time.perf_counter = time.thread_time
    logging.basicConfig(format="%(message)s")
    logging.getLogger("tilepass.targets").setLevel(logging.INFO)
    with tempfile.TemporaryDirectory() as folder:
        runs = {BASELINE: of_buckets(folder, arguments.repeats)}
        runs |= {p.name: of_package(p, folder, arguments.repeats) for p in arguments.packages}
    # Runs that were too scattered give no time, and means over other phrases would not compare.
    if not (shared := set.intersection(*map(set, runs.values()))):
        sys.exit("No phrase has a time in every run. Try again on a quiet computer.")
    means = {name: [fmean(run[t][i] for t in shared) for i in (0, 1)] for name, run in runs.items()}
    shares = {name: whole / means[BASELINE][1] for name, (_, whole) in means.items()}
    rows = [
        [name, f"{whole - npu:.3f}", f"{npu:.3f}", f"{whole:.3f}", f"{shares[name]:.2f}"]
        for name, (npu, whole) in means.items()
    ]
    note = f"Means over {len(shared)} phrases of the built-in corpus. Host: {host_setup()['host']}."
    note += " Its time is CPU time." if arguments.busy else ""
    print_blocks([Grid(["Corpus statistics", *COLUMNS], rows, range(1, 5)), Text(note)])
    met = {p.name: shares[p.name] <= TARGET for p in arguments.packages}
    for name, is_met in met.items():
        print("met:   " if is_met else "MISSED:", f"{name} takes at most {TARGET} of the first")
    sys.exit(not all(met.values()))


if __name__ == "__main__":
    main()
