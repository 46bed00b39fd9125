"""vectors.json has the inputs that a voice gets. The Java library's tests read it too."""

import json
from pathlib import Path

import numpy as np
import pytest

from tilepass.kokoro.frontend import KokoroFrontEnd
from tilepass.kokoro.voices import Voice
from tilepass.piper.frontend import PiperFrontEnd
from tilepass.piper.voices import Config
from tilepass.speech.speaker import Speaker
from tilepass.support.errors import BadInput

VECTORS = json.loads(Path(__file__).with_name("vectors.json").read_text("utf-8"))


def runs_of(case):
    """Each number of Kokoro's style is its row, and stands for it. A long run gives its length."""
    recipe, speed = VECTORS["recipes"][case["recipe"]], case.get("speed", 1)
    if recipe["name"] == "piper":
        config = Config.of(recipe["data"]["config"], "")
        front = PiperFrontEnd(config, case.get("speaker"), speed, case.get("noise", 1))
    else:
        rows = np.repeat(np.arange(510, dtype="f4")[:, None], 256, 1)
        front = KokoroFrontEnd(Voice("af_one", rows), speed, recipe["data"]["vocabulary"])
    speaker = Speaker(None, front)
    for run in speaker.runs(speaker.utterances(None, case["phonemes"] * case.get("times", 1))):
        feeds = {name: array.ravel() for name, array in front.feeds(run.phonemes).items()}
        feeds |= {"style": np.unique(feeds["style"])} if "style" in feeds else {}
        yield {name: [len(one)] if len(one) > 100 else one.tolist() for name, one in feeds.items()}


@pytest.mark.parametrize("case", VECTORS["cases"], ids=lambda case: case["about"])
def test_python_makes_the_shared_vectors(case):
    if case["runs"] is None:
        with pytest.raises(BadInput):
            list(runs_of(case))
        return
    for made, expected in zip(runs_of(case), case["runs"], strict=True):
        assert made == {name: pytest.approx(one, rel=1e-6) for name, one in expected.items()}
