"""The verbs that make and use a package: build, run, speak and eval."""

import sys
from contextlib import redirect_stdout
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

from tilepass.cli import options, paths
from tilepass.cli.commands import shown, verb
from tilepass.cli.options import INPUTS, OUTPUT, SHAPE, needed
from tilepass.cli.output import present, progress
from tilepass.recipes import Flag
from tilepass.speech import defaults
from tilepass.support import limits
from tilepass.support.errors import BadInput, CheckFailed
from tilepass.support.files import read_bytes
from tilepass.support.text import decode

_Place = Literal["cpu", "emulator", "npu"]
_PACKAGE = Flag("package", "PACKAGE", options.Package, "A folder or a drop-in that build wrote.")
_ON = Flag("on", "--on", _Place, "Where the NPU's graphs run. There is no fallback.", "cpu")
_CHIP = Flag("chip", "--chip NAME", str, "One of the package's. By default its first.")
_VOICE = (
    Flag("voice", "--voice NAME|FILE", str, "A Kokoro voice or a Piper speaker; else the first."),
    Flag("speed", "--speed", float, "The rate of speech.", 1.0),
)


@verb(
    Flag(
        "typed",
        "MODEL | -- COMMAND...",
        options.Words,
        "An ONNX file, or a command that runs models in Python. It is run several times.",
    ),
    *options.EVERY_BUILD,
    Flag(
        "inputs", "--inputs FEEDS", Path, "An .npz file or a folder of them; else one is made up."
    ),
    *options.BORDERS,
    replace(SHAPE, help="Pins an input's open dimensions. Repeat for more."),
    options.timeout(limits.SCRIPT_SECONDS, "How long one run of COMMAND may take."),
)
def build(typed: options.Words, timeout: float, **given: Any) -> None:
    """Turn an exported model, or a script's models, into what an app loads."""
    from tilepass.build.request import Stretch

    words = typed.words
    if typed.follow_dashes and not words[0].lower().endswith(".onnx"):
        if given.keys() & {"inputs", "start", "end", "shapes"}:
            raise BadInput("--inputs, --from, --to and --shape are for one model. Leave them out.")
        shown("tilepass.build.script.build:build_script", command=words, timeout=timeout, **given)
        return
    if len(words) > 1 or words[0].endswith(".py"):
        raise BadInput("build takes one ONNX file, or else a command after --: -- python speak.py")
    model, inputs = paths.a_model("build", Path(words[0])), given.pop("inputs", None)
    stretch = Stretch(start=given.pop("start", ()), end=given.pop("end", ()))
    shown("tilepass.build.build:build", model=model, inputs=inputs, stretches=[stretch], **given)


@verb(
    _PACKAGE,
    needed(INPUTS),
    needed(OUTPUT, usage="--output -o OUT.npz", help="Gets an array for each output."),
    _ON,
    _CHIP,
    Flag("seed", "--seed N", int, "Draw the same random numbers at each run."),
)
def run(**given: Any) -> None:
    """Run a package on the CPU, in the emulator, or on this computer's NPU."""
    shown("tilepass.build.running:run", **given)


@verb(
    _PACKAGE,
    Flag("text", "[TEXT]", str, "What to say. Needs the speech extra."),
    needed(Flag("output", "--output -o OUT.wav", str, "The file to write; - is stdout.")),
    Flag("file", "--file TEXT.txt", Path, "Read the text from a file; - is stdin."),
    Flag("phonemes", "--phonemes", str, "The model's symbols, instead of text."),
    *_VOICE,
    Flag(
        "noise",
        "--noise",
        float,
        "Scales a Piper voice's randomness. At 0, every run is the same.",
        1.0,
    ),
    _ON,
    _CHIP,
)
def speak(output: str, json: bool, file: Path | None = None, **given: Any) -> None:
    """Speak through a Kokoro or Piper package, into a WAV."""
    from tilepass.speech.audio import check_output
    from tilepass.speech.speak import speak

    if file is not None:
        if "text" in given:
            raise BadInput("Give either a text or --file.")
        check_output(output, [file])
        data = sys.stdin.buffer.read() if str(file) == "-" else read_bytes(file)
        given["text"] = decode(data, str(file))
    with progress():
        summary = speak(output=output, **given)
    with redirect_stdout(sys.stderr if output == defaults.STDOUT else sys.stdout):
        present(summary, json)


@verb(
    _PACKAGE,
    Flag("corpus", "[CORPUS]", Path, "Plain lines, CSV, TSV or JSON Lines. Built in by default."),
    Flag("folder", "--output -o DIR", Path, "The folder to write into.", Path("eval")),
    *_VOICE,
    Flag("on", "--on", defaults.EvalPlace, "Where the NPU's time comes from.", "cpu"),
    _CHIP,
    Flag("threads", "--threads", int, "For what runs on the CPU.", 1),
    Flag("repeats", "--repeats", int, "Warm runs of each phrase.", defaults.REPEATS),
    options.min_snr("Exit 1 below this. 60 on the CPU; off it, build's gate."),
    *options.DEVICE,
    options.timeout(limits.HUB_SECONDS, "For AI Hub, and each compile."),
    Flag("model", "--model FILE", Path, "A local copy of the stock model."),
    Flag("keep_stock", "--keep-stock", bool, "Write the stock model's audio too, into DIR/stock."),
    Flag("speed_up", "--speed-up", float, "For a projection: the tiles' gain.", defaults.SPEED_UP),
    Flag("share", "--share", float, "For a projection: the tileable share of the time.", 1.0),
    name="eval",
)
def evaluate(**given: Any) -> None:
    """Run a corpus through a package: real-time factor, first audio, SNR, and WAVs."""
    if failures := shown("tilepass.speech.evaluate:evaluate", **given).failures:
        raise CheckFailed(failures[0])
