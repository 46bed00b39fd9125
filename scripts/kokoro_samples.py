"""What Kokoro's integer plan is calibrated on. It has no phrase of the built-in corpus."""

from collections.abc import Iterable, Iterator

from tilepass.checks.execute import run_on_cpu
from tilepass.kokoro.export import Parts
from tilepass.kokoro.fine import COARSE, FINE, with_fine_spectrum
from tilepass.kokoro.frontend import KokoroFrontEnd
from tilepass.kokoro.pieces import PIECES, SPECTRUM
from tilepass.kokoro.voices import find_voice
from tilepass.model.cut import Port, cut
from tilepass.model.load import Model
from tilepass.model.runtime import Feeds

# A voice, a text, and a speed.
Take = tuple[str, str, float]
_STORM = (
    "When the storm had passed, the whole village walked down to the harbour, counted the boats "
    "twice over, and found that not a single one was missing."
)
CALIBRATION: list[Take] = [
    ("af_heart", "Hi.", 1.0),
    ("am_onyx", "No!", 1.5),
    ("bm_george", "Why?", 1.0),
    ("af_sky", "Oh, yes.", 2.0),
    ("am_fenrir", "Stop that!", 1.2),
    ("bf_lily", "Sixty six.", 1.0),
    ("hf_alpha", "Shh, listen.", 1.0),
    ("em_alex", "Hola.", 1.0),
    ("bm_fable", "Who goes there?", 1.1),
    ("af_nicole", "Sleep well, my dear.", 1.0),
    ("am_adam", "Pass the salt, please.", 1.0),
    ("af_aoede", "What a marvellous garden!", 0.9),
    ("am_puck", "Quick, shut the back door!", 1.3),
    ("bm_lewis", "Nobody knew the answer.", 0.7),
    ("ff_siwis", "Bonjour, comment allez-vous ?", 1.0),
    ("hm_omega", "The train is late again.", 0.9),
    ("jf_alpha", "Is this seat taken?", 1.0),
    ("zf_xiaoxiao", "Fresh fish is sold on Fridays.", 1.0),
    ("zm_yunjian", "He paused, and then he laughed.", 1.0),
    ("im_nicola", "Buona sera a tutti.", 1.0),
    ("af_bella", "Seven swans swam across the pond.", 0.8),
    ("bf_isabella", "Could you call me back after lunch?", 1.0),
    ("am_liam", "We sold eighty thousand copies, or thereabouts, in a year.", 1.1),
    ("af_heart", _STORM, 1.0),
    ("bm_daniel", _STORM, 1.0),
    ("zf_xiaoyi", _STORM, 1.3),
]


def fine_generator(parts: Parts) -> Model:
    """The generator as a package has it in integers, with two outputs."""
    inputs, outputs = PIECES["generator"]
    ports = {port.name: port for port in inputs.values()}
    both = {name: Port(name, outputs[SPECTRUM].type) for name in (COARSE, FINE)}
    edited = with_fine_spectrum(parts.piece("generator"), "spectrum")
    return cut(edited, ports, both, name="kokoro_generator")


def model_feeds(take: Take) -> Feeds:
    voice, text, speed = take
    front = KokoroFrontEnd(find_voice(voice), speed)
    return front.feeds(" ".join(one.phonemes for one in front.read(text)))


def generator_feeds(takes: Iterable[Take]) -> Iterator[Feeds]:
    parts, inputs = Parts(), [dict(model_feeds(take)) for take in takes]
    for feeds in inputs:
        feeds["voice"] = feeds.pop("style")
    fronts = run_on_cpu(parts.piece("front"), inputs)
    sources = run_on_cpu(parts.piece("source"), [{"f0": front["f0"]} for front in fronts])
    for front, source in zip(fronts, sources, strict=True):
        yield {"features": front["features"], "style": front["style"], **source}
