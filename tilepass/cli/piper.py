"""``tilepass piper``."""

from typing import Annotated, Any

from typer import Argument, Typer

from tilepass.cli import options, packages
from tilepass.cli.output import present, progress

app = Typer(no_args_is_help=True, rich_markup_mode=None, help="Build a package of a Piper voice.")


@app.command()
@packages.with_build_flags()
def build(
    voice: Annotated[
        str, Argument(help="A name such as en_US-ljspeech-medium, or an .onnx beside its .json.")
    ],
    output: packages.Destination,
    arguments: dict[str, Any],
    json: options.Json = False,
) -> None:
    """Turn a Piper voice into a checked package that speaks."""
    from tilepass.piper.recipe import build

    with progress():
        outcome = build(voice, output, **arguments)
    present(outcome, json)
