"""From English text to Kokoro's symbols, and from those to ids."""

import json
import logging
import re
import unicodedata
from functools import cache
from typing import Any

from tilepass.kokoro import assets
from tilepass.support.errors import BadInput, OutsideFailure
from tilepass.support.extras import require
from tilepass.support.files import read_bytes

_EDGE = "$"  # Kokoro's mark for either end, which is no phoneme.
# espeak's IPA, with ^ as its tie, against the symbols of misaki, on which Kokoro was trained.
_SYMBOLS = {
    **{"a^ɪ": "I", "a^ʊ": "W", "e^ɪ": "A", "o^ʊ": "O", "ɔ^ɪ": "Y", "d^ʒ": "ʤ", "t^ʃ": "ʧ"},
    **{"ə^l": "ᵊl", "n̩": "ᵊn", "ɜːɹ": "ɜɹ", "ɜː": "ɜɹ", "ɚ": "əɹ", "ɐ": "ə", "oː": "ɔ", "r": "ɹ"},
    **{"ɾ": "T", "ʔ": "t", "x": "k", "ç": "k", "ɬ": "l", "ː": "", "^": ""},
}
# Kokoro reads these itself. A stop inside a number or an address is left to espeak.
_PUNCTUATION = re.compile(r'( ?(?:(?:[;!?—…"“”()]|[.,:](?![\d/])) ?)+)')
_ESPEAK_SYMBOL = re.compile("|".join(map(re.escape, sorted(_SYMBOLS, key=len, reverse=True))))


@cache
def vocabulary() -> dict[str, int]:
    ids: dict[str, int] = json.loads(read_bytes(assets.fetch("tokenizer.json")))["model"]["vocab"]
    return {symbol: index for symbol, index in ids.items() if symbol != _EDGE}


def checked(phonemes: str) -> str:
    """``phonemes`` with single spaces, if Kokoro knows them all and they make a sound."""
    tidy = " ".join(phonemes.split())
    if unknown := [symbol for symbol in dict.fromkeys(tidy) if symbol not in vocabulary()]:
        names = ", ".join(f"{symbol!r} (U+{ord(symbol):04X})" for symbol in unknown[:8])
        raise BadInput(
            f"Kokoro has no phoneme {names}. Use misaki's symbols, such as ɡ for g, or give text."
        )
    if not is_spoken(tidy):
        raise BadInput("There is nothing to say: the phrase is empty, or only punctuation.")
    return tidy


def is_spoken(phonemes: str) -> bool:
    return any(unicodedata.category(symbol) in ("Ll", "Lu") for symbol in phonemes)


def token_ids(phonemes: str) -> list[int]:
    return [0, *(vocabulary()[symbol] for symbol in phonemes), 0]


def phonemize(text: str) -> str:
    tidy = " ".join(unicodedata.normalize("NFC", text.replace("\0", " ")).split())
    if not tidy:
        raise BadInput("There is nothing to say: the text is empty.")
    pieces = _PUNCTUATION.split(tidy.replace("’", "'"))
    pieces[::2] = [" ".join(_espeak().phonemize([words], strip=True)) for words in pieces[::2]]
    ipa = "".join(pieces)
    symbols = _ESPEAK_SYMBOL.sub(lambda match: _SYMBOLS[match[0]], ipa)
    return checked("".join(symbol for symbol in symbols if symbol in vocabulary()))


@cache
def _espeak() -> Any:
    require("speech")
    import espeakng_loader
    from phonemizer.backend import EspeakBackend
    from phonemizer.backend.espeak.wrapper import EspeakWrapper

    EspeakWrapper.set_library(espeakng_loader.get_library_path())
    EspeakWrapper.set_data_path(espeakng_loader.get_data_path())  # Or the process just exits.
    quiet = logging.Logger("phonemizer", logging.ERROR)
    try:
        return EspeakBackend(
            "en-us",
            punctuation_marks="¡¿",  # The default would drop the point in 3.5.
            with_stress=True,
            tie="^",
            language_switch="remove-flags",
            logger=quiet,
        )
    except RuntimeError as error:
        raise OutsideFailure(f"espeak does not start: {error}. Give --phonemes.") from error
