"""Time and peak memory of rewrite --no-verify on Kokoro, beside onnx alone and onnxslim."""

import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.measuring import Outcome, load_and_save, ratio, tilepass_rewrite, time_processes
from tilepass.kokoro.assets import model_file
from tilepass.targets.host import host_setup
from tilepass.targets.results import Results, Row, Table

SLIM = "import onnxslim, sys; onnxslim.slim(sys.argv[1], sys.argv[2])"


def measure(workload: str, source: Path, folder: Path, with_slim: bool) -> Row:
    output = folder / "out.onnx"
    commands = {
        "tilepass rewrite --no-verify": tilepass_rewrite(source, output),
        "onnx load and save-ref": load_and_save(source, output),
    }
    if with_slim:
        commands["onnxslim"] = ["-c", SLIM, source, output]
    ours, *others = time_processes(commands, repeats=5 if with_slim else 15)
    return Row(workload=workload, ours=ours, alternatives=others)


def run() -> Outcome:
    with TemporaryDirectory() as name:
        folder = Path(name)
        # In a process of its own, since the timed ones inherit this one's peak memory.
        subprocess.run(
            [sys.executable, "-m", "tilepass", "kokoro", "export", "-o", folder], check=True
        )
        generator = measure("Kokoro's generator, float32", folder / "generator.onnx", folder, False)
        whole = measure("Kokoro-82M, float32, 325 MB", model_file(), folder, True)
    targets = {}
    for row in (generator, whole):
        ours, bare = row.ours, row.alternatives[0]
        time, memory = (
            ratio(ours.ms, bare.ms),
            ratio(ours.peak_memory_bytes, bare.peak_memory_bytes),
        )
        targets[f"{row.workload}: at most 1.35× the time of load and save: {time:.2f}×"] = (
            time <= 1.35
        )
        targets[f"{row.workload}: at most 1.3× its memory: {memory:.2f}×"] = memory <= 1.3
    speed_up = ratio(whole.alternatives[1].ms, whole.ours.ms)
    targets[f"faster than onnxslim: {speed_up:.2f}×"] = speed_up > 1
    results = Results([Table("Rewriting Kokoro", [generator, whole])], host_setup())
    return results, targets
