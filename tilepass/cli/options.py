"""The flags that several verbs share, and how the text of each is read."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Literal, NamedTuple, NewType

from tilepass.chips import DEFAULT_CHIP
from tilepass.recipes import Flag, Sizes
from tilepass.support import limits
from tilepass.support.errors import BadInput

REQUIRED = ...  # As a default. An argument is required unless its usage is in brackets.
Model = NewType("Model", Path)
Package = NewType("Package", Path)
Shape = NewType("Shape", str)
Precision = Literal["fp16", "int16"]


class Words(NamedTuple):
    """Only words that follow -- are ever run."""

    words: list[str]
    follow_dashes: bool


MODEL = Flag("model", "MODEL", Model, "An ONNX file.")
OUTPUT = Flag("output", "--output -o", Path, "The file to write.")
JSON = Flag("json", "--json", bool, "Print one JSON document, and nothing else.")
INPUTS = Flag("inputs", "--inputs FEEDS.npz", Path, "An array for each input.")
SHAPE = Flag("shapes", "--shape NAME=1,512,128", list[Shape], "An input's shape. Repeat for more.")
CHIP = Flag(
    "chip",
    "--chip NAME",
    str,
    "A chip, such as sm8650 or '8 Elite'. See docs/hexagon.md.",
    DEFAULT_CHIP.name,
)
BORDERS = (
    Flag("start", "--from VALUE", list[str], "Where the NPU's piece begins. Repeat for more."),
    Flag("end", "--to VALUE", list[str], "Where the NPU's piece ends. Repeat for more."),
)
SEARCH = (
    Flag("budget", "--budget SECONDS", float, "Time for the search.", limits.TUNE_SECONDS),
    Flag("emulate", "--no-emulator", bool, "Check on the CPU only. The report says so."),
)
DEVICE = (
    Flag("device", "--device NAME", str, "A device of AI Hub, instead of the chip's own."),
    Flag("qairt_version", "--qairt-version VERSION", str, "The QAIRT of its jobs, such as 2.51."),
    Flag("fresh", "--fresh", bool, "Measure again, not pick up earlier work."),
)


def min_snr(help: str, default: float | None = None) -> Flag:
    return Flag("min_snr", "--min-snr DB", float, help, default)


def timeout(default: float, help: str = "How long to wait for each result.") -> Flag:
    return Flag("timeout", "--timeout SECONDS", float, help, default)


def needed(flag: Flag, **changes: str) -> Flag:
    return replace(flag, default=REQUIRED, **changes)


EVERY_BUILD = (
    needed(OUTPUT, usage="--output -o PACKAGE", help="The folder, or NAME.onnx for a drop-in."),
    Flag(
        "chips",
        "--chip NAME",
        list[str],
        "sm8550 by default. Repeat it for more. 'none' builds for the CPU, with no compiler.",
    ),
    Flag("precision", "--precision", Precision, "By default the fastest that keeps --min-snr."),
    min_snr("What the outputs must keep in the emulator. By default 40, or a voice's spectrum."),
    Flag("sizes", "--sizes 64,96", Sizes, "Frames in each graph. The largest is the window."),
    *SEARCH,
    Flag("tile", "--tile N", int, "Only tile, N channels at a time: no search, same bits."),
    Flag("like", "--like PACKAGE", Path, "Take that package's schedules, and search nothing."),
    Flag("fresh", "--fresh", bool, "Take nothing from the cache, and emulate every graph here."),
)


def parse_shapes(texts: list[str] | None) -> dict[str, tuple[int, ...]]:
    shapes: dict[str, tuple[int, ...]] = {}
    for text in texts or ():
        name, _, dims = text.rpartition("=")
        shape = _numbers(dims.strip("[]() "), "[,x]") if dims else ()
        if not name or shape is None:
            raise BadInput(
                f"Cannot read --shape {text!r}. Write NAME=1,512,128, with sizes of 1 or more."
            )
        if shapes.setdefault(name, shape) != shape:
            raise BadInput(f"--shape gives {name!r} two shapes. Keep one.")
    return shapes


def parse_sizes(flag: str, text: str | None) -> tuple[int, ...]:
    sizes = () if text is None else _numbers(text, ",")
    if sizes is None:
        raise BadInput(f"Cannot read {flag} {text!r}. Write 64,96, with sizes of 1 or more.")
    return sizes


def _numbers(text: str, separator: str) -> tuple[int, ...] | None:
    """The positive whole numbers in ``text``, or None if it holds anything else."""
    parts = [part.strip() for part in re.split(separator, text)]
    valid = all(re.fullmatch(r"0*[1-9][0-9]{0,11}", part) for part in parts)
    return tuple(map(int, parts)) if valid else None
