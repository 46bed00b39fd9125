"""From text to a Piper model's inputs, as Piper itself makes them."""

import logging
import re
import unicodedata
from functools import cached_property
from importlib.util import find_spec
from shlex import quote
from textwrap import wrap
from typing import Any, cast

import msgspec
import numpy as np

from tilepass.model.runtime import Feeds
from tilepass.piper.voices import Config
from tilepass.speech.frontend import FrontEnd, check_speed, check_symbols
from tilepass.support.errors import BadInput, OutsideFailure, shortened
from tilepass.support.wheels import is_windows_on_arm
from tilepass.text.alphabets import scripts_of
from tilepass.text.espeak import TIE, ipa_of

log = logging.getLogger(__name__)
_START, _PAD, _END = "^", "_", "$"
# A pinyin voice is padded after a syllable's tone and after a pause, not after every symbol.
_PINYIN_PADDED = set("12345。？！.?!—…、，：；,:; ")
_PINYIN_WITHOUT_INITIAL = re.compile("(?<![a-zØ])(?=[aeo])")
_DECOMPOSED = ("espeak", "text")  # The kinds of voice for which an accent is a symbol of its own.
# Scripts that a language is written in, though its own name does not show them.
_MORE_SCRIPTS = {"ja": {"HIRAGANA", "KATAKANA", "HALFWIDTH"}, "sr": {"CYRILLIC"}}
_LEADING_MARKS = re.compile(r"^(?:[.,!?:;]*+(?: |$))+")
_SPEAKERS_LISTED = 12

# Not pinyin, for which the library downloads a model without asking.
_READ_BY_THE_LIBRARY = ("espeak", "text", "hebrew", "japanese", "thai")
_LIBRARY_EXTRAS = {"japanese": "[ja]", "thai": "[th]"}
_MOST_LETTERS = 10_000  # The library refuses 12,000 of Arabic at once.
# The library drops an ellipsis, and joins the words on either side of it.
_INNER_ELLIPSIS = re.compile(r" ?(?:…|\.\.)[.…]*+(?=\W*\w) ?")
_LAST_ELLIPSIS = re.compile(r" ?(?:…|\.\.)[.…]*+")
# It drops a full stop before a small letter too. In English no abbreviation has kept its own.
_ENGLISH_STOP = re.compile(r"(?<=\.) ")
_UNHEARD = re.compile(f'["“”(){TIE}]')
_MARKS = re.compile(r" *+([.!?:;,])[.!?:;, ]*+")


class PiperFrontEnd(FrontEnd):
    """A Piper voice's front end. ``noise`` scales its randomness; at 0 every run is the same."""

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
        self._kind = config.phoneme_type
        self.language, self.scripts = _language_of(config), _scripts_of(config)
        self.reads_digits = self._kind not in ("text", "hebrew")
        self.voice, self._speaker = _find_speaker(config, speaker)
        given = config.inference
        self._scales = [
            given.noise_scale * noise,
            given.length_scale / speed,
            given.noise_w * noise,
        ]
        # Piper's trainer gives ids to diphthongs that the voice never learnt, unless it names them.
        clusters = ["".join(cluster) for cluster in config.vowel_clusters or ()]
        symbols = [s for s in self._ids if len(s) == 1 or s in clusters or self._kind == "pinyin"]
        self._symbol = re.compile("|".join(map(re.escape, sorted(symbols, key=len, reverse=True))))
        self._known = set("".join(symbols)) - {_START, _PAD, _END}

    def ipa(self, words: str, following: str = "") -> str:
        # After markup, the library would drop the marks that come before the next word.
        rest = _LEADING_MARKS.sub("", words)
        before = words.removesuffix(rest)
        if not rest:
            return before
        return before + self._phonemize(rest.rstrip()) + " " * rest.endswith(" ")

    def symbols(self, ipa: str) -> str:
        if self._kind == "text":  # Most were trained on small letters, and lack the capitals.
            ipa = "".join(s if s in self._known else s.casefold() for s in ipa)
        if lost := ", ".join(sorted({s for s in ipa if s not in self._known and s.isalnum()})):
            if self._kind == "text":
                raise BadInput(f"This voice has no sound for {lost}. Write it in its own letters.")
            log.warning("This voice has no sound for %s, so it is left out, as Piper does.", lost)
        return "".join(symbol for symbol in ipa if symbol in self._known)

    def checked(self, phonemes: str) -> str:
        tidy = " ".join(phonemes.split())
        if self._kind in _DECOMPOSED:
            tidy = unicodedata.normalize("NFD", tidy)
        elif self._kind == "pinyin":
            tidy = _PINYIN_WITHOUT_INITIAL.sub("Ø", tidy)
        check_symbols(tidy, self._known, "This voice", "Use those of its phoneme_id_map")
        return tidy

    def sample(self, english: str) -> str:
        if self._kind == "espeak":
            return super().sample(english)
        # Such a voice may have no symbol for these letters, so each stands for one of its own.
        letters = sorted(filter(str.isalpha, self._ids))
        return "".join(letters[ord(c) % len(letters)] for c in english) if letters else english

    def _ids_of(self, phonemes: str) -> list[int]:
        """Not the library's function, since ``--phonemes`` must work without the library."""
        marks = []
        for symbol in (_START, *self._symbol.findall(phonemes)):
            is_padded = self._kind != "pinyin" or symbol in _PINYIN_PADDED
            marks += [symbol, _PAD] if is_padded else [symbol]
        return [index for mark in (*marks, _END) for index in self._ids[mark]]

    def feeds(self, phonemes: str) -> Feeds:
        ids = self._ids_of(phonemes)
        feeds: Feeds = {
            "input": np.array([ids], np.int64),
            "input_lengths": np.array([len(ids)], np.int64),
            "scales": np.array(self._scales, np.float32),
        }
        if self._config.num_speakers == 1:
            return feeds
        return {**feeds, "sid": np.array([self._speaker], np.int64)}

    def _phonemize(self, words: str) -> str:
        """``words`` are at most one sentence."""
        words = _LAST_ELLIPSIS.sub(".", _INNER_ELLIPSIS.sub(", ", words))
        is_english = self._kind == "espeak" and self._config.espeak.voice.startswith("en")
        if is_english and is_windows_on_arm():
            return _without_the_library(words, self._config.espeak.voice.lower())
        library = self._library
        pieces = _ENGLISH_STOP.split(words) if is_english else wrap(words, _MOST_LETTERS)
        try:
            parts = [part for piece in pieces for part in library.phonemize(piece)]
        except ImportError as error:
            extra = _LIBRARY_EXTRAS.get(self._kind, "")
            raise OutsideFailure(
                f'This voice needs {error.name} to read text. Run: pip install "piper-tts{extra}"'
            ) from error
        except RuntimeError as error:
            raise BadInput(
                f"Piper cannot read text with the eSpeak voice {self._config.espeak.voice!r}: "
                f"{shortened(str(error))}. Give --phonemes."
            ) from error
        return " ".join("".join(part) for part in parts if part)

    @cached_property
    def _library(self) -> Any:
        if self._kind not in _READ_BY_THE_LIBRARY:
            raise BadInput(
                f"tilepass cannot make {self._kind} phonemes from text. Give --phonemes."
            )
        if not find_spec("piper"):
            raise OutsideFailure(
                "This voice needs Piper's library to read text, which is not installed. "
                'Run: pip install "piper-tts>=1.8". Or give --phonemes.'
            )
        from piper import PiperConfig, PiperVoice

        fields = msgspec.to_builtins(self._config) | {"num_symbols": len(self._ids)}
        return PiperVoice(session=cast(Any, None), config=PiperConfig.from_dict(fields))


def _language_of(config: Config) -> str:
    """What its text is written in. Some American voices name eSpeak's British "en"."""
    voice = config.espeak.voice.lower().partition("+")[0]
    code = config.language.code.lower().replace("_", "-")
    return code if code and (voice == "en" or config.phoneme_type != "espeak") else voice


def _scripts_of(config: Config) -> set[str] | None:
    """None where the JSON file does not tell."""
    family, native = _language_of(config).partition("-")[0], config.language.name_native
    if not native and family != "en":
        return None
    return scripts_of(native) | _MORE_SCRIPTS.get(family, set())


def _find_speaker(config: Config, speaker: str | int | None) -> tuple[str, int]:
    """By name or, where no speaker has that name, by number."""
    names = {number: name for name, number in config.speaker_id_map.items()}
    if isinstance(speaker, str) and speaker in config.speaker_id_map:
        return speaker, config.speaker_id_map[speaker]
    if not isinstance(speaker, str) or (speaker.isdecimal() and int(speaker) < config.num_speakers):
        number = config.default_speaker_id if speaker is None else int(speaker)
        return names.get(number, str(number)), number
    if config.num_speakers == 1:
        raise BadInput(
            f"This package has one speaker, so leave out --voice. For another voice, run: "
            f"tilepass piper build {quote(speaker)} -o voice"
        )
    listed = ", ".join(list(config.speaker_id_map)[:_SPEAKERS_LISTED])
    more = ", ..." if len(names) > _SPEAKERS_LISTED else ""
    raise BadInput(
        f"There is no speaker {speaker!r}. Give a number from 0 to {config.num_speakers - 1}"
        + (f", or a name: {listed}{more}" if listed else ".")
    )


def _without_the_library(words: str, language: str) -> str:
    """The library has no wheel for Windows on Arm. Like it, this keeps one mark for each clause."""
    ipa = _UNHEARD.sub("", ipa_of(_UNHEARD.sub("", words), language)).replace("—", ";")
    return _MARKS.sub(r"\1 ", ipa).strip()
