"""Drop-ins beside their stock models, on one sentence of about four seconds.

The host's time is measured on one thread and the NPU's is the simulator's, so the sum is a
projection.
"""

from argparse import ArgumentParser
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.measuring import Outcome, count_cpu_time, ratio
from benchmarks.speech import row_of
from tilepass.speech.evaluate import evaluate
from tilepass.targets.host import host_setup
from tilepass.targets.results import Results, Table

SENTENCE = "The last train to the coast leaves from platform nine at a quarter past six."
MOST_OF_THE_STOCK_TIME = {"piper": 0.1, "kokoro": 0.25}


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("drop_ins", type=Path, nargs="+")
    parser.add_argument("--repeats", type=int, default=9)
    parser.add_argument("--busy", action="store_true", help="count this process's CPU time")


def run(drop_ins: list[Path], repeats: int, busy: bool) -> Outcome:
    if busy:
        count_cpu_time()
    tables, met = [], {}
    for path in drop_ins:
        with TemporaryDirectory() as folder:
            (corpus := Path(folder, "corpus.txt")).write_text(SENTENCE, "utf-8")
            result = evaluate(path, corpus, folder=f"{folder}/eval", on="estimate", repeats=repeats)
        (score,) = result.phrases
        if result.failures or score.reason:
            met[f"{path.name} has a time: {(result.failures or [score.reason])[0]}"] = False
            continue
        row, most = row_of({path.name: score}), MOST_OF_THE_STOCK_TIME[result.recipe]
        note = (
            f"{score.audio_seconds:.1f} s of speech: {score.host_ms:.1f} ms on the host (cpu) and "
            f"{score.npu_ms:.1f} ms on the NPU (estimate), in graphs of {score.sizes} frames."
        )
        tables.append(Table(path.name, [row], [note]))
        share = ratio(row.ours.ms, score.stock_ms)
        met[f"{path.name} takes at most {most} of the stock time: {share:.3f}"] = share <= most
    return Results(tables, host_setup()), met
