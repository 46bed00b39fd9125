"""Which characters a front end can read. eSpeak would say the names of the others."""

import re
import unicodedata
from collections.abc import Collection

from tilepass.support.errors import BadInput

_COLOUR_CODE = re.compile(r"\x1b\[[0-9;]*+m")
# eSpeak names a lone Greek letter as a reader would: pi, mu.
_LONE_GREEK = re.compile(r"(?<![Α-ω])[Α-ω](?![Α-ω])")
_TYPED_DASH = re.compile(r"--+|(?<=[^\d\s] )[-–](?= )")
_PLAIN = str.maketrans(
    {"’": "'", "ʼ": "'", "‘": "'", "«": "“", "»": "”", "„": "“", "−": "-", "‑": "-", "*": " "}
    | {"。": ". ", "、": ", ", "_": " ", "\xad": "", "\u200b": "", "\ufeff": ""}
)


def tidied(text: str) -> str:
    """With ligatures and wide or styled letters made plain, and no control characters."""
    composed = unicodedata.normalize("NFC", _COLOUR_CODE.sub("", text))
    return _TYPED_DASH.sub(" — ", "".join(map(_plain, composed)).translate(_PLAIN))


def _plain(character: str) -> str:
    kind = unicodedata.category(character)
    if kind in ("Cc", "Co", "Cs"):
        return character if character.isspace() else " "
    if kind == "Nd":
        return str(unicodedata.digit(character))
    is_wide = unicodedata.east_asian_width(character) == "F"
    if is_wide or kind in ("Ll", "Lu"):
        return unicodedata.normalize("NFKC", character)
    return character


def scripts_of(text: str) -> set[str]:
    """As Unicode's names begin: LATIN, CYRILLIC, CJK."""
    letters = (c for c in set(text) if unicodedata.category(c) in ("Ll", "Lu", "Lo") and c > "º")
    return {unicodedata.name(letter, "UNKNOWN").split()[0] for letter in letters}


def check_readable(text: str, scripts: Collection[str]) -> None:
    for character in dict.fromkeys(_LONE_GREEK.sub("", text)):
        if foreign := scripts_of(character) - {"LATIN", *scripts}:
            raise BadInput(
                f"This voice cannot read {character!r}, which is {foreign.pop()} script. "
                "Take it out, or give the phrase with --phonemes."
            )
