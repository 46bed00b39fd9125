"""Words to IPA, with eSpeak NG. Punctuation passes through."""

import logging
import re
from functools import cache
from typing import Any

from tilepass.support.errors import BadInput, OutsideFailure
from tilepass.support.extras import require

TIE = "^"  # Between the halves of a diphthong or an affricate.
# Voices read these themselves. A stop inside a number or an address is left to eSpeak.
_PUNCTUATION = re.compile(r'( ?(?:(?:[;!?—…"“”()]|[.,:](?![\d/])) ?)+)')
_LEANS_ON_NEXT = re.compile(r'\b(?:a|^A|[Tt]he|to)(?= ["“(]?$)')


def ipa_of(words: str, language: str, following: str = "") -> str:
    """``following`` is the word that comes next, if the sentence goes on."""
    pieces = _PUNCTUATION.split(re.sub(r"\s+", " ", words))
    for index in range(0, len(pieces), 2):
        piece, marks, after = [*pieces[index : index + 3], "", ""][:3]
        # At the end of what eSpeak is given, "a" would be the letter, and "the" be stressed.
        leans = language.startswith("en") and _LEANS_ON_NEXT.search(piece + marks)
        if leans and (after := after or following):
            carrier = "Adam" if after[0].lower() in "aeio" else "Dan"
            ipa = _phonemized(f"{piece} {carrier}", language).rpartition(" ")[0]
        else:
            ipa = _phonemized(piece, language)
        pieces[index] = piece.replace(piece.strip(), ipa) if piece.strip() else piece
    return "".join(pieces)


def _phonemized(words: str, language: str) -> str:
    return " ".join(_backend(language).phonemize([words], strip=True)) if words.strip() else ""


@cache
def _backend(language: str) -> Any:
    require("speech")
    import espeakng_loader
    from phonemizer.backend import EspeakBackend
    from phonemizer.backend.espeak.wrapper import EspeakWrapper

    EspeakWrapper.set_library(espeakng_loader.get_library_path())
    EspeakWrapper.set_data_path(espeakng_loader.get_data_path())  # Or the process just exits.
    try:
        # A voice goes by its language, or by the name of its file: "en" is "en-gb".
        voices = EspeakWrapper().available_voices()
        codes = {re.split(r"[/\\]", v.identifier)[-1].lower(): v.language for v in voices}
        codes |= {voice.language: voice.language for voice in voices}
        if language not in codes:
            raise BadInput(f"eSpeak has no language {language!r}. Give --phonemes.")
        return EspeakBackend(
            codes[language],
            punctuation_marks="¡¿",  # The default would drop the point in 3.5.
            with_stress=True,
            tie=TIE,
            language_switch="remove-flags",
            logger=logging.Logger("phonemizer", logging.ERROR),
        )
    except RuntimeError as error:
        raise OutsideFailure(f"espeak does not start: {error}. Give --phonemes.") from error
