"""The verbs that speak through a package: speak and eval."""

import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from tilepass.cli import options, packages
from tilepass.cli.output import present, progress
from tilepass.speech import defaults
from tilepass.support import limits
from tilepass.support.errors import BadInput, CheckFailed
from tilepass.support.files import read_bytes
from tilepass.support.text import decode

Voice = Annotated[
    str | None,
    Option(metavar="NAME|FILE", help="A Kokoro voice or a Piper speaker. By default the first."),
]
Speed = Annotated[float, Option(help="The rate of speech.")]


def speak(
    package: packages.Package,
    output: Annotated[
        str, Option("--output", "-o", metavar="OUT.wav", help="The file to write; - is stdout.")
    ],
    text: Annotated[str | None, Argument(help="What to say. Needs the speech extra.")] = None,
    file: Annotated[
        Path | None, Option(metavar="TEXT.txt", help="Read the text from a file; - is stdin.")
    ] = None,
    phonemes: Annotated[str | None, Option(help="The model's symbols, instead of text.")] = None,
    voice: Voice = None,
    speed: Speed = 1.0,
    noise: Annotated[
        float, Option(help="Scales a Piper voice's randomness. At 0, every run is the same.")
    ] = 1.0,
    on: packages.On = packages.Place.cpu,
    chip: packages.OneChip = None,
    json: options.Json = False,
) -> None:
    """Speak through a Kokoro or Piper package, into a WAV."""
    from tilepass.speech.audio import check_output
    from tilepass.speech.speak import speak

    if file is not None:
        if text is not None:
            raise BadInput("Give either a text or --file.")
        check_output(output, [file])
        text = decode(sys.stdin.buffer.read() if str(file) == "-" else read_bytes(file), str(file))
    with progress():
        summary = speak(
            package,
            text,
            output=output,
            phonemes=phonemes,
            voice=voice,
            speed=speed,
            noise=noise,
            on=on.value,
            chip=chip,
        )
    with redirect_stdout(sys.stderr if output == defaults.STDOUT else sys.stdout):
        present(summary, json)


def evaluate(
    package: packages.Package,
    corpus: Annotated[
        Path | None, Argument(help="Plain lines, CSV, TSV or JSON Lines. Built in by default.")
    ] = None,
    output: Annotated[
        Path, Option("--output", "-o", metavar="DIR", help="The folder to write into.")
    ] = Path("eval"),
    voice: Voice = None,
    speed: Speed = 1.0,
    on: Annotated[defaults.EvalPlace, Option(help="Where the NPU's time comes from.")] = "cpu",
    chip: packages.OneChip = None,
    threads: Annotated[int, Option(help="For what runs on the CPU.")] = 1,
    repeats: Annotated[int, Option(help="Warm runs of each phrase.")] = defaults.REPEATS,
    min_snr: Annotated[
        float | None,
        Option(
            metavar="DB",
            help="Exit 1 below this. 60 on the CPU; off it, build's gate.",
        ),
    ] = None,
    device: options.Device = None,
    qairt_version: options.QairtVersion = None,
    timeout: Annotated[
        float, Option(metavar="SECONDS", help="For AI Hub, and each compile.")
    ] = limits.HUB_SECONDS,
    fresh: options.Fresh = False,
    model: Annotated[
        Path | None, Option(metavar="FILE", help="A local copy of the stock model.")
    ] = None,
    keep_stock: Annotated[
        bool, Option("--keep-stock", help="Write the stock model's audio too, into DIR/stock.")
    ] = False,
    speed_up: Annotated[
        float, Option(help="For a projection: the gain on the tileable share.")
    ] = defaults.SPEED_UP,
    share: Annotated[
        float, Option(help="For a projection: the share of the time that is tileable.")
    ] = 1.0,
    json: options.Json = False,
) -> None:
    """Run a corpus through a package: real-time factor, first audio, SNR, and WAVs."""
    from tilepass.speech.evaluate import evaluate

    with progress():
        result = evaluate(
            package,
            corpus,
            folder=output,
            voice=voice,
            speed=speed,
            on=on,
            chip=chip,
            threads=threads,
            repeats=repeats,
            min_snr=min_snr,
            device=device,
            qairt_version=qairt_version,
            timeout=timeout,
            fresh=fresh,
            model=model,
            keep_stock=keep_stock,
            speed_up=speed_up,
            share=share,
        )
    present(result, json)
    if result.failures:
        raise CheckFailed(result.failures[0])
