"""From phonemes to the stock Kokoro model's inputs."""

from collections.abc import Mapping

import numpy as np

from tilepass.kokoro.defaults import SAMPLE_RATE
from tilepass.kokoro.phonemes import KokoroReader
from tilepass.kokoro.voices import Voice
from tilepass.model.runtime import Feeds
from tilepass.speech.frontend import FrontEnd, check_speed


class KokoroFrontEnd(KokoroReader, FrontEnd):
    """One Kokoro voice at one speed."""

    sample_rate = SAMPLE_RATE
    most_phonemes = 510

    def __init__(
        self, voice: Voice, speed: float = 1.0, ids: Mapping[str, int] | None = None
    ) -> None:
        check_speed(speed)
        super().__init__(voice.name, ids)
        self._voice, self._speed = voice, speed

    def feeds(self, phonemes: str) -> Feeds:
        return {
            "input_ids": np.array([self.token_ids(phonemes)], np.int64),
            "style": self._voice.table[len(phonemes) - 1][None],
            "speed": np.array([self._speed], np.float32),
        }
