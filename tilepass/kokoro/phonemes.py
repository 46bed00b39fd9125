"""From text to Kokoro's symbols, and from those to ids."""

import json
import re
from collections.abc import Mapping
from functools import cache

from tilepass.kokoro import assets
from tilepass.speech.frontend import TextReader, check_symbols
from tilepass.support.files import read_bytes
from tilepass.text.espeak import TIE, ipa_of

_EDGE = "$"  # Kokoro's mark for either end, which is no phoneme.
# eSpeak's IPA against the symbols of misaki, on which Kokoro was trained.
_EITHER = {
    **{"a^ɪ": "I", "a^ʊ": "W", "e^ɪ": "A", "ɔ^ɪ": "Y", "d^ʒ": "ʤ", "t^ʃ": "ʧ", "e": "A"},
    **{"ə^l": "ᵊl", "ʔˌn̩": "tᵊn", "n̩": "ᵊn", "ɚ": "əɹ", "ɐ": "ə", "r": "ɹ", "o": "ɔ", "ʲ": ""},
    **{"ɾ": "T", "ʔ": "t", "x": "k", "ç": "k", "ɬ": "l", "\u0303": "", TIE: ""},
}
_NOT_ENGLISH = {
    **{"a^ɪ": "I", "a^ʊ": "W", "e^ɪ": "A", "o^ʊ": "O", "ə^ʊ": "Q", "ɔ^ɪ": "Y", "d^z": "ʣ"},
    **{"d^ʒ": "ʤ", "t^s": "ʦ", "t^ʃ": "ʧ", "s^s": "S", TIE: ""},
}
# A voice's name begins with its language and its sex, as in bf_emma.
_LANGUAGE_LETTER = re.compile("([a-z])[fm]_")
_LANGUAGES = {"b": "en-gb", "e": "es", "f": "fr-fr", "h": "hi", "i": "it", "p": "pt-br"}
_SYMBOLS = dict.fromkeys(_LANGUAGES.values(), _NOT_ENGLISH) | {
    "en-us": _EITHER | {"o^ʊ": "O", "ɜː": "ɜɹ", "ɪ^ə": "iə", "ɪə": "iə", "ː": ""},
    "en-gb": _EITHER | {"ə^ʊ": "Q", "e^ə": "ɛː", "i^ə": "ɪə"},
}
_ESPEAK_SYMBOL = {
    language: re.compile("|".join(map(re.escape, sorted(table, key=len, reverse=True))))
    for language, table in _SYMBOLS.items()
}
# eSpeak writes an r after a vowel that already has one, when another vowel follows.
_DOUBLED_R = re.compile("ɹɹ+")


@cache
def vocabulary() -> dict[str, int]:
    ids: dict[str, int] = json.loads(read_bytes(assets.fetch("tokenizer.json")))["model"]["vocab"]
    return {symbol: index for symbol, index in ids.items() if symbol != _EDGE}


class KokoroReader(TextReader):
    """Reads the language that a voice's name shows, and American English for any other name."""

    def __init__(self, voice: str = "", ids: Mapping[str, int] | None = None) -> None:
        self.voice, self.ids = voice, ids or vocabulary()
        letter = match[1] if (match := _LANGUAGE_LETTER.match(voice)) else "a"
        self.language = _LANGUAGES.get(letter, "en-us")
        self.scripts = ("DEVANAGARI",) if self.language == "hi" else ()

    def phonemes(self, words: str) -> str:
        return " ".join(super().phonemes(words).split())

    def ipa(self, words: str, following: str = "") -> str:
        return ipa_of(words, self.language, following)

    def symbols(self, ipa: str) -> str:
        table = _SYMBOLS[self.language]
        mapped = _ESPEAK_SYMBOL[self.language].sub(lambda match: table[match[0]], ipa)
        return _DOUBLED_R.sub("ɹ", "".join(symbol for symbol in mapped if symbol in self.ids))

    def checked(self, phonemes: str) -> str:
        tidy = " ".join(phonemes.split())
        check_symbols(tidy, self.ids, "Kokoro", "Use misaki's symbols, such as ɡ for g")
        return tidy

    def token_ids(self, phonemes: str) -> list[int]:
        return [0, *(self.ids[symbol] for symbol in phonemes), 0]
