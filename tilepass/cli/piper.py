"""``tilepass piper``."""

from typing import Annotated

from typer import Argument, Typer

from tilepass.cli import options, packages
from tilepass.cli.output import present, progress
from tilepass.support import limits

app = Typer(no_args_is_help=True, rich_markup_mode=None, help="Build a package of a Piper voice.")


@app.command()
def build(
    voice: Annotated[
        str, Argument(help="A name such as en_US-ljspeech-medium, or an .onnx beside its .json.")
    ],
    output: packages.Destination,
    chip: packages.Chips = None,
    precision: packages.PrecisionFlag = None,
    min_snr: packages.MinSnr = 40.0,
    sizes: packages.Sizes = None,
    budget: packages.Budget = limits.TUNE_SECONDS,
    no_emulator: packages.NoEmulator = False,
    json: options.Json = False,
) -> None:
    """Turn a Piper voice into a checked package that speaks."""
    from tilepass.piper.recipe import build

    arguments = packages.build_arguments(chip, precision, min_snr, sizes, budget, no_emulator)
    with progress():
        outcome = build(voice, output, **arguments)
    present(outcome, json)
