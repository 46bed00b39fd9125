"""A package's NPU step at the usual length and at ten times that, against one run of the piece.

Times and memory are the CPU's, on one thread, and show how they grow. The overlap's cost is the
simulator's. Needs Linux.
"""

import re
import time
from argparse import ArgumentParser
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.measuring import Outcome, on_the_cpu, ratio
from tilepass.runner import Runner
from tilepass.runner.sessions import on_cpu
from tilepass.runner.windows import windows

LINEAR = 12  # For ten times the frames.
FLAT = 1.1
MOST_OVERLAP = 0.25
_WARM_RUNS = 3


def measure(model: Path, feeds: Path) -> tuple[list[float], int]:
    """In a process of its own: each run's time on the CPU in ms, and the peak of memory."""
    values, times = dict(np.load(feeds)), []
    if model.is_dir():
        runner = Runner(model, threads=1)
        runner.load()
    else:
        session = on_cpu(model, threads=1)
    for _ in range(1 + _WARM_RUNS):
        start = time.process_time()
        if model.is_dir():
            for _ in runner.stream_step(runner.package.npu_steps[0], values):
                pass
        else:
            session(values)
        times.append((time.process_time() - start) * 1000)
    peak = re.search(r"VmHWM:\s*(\d+) kB", Path("/proc/self/status").read_text())
    return times, int(peak[1]) * 1024


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("original", type=Path, help="the model")
    parser.add_argument("package", type=Path, help="built from it, with no --from or --to")
    parser.add_argument("--inputs", type=Path, required=True, help="of the usual length")


def run(original: Path, package: Path, inputs: Path) -> Outcome:
    # Imported here, so that they do not count towards the memory of what is measured.
    import tilepass
    from tilepass.checks.compare import snr_db
    from tilepass.checks.samples import excerpt
    from tilepass.model.load import load
    from tilepass.model.save import save
    from tilepass.runner.windows import count_frames
    from tilepass.targets.host import host_setup
    from tilepass.targets.measurement import Measurement
    from tilepass.targets.results import Results, Row, Table

    model, runner = load(original), Runner(package)
    step, given = runner.package.npu_steps[0], dict(np.load(inputs))
    pieces = tilepass.cut(model, inputs=given).pieces
    before = [one for one in runner.package.steps if one.name == "before"]
    values = given | (runner.run_step(before[0], given).outputs if before else {})
    sample = {name: values[name] for name in step.inputs}
    lengths = {name: tensor.length for name, tensor in step.inputs.items() if tensor.length}
    usual, rows = count_frames(step, sample), []

    def measured(name: str, path: Path, feeds: Path) -> Measurement:
        with ProcessPoolExecutor(1, get_context("spawn")) as pool:
            times, peak = pool.submit(measure, path, feeds).result()
        return on_the_cpu(name, times, peak)

    with TemporaryDirectory() as name:
        piece, file = Path(name, "piece.onnx"), Path(name, "feeds.npz")
        save(pieces["npu"], piece)
        for frames in (usual, 10 * usual):
            np.savez(file, **(feeds := excerpt(sample, lengths, 0, frames)))
            outputs = runner.run_step(step, feeds).outputs
            snr = min(snr_db(array, outputs[n]) for n, array in on_cpu(piece)(feeds).items())
            row = Row(
                workload=f"{frames:,} frames, float32",
                ours=measured("in windows", package, file),
                alternatives=[measured("the piece as exported, in one run", piece, file)],
                check="passed" if snr >= 90 else "failed",
            )
            rows.append(row)
    ran = list(windows(step, 10 * usual))
    cost = [one.graph.estimated_ms[runner.chip] for one in ran]
    again = [(w.stop - w.start - w.last + w.first) / w.graph.size for w in ran]
    overlap = float(np.dot(cost, again) / sum(cost))
    growth = ratio(rows[1].ours.ms, rows[0].ours.ms)
    memory = ratio(rows[1].ours.peak_memory_bytes, rows[0].ours.peak_memory_bytes)
    targets = {
        f"linear time: {growth:.1f}× for 10× the frames": growth <= LINEAR,
        f"flat memory: {memory:.2f}×": memory <= FLAT,
        f"the overlap is {overlap:.1%} of {sum(cost):.1f} ms on the NPU (estimate), "
        f"in {len(ran)} windows": overlap <= MOST_OVERLAP,
        "windows give what one run gives": all(row.check == "passed" for row in rows),
    }
    return Results([Table(model.name, rows)], host_setup()), targets
