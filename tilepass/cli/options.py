"""Arguments that several verbs share."""

import re
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from tilepass.cli import paths
from tilepass.support.errors import BadInput

Model = Annotated[Path, Argument(metavar="MODEL", help="An ONNX file.", callback=paths.a_model)]
Models = Annotated[
    list[Path],
    Argument(
        metavar="MODEL...",
        help="ONNX files. The last is graded against the others.",
        callback=paths.some_models,
    ),
]
Output = Annotated[Path | None, Option("--output", "-o", help="The file to write.")]
Json = Annotated[bool, Option("--json", help="Print one JSON document, and nothing else.")]
Tile = Annotated[
    int | None, Option(metavar="N", help="Channels in a tile. 16 if nothing is asked.")
]
Fold = Annotated[bool, Option("--fold", help="Run chains on a [N,C,rows,T/rows] view.")]
Rows = Annotated[
    int | None, Option(metavar="N", help="Fold to this many rows. 1 gives plain tiles.")
]
Shape = Annotated[
    list[str] | None, Option(metavar="NAME=1,512,128", help="An input's shape. Repeat it for more.")
]
Inputs = Annotated[Path | None, Option(metavar="FEEDS.npz", help="An array for each input.")]
Timeout = Annotated[float, Option(metavar="SECONDS", help="How long to wait for each result.")]
Chip = Annotated[
    str, Option(metavar="NAME", help="A chip, such as sm8650 or '8 Elite'. See docs/hexagon.md.")
]
Device = Annotated[
    str | None, Option(metavar="NAME", help="A device of AI Hub, instead of the chip's own.")
]
QairtVersion = Annotated[
    str | None, Option(metavar="VERSION", help="The QAIRT of AI Hub's jobs, such as 2.51.")
]
Profile = Annotated[bool, Option("--profile", help="Upload to AI Hub, and time it on a device.")]
Fresh = Annotated[bool, Option("--fresh", help="Measure again, not pick up earlier work.")]
DryRun = Annotated[
    bool, Option("--dry-run", help="Show what would be uploaded, and upload nothing.")
]
FailBelow = Annotated[
    float | None,
    Option(metavar="RATIO", help="Exit 1 unless the device shows at least this speed-up."),
]


def parse_shapes(texts: list[str] | None) -> dict[str, tuple[int, ...]]:
    shapes: dict[str, tuple[int, ...]] = {}
    for text in texts or ():
        name, _, dims = text.rpartition("=")
        shape = sizes(dims.strip("[]() "), "[,x]") if dims else ()
        if not name or shape is None:
            raise BadInput(
                f"Cannot read --shape {text!r}. Write NAME=1,512,128, with sizes of 1 or more."
            )
        if shapes.setdefault(name, shape) != shape:
            raise BadInput(f"--shape gives {name!r} two shapes. Keep one.")
    return shapes


def sizes(text: str, separator: str = ",") -> tuple[int, ...] | None:
    """The positive whole numbers in ``text``, or None if it holds anything else."""
    parts = [part.strip() for part in re.split(separator, text)]
    valid = all(re.fullmatch(r"0*[1-9][0-9]{0,11}", part) for part in parts)
    return tuple(map(int, parts)) if valid else None
