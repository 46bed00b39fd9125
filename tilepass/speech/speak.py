"""``tilepass speak``."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from tilepass.build.running import open_runner
from tilepass.model.runtime import Array
from tilepass.runner.executors import Place
from tilepass.runner.package import MANIFEST
from tilepass.speech.audio import check_output, write_wav
from tilepass.speech.recipes import recipe_of
from tilepass.speech.speaker import Speaker
from tilepass.support.documents import Document
from tilepass.support.files import StrPath
from tilepass.support.progress import track


@dataclass
class SpokenPart:
    """One run of the model, or a pause. ``sizes`` are those of the NPU graphs that it took."""

    phonemes: str
    samples: int = 0
    sizes: list[int] = field(default_factory=list)


@dataclass(frozen=True, kw_only=True)
class PackageSpeech(Document):
    """What was spoken. ``float_windows`` ran on the host, outside the NPU's range or sizes."""

    FORMAT = "tilepass.package-speech"

    package: str
    output: str
    on: Place
    voice: str
    sample_rate: int
    seconds: float
    parts: list[SpokenPart]
    float_windows: int = 0


def open_speaker(
    package: StrPath,
    *,
    voice: StrPath | None = None,
    speed: float = 1.0,
    noise: float = 1.0,
    on: Place = "cpu",
    chip: str | None = None,
) -> Speaker:
    """For a program that plays the audio as it comes: ``s.chunks(s.front.read(text))``."""
    runner = open_runner(package, on, chip)
    name = None if voice is None else str(voice)
    return Speaker(runner, recipe_of(runner.package, package).front_end(runner, name, speed, noise))


def speak(
    package: StrPath,
    text: str | None = None,
    *,
    output: StrPath,
    phonemes: str | None = None,
    voice: StrPath | None = None,
    speed: float = 1.0,
    noise: float = 1.0,
    on: Place = "cpu",
    chip: str | None = None,
) -> PackageSpeech:
    """Say ``text`` or ``phonemes`` into a WAV file, or to standard output if ``output`` is "-".

    Only one part's audio is in memory at a time.
    """
    speaker = open_speaker(package, voice=voice, speed=speed, noise=noise, on=on, chip=chip)
    runner, rate = speaker.runner, speaker.front.sample_rate
    own = [runner.folder / name for name in (MANIFEST, *runner.package.files)]
    check_output(output, [voice, str(voice).rpartition(":")[0], *own])
    # All is read now, so that a bad sentence stops the run before any download or slow work.
    utterances = list(speaker.utterances(text, phonemes))
    parts, float_windows = list[SpokenPart](), 0

    def audio() -> Iterator[Array]:
        nonlocal float_windows
        for chunk in speaker.chunks(track("Speaking", utterances)):
            if chunk.phonemes or not chunk.calls:
                parts.append(SpokenPart(chunk.phonemes))
            parts[-1].samples += len(chunk.samples)
            parts[-1].sizes += chunk.sizes
            float_windows += chunk.float_windows
            yield chunk.samples

    with runner:
        write_wav(output, audio(), rate)
    return PackageSpeech(
        package=str(package),
        output=str(output),
        on=on,
        voice=speaker.front.voice,
        sample_rate=rate,
        seconds=sum(part.samples for part in parts) / rate,
        parts=parts,
        float_windows=float_windows,
    )
