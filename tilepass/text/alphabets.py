"""Which characters a front end can read. eSpeak would say the names of the others."""

import re
import unicodedata
from collections.abc import Collection

from tilepass.support.errors import BadInput

_COLOUR_CODE = re.compile(r"\x1b\[[0-9;]*+m")
# eSpeak names a lone Greek letter as a reader would: pi, mu.
_LONE_GREEK = re.compile(r"(?<![Α-ω])[Α-ω](?![Α-ω])")
_PLAIN = str.maketrans(
    {"’": "'", "ʼ": "'", "‘": "'", "«": "“", "»": "”", "„": "“", "‑": "-", "‐": "-", "‒": "–"}
    | {"\xad": "", "\u200b": "", "\u2060": "", "\ufeff": "", "\u200e": "", "\u200f": ""}
    | {"٫": ".", "٬": ",", "٪": "%", "℃": "°C", "℉": "°F", "∕": "⁄", "〜": "~", "•": ","}
    | dict.fromkeys("‹〈《⟨⟪「『【", "“")
    | dict.fromkeys("›〉》⟩⟫」』】", "”")
    # eSpeak has names for these only as emoji, and would say the code of the others.
    | {"✓": "✔", "☑": "✔", "✗": "❌", "✘": "❌", "★": "⭐"}
)
_DRAWING = re.compile("[\u2500-\u259f]+")
# The marks that Piper's library drops. It knows those of Arabic, Persian and Urdu.
_NATIVE_MARKS = {
    **dict.fromkeys("。।॥։።။។", "."),
    **dict.fromkeys("、，፣၊", ","),
    **{"！": "!", "？": "?", "：": ":", "；": ";", "፧": "?", "፤": ";"},
}
_NATIVE_MARK = re.compile(f"[{''.join(_NATIVE_MARKS)}]")


def without_controls(text: str) -> str:
    """Without a terminal's colours, or a byte order mark that would hide a heading's."""
    return _COLOUR_CODE.sub("", text).replace("\ufeff", "").replace("\0", " ")


def tidied(text: str) -> str:
    """With ligatures, wide or styled letters and the digits of every script made plain."""
    composed = unicodedata.normalize("NFC", _DRAWING.sub(" ", text))
    composed = re.sub(r"\[(?=\[)", "[ ", composed)  # Piper would take [[1], [2]] for phonemes.
    return "".join(map(_plain, composed)).translate(_PLAIN)


def with_plain_marks(sentence: str) -> str:
    """A voice knows one comma, one full stop and one question mark, whatever its language."""
    return _NATIVE_MARK.sub(lambda mark: f"{_NATIVE_MARKS[mark[0]]} ", sentence)


def _plain(character: str) -> str:
    kind = unicodedata.category(character)
    if kind in ("Cc", "Co", "Cs"):
        return " "
    if kind == "Nd":
        return str(unicodedata.digit(character))
    form = unicodedata.decomposition(character).partition(" ")[0]
    plain = unicodedata.normalize("NFKC", character)
    if form in ("<sub>", "<circle>", "<square>"):  # H₂O, ①, ㎏
        return f" {plain} "
    is_styled = form in ("<wide>", "<initial>", "<medial>", "<final>", "<isolated>")
    if kind in ("Ll", "Lu", "Lm", "Nl") or (is_styled and character not in _NATIVE_MARKS):
        return plain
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
