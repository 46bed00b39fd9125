"""Models of several files, each built from its script and run beside the stock pipeline.

MODELS is what pipelines/export.py wrote. NAME.fast is built there if it is missing. The script
then runs with both folders on inputs that the build has not seen, the drop-ins in the emulator.
"""

import re
import subprocess
import sys
import time
from argparse import ArgumentParser
from collections.abc import Callable
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.measuring import Outcome
from tilepass.build.destination import SCRIPT_RESULT
from tilepass.build.drop_in.runner import DropInRunner
from tilepass.build.script.build import build_script
from tilepass.build.script.outcome import ModelOutcome, ScriptBuild
from tilepass.build.script.watching import Call, watch
from tilepass.checks.compare import snr_db
from tilepass.model.runtime import Feeds
from tilepass.runner.sessions import on_cpu
from tilepass.support.limits import SCRIPT_SECONDS
from tilepass.targets.host import host_setup
from tilepass.targets.measurement import Measurement
from tilepass.targets.results import Results, Row, Table

SCRIPTS = Path(__file__).parents[1] / "pipelines"
LEAST_SHARE = {"whisper": 0.9, "supertonic": 0.9, "mimi": 0.99, "wav2vec2": 0.5}
MOST_MS = {"encoder.onnx": 26, "decoder_step.onnx": 4}
LEAST_SNR_DB = 35
SEEN = ["The ferry left at six, as it had every morning for thirty years.", "Nobody talked much."]
UNSEEN = ["He said that it usually did, and looked at the sky."]
_RUNS = 7


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("models", type=Path)
    parser.add_argument("clips", type=Path, help="WAV files: the first and the third are built on")
    parser.add_argument("names", nargs="*", default=list(LEAST_SHARE))
    parser.add_argument("--unseen", type=int, default=10, help="how many clips to transcribe")


def run(models: Path, clips: Path, names: list[str], unseen: int) -> Outcome:
    first, _, third, *others = sorted(clips.glob("*.wav"))
    tables, targets = [], {}
    for name in names:
        stock, fast = models / name, models / f"{name}.fast"
        seen, new = {
            "supertonic": (SEEN, UNSEEN),
            "mimi": ([stock / "seen.npy"], [stock / "unseen.npy"]),
        }.get(name, ([first, third], others[:unseen]))
        with TemporaryDirectory() as spare:
            sound = Path(spare, "sound.npy") if name in ("supertonic", "mimi") else None

            def command(folder: Path, inputs: list, name=name, second=sound or stock) -> list[str]:
                words = [sys.executable, SCRIPTS / f"{name}.py", folder, second, *inputs]
                return list(map(str, words))

            if not fast.exists():
                build_script(command(stock, seen), fast)
            calls = last_calls(command(stock, new[:1]))
            expected, made = (result_of(command(one, new), sound) for one in (stock, fast))
        built = ScriptBuild.load(fast / SCRIPT_RESULT).models
        tables.append(Table(name, [row_of(one, stock, fast, calls[one.name]) for one in built]))
        if sound:
            kept = snr_db(expected, made)
            targets[f"{name} keeps {LEAST_SNR_DB} dB: {kept:.1f}"] = kept >= LEAST_SNR_DB
        else:
            same = sum(a == b for a, b in zip(expected, made, strict=True))
            targets[f"{name} has the stock transcript: {same} of {len(new)}"] = same == len(new)
        for one in built:
            if name == "whisper" or one.build:
                targets |= of_model(name, one)
    return Results(tables, host_setup()), targets


def result_of(command: list[str], sound: Path | None) -> np.ndarray | list[str]:
    said = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
    # Qualcomm's library prints to the same stream.
    return np.load(sound) if sound else re.findall(r"\.wav: (.*)", said)


def last_calls(command: list[str]) -> dict[str, Feeds]:
    calls = {}

    def note(call: Call) -> Feeds:
        calls[Path(call.model).name] = call.feeds
        return {}

    watch(command, note, SCRIPT_SECONDS)
    return calls


def row_of(model: ModelOutcome, stock: Path, fast: Path, feeds: Feeds) -> Row:
    """One call."""
    session = on_cpu(stock / model.name, threads=1)
    ours = theirs = Measurement(name="stock", source="cpu", ms=timed(lambda: session(feeds)))
    if model.build:
        verdict = model.build.verdict
        with DropInRunner(fast / model.name, threads=1, guard=True) as runner:
            host = 1000 * median(runner.run(feeds).host_seconds for _ in range(_RUNS))
        parts = {"host": host, "NPU": verdict.npu_ms, "transfers": verdict.transfer_ms}
        details = {key: f"{ms:.3g} ms" for key, ms in parts.items()}
        ours = Measurement(
            name="drop-in", source="projection", ms=sum(parts.values()), details=details
        )
    return Row(workload=model.name, ours=ours, alternatives=[theirs] if model.build else [])


def timed(call: Callable[[], object]) -> float:
    times = []
    for _ in range(_RUNS):
        start = time.perf_counter()
        call()
        times.append(1000 * (time.perf_counter() - start))
    return median(times)


def of_model(name: str, model: ModelOutcome) -> dict[str, bool]:
    share, least = model.npu_share, LEAST_SHARE[name]
    found = {f"{model.name} has {least:.0%} on the NPU: {share:.1%}. {model.why}": share >= least}
    if model.build and (most := MOST_MS.get(model.name)):
        ms = model.build.verdict.npu_ms
        found[f"{model.name} takes at most {most} ms there: {ms:.1f}"] = ms <= most
    return found
