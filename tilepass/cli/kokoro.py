"""``tilepass kokoro``."""

from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Option, Typer

from tilepass.cli import options, packages
from tilepass.cli.output import present, progress
from tilepass.kokoro import defaults
from tilepass.support.errors import BadInput

app = Typer(no_args_is_help=True, rich_markup_mode=None, help="Build or export Kokoro-82M.")

Local = Annotated[Path | None, Option(metavar="FILE", help="A local copy of Kokoro's model.onnx.")]


@app.command()
@packages.with_build_flags(min_snr=defaults.MIN_BUILD_SNR_DB)
def build(
    output: packages.Destination,
    arguments: dict[str, Any],
    voice: Annotated[
        list[str] | None,
        Option(metavar="NAME|FILE", help="A voice to carry: af_heart by default. Repeat for more."),
    ] = None,
    model: Local = None,
    json: options.Json = False,
) -> None:
    """Make a checked package that speaks, with the decoder and the generator on the NPU."""
    from tilepass.kokoro.recipe import build

    with progress():
        outcome = build(output, voices=voice or (), model=model, **arguments)
    present(outcome, json)


@app.command()
def export(
    output: Annotated[
        Path, Option("--output", "-o", metavar="DIR", help="The folder to write into.")
    ] = Path("models"),
    buckets: Annotated[
        str | None, Option(metavar="64,96,128,160", help="Bucket sizes, in frames.")
    ] = None,
    tuned: Annotated[
        bool, Option("--tuned", help="Use the stored plans. They change bits; fp16 keeps 100 dB.")
    ] = False,
    model: Local = None,
    json: options.Json = False,
    precision: Annotated[
        Literal["fp16", "int16"], Option(help="With --tuned: int16 is faster, and less accurate.")
    ] = "fp16",
) -> None:
    """Cut Kokoro into front, source, generator and tail, and make static buckets."""
    from tilepass.kokoro.export import export

    sizes = () if buckets is None else options.sizes(buckets)
    if sizes is None:
        raise BadInput(f"Cannot read --buckets {buckets!r}. Write sizes of 1 or more, as in 64,96.")
    with progress():
        result = export(output, buckets=sizes, tuned=tuned, precision=precision, model=model)
    present(result, json)
