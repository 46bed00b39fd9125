"""``tilepass speak``."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass, field

from tilepass.build.running import open_runner
from tilepass.model.runtime import Array
from tilepass.runner.package import MANIFEST
from tilepass.runner.runner import Place
from tilepass.speech.audio import write_parts
from tilepass.speech.recipes import recipe_of
from tilepass.speech.speaker import Speaker
from tilepass.support.documents import Document
from tilepass.support.files import StrPath, check_destination

log = logging.getLogger(__name__)


@dataclass
class SpokenPart:
    """One run of the model. ``sizes`` are those of the NPU graphs that it took, in order."""

    phonemes: str
    samples: int = 0
    sizes: list[int] = field(default_factory=list)


@dataclass(frozen=True, kw_only=True)
class PackageSpeech(Document):
    FORMAT = "tilepass.package-speech"

    package: str
    output: str
    on: Place
    voice: str
    sample_rate: int
    seconds: float
    parts: list[SpokenPart]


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
    return Speaker(runner, recipe_of(runner).front_end(runner, name, speed, noise))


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
    """Say ``text`` or ``phonemes`` into a WAV file. Only one part is in memory at a time."""
    speaker = open_speaker(package, voice=voice, speed=speed, noise=noise, on=on, chip=chip)
    runner, rate = speaker.runner, speaker.front.sample_rate
    own = [runner.folder / name for name in (MANIFEST, *runner.package.files)]
    check_destination(output, [voice, str(voice).rpartition(":")[0], *own])
    utterances, parts = speaker.utterances(text, phonemes), list[SpokenPart]()

    def audio() -> Iterator[Array]:
        for chunk in speaker.chunks(utterances):
            if chunk.phonemes:
                parts.append(SpokenPart(chunk.phonemes))
                log.info("Speaking part %d", len(parts))
            parts[-1].samples += len(chunk.samples)
            parts[-1].sizes += [call.size for call in chunk.calls if call.size]
            yield chunk.samples

    write_parts(output, audio(), rate)
    return PackageSpeech(
        package=str(package),
        output=str(output),
        on=on,
        voice=speaker.front.voice,
        sample_rate=rate,
        seconds=sum(part.samples for part in parts) / rate,
        parts=parts,
    )
