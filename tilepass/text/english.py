"""An English sentence as it is said: numbers in words, and glue inside names and numbers."""

import re
from collections.abc import Iterator
from difflib import SequenceMatcher
from itertools import groupby

from tilepass.text.abbreviations import without_stops_after_initials
from tilepass.text.english_numbers import with_codes_said, with_counts_marked
from tilepass.text.markup import GLUE
from tilepass.text.money import with_money_said
from tilepass.text.signs import with_signs_said
from tilepass.text.units import with_units_said

# Most sentences have no number and no sign, and need none of the rules for those.
_WORD = r"""["“]?[A-Za-z]++(?:['-][A-Za-z]++)*+[,.!?;:]?["”]?"""
_ONLY_WORDS = re.compile(rf"{_WORD}(?: {_WORD})*+")
# Only such words, with their neighbours, go through the grammar, which is slow.
_NOT_PLAIN = re.compile(r"[\d&@%°]|[^\W\d]\.[^\W\d]")
_NEIGHBOURS = 2
_MOST_WORDS = 24
_LONGEST_WORD = 80
_NUMERIC_DATE = re.compile(r"\b(0?[1-9]|1[0-2])/(0?[1-9]|1[0-2])(?=/\d\d(\d\d)?\b)")
_DAY_THEN_YEAR = re.compile(r"(\b[JFMASOND][a-z]{2,8}\.? \d\d?(?:st|nd|rd|th)?),(?= \d{4}\b)")
_VERSION = re.compile(r"(?<![\d.])\d++\.\d\d?\.\d{1,3}\b(?!\.\d)")
# The grammar would make a date of "5 may go", and states of "5, OK" and ", CO2".
_MISREAD = re.compile(r"(?:may|(?![AP]M)[A-Z]{2}\d?)\W*")
_LABEL = re.compile("[A-Z].*|the|number|page|figure|point")
_JOINING = ("and", "or", "but", "in", "on", "at", "for", "with", "when", "that")
_PARTICLE = r"(?:(?:the|of|v[ao]n|de[lr]?|d[aiu]|l[ae]|bin|al) ){0,2}"
_NAME_PART = r"[A-ZÀ-Þ](?:[a-zß-ÿ'][\w'-]*+|-|\b)"
_NAME = re.compile(rf"\b{_NAME_PART}(?:[ {GLUE}]{_PARTICLE}(?:{_NAME_PART}|\ue000))+")


def spoken(sentence: str, british: bool = False) -> str:
    said = without_stops_after_initials(sentence)
    if not _ONLY_WORDS.fullmatch(said):
        said = _written_out(said, british)
    if sentence.rstrip().endswith(".") and said[-1:].isalnum():
        said += "."  # It went with an abbreviation.
    return _NAME.sub(lambda name: name[0].replace(" ", GLUE), said)


def _written_out(text: str, british: bool) -> str:
    text = with_money_said(text, lambda money: GLUE.join(_normalised(with_counts_marked(money))))
    text = with_units_said(with_codes_said(text), "en")
    text = with_counts_marked(with_signs_said(text, "en"))
    text = _VERSION.sub(lambda version: version[0].replace(".", " point "), text)
    text = _DAY_THEN_YEAR.sub(r"\1", text)
    if british:
        text = _NUMERIC_DATE.sub(r"\2/\1", text)  # The grammar takes the month first.
    return "".join(_stretches([word for word in text.split(" ") if word])).strip()


def _stretches(words: list[str]) -> Iterator[str]:
    """Each ends with a space, or with glue."""
    near = {
        index + step
        for index, word in enumerate(words)
        if _NOT_PLAIN.search(word)
        for step in range(-_NEIGHBOURS, _NEIGHBOURS + 1)
    }

    def needs_grammar(index: int) -> bool:
        word = words[index]
        is_apart = GLUE in word or len(word) > _LONGEST_WORD or _MISREAD.fullmatch(word)
        return index in near and not is_apart

    for needed, indices in groupby(range(len(words)), needs_grammar):
        stretch: list[str] = []
        for word in (words[index] for index in indices):
            stretch.append(word)
            is_full = len(stretch) >= _MOST_WORDS * (1 if word[-1] in ",;" else 2)
            if needed and is_full:
                yield _in_words(stretch)
                stretch = []
        if stretch:
            yield _in_words(stretch) if needed else " ".join(stretch) + " "


def _normalised(text: str) -> list[str]:
    from kitten_text_processing import normalize_text

    return str(normalize_text(text)).split()


def _in_words(written: list[str]) -> str:
    """What stands for a number is glued together, and to its label and its unit."""
    said = _normalised(" ".join(written))
    gaps = [" "] * len(said)
    for change, first, last, start, end in SequenceMatcher(None, written, said).get_opcodes():
        if change == "equal":
            continue
        marks = {word[-1] for word in written[first:last] if not word[-1].isalnum()}
        for index in range(start, end):
            if said[index][-1] not in marks:
                gaps[index] = GLUE
        if start and said[start - 1].isalpha() and _LABEL.fullmatch(said[start - 1]):
            gaps[start - 1] = GLUE
        if start < end and (end == len(said) or said[end] in _JOINING):
            gaps[end - 1] = " "
    return "".join(word + gap for word, gap in zip(said, gaps, strict=True))
