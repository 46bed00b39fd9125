"""Times piper build with an empty cache and no flags: an earlier revision, then this checkout."""

import sys
import time
from argparse import ArgumentParser
from pathlib import Path
from tempfile import TemporaryDirectory

from released import REVISION, ROOT, built_by, check_out

from benchmarks.measuring import Outcome
from tilepass.piper.voices import find_voice
from tilepass.targets.host import host_setup
from tilepass.targets.measurement import Measurement
from tilepass.targets.results import Results, Row, Table

MOST_OF_THE_EARLIER_TIME = 0.4
MIN_SNR_DB = 40


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("voice", nargs="?", default="en_US-john-medium")
    parser.add_argument("--against", default=REVISION, metavar="REVISION")


def timed_build(name: str, source: Path, voice: Path) -> Measurement:
    print(f"Building with {name}", file=sys.stderr)
    start = time.perf_counter()
    build = built_by(source, "piper", "build", voice)
    seconds = time.perf_counter() - start
    decoder = next(step for step in build["steps"] if step["name"] == "npu")
    precisions = {graph["precision"] for graph in decoder["graphs"]}
    emulated = [check["snr_db"] for check in build["checks"] if check["on"] == "emulator"]
    return Measurement(
        name=name,
        source="cpu",
        ms=seconds * 1000,
        snr_db={"emulator": min(emulated)},
        details={"precision": " and ".join(sorted(precisions))},
    )


def run(voice: str, against: str) -> Outcome:
    model = find_voice(voice).model.absolute()  # The download is not timed.
    with TemporaryDirectory() as folder:
        earlier = timed_build(against, check_out(against, Path(folder)), model)
    ours = timed_build("this checkout", ROOT, model)
    share, snr, precision = ours.ms / earlier.ms, ours.snr_db["emulator"], ours.details["precision"]
    row = Row(
        workload=voice,
        ours=ours,
        alternatives=[earlier],
        check="passed" if snr >= MIN_SNR_DB else "failed",
    )
    table = Table("piper build", [row], ["Each time here is one run, with an empty cache."])
    times = f"{ours.ms / 1000:.0f} s / {earlier.ms / 1000:.0f} s = {share:.2f}"
    return Results([table], host_setup()), {
        f"at most {MOST_OF_THE_EARLIER_TIME} of the time of {against}: {times}": (
            share <= MOST_OF_THE_EARLIER_TIME
        ),
        f"its decoder in int16: {precision}": precision == "int16",
        f"keeps {MIN_SNR_DB} dB in the emulator: {snr:.1f}": snr >= MIN_SNR_DB,
    }
