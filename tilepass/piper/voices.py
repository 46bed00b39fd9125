"""A Piper voice: a model, and the JSON file that lies beside it."""

import json
import re
from pathlib import Path
from typing import Annotated, Any, NamedTuple, Self

import msgspec

from tilepass.speech.hub import download
from tilepass.support.errors import BadInput
from tilepass.support.files import StrPath, read_bytes
from tilepass.support.text import decode

REPOSITORY = "rhasspy/piper-voices"
_HUB_NAME = re.compile(r"(([a-z]{2,3})_[A-Z]{2})-([\w-]+)-(x_low|low|medium|high)")


class AudioConfig(msgspec.Struct):
    sample_rate: Annotated[int, msgspec.Meta(ge=1000, le=384_000)]


class Espeak(msgspec.Struct):
    voice: str = ""


class Language(msgspec.Struct):
    code: str = ""
    name_native: str = ""


class Inference(msgspec.Struct):
    noise_scale: float = 0.667
    length_scale: Annotated[float, msgspec.Meta(gt=0)] = 1.0
    noise_w: float = 0.8


class Config(msgspec.Struct):
    """The part of a voice's JSON file that speaking needs."""

    audio: AudioConfig
    phoneme_id_map: dict[str, list[int]]
    espeak: Espeak = msgspec.field(default_factory=Espeak)
    language: Language = msgspec.field(default_factory=Language)
    inference: Inference = msgspec.field(default_factory=Inference)
    phoneme_type: str = "espeak"
    vowel_clusters: list[list[str]] | None = None
    num_speakers: Annotated[int, msgspec.Meta(ge=1)] = 1
    speaker_id_map: dict[str, int] = {}
    default_speaker_id: Annotated[int, msgspec.Meta(ge=0)] = 0

    def __post_init__(self) -> None:
        # Some published voices have the name of Piper's enum: "PhonemeType.ESPEAK".
        self.phoneme_type = self.phoneme_type.removeprefix("PhonemeType.").lower()

    @classmethod
    def of(cls, fields: Any, origin: str) -> Self:
        try:
            config = msgspec.convert(fields, cls)
        except msgspec.ValidationError as error:
            raise _not_a_config(origin, error) from error
        if missing := [mark for mark in "^_$" if mark not in config.phoneme_id_map]:
            raise _not_a_config(origin, f"its phoneme_id_map lacks {missing[0]!r}")
        if 1 < config.num_speakers <= config.default_speaker_id:
            raise _not_a_config(origin, "its default_speaker_id is not below num_speakers")
        return config


class Voice(NamedTuple):
    """A voice that was found. ``name`` is the one on the hub, or the file's.

    ``hub_folder`` is where it lies in the hub's repository, if it came from there.
    """

    name: str
    model: Path
    config_file: Path
    config: Config
    hub_folder: str | None = None


def find_voice(voice: StrPath) -> Voice:
    """From a model's file, from its JSON file, or by its name on the hub."""
    path = Path(voice)
    if not path.is_file():
        return _from_hub(str(voice))
    if path.suffix.lower() == ".json":
        model = path.with_name(path.stem.removesuffix(".onnx") + ".onnx")
        return Voice(model.stem, model, path, _read_config(path))
    for config in (Path(f"{path}.json"), path.with_suffix(".json")):
        if config.is_file():
            return Voice(path.stem, path, config, _read_config(config))
    raise BadInput(f"{path} has no {path.name}.json beside it. Put the voice's JSON file there.")


def _from_hub(name: str) -> Voice:
    if not (match := _HUB_NAME.fullmatch(name)):
        raise BadInput(
            f"{name} is neither a file nor a name like en_US-ljspeech-medium. "
            f"The names are those of {REPOSITORY} on Hugging Face."
        )
    locale, family, speaker, quality = match.groups()
    folder = f"{family}/{locale}/{speaker}/{quality}"
    way_out = "Check the name, or give the voice's .onnx file."
    config_file = download(REPOSITORY, f"{folder}/{name}.onnx.json", way_out)
    config = _read_config(config_file)
    model = download(REPOSITORY, f"{folder}/{name}.onnx", way_out)
    return Voice(name, model, config_file, config, folder)


def _read_config(path: Path) -> Config:
    try:
        return Config.of(json.loads(decode(read_bytes(path), str(path))), str(path))
    except (ValueError, RecursionError) as error:
        raise _not_a_config(str(path), error) from error


def _not_a_config(origin: str, cause: object) -> BadInput:
    return BadInput(f"{origin} is not a Piper voice's JSON file: {cause}. Give the model's own.")
