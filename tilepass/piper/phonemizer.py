"""Words to a Piper voice's phonemes, with Piper's own library."""

import re
from importlib.util import find_spec
from textwrap import wrap
from typing import Any, cast

import msgspec

from tilepass.piper.voices import Config
from tilepass.speech.espeak import TIE, ipa_of
from tilepass.support.errors import BadInput, OutsideFailure, shortened
from tilepass.support.wheels import is_windows_on_arm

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


class Phonemizer:
    """Piper's phonemizer for one voice. The library is loaded when it is first needed."""

    def __init__(self, config: Config) -> None:
        self._config = config
        self._is_english = config.phoneme_type == "espeak" and config.espeak.voice.startswith("en")
        self._voice: Any = None

    def __call__(self, words: str) -> str:
        """``words`` are at most one sentence."""
        words = _LAST_ELLIPSIS.sub(".", _INNER_ELLIPSIS.sub(", ", words))
        if self._is_english and is_windows_on_arm():
            return _without_the_library(words, self._config.espeak.voice.lower())
        self._voice = self._voice or _load(self._config)
        pieces = _ENGLISH_STOP.split(words) if self._is_english else wrap(words, _MOST_LETTERS)
        try:
            parts = [part for piece in pieces for part in self._voice.phonemize(piece)]
        except ImportError as error:
            extra = _LIBRARY_EXTRAS.get(self._config.phoneme_type, "")
            raise OutsideFailure(
                f'This voice needs {error.name} to read text. Run: pip install "piper-tts{extra}"'
            ) from error
        except RuntimeError as error:
            raise BadInput(
                f"Piper cannot read text with the eSpeak voice {self._config.espeak.voice!r}: "
                f"{shortened(str(error))}. Give --phonemes."
            ) from error
        return " ".join("".join(part) for part in parts if part)


def _load(config: Config) -> Any:
    if config.phoneme_type not in _READ_BY_THE_LIBRARY:
        raise BadInput(
            f"tilepass cannot make {config.phoneme_type} phonemes from text. Give --phonemes."
        )
    if not find_spec("piper"):
        raise OutsideFailure(
            "This voice needs Piper's library to read text, which is not installed. "
            'Run: pip install "piper-tts>=1.8". Or give --phonemes.'
        )
    from piper import PiperConfig, PiperVoice

    fields = msgspec.to_builtins(config) | {"num_symbols": len(config.phoneme_id_map)}
    return PiperVoice(session=cast(Any, None), config=PiperConfig.from_dict(fields))


def _without_the_library(words: str, language: str) -> str:
    """The library has no wheel for Windows on Arm. Like it, this keeps one mark for each clause."""
    ipa = _UNHEARD.sub("", ipa_of(_UNHEARD.sub("", words), language)).replace("—", ";")
    return _MARKS.sub(r"\1 ", ipa).strip()
