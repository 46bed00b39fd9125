"""``tilepass kokoro build``, and what its package needs in order to speak."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import msgspec

from tilepass.build.build import build as build_package
from tilepass.build.drop_in.manifest import LICENCES
from tilepass.build.reporting.outcome import Build
from tilepass.build.request import Extras, check_request
from tilepass.kokoro import assets, defaults
from tilepass.kokoro.fine import with_fine_spectrum
from tilepass.kokoro.frontend import KokoroFrontEnd
from tilepass.kokoro.phonemes import vocabulary
from tilepass.kokoro.plans import stretches, wants_integers
from tilepass.kokoro.source import with_quick_source
from tilepass.kokoro.voices import Voice, find_voice
from tilepass.model.load import Model
from tilepass.runner import Runner
from tilepass.speech import licences
from tilepass.speech.projection import PublishedTimes
from tilepass.speech.recipes import recipe_data
from tilepass.speech.samples import LONG_SENTENCES, SENTENCES, sample_feeds
from tilepass.support.errors import BadInput
from tilepass.support.extras import require
from tilepass.support.files import StrPath, safe_name

_PUBLISHER = "MansfieldPlumbing/Kokoro-Hexagon, on a Galaxy S23 (V73) with QAIRT 2.46"
PUBLISHED = PublishedTimes(
    step="generator",
    ms_per_frame={64: 5.35, 96: 6.10, 128: 9.04, 160: 8.63},
    frame_ms=25.0,
    mean_rtf=0.372,
    publisher=_PUBLISHER,
    warning="Do not rely on this projection. The gain of 1.52× was measured on one chain, and "
    "MansfieldPlumbing/Kokoro-Hexagon has since found none in a real resblock on the device: "
    "278.7 ms in 16-channel tiles, against 280.4 ms untiled.",
    comparison=f"Published mean RTF on devices: 0.372 from {_PUBLISHER}; 0.29 from another app, on "
    "the faster V75. Their corpora and chips differ from these, so they are not like for like.",
)


class Data(msgspec.Struct):
    """``recipe.data`` in package.json. ``voices`` gives each one's file, under data/."""

    sample_rate: int
    vocabulary: dict[str, int]
    voices: dict[str, str]
    version: int = 1


def build(
    output: StrPath,
    *,
    voices: Sequence[StrPath] = (),
    model: StrPath | None = None,
    sizes: Sequence[int] = (),
    **settings: Any,
) -> Build:
    """The package carries ``voices``, and speaks with any other too.

    ``model`` is a local copy of Kokoro. ``settings`` are those of ``tilepass.build``.
    """
    request = check_request(output, sizes=sizes, **settings)
    in_integers = wants_integers(request)
    sizes = sizes or (defaults.SENTENCE_SIZES if in_integers else defaults.BUCKETS)
    sizes = [max(sizes)] if request.drop_in else sizes
    steps = stretches(sizes, request)
    require("speech")
    found = [find_voice(voice) for voice in voices or [defaults.VOICE]]
    names = {voice.name: f"voices/{_file_name(voice)}" for voice in found}
    if len(set(names.values())) < len(found):
        raise BadInput("Two voices have the same name. Give each once, or rename a file.")
    local = model and assets.model_file(model)
    # Every argument has been checked, so downloads may begin. The small ones come first.
    data = Data(defaults.SAMPLE_RATE, vocabulary(), names)
    files = {names[voice.name]: voice.table.astype("<f4").tobytes() for voice in found}
    source = assets.manifest()
    if local:
        notice = f"{source.repository}, revision {source.revision}. Licence: {source.licence}.\n"
        files |= {f"{LICENCES}NOTICE": notice.encode(), **licences.beside(Path(local))}
    else:
        files |= licences.from_hub(source.repository, "README.md", source.revision)
    sentences = SENTENCES + (LONG_SENTENCES if max(sizes) > defaults.BUCKETS[-1] else ())
    flags = [("--model", model), *(("--voice", voice) for voice in voices)]
    command = ["kokoro", "build", *(str(word) for flag in flags if flag[1] for word in flag)]
    return build_package(
        local or assets.model_file(),
        sample_feeds([KokoroFrontEnd(voice) for voice in found], sentences),
        output,
        sizes=sizes,
        stretches=steps,
        extras=Extras("kokoro", msgspec.to_builtins(data), files, command=command),
        optimize_host=False,  # One ulp in F0 can take the waveform to 25 dB.
        edit=_for_integers if in_integers else with_quick_source,
        **settings,
    )


def _for_integers(kokoro: Model) -> Model:
    return with_fine_spectrum(with_quick_source(kokoro))


def _file_name(voice: Voice) -> str:
    return f"{safe_name(voice.name).replace('-', '_')}.bin"


def front_end(runner: Runner, voice: str | None, speed: float, noise: float) -> KokoroFrontEnd:
    """Kokoro has no randomness, so ``noise`` changes nothing."""
    data = recipe_data(runner, Data)
    name = next(iter(data.voices), defaults.VOICE) if voice is None else voice
    if name in data.voices:
        chosen = Voice(name, find_voice(runner.file(f"data/{data.voices[name]}")).table)
    else:
        chosen = find_voice(name)
    return KokoroFrontEnd(chosen, speed, data.vocabulary)


def stock_model(runner: Runner, local: StrPath | None) -> Path:
    return assets.model_file(local)
