"""A text as sentences that are ready for a phonemizer."""

import re
from collections.abc import Collection, Iterable, Iterator
from functools import cache

from tilepass.support.errors import BadInput
from tilepass.support.extras import require
from tilepass.text import abbreviations, english, numbers
from tilepass.text.alphabets import check_readable, tidied, with_plain_marks, without_controls
from tilepass.text.layout import blocks
from tilepass.text.markup import MARKUP
from tilepass.text.signs import with_fractions_said, with_signs_said
from tilepass.text.ssml import between_breaks
from tilepass.text.telephones import with_telephones_said
from tilepass.text.units import with_currencies_said, with_units_said

_HELD = "\ue000"  # Stands for markup, which no rule may touch.
_ENDS_WITH_A_LETTER = re.compile(r"\b[^\W\d]\.$")
_LONG_WORD = re.compile(r"[A-Za-z]{40}(?=[A-Za-z]{20})")  # eSpeak drops the end of a longer one.
_require_once = cache(require)  # It takes a tenth of the host's time for a short sentence.


def sentences(
    text: str, language: str, scripts: Collection[str] | None = (), keep_digits: bool = True
) -> Iterator[str | float]:
    """The sentences, and the seconds of each pause that the text asks for between them.

    ``language`` is eSpeak's name. ``scripts`` are read besides Latin; None means any.
    """
    if not (text := without_controls(text)).strip():
        raise BadInput("There is nothing to say: the text is empty.")
    _require_once("speech")
    for piece in between_breaks(text, language):
        if isinstance(piece, str):
            yield from _without_pauses(piece, language, scripts, keep_digits)
        else:
            yield piece


def _without_pauses(
    text: str, language: str, scripts: Collection[str] | None, keep_digits: bool
) -> Iterator[str]:
    pieces = [_around_markup(block) for block in blocks(text)]
    plain = [_HELD.join(map(tidied, between[::2])) for between in pieces]
    if scripts is not None:
        check_readable(" ".join(plain), scripts)
    held = (markup for between in pieces for markup in between[1::2])
    for block in plain:
        for sentence in _sentences(" ".join(block.split()), language):
            if not keep_digits:
                sentence = numbers.spelled_out(sentence, language)
            sentence = re.sub(" +", " ", _LONG_WORD.sub(r"\g<0> ", sentence)).strip()
            yield re.sub(_HELD, lambda _: next(held), sentence)


def _around_markup(text: str) -> list[str]:
    """Plain text and markup in turn."""
    pieces, position = [], 0
    for markup in MARKUP.finditer(text):
        pieces += [text[position : markup.start()], markup[0]]
        position = markup.end()
    return [*pieces, text[position:]]


def _sentences(block: str, language: str) -> Iterator[str]:
    from sentencex import segment

    family = language.partition("-")[0]
    block = with_telephones_said(block, language)
    if family == "en":
        block = abbreviations.written_out(block)
    else:
        block = abbreviations.without_false_stops(block, family)
    for sentence in _rejoined(segment(family, block)):
        sentence = numbers.regrouped(with_plain_marks(sentence), language)
        if family == "en":
            yield english.spoken(sentence, language != "en-us")
        else:
            yield _in_another_language(sentence, language)


def _rejoined(segments: Iterable[str]) -> list[str]:
    """No sentence ends between a lone letter's stop and a small letter, as in "Т.е. это"."""
    found: list[str] = []
    for segment in filter(None, map(str.strip, segments)):
        if found and segment[0].islower() and _ENDS_WITH_A_LETTER.search(found[-1]):
            found[-1] += f" {segment}"
        else:
            found.append(segment)
    return found


def _in_another_language(sentence: str, language: str) -> str:
    """eSpeak reads the numbers, so this only writes out what it would drop or misread."""
    text = with_fractions_said(numbers.with_dates_said(sentence, language), language)
    text = with_units_said(with_currencies_said(text, language), language)
    text = numbers.with_long_numbers_said(with_signs_said(text, language), language)
    return abbreviations.without_inner_stops(text)
