"""A text as sentences that are ready for a phonemizer."""

import re
from collections.abc import Collection, Iterator

from tilepass.speech import abbreviations, english
from tilepass.speech.alphabets import check_readable, tidied
from tilepass.speech.markup import MARKUP, without_links
from tilepass.support.errors import BadInput
from tilepass.support.extras import require

_HELD = "\ue000"  # Stands for markup, which no rule may touch.
_PARAGRAPH_END = re.compile(r"\n[^\S\n]*+\n")


def sentences(text: str, language: str, scripts: Collection[str] | None = ()) -> Iterator[str]:
    """``language`` is eSpeak's name. ``scripts`` are read besides Latin; None means any."""
    between = _around_markup(without_links(text))
    plain = _HELD.join(tidied(piece) for piece in between[::2])
    if not plain.strip():
        raise BadInput("There is nothing to say: the text is empty.")
    if scripts is not None:
        check_readable(plain, scripts)
    require("speech")
    held = iter(between[1::2])
    for paragraph in _PARAGRAPH_END.split(plain):
        for sentence in _sentences(" ".join(paragraph.split()), language):
            yield re.sub(_HELD, lambda _: next(held), sentence)


def _around_markup(text: str) -> list[str]:
    """Plain text and markup in turn."""
    pieces, position = [], 0
    for markup in MARKUP.finditer(text):
        pieces += [text[position : markup.start()], markup[0]]
        position = markup.end()
    return [*pieces, text[position:]]


def _sentences(paragraph: str, language: str) -> Iterator[str]:
    from sentencex import segment

    family = language.partition("-")[0]
    if family == "en":
        paragraph = abbreviations.written_out(paragraph)
    for sentence in filter(None, map(str.strip, segment(family, paragraph))):
        yield english.spoken(sentence, language != "en-us") if family == "en" else sentence
