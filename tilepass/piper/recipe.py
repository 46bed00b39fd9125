"""``tilepass piper build``, and what its package needs in order to speak."""

import logging
import os
from pathlib import Path
from typing import Any

import msgspec

from tilepass.build.build import build as build_package
from tilepass.build.reporting.outcome import Build
from tilepass.build.request import Extras, check_request
from tilepass.model.dims import required_inputs
from tilepass.model.load import Model, load
from tilepass.piper.frontend import PiperFrontEnd
from tilepass.piper.voices import REPOSITORY, Config, Voice, find_voice
from tilepass.runner import Runner
from tilepass.speech import licences
from tilepass.speech.recipes import recipe_data
from tilepass.speech.samples import sample_feeds
from tilepass.stages import Slot
from tilepass.support.errors import BadInput
from tilepass.support.files import StrPath, read_bytes, read_failure, sha256_file

log = logging.getLogger(__name__)
PUBLISHED = None
_SPEAKERS_SAMPLED = 4


class Data(msgspec.Struct):
    """``recipe.data`` in package.json. ``config`` is from the voice's JSON file."""

    voice: str
    from_hub: bool
    sha256: str
    config: dict[str, Any]
    sample_rate: int | None = None
    version: int = 1


def build(voice: StrPath, output: StrPath, **settings: Any) -> Build:
    """``voice`` is a name on the hub, or a file. ``settings`` are those of ``tilepass.build``."""
    check_request(output, **settings)
    found = find_voice(voice)
    model, count = load(found.model), found.config.num_speakers
    others = sorted({n * count // _SPEAKERS_SAMPLED for n in range(1, _SPEAKERS_SAMPLED)})
    speakers = dict.fromkeys([found.config.default_speaker_id % count, *others])
    fronts = [PiperFrontEnd(found.config, speaker) for speaker in speakers]
    feeds = sample_feeds(fronts)
    _check_inputs(model, found, set(feeds[0]))
    data = Data(
        found.name,
        bool(found.hub_folder),
        _digest(found.model),
        msgspec.to_builtins(found.config),
        fronts[0].sample_rate,
    )
    _last_seen(data).write(bytes(found.model.resolve()))
    if found.hub_folder:
        card = licences.from_hub(REPOSITORY, f"{found.hub_folder}/MODEL_CARD")
    else:
        card = licences.beside(found.model)
    beside, command = {".json": read_bytes(found.config_file)}, ("piper", "build", str(voice))
    extras = Extras("piper", msgspec.to_builtins(data), card, beside, command)
    return build_package(model, feeds, output, extras=extras, **settings)


def front_end(runner: Runner, voice: str | None, speed: float, noise: float) -> PiperFrontEnd:
    data = recipe_data(runner, Data)
    config = Config.of(data.config, f"The voice in {runner.folder}")
    may_join = config.phoneme_type == "espeak" and max(map(len, config.phoneme_id_map)) > 1
    if may_join and "vowel_clusters" not in data.config:
        log.warning(
            "This package does not say whether its voice joins vowels. "
            "If its JSON file has vowel_clusters, build it again."
        )
    front = PiperFrontEnd(config, None if voice == data.voice else voice, speed, noise)
    front.voice = data.voice if config.num_speakers == 1 else f"{data.voice}, {front.voice}"
    return front


def stock_model(runner: Runner, local: StrPath | None) -> Path:
    data = recipe_data(runner, Data)
    if local is None and data.from_hub:
        local = find_voice(data.voice).model
    path = Path(local or os.fsdecode(_last_seen(data).read() or b""))
    if local is None and not path.is_file():
        raise BadInput(f"The SNR is taken against {data.voice}.onnx. Give that file with --model.")
    if _digest(path) != data.sha256:
        raise BadInput(
            f"{path} is not the model that this package was built from. Give that with --model."
        )
    return path


def _last_seen(data: Data) -> Slot[bytes]:
    """The stock model's path. A package names no folder of this computer, so the cache does."""
    return Slot("stock", bytes, data.sha256, lasting=True)


def _digest(path: Path) -> str:
    try:
        return sha256_file(path)
    except OSError as error:
        raise read_failure(path, error) from error


def _check_inputs(model: Model, voice: Voice, fed: set[str]) -> None:
    if (taken := set(required_inputs(model.proto))) != fed:
        raise BadInput(
            f"{voice.model} takes {', '.join(sorted(taken))}, but a Piper voice with "
            f"num_speakers {voice.config.num_speakers} takes {', '.join(sorted(fed))}. "
            "Check that the JSON file is this model's, or use tilepass build with --inputs."
        )
