"""What Kokoro's integer plans are calibrated on, and what they are checked on.

The two share no phrase and no voice.
"""

from collections.abc import Iterable, Iterator

from tilepass.checks.execute import Outputs, run_on_cpu
from tilepass.kokoro.export import Parts
from tilepass.kokoro.frontend import KokoroFrontEnd
from tilepass.kokoro.voices import find_voice
from tilepass.model.runtime import Feeds
from tilepass.speech.corpus import read_corpus
from tilepass.tuning.integers.scoring import Listener

# A voice, the number of a phrase in the built-in corpus, and a speed.
Take = tuple[str, int, float]
CALIBRATION: list[Take] = [
    ("af_bella", 9, 0.8),
    ("af_nicole", 1, 1.0),
    ("af_sky", 3, 2.0),
    ("am_adam", 5, 1.0),
    ("am_fenrir", 7, 1.2),
    ("am_onyx", 0, 1.5),
    ("bf_isabella", 9, 1.0),
    ("bm_george", 3, 0.7),
    ("em_alex", 7, 1.0),
    ("ff_siwis", 5, 1.3),
    ("hm_omega", 1, 0.9),
    ("jf_alpha", 3, 1.0),
    ("zf_xiaoxiao", 5, 1.0),
    ("af_heart", 0, 1.0),
]
HELD_OUT: dict[int, Take] = {
    64: ("am_michael", 2, 1.4),
    96: ("bf_emma", 4, 1.0),
    128: ("af_sarah", 6, 1.0),
    160: ("bm_fable", 8, 1.0),
}


def generator_feeds(takes: Iterable[Take]) -> Iterator[Feeds]:
    parts, phrases, inputs = Parts(), read_corpus(), []
    for voice, number, speed in takes:
        feeds = dict(KokoroFrontEnd(find_voice(voice), speed).feeds(phrases[number].phonemes))
        feeds["voice"] = feeds.pop("style")
        inputs.append(feeds)
    fronts = run_on_cpu(parts.piece("front"), inputs)
    sources = run_on_cpu(parts.piece("source"), [{"f0": front["f0"]} for front in fronts])
    for front, source in zip(fronts, sources, strict=True):
        yield {"features": front["features"], "style": front["style"], **source}


def waveform_listener(parts: Parts) -> Listener:
    tail = parts.piece("tail")

    def listen(spectrum: Outputs) -> Outputs:
        return run_on_cpu(tail, [spectrum])[0]

    return listen
