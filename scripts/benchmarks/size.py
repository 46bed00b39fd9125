"""Rewriting at 2,500 to 250,000 nodes, and with more than 2 GB of external weights."""

import subprocess
import sys
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.measuring import Outcome, load_and_save, ratio, tilepass_rewrite, time_processes
from tilepass.targets.host import host_setup
from tilepass.targets.results import Results, Row, Table

NEAR_LINEAR = 15  # For ten times the nodes.


def measure(size: str, folder: Path) -> Row:
    source, output = folder / f"{size}.onnx", folder / "out.onnx"
    subprocess.run(
        [sys.executable, Path(__file__).with_name("synthetic.py"), size, source], check=True
    )
    commands = {"tilepass rewrite --no-verify": tilepass_rewrite(source, output)}
    if size != "large":
        commands["onnx load and save-ref"] = load_and_save(source, folder / "copy.onnx")
    ours, *others = time_processes(commands, repeats=3)
    if size != "large":
        return Row(workload=f"{int(size):,} nodes, float32", ours=ours, alternatives=others)
    gigabytes = source.with_suffix(".data").stat().st_size / 1e9
    row = Row(workload=f"{gigabytes:.1f} GB of external weights, float32", ours=ours)
    verified = subprocess.run([sys.executable, "-m", "tilepass", "rewrite", source, "-o", output])
    return replace(row, check="failed" if verified.returncode else "passed")


def run() -> Outcome:
    with TemporaryDirectory() as folder:
        *rows, large = (
            measure(size, Path(folder)) for size in ("2500", "25000", "250000", "large")
        )
    time = ratio(rows[2].ours.ms, rows[1].ours.ms)
    memory = ratio(rows[2].ours.peak_memory_bytes, rows[1].ours.peak_memory_bytes)
    peak = ratio(large.ours.peak_memory_bytes, 1e9)
    targets = {
        f"near-linear time: {time:.1f}× for 10× the nodes": time <= NEAR_LINEAR,
        f"near-linear memory: {memory:.1f}×": memory <= NEAR_LINEAR,
        f"under 1 GB for the large model: {peak:.2f} GB": peak < 1,
        "the large model is bit-exact": large.check == "passed",
    }
    tables = [Table("Many nodes", rows), Table("Above 2 GB", [large])]
    return Results(tables, host_setup()), targets
