"""The verbs that make and run a package: build and run."""

import functools
import inspect
from collections.abc import Callable, Sequence
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Context, Option

from tilepass.cli import options, paths
from tilepass.cli.output import present, progress
from tilepass.support import limits
from tilepass.support.errors import BadInput


class Precision(StrEnum):
    fp16 = "fp16"
    int16 = "int16"


class Place(StrEnum):
    cpu = "cpu"
    emulator = "emulator"
    npu = "npu"


Package = Annotated[
    Path,
    Argument(
        metavar="PACKAGE", help="A folder or a drop-in that build wrote.", callback=paths.a_package
    ),
]
Destination = Annotated[
    Path,
    Option(
        "--output", "-o", metavar="PACKAGE", help="The folder to write, or NAME.onnx for a drop-in."
    ),
]
Chips = Annotated[
    list[str] | None,
    Option(
        "--chip",
        metavar="NAME",
        help="sm8550 by default. Repeat it for more. 'none' builds for the CPU, with no compiler.",
    ),
]
OneChip = Annotated[
    str | None, Option("--chip", metavar="NAME", help="One of the package's. By default its first.")
]
PrecisionFlag = Annotated[
    Precision | None, Option("--precision", help="By default the fastest that keeps --min-snr.")
]
MinSnr = Annotated[
    float | None,
    Option(
        "--min-snr",
        metavar="DB",
        help="What the outputs must keep in the emulator. By default 40, or a voice's spectrum.",
    ),
]
Sizes = Annotated[
    str | None,
    Option("--sizes", metavar="64,96", help="Frames in each graph. The largest is the window."),
]
Budget = Annotated[float, Option("--budget", metavar="SECONDS", help="Time for the search.")]
NoEmulator = Annotated[
    bool, Option("--no-emulator", help="Check on the CPU only. The report says so.")
]
Tile = Annotated[
    int | None,
    Option("--tile", metavar="N", help="Only tile, N channels at a time: no search, same bits."),
]
Like = Annotated[
    Path | None,
    Option("--like", metavar="PACKAGE", help="Take that package's schedules, and search nothing."),
]
Fresh = Annotated[
    bool, Option("--fresh", help="Take nothing from the cache, and emulate every graph here.")
]
Verb = Callable[..., None]
On = Annotated[Place, Option("--on", help="Where the NPU's graphs run. There is no fallback.")]


def build_arguments(
    chip: Chips = None,
    precision: PrecisionFlag = None,
    min_snr: MinSnr = None,
    sizes: Sizes = None,
    budget: Budget = limits.TUNE_SECONDS,
    no_emulator: NoEmulator = False,
    tile: Tile = None,
    like: Like = None,
    fresh: Fresh = False,
) -> dict[str, Any]:
    """The flags that every build shares, as the keywords of ``build``."""
    optional = {"tile": tile, "like": like, "fresh": fresh or None}
    return {
        "chips": chip or (),
        "precision": precision and precision.value,
        "min_snr": min_snr,
        "sizes": frames("--sizes", sizes),
        "budget": budget,
        "emulate": not no_emulator,
        **{name: value for name, value in optional.items() if value is not None},
    }


def frames(flag: str, text: str | None) -> Sequence[int]:
    sizes = () if text is None else options.sizes(text)
    if sizes is None:
        raise BadInput(f"Cannot read {flag} {text!r}. Write 64,96, with sizes of 1 or more.")
    return sizes


def with_parameters(verb: Verb, parameters: list[inspect.Parameter]) -> Verb:
    """Typer reads a command's flags from its signature and its annotations."""
    vars(verb)["__signature__"] = inspect.Signature(parameters)
    verb.__annotations__ = {one.name: one.annotation for one in parameters}
    return verb


def with_build_flags() -> Callable[[Verb], Verb]:
    """Give a verb the flags of ``build_arguments``. It gets their result as ``arguments``."""
    flags = inspect.signature(build_arguments).parameters

    def decorate(verb: Verb) -> Verb:
        @functools.wraps(verb)
        def command(**given: Any) -> None:
            shared = {name: given.pop(name) for name in flags}
            verb(arguments=build_arguments(**shared), **given)

        parameters: list[inspect.Parameter] = []
        for own in inspect.signature(verb).parameters.values():
            for one in flags.values() if own.name == "arguments" else [own]:
                parameters.append(one.replace(kind=one.KEYWORD_ONLY))
        return with_parameters(command, parameters)

    return decorate


@with_build_flags()
def build(
    context: Context,
    words: Annotated[
        list[str],
        Argument(
            metavar="MODEL | -- COMMAND...",
            help="An ONNX file, or a command that runs models in Python. It is run several times.",
        ),
    ],
    output: Destination,
    arguments: dict[str, Any],
    inputs: Annotated[
        Path | None,
        Option(
            metavar="FEEDS",
            help="Real inputs: an .npz file, or a folder of them. Without, one is made up.",
        ),
    ] = None,
    start: Annotated[
        list[str] | None, Option("--from", metavar="VALUE", help="Where the NPU's piece begins.")
    ] = None,
    end: Annotated[
        list[str] | None, Option("--to", metavar="VALUE", help="Where the NPU's piece ends.")
    ] = None,
    shape: Annotated[
        list[str] | None,
        Option(
            metavar="NAME=1,3,128,128", help="Pins an input's open dimensions. Repeat for more."
        ),
    ] = None,
    timeout: Annotated[
        float, Option(metavar="SECONDS", help="How long one run of COMMAND may take.")
    ] = limits.SCRIPT_SECONDS,
    json: options.Json = False,
) -> None:
    """Turn an exported model, or a script's models, into what an app loads."""
    from tilepass.build.build import build as build_package
    from tilepass.build.request import Stretch
    from tilepass.build.script.build import build_script

    # Only what follows -- is ever run.
    if words == context.obj and not words[0].lower().endswith(".onnx"):
        if inputs or start or end or shape:
            raise BadInput("--inputs, --from, --to and --shape are for one model. Leave them out.")
        with progress():
            built = build_script(words, output, timeout=timeout, **arguments)
        return present(built, json)
    if len(words) > 1 or words[0].endswith(".py"):
        raise BadInput("build takes one ONNX file, or else a command after --: -- python speak.py")
    model = paths.a_model(context, Path(words[0]))
    if shape:
        arguments["shapes"] = options.parse_shapes(shape)
    stretch = Stretch(start=start or (), end=end or ())
    with progress():
        outcome = build_package(model, inputs, output, stretches=[stretch], **arguments)
    return present(outcome, json)


def run(
    package: Package,
    inputs: Annotated[Path, Option(metavar="FEEDS.npz", help="An array for each input.")],
    output: Annotated[
        Path, Option("--output", "-o", metavar="OUT.npz", help="Gets an array for each output.")
    ],
    on: On = Place.cpu,
    chip: OneChip = None,
    seed: Annotated[
        int | None, Option(metavar="N", help="Draw the same random numbers at each run.")
    ] = None,
    json: options.Json = False,
) -> None:
    """Run a package on the CPU, in the emulator, or on this computer's NPU."""
    from tilepass.build.running import run as run_package

    with progress():
        ran = run_package(package, inputs, output=output, on=on.value, chip=chip, seed=seed)
    present(ran.summary, json)
