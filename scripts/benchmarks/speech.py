"""Packages of one model on the built-in corpus. The last is graded against the others.

The host's time is measured on one thread and the NPU's is the simulator's, so each sum is a
projection.
"""

import sys
import time
from argparse import ArgumentParser
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory

from benchmarks.measuring import Outcome
from tilepass.speech.evaluate import evaluate
from tilepass.speech.evaluation import PhraseScore
from tilepass.targets.host import host_setup
from tilepass.targets.measurement import Measurement
from tilepass.targets.results import Results, Row, Table


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("packages", type=Path, nargs="+")
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--busy", action="store_true", help="count this process's CPU time")


def scores_of(package: Path, repeats: int) -> dict[str, PhraseScore]:
    """By text. Runs that were too scattered give no time, and their phrases are left out."""
    with TemporaryDirectory() as folder:
        result = evaluate(package, folder=folder, on="estimate", repeats=repeats)
    if result.failures:
        sys.exit(result.failures[0])
    return {score.text: score for score in result.phrases if score.rtf}


def run(packages: list[Path], repeats: int, busy: bool) -> Outcome:
    if busy:
        # All runs on one thread, so this is its wall time less the wait for a core.
        time.perf_counter = time.thread_time
    runs = {str(package): scores_of(package, repeats) for package in packages}
    shared = [text for text in runs[str(packages[0])] if all(text in r for r in runs.values())]
    if not shared:
        sys.exit("No phrase has a time in every run. Try again on a quiet computer.")
    rows = []
    for text in shared:
        *others, ours = (
            Measurement(name=name, source="projection", ms=one[text].host_ms + one[text].npu_ms)
            for name, one in runs.items()
        )
        rows.append(Row(workload=text[:40], ours=ours, alternatives=others, check="passed"))
    notes = [f"Corpus statistics, the mean RTF over {len(shared)} phrases:"]
    for name, scores in runs.items():
        host = fmean(scores[text].host_rtf for text in shared)
        npu = fmean(scores[text].npu_rtf for text in shared)
        notes.append(f"{name}: {host:.3f} (cpu) + {npu:.3f} (estimate) = {host + npu:.3f}")
    if busy:
        notes.append("The host's time is CPU time.")
    return Results([Table("From text to samples", rows, notes)], host_setup()), {}
