"""From text to a Piper model's inputs, as Piper itself makes them."""

import logging
import re
import unicodedata

import numpy as np

from tilepass.model.runtime import Feeds
from tilepass.piper.voices import Config
from tilepass.speech.alphabets import scripts_of
from tilepass.speech.espeak import TIE
from tilepass.speech.frontend import FrontEnd, check_speed, check_symbols
from tilepass.support.errors import BadInput

log = logging.getLogger(__name__)
_START, _BETWEEN, _END = "^", "_", "$"
# Voices were trained on what eSpeak keeps of punctuation: one mark where a clause ends.
_UNHEARD = re.compile(f'["“”{TIE}]')
_PAUSES = str.maketrans("—…()", ";.  ")
_MARKS = re.compile(r" *+([.!?:;,])[.!?:;, ]*+")
_SPEAKERS_LISTED = 12


class PiperFrontEnd(FrontEnd):
    """``noise`` scales the voice's own randomness; at 0 every run gives the same audio."""

    most_phonemes = 600  # The encoder's attention grows with the square of this.

    def __init__(
        self,
        config: Config,
        speaker: str | int | None = None,
        speed: float = 1.0,
        noise: float = 1.0,
    ) -> None:
        check_speed(speed)
        if not 0 <= noise <= 2:
            raise BadInput(f"--noise must be from 0 to 2, not {noise}.")
        self._config, self._ids = config, config.phoneme_id_map
        self.sample_rate = config.audio.sample_rate
        self.language = config.espeak.voice.lower()
        native = config.language.name_native
        self.scripts = scripts_of(native) if native or self.language.startswith("en") else None
        self.voice, self._speaker = _find_speaker(config, speaker)
        given = config.inference
        self._scales = [
            given.noise_scale * noise,
            given.length_scale / speed,
            given.noise_w * noise,
        ]
        symbols = sorted(self._ids, key=len, reverse=True)  # Some voices have ids for diphthongs.
        self._symbol = re.compile("|".join(map(re.escape, filter(None, symbols))))
        self._known = set("".join(symbols)) - {_START, _BETWEEN, _END}

    def phonemes(self, words: str) -> str:
        kind = self._config.phoneme_type
        if kind == "text":
            return self._known_of(" ".join(words.split()), fold_case=True)
        if kind != "espeak":
            raise BadInput(f"This voice has {kind} phonemes, not eSpeak's. Give --phonemes.")
        return unicodedata.normalize("NFD", super().phonemes(words)).lstrip(", ")

    def symbols(self, ipa: str) -> str:
        paused = _UNHEARD.sub("", ipa).translate(_PAUSES)
        return self._known_of(_MARKS.sub(lambda marks: f"{marks[1]} ", paused))

    def _known_of(self, text: str, fold_case: bool = False) -> str:
        swaps = self._config.phoneme_map
        symbols = [s for old in unicodedata.normalize("NFD", text) for s in swaps.get(old, [old])]
        if fold_case:
            symbols = [s if s in self._known else s.casefold() for s in symbols]
        if lost := {s for s in symbols if s not in self._known and s.isalnum()}:
            log.warning(
                "This voice has no sound for %s, so it is left out.", ", ".join(sorted(lost))
            )
        return "".join(symbol for symbol in symbols if symbol in self._known)

    def checked(self, phonemes: str) -> str:
        tidy = " ".join(unicodedata.normalize("NFD", phonemes).split())
        check_symbols(tidy, self._known, "This voice", "Use those of its phoneme_id_map")
        return tidy

    def sample(self, english: str) -> str:
        if self._config.phoneme_type == "espeak":
            return super().sample(english)
        # Such a voice may have no symbol for these letters, so each stands for one of its own.
        letters = sorted(filter(str.isalpha, self._ids))
        return "".join(letters[ord(c) % len(letters)] for c in english) if letters else english

    def feeds(self, phonemes: str) -> Feeds:
        marks = [m for s in (_START, *self._symbol.findall(phonemes)) for m in (s, _BETWEEN)]
        ids = [index for mark in (*marks, _END) for index in self._ids[mark]]
        feeds: Feeds = {
            "input": np.array([ids], np.int64),
            "input_lengths": np.array([len(ids)], np.int64),
            "scales": np.array(self._scales, np.float32),
        }
        if self._config.num_speakers == 1:
            return feeds
        return {**feeds, "sid": np.array([self._speaker], np.int64)}


def _find_speaker(config: Config, speaker: str | int | None) -> tuple[str, int]:
    """By name or, where no speaker has that name, by number."""
    names = {number: name for name, number in config.speaker_id_map.items()}
    if isinstance(speaker, str) and speaker in config.speaker_id_map:
        return speaker, config.speaker_id_map[speaker]
    if not isinstance(speaker, str) or (speaker.isdecimal() and int(speaker) < config.num_speakers):
        number = int(speaker or 0)
        return names.get(number, str(number)), number
    if config.num_speakers == 1:
        raise BadInput(
            f"This package has one speaker, so leave out --voice. For another voice, run: "
            f"tilepass piper build {speaker}"
        )
    listed = ", ".join(list(config.speaker_id_map)[:_SPEAKERS_LISTED])
    more = ", ..." if len(names) > _SPEAKERS_LISTED else ""
    raise BadInput(
        f"There is no speaker {speaker!r}. Give a number from 0 to {config.num_speakers - 1}"
        + (f", or a name: {listed}{more}" if listed else ".")
    )
