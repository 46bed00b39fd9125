"""Builds vocoders in int16 with release 0.1.0 and with this checkout, at one size.

The input of NAME.onnx is NAME.npz beside it. Each build emulates its own package.
"""

from argparse import ArgumentParser
from pathlib import Path
from tempfile import TemporaryDirectory

from released import REVISION, ROOT, built_by, check_out

from benchmarks.measuring import Outcome, ratio
from tilepass.chips import DEFAULT_CHIP
from tilepass.targets.htp.compiler import compiler_setup
from tilepass.targets.measurement import Measurement
from tilepass.targets.results import Results, Row, Table


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("models", type=Path, nargs="+")
    parser.add_argument("--frames", type=int, default=64)
    parser.add_argument("--budget", type=float, default=600, help="seconds for each search")


def built(name: str, source: Path, model: Path, frames: int, budget: float) -> Measurement:
    flags = ["--precision", "int16", "--sizes", str(frames), "--budget", str(budget)]
    build = built_by(source, "build", model, "--inputs", model.with_suffix(".npz"), *flags)
    (graph,) = next(step for step in build["steps"] if step["name"] == "npu")["graphs"]
    (row,) = build["estimates"]["tables"][0]["rows"]
    return Measurement(
        name=f"{name}, in {graph['precision']}",
        source="estimate",
        ms=row["ours"]["ms"],
        unpriced_ops=row["ours"]["unpriced_ops"],
        snr_db={"emulator": min(c["snr_db"] for c in build["checks"] if c["on"] == "emulator")},
    )


def run(models: list[Path], frames: int, budget: float) -> Outcome:
    rows, met = [], {}
    with TemporaryDirectory() as folder:
        sources = {"0.1.0": check_out(REVISION, Path(folder)), "this checkout": ROOT}
        for model in models:
            earlier, ours = (
                built(*one, model.absolute(), frames, budget) for one in sources.items()
            )
            rows.append(Row(workload=model.name, ours=ours, alternatives=[earlier], check="passed"))
            gain = ratio(earlier.ms, ours.ms)
            met[f"{model.name} is no slower than with 0.1.0: {gain:.2f}× its speed"] = gain >= 1
    return Results([Table(f"{frames} frames", rows)], compiler_setup(DEFAULT_CHIP)), met
