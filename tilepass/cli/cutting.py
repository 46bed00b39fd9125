"""The verbs that bring an export to the NPU's form: cut and bucket."""

from pathlib import Path
from typing import Annotated

from typer import Option

import tilepass
from tilepass.cli import options, paths
from tilepass.cli.output import present, progress
from tilepass.support.limits import MIN_BUCKET_SNR_DB


def cut(
    model: options.Model,
    output: Annotated[
        Path | None,
        Option("--output", "-o", metavar="DIR", help="For before.onnx, npu.onnx and after.onnx."),
    ] = None,
    start: Annotated[
        list[str] | None,
        Option("--from", metavar="VALUE", help="Where the NPU's piece begins. Repeat it for more."),
    ] = None,
    end: Annotated[
        list[str] | None,
        Option("--to", metavar="VALUE", help="Where the NPU's piece ends. Repeat it for more."),
    ] = None,
    inputs: options.Inputs = None,
    json: options.Json = False,
) -> None:
    """Split a whole model into the piece for the NPU and what the host runs round it."""
    folder = output or model.parent / f"{model.stem}.pieces"
    with progress():
        done = tilepass.cut(model, start=start or (), end=end or (), inputs=inputs, output=folder)
    present(done.summary, json)


def bucket(
    model: options.Model,
    size: Annotated[int, Option(metavar="N", help="The longest input that it takes.")],
    dim: Annotated[
        str | None, Option(metavar="NAME", help="Which dimension is time, if several could be.")
    ] = None,
    shape: options.Shape = None,
    inputs: options.Inputs = None,
    output: options.Output = None,
    min_snr: Annotated[
        float, Option(metavar="DB", help="What it must keep of the original, on the CPU.")
    ] = MIN_BUCKET_SNR_DB,
    json: options.Json = False,
) -> None:
    """Make a model static, masked and repaired, for every length up to a size."""
    shapes = options.parse_shapes(shape)
    output = output or paths.beside(model, f"c{size}")
    with progress():
        done = tilepass.make_bucket(
            model, size, dim=dim, shapes=shapes, inputs=inputs, min_snr=min_snr, output=output
        )
    present(done.summary, json)
