"""The ``tilepass`` command. Verbs import what is heavy only when they run."""

import sys
import traceback
from collections.abc import Sequence
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from tilepass import __version__
from tilepass.cli import packages, stages  # noqa: F401  They add their verbs.
from tilepass.cli.commands import VERBS, app_of
from tilepass.recipes import RECIPES
from tilepass.support.errors import BadInput, TilepassError
from tilepass.support.interruption import interruptible, was_interrupted
from tilepass.support.text import printable

_INTERRUPTED = 130  # What Typer turns Ctrl-C into.
_SECTIONS = {
    "Start here": ("build", *RECIPES, "run", "speak", "eval"),
    "Look closer": ("inspect", "report", "profile"),
    "One step at a time": ("cut", "bucket", "rewrite", "tune", "verify", "estimate", "emulate"),
}


class _Verbs(TyperGroup):
    """The list of verbs in --help, in sections."""

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        for title, names in _SECTIONS.items():
            rows = [(name, self.commands[name].get_short_help_str(limit=200)) for name in names]
            with formatter.section(title):
                formatter.write_dl(rows)

    def format_options(self, ctx: Any, formatter: Any) -> None:
        self.format_commands(ctx, formatter)
        with formatter.section("Options"):
            records = (option.get_help_record(ctx) for option in self.get_params(ctx))
            formatter.write_dl(list(filter(None, records)))


app = typer.Typer(
    cls=_Verbs,
    add_completion=False,
    no_args_is_help=True,
    rich_markup_mode=None,
    epilog="Exit status: 0 done; 1 a check failed; 2 bad input or usage; 3 an outside part is "
    "missing or failed.",
)
app.add_typer(VERBS)
for name, recipe in RECIPES.items():
    app.add_typer(app_of(recipe), name=name)


@app.callback(invoke_without_command=True, context_settings={"help_option_names": ["-h", "--help"]})
def about(
    version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False,
    debug: Annotated[
        bool, typer.Option("--debug", help="Show tracebacks. Works after a verb too.")
    ] = False,
) -> None:
    """Compile an ONNX speech model into a checked package for a Hexagon NPU.

    \b
      tilepass piper build en_US-ljspeech-medium -o voice
      tilepass speak voice "Good morning." -o hello.wav
      tilepass build vocoder.onnx --inputs feeds.npz -o vocoder
      tilepass build -o models -- python speak.py
    """
    if version:
        print(f"tilepass {__version__}")
        raise typer.Exit


def run(arguments: Sequence[str]) -> int:
    """The exit status of one command."""
    flags = arguments[: arguments.index("--")] if "--" in arguments else arguments
    rest = [word for word in flags if word != "--debug"] + list(arguments[len(flags) :])
    command = list(arguments[len(flags) + 1 :])
    try:
        try:
            with interruptible():
                typer.main.get_command(app).main(rest, prog_name="tilepass", obj=command)
        except SystemExit as ending:
            if ending.code == _INTERRUPTED:
                raise KeyboardInterrupt from None
            sys.stdout.flush()
            return int(ending.code or 0)
    except (Exception, KeyboardInterrupt) as error:
        if "--debug" in flags:
            traceback.print_exc()
        failure = _explained(error)
        print(f"error: {printable(str(failure))}", file=sys.stderr)
        return failure.exit_status
    return 0


def _explained(error: BaseException) -> TilepassError:
    # A library may turn the interruption into an error of its own.
    if isinstance(error, KeyboardInterrupt) or was_interrupted():
        return BadInput("Interrupted. No file is half written, and a rerun reuses finished work.")
    if isinstance(error, TilepassError):
        return error
    if isinstance(error, MemoryError):
        return BadInput("Out of memory. Use a smaller --shape, or a model with external data.")
    if isinstance(error, OSError):
        return BadInput(f"{error}. Check the paths, and the free space.")
    return BadInput(
        f"tilepass did not expect this input ({type(error).__name__}: {error}). "
        "Run again with --debug, and report the traceback."
    )
