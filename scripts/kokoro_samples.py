"""What Kokoro's integer plans are calibrated on, and what they are checked on.

The two share no phrase and no voice.
"""

from collections.abc import Iterable, Iterator

from tilepass.checks.execute import Outputs
from tilepass.kokoro.store import Store
from tilepass.kokoro.synthesis import Synthesiser
from tilepass.model.runtime import Feeds, Staged, cpu_session, run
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
_NEVER_SPLIT = 1000


def generator_feeds(takes: Iterable[Take]) -> Iterator[Feeds]:
    phrases = read_corpus()
    for voice, number, speed in takes:
        speaker = Synthesiser(voice, speed, None, False, [_NEVER_SPLIT], None)
        (part,) = speaker.parts(phrases[number].phonemes)
        yield part.feeds["generator"]


def waveform_listener(store: Store) -> Listener:
    tail = cpu_session(Staged(store.piece("tail")))

    def listen(spectrum: Outputs) -> Outputs:
        return run(tail, spectrum)

    return listen
