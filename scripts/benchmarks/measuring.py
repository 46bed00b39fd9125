"""What the benchmarks share."""

import compileall
import os
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

import tilepass
from tilepass.targets.measurement import Measurement, Runs
from tilepass.targets.results import Results

# The results, and whether each target was met.
Outcome = tuple[Results, dict[str, bool]]


def time_processes(commands: Mapping[str, Sequence[str | Path]], repeats: int) -> list[Measurement]:
    """Wall time and peak memory of whole Python processes. They take turns, to share any noise."""
    # An install compiles the bytecode. A checkout may have none, or be kept from writing it.
    compileall.compile_dir(Path(tilepass.__file__).parent, quiet=1)
    samples: dict[str, list[tuple[float, int]]] = {name: [] for name in commands}
    for _ in range(1 + repeats):
        for name, arguments in commands.items():
            samples[name].append(_run(arguments))
    return [
        on_the_cpu(name, [ms for ms, _ in taken], max(memory for _, memory in taken))
        for name, taken in samples.items()
    ]


def on_the_cpu(name: str, ms: list[float], peak_bytes: int) -> Measurement:
    runs = Runs.of(ms)
    return Measurement(
        name=name,
        source="cpu",
        ms=runs.ms,
        reason=runs.doubt,
        runs=runs,
        peak_memory_bytes=peak_bytes,
    )


def _run(arguments: Sequence[str | Path]) -> tuple[float, int]:
    """A child starts with its parent's peak memory, so the calling script must stay small."""
    start = time.perf_counter()
    child = subprocess.Popen(
        [sys.executable, *arguments], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    )
    _, status, usage = os.wait4(child.pid, 0)
    if status:
        sys.exit(f"This failed: python {' '.join(map(str, arguments))}")
    unit = 1 if sys.platform == "darwin" else 1024
    return (time.perf_counter() - start) * 1000, usage.ru_maxrss * unit


def tilepass_rewrite(source: Path, output: Path) -> list[str | Path]:
    return ["-m", "tilepass", "rewrite", source, "--tile", "16", "--no-verify", "-o", output]


def load_and_save(source: Path, output: Path) -> list[str | Path]:
    return [
        "-c",
        "import onnx, sys; onnx.save(onnx.load(sys.argv[1]), sys.argv[2])",
        source,
        output,
    ]


def count_cpu_time() -> None:
    """For what runs on one thread, that is its wall time less the wait for a core."""
    time.perf_counter = time.thread_time


def ratio(ours: float | None, theirs: float | None) -> float:
    """NaN, which meets no target, if either was not recorded."""
    return ours / theirs if ours and theirs else float("nan")
