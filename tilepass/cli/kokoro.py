"""``tilepass kokoro``."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option, Typer

from tilepass.cli import options, packages
from tilepass.cli.output import present, progress
from tilepass.kokoro import defaults
from tilepass.support.errors import BadInput, CheckFailed
from tilepass.support.limits import MIN_EMULATED_SNR_DB, TUNE_SECONDS
from tilepass.targets.hub.account import DEFAULT_DEVICE

app = Typer(
    no_args_is_help=True, rich_markup_mode=None, help="Build, export and evaluate Kokoro-82M."
)

Folder = Annotated[Path, Option("--output", "-o", metavar="DIR", help="The folder to write into.")]
Buckets = Annotated[str | None, Option(metavar="64,96,128,160", help="Bucket sizes, in frames.")]
Tuned = Annotated[
    bool, Option("--tuned", help="Use the stored plans. They change bits; fp16 keeps 100 dB.")
]
StoredPrecision = Annotated[
    Literal["fp16", "int16"], Option(help="With --tuned: int16 is faster, and less accurate.")
]
Local = Annotated[Path | None, Option(metavar="FILE", help="A local copy of Kokoro's model.onnx.")]
Voice = Annotated[str, Option(metavar="NAME|FILE", help="From TILEPASS_VOICES, the hub or a file.")]
Speed = Annotated[float, Option(help="The rate of speech.")]
MinSnr = Annotated[float, Option(metavar="DB", help="Exit 1 if the fp16 waveform is below this.")]
SpeedUp = Annotated[float, Option(help="For a projection: the gain on the tileable share.")]
Share = Annotated[float, Option(help="For a projection: the share of the time that is tileable.")]


def _buckets(text: str | None, default: tuple[int, ...]) -> tuple[int, ...]:
    sizes = default if text is None else options.sizes(text)
    if sizes is None:
        raise BadInput(f"Cannot read --buckets {text!r}. Write sizes of 1 or more, as in 64,96.")
    return sizes


@app.command()
def build(
    output: packages.Destination,
    voice: Annotated[
        list[str] | None,
        Option(metavar="NAME|FILE", help="A voice to carry: af_heart by default. Repeat for more."),
    ] = None,
    chip: packages.Chips = None,
    precision: packages.PrecisionFlag = None,
    min_snr: packages.MinSnr = defaults.MIN_BUILD_SNR_DB,
    sizes: packages.Sizes = None,
    budget: packages.Budget = TUNE_SECONDS,
    no_emulator: packages.NoEmulator = False,
    model: Local = None,
    json: options.Json = False,
) -> None:
    """Make a checked package that speaks, with the decoder and the generator on the NPU."""
    from tilepass.kokoro.recipe import build

    arguments = packages.build_arguments(chip, precision, min_snr, sizes, budget, no_emulator)
    with progress():
        outcome = build(output, voices=voice or (), model=model, **arguments)
    present(outcome, json)


@app.command()
def export(
    output: Folder = Path("models"),
    buckets: Buckets = None,
    tuned: Tuned = False,
    model: Local = None,
    json: options.Json = False,
    precision: StoredPrecision = "fp16",
) -> None:
    """Cut Kokoro into front, source, generator and tail, and make static buckets."""
    from tilepass.kokoro.export import export

    with progress():
        result = export(
            output, buckets=_buckets(buckets, ()), tuned=tuned, precision=precision, model=model
        )
    present(result, json)


@app.command()
def speak(
    output: Annotated[Path, Option("--output", "-o", metavar="OUT.wav", help="The file to write.")],
    text: Annotated[str | None, Argument(help="English text. Needs the speech extra.")] = None,
    phonemes: Annotated[str | None, Option(help="Kokoro's symbols, instead of text.")] = None,
    voice: Voice = defaults.VOICE,
    speed: Speed = 1.0,
    tile: options.Tile = None,
    tuned: Tuned = False,
    on: Annotated[Literal["cpu", "emulator"], Option(help="Where the generator runs.")] = "cpu",
    min_snr: MinSnr = MIN_EMULATED_SNR_DB,
    buckets: Buckets = None,
    model: Local = None,
    json: options.Json = False,
    precision: StoredPrecision = "fp16",
) -> None:
    """Speak through a rewritten generator, into a 24 kHz WAV."""
    from tilepass.kokoro.speak import speak

    with progress():
        summary = speak(
            text,
            phonemes=phonemes,
            output=output,
            voice=voice,
            speed=speed,
            tile=tile,
            tuned=tuned,
            precision=precision,
            on=on,
            buckets=_buckets(buckets, defaults.BUCKETS),
            model=model,
        ).summary
    present(summary, json)
    if summary.snr_db is not None and not summary.snr_db >= min_snr:
        raise CheckFailed(
            f"The waveform is below {min_snr:g} dB. Locate the loss with tilepass emulate."
        )


@app.command("eval")
def evaluate(
    corpus: Annotated[
        Path | None, Argument(help="Plain lines, CSV, TSV or JSON Lines. Built in by default.")
    ] = None,
    output: Folder = Path("eval"),
    voice: Voice = defaults.VOICE,
    speed: Speed = 1.0,
    tile: options.Tile = None,
    tuned: Tuned = False,
    on: Annotated[defaults.Target, Option(help="Where the generator's time comes from.")] = "cpu",
    buckets: Buckets = None,
    repeats: Annotated[
        int, Option(help="Warm runs of whatever is timed on the CPU.")
    ] = defaults.REPEATS,
    min_snr: MinSnr = MIN_EMULATED_SNR_DB,
    device: options.Device = DEFAULT_DEVICE,
    timeout: Annotated[
        float | None, Option(metavar="SECONDS", help="For each compile, or for AI Hub.")
    ] = None,
    fresh: options.Fresh = False,
    speed_up: SpeedUp = defaults.PUBLISHED_SPEED_UP,
    share: Share = 1.0,
    model: Local = None,
    json: options.Json = False,
    qairt_version: options.QairtVersion = None,
    precision: StoredPrecision = "fp16",
) -> None:
    """Run a corpus: exactness, SNR, real-time factor and a WAV for each phrase."""
    from tilepass.kokoro.evaluate import evaluate

    with progress():
        result = evaluate(
            corpus,
            folder=output,
            voice=voice,
            speed=speed,
            tile=tile,
            tuned=tuned,
            precision=precision,
            on=on,
            buckets=_buckets(buckets, defaults.BUCKETS),
            repeats=repeats,
            min_snr=min_snr,
            device=device,
            timeout=timeout,
            fresh=fresh,
            speed_up=speed_up,
            share=share,
            qairt_version=qairt_version,
            model=model,
        )
    present(result, json)
    if result.failures:
        raise CheckFailed(result.failures[0])


@app.command()
def project(
    ms_per_frame: Annotated[
        list[float] | None, Option(metavar="MS", help="A measured time. Repeat it for more.")
    ] = None,
    mean_rtf: Annotated[float | None, Option(metavar="RTF", help="A measured corpus mean.")] = None,
    speed_up: SpeedUp = defaults.PUBLISHED_SPEED_UP,
    share: Share = 1.0,
    json: options.Json = False,
) -> None:
    """Project RTF from measured figures: the published ones, unless others are given."""
    from tilepass.kokoro.projection import project

    named = {f"{ms:g} ms per frame": ms for ms in ms_per_frame or ()}
    present(project(named, mean_rtf, speed_up, share), json)
