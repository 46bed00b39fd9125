"""A build's CPU time and peak memory, over all its processes and from an empty cache.

It runs with an earlier revision, and then with this checkout.
"""

import compileall
import resource
import sys
import time
from argparse import ArgumentParser
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil
from released import ROOT, built_by, check_out

from benchmarks.measuring import Outcome
from tilepass.kokoro.assets import model_file
from tilepass.piper.voices import find_voice
from tilepass.targets.host import host_setup
from tilepass.targets.measurement import Measurement
from tilepass.targets.results import Results, Row, Table

LAST_RELEASE = "91df8bd"
MOST_SHARE, MOST_SHARE_FOR_KOKORO = 0.6, 0.3
MOST_BYTES = 6e9
MIN_SNR_DB = 40
_LOOK_SECONDS = 0.05


def add_arguments(parser: ArgumentParser) -> None:
    about = "a Piper voice, kokoro, or an ONNX file with --inputs"
    parser.add_argument("model", nargs="?", default="en_US-john-medium", help=about)
    parser.add_argument("--inputs", type=Path)
    parser.add_argument("--against", default=LAST_RELEASE, metavar="REVISION")


def command_for(model: str, inputs: Path | None) -> list[str | Path]:
    """Downloads come first, so that they are not measured."""
    if inputs:
        return ["build", Path(model).absolute(), "--inputs", inputs.absolute()]
    if model == "kokoro":
        return ["kokoro", "build", "--model", model_file().absolute()]
    return ["piper", "build", find_voice(model).model.absolute()]


def cpu_seconds() -> float:
    """Of the processes that have ended, and of those that they waited for."""
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def memory_in_use() -> int:
    """Pages that processes share, such as a library's, count once for each."""
    total = 0
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            total += process.memory_info().rss
    return total


def measured_build(name: str, source: Path, command: list[str | Path]) -> Measurement:
    print(f"Building with {name}", file=sys.stderr)
    compileall.compile_dir(source / "tilepass", quiet=1)  # As an install does.
    start, cpu_before, peak = time.perf_counter(), cpu_seconds(), 0
    with ThreadPoolExecutor(1) as pool:
        building = pool.submit(built_by, source, *command)
        while wait([building], _LOOK_SECONDS).not_done:
            peak = max(peak, memory_in_use())
    build, wall = building.result(), time.perf_counter() - start
    precisions = {graph["precision"] for step in build["steps"] for graph in step["graphs"]}
    checks = [check for check in build["checks"] if check["on"] == "emulator"]
    # A voice's waveform is held to its spectrum, so only its steps have to keep an SNR.
    emulated = [check["snr_db"] for check in checks if not check.get("measures")]
    return Measurement(
        name=name,
        source="cpu",
        ms=(cpu_seconds() - cpu_before) * 1000,
        peak_memory_bytes=peak,
        snr_db={"emulator": min(emulated)},
        details={"precision": " and ".join(sorted(precisions)), "wall time": f"{wall:.0f} s"},
    )


def run(model: str, inputs: Path | None, against: str) -> Outcome:
    command = command_for(model, inputs)
    with TemporaryDirectory() as folder:
        earlier = measured_build(against, check_out(against, Path(folder)), command)
    ours = measured_build("this checkout", ROOT, command)
    share, snr = ours.ms / earlier.ms, ours.snr_db["emulator"]
    most = MOST_SHARE_FOR_KOKORO if model == "kokoro" else MOST_SHARE
    row = Row(
        workload=Path(model).name,
        ours=ours,
        alternatives=[earlier],
        check="passed" if snr >= MIN_SNR_DB else "failed",
    )
    note = "Each time is the CPU time of one build's processes, with an empty cache."
    times = f"{ours.ms / 1000:.0f} s / {earlier.ms / 1000:.0f} s = {share:.2f}"
    peaks = f"{ours.peak_memory_bytes / 1e9:.1f}, against {earlier.peak_memory_bytes / 1e9:.1f}"
    now, before = ours.details["precision"], earlier.details["precision"]
    return Results([Table("build", [row], [note])], host_setup()), {
        f"at most {most} of the CPU time of {against}: {times}": share <= most,
        f"at most {MOST_BYTES / 1e9:.0f} GB: {peaks}": ours.peak_memory_bytes <= MOST_BYTES,
        f"integers if {against} has them: {now}": "int16" in now or "int16" not in before,
        f"keeps {MIN_SNR_DB} dB in the emulator: {snr:.1f}": snr >= MIN_SNR_DB,
    }
