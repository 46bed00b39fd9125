"""An English sentence as it is said: numbers in words, and glue inside names and numbers."""

import re
import unicodedata
from collections.abc import Iterator
from difflib import SequenceMatcher
from functools import partial
from itertools import groupby

from tilepass.text.abbreviations import without_stops_after_initials
from tilepass.text.markup import GLUE
from tilepass.text.money import with_money_said
from tilepass.text.signs import with_signs_said
from tilepass.text.telephones import in_digits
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

_SCALES = (
    *("", "thousand", "million", "billion", "trillion", "quadrillion", "quintillion"),
    *("sextillion", "septillion", "octillion", "nonillion", "decillion"),
)
_MOST_DIGITS_OF_A_COUNT = 15  # Unless it is grouped or round.
_MOST_DIGITS_IN_THE_GRAMMAR = 21

# A number after one of these names something. After the second kind, a round one is a count.
_CODE = re.compile(
    r"(\b(?:(?i:zip|postcode|code|pin|isbn|id|otp|phone|tel|fax)(?: is|:)?|(?<=, )[A-Z]{2}) )"
    r"(\d{5,}+)(?![.,]\d)"
    r"|(\b(?i:number|order|invoice|ticket|account|serial|call|dial|text)"
    r"(?: is|:|(?: \w+)? (?:at|on))? )"
    r"(\d{5,}+)(?<!00)(?![.,]\d)"
)
_TIMESTAMP = re.compile(r"(\d{4}-\d\d-\d\d)T(\d\d:\d\d)(?::00|(:\d\d))?(Z)?")
_V_FOR_VERSION = re.compile(r"\bv(?=\d+\.\d)")
_SIZE = re.compile(r"(?<![\w.])([1-9]\d+) ?[x×] ?(\d\d+)(?![\d.]| ?[=^⁰-⁹²³¹])")
_TIMES = re.compile(r"(?<![\w.])(\d+(?:\.\d+)?)[x×](?= [a-z]{2}|[.,]?$)")
_THOUSANDS = re.compile(r"(?<![\w.])(\d+(?:\.\d+)?)k\b(?<!401k)")
_DECIMAL_COMMA = re.compile(r"(?<![\d.,])(\d+),(\d\d?)(?= ?(?:%|°|[kcm]?[gml]\b))")
_LAKHS = re.compile(r"(?<![\d.,])\d\d?(?:,\d\d)+,\d{3}(?!,?\d)")
_RANGE = re.compile(r"(\d(?:st|nd|rd|th|s))[-–](?=\d)")
_VARIABLE_A = re.compile(r"\ba(?=[+=^²³×*⁄]| [+=<>≤≥≠×*−] )")  # Or it is the article.
_VULGAR = re.compile(r"[¼-¾⅐-⅞]|(?<![\w.^])(?<!\^ )\d\d?⁄\d\d?(?![\w^]|\.\d)")
_SLASH = re.compile(r"(?<![\w/.])(\d{1,9}(?:\.\d+)?)/(\d{1,9}(?:\.\d+)?)(?![\w/]|\.\d)")
_DENOMINATORS = {*range(2, 11), 12, 16, 32, 64, 100, 1000}

_WHOLE = re.compile(r"(?<![\d.,])(?<![A-Za-z/])(?:\d{1,3}(?:,\d{3}){2,}+|\d{5,}+)(?![A-Za-z\d])")
_BEFORE_LETTERS = re.compile(r"(?<![\w.])\d+\.\d+(?=[A-Za-z])")
_LONG_RUN = re.compile(r"(\.)?(\d{16,})")
_digits = partial(in_digits, language="en")


def spoken(sentence: str, british: bool = False) -> str:
    said = without_stops_after_initials(sentence)
    if not _ONLY_WORDS.fullmatch(said):
        said = _written_out(said, british)
    if sentence.rstrip().endswith(".") and said[-1:].isalnum():
        said += "."  # It went with an abbreviation.
    return _NAME.sub(lambda name: name[0].replace(" ", GLUE), said)


def _written_out(text: str, british: bool) -> str:
    text = with_money_said(text, lambda money: GLUE.join(_normalised(_with_counts_marked(money))))
    text = with_units_said(_with_codes_said(text), "en")
    text = _with_counts_marked(with_signs_said(text, "en"))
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


# What the grammar cannot tell by itself: a count from a code, a fraction from a slash.


def _with_codes_said(text: str) -> str:
    """Codes in digits, and short forms that the grammar misreads."""
    text = _TIMESTAMP.sub(lambda m: f"{m[1]} at {m[2]}{m[3] or ''}{' UTC' if m[4] else ''}", text)
    text = _CODE.sub(lambda m: (m[1] or m[3]) + _digits(m[2] or m[4]), text)
    text = _SIZE.sub(r"\1 by \2", _V_FOR_VERSION.sub("version ", text))
    text = _THOUSANDS.sub(r"\1 thousand", _TIMES.sub(r"\1 times", text))
    text = _DECIMAL_COMMA.sub(r"\1.\2", _LAKHS.sub(lambda m: m[0].replace(",", ""), text))
    text = _RANGE.sub(r"\1 to ", text).replace("±", " plus or minus ")
    text = _VARIABLE_A.sub("A", text)
    text = _VULGAR.sub(lambda m: " " + unicodedata.normalize("NFKC", m[0]).replace("⁄", "/"), text)
    return _SLASH.sub(_fraction_or_slash, text)


def _with_counts_marked(text: str) -> str:
    """With commas in 25000, without which the grammar reads it digit by digit."""
    text = _WHOLE.sub(_count, _BEFORE_LETTERS.sub(r"\g<0> ", text))
    return _LONG_RUN.sub(lambda m: (" point " if m[1] else " ") + _digits(m[2]), text)


def _count(match: re.Match[str]) -> str:
    digits = match[0].replace(",", "")
    is_count = len(digits) <= _MOST_DIGITS_OF_A_COUNT or "," in match[0] or digits.endswith("000")
    if digits.startswith("0") or not is_count or len(digits) > 3 * len(_SCALES):
        return _digits(digits)
    grouped = f"{int(digits):,}"
    if len(digits) <= _MOST_DIGITS_IN_THE_GRAMMAR:
        is_joined = re.match(r"[^\s.,;:!?%)\]\"”]", match.string[match.end() : match.end() + 1])
        return grouped + " " * bool(is_joined)  # Or 25000/day would lose its thousand.
    groups = zip(reversed(grouped.split(",")), _SCALES, strict=False)
    return ", ".join(reversed([f"{int(n)} {scale}".strip() for n, scale in groups if int(n)]))


def _fraction_or_slash(match: re.Match[str]) -> str:
    """The grammar makes fractions of 120/80 and 12/25 too."""
    above, below = float(match[1]), float(match[2])
    if "." not in match[0] and above < below and below in _DENOMINATORS:
        return match[0]
    return f"{match[1]} slash {match[2]}"
