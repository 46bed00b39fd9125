"""The recipes. A family of models is one entry here, from which its commands are made.

Their code is named, and imported only when it runs.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, NewType

from tilepass.support.limits import MIN_PACKAGE_SNR_DB

Sizes = NewType("Sizes", str)  # Typed as 64,96, and passed on as numbers.


@dataclass(frozen=True)
class Flag:
    """One keyword of a command's function. ``usage`` is as in "--model FILE", or "VOICE"."""

    keyword: str
    usage: str
    kind: Any
    help: str
    default: Any = None


@dataclass(frozen=True)
class Command:
    """``function`` returns a document. If it is named build, it gets every build's flags too."""

    function: str
    help: str
    flags: tuple[Flag, ...]


@dataclass(frozen=True)
class Recipe:
    """``module`` lets its packages speak: see ``tilepass.speech.recipes.RecipeModule``.

    Each of their NPU steps must keep ``min_snr`` dB, unless the user asks otherwise.
    """

    module: str
    help: str
    commands: tuple[Command, ...]
    min_snr: float = MIN_PACKAGE_SNR_DB


_LOCAL = Flag("model", "--model FILE", Path, "A local copy of Kokoro's model.onnx.")
_KOKORO_BUILD = Command(
    "tilepass.kokoro.recipe:build",
    "Make a checked package that speaks, with the decoder and the generator on the NPU.",
    (
        Flag(
            "voices",
            "--voice NAME|FILE",
            list[str],
            "A voice to carry: af_heart by default. Repeat for more.",
        ),
        _LOCAL,
    ),
)
_KOKORO_EXPORT = Command(
    "tilepass.kokoro.export:export",
    "Cut Kokoro into front, source, generator and tail, and make static buckets.",
    (
        Flag("folder", "--output -o DIR", Path, "The folder to write into.", Path("models")),
        Flag("buckets", "--buckets 64,96,128,160", Sizes, "Bucket sizes, in frames."),
        Flag("tuned", "--tuned", bool, "Use the stored plans. They change bits.", False),
        _LOCAL,
        Flag(
            "precision",
            "--precision",
            Literal["fp16", "int16"],
            "With --tuned: fp16 keeps 100 dB; int16 is faster, and less accurate.",
            "fp16",
        ),
    ),
)
_PIPER_BUILD = Command(
    "tilepass.piper.recipe:build",
    "Turn a Piper voice into a checked package that speaks.",
    (
        Flag(
            "voice",
            "VOICE",
            str,
            "A name such as en_US-ljspeech-medium, or an .onnx beside its .json.",
        ),
    ),
)
RECIPES = {
    "piper": Recipe("tilepass.piper.recipe", "Build a package of a Piper voice.", (_PIPER_BUILD,)),
    "kokoro": Recipe(
        "tilepass.kokoro.recipe",
        "Build or export Kokoro-82M.",
        (_KOKORO_BUILD, _KOKORO_EXPORT),
        min_snr=35.0,
    ),
}
