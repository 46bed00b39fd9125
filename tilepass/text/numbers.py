"""Numbers and dates in any language, in a form that eSpeak reads whole."""

import re
from datetime import date
from decimal import Decimal
from functools import cache
from itertools import pairwise
from typing import TYPE_CHECKING

from tilepass.support.errors import BadInput

if TYPE_CHECKING:
    from babel import Locale

_CLDR_NAMES = {"cmn": "zh", "nb": "no"}
_GROUPED = re.compile(
    r"(?<![\w.,+'])(?<!\d )[1-9]\d{0,2}(?P<mark>[ '_.,])\d{3}(?:(?P=mark)\d{3})*+"
    r"(?!\d|(?P=mark)\d)(?:(?!(?P=mark))[.,](?P<fraction>\d+))?"
)
_AFTER_A_LABEL = re.compile(r"(?<=[a-z,] )[A-Z][a-z]+ \Z")
_LONGEST_LABEL = 16
_NUMBER = re.compile(r"\d+(?:[.,]\d+)?")
_WHOLE_OR_DECIMALS = re.compile(r"(?P<decimals>(?<=\d[.,]\d\d)\d{12,})|(?<![\d.,])\d{5,}")
_MOST_DIGITS = 12  # Past this, eSpeak misreads a number in most languages.
_MOST_DIGITS_IN_CLDR = 18
_YEAR_FIRST = re.compile(r"(?<![\w./-])(?P<y>\d{4})([-/])(?P<m>\d\d?)\2(?P<d>\d\d?)(?![\w/-])")
_DAY_FIRST = re.compile(r"(?<![\w./-])(?P<d>\d\d?)([-/.])(?P<m>\d\d?)\2(?P<y>\d{4})(?![\w/-])")
_YEAR_SIGN = re.compile(r"\s[гр]\.$")


def cldr_name(language: str) -> str:
    family = language.partition("-")[0]
    return _CLDR_NAMES.get(family, family)


@cache
def locale_of(language: str) -> "Locale | None":
    """What the Unicode CLDR knows of one of eSpeak's languages, if anything."""
    from babel import Locale, localedata

    name = cldr_name(language)
    return Locale(name) if name.isalpha() and localedata.exists(name) else None


def decimal_point(language: str) -> str:
    from babel.numbers import get_decimal_symbol

    return get_decimal_symbol(locale_of(language) or "en")


def regrouped(text: str, language: str) -> str:
    """1 000 000, 1'000'000 and another language's 1.234,5 as this language writes them."""
    is_english = cldr_name(language) == "en"
    point = decimal_point(language)

    def plain(number: re.Match[str]) -> str:
        mark, fraction = number["mark"], number["fraction"]
        whole = number[0][: -len(fraction) - 1] if fraction else number[0]
        groups = whole.split(mark)
        if mark == point and len(groups) == 2 and not fraction:
            return number[0]
        if mark == "." and len(groups) == 4 and all("100" <= n <= "255" for n in groups[1:]):
            return number[0]  # An IP address.
        if mark == " " and is_english and _are_apart(number, groups):
            return number[0]
        return ("," if is_english else "").join(groups) + (point + fraction if fraction else "")

    return _GROUPED.sub(plain, text)


def _are_apart(number: re.Match[str], groups: list[str]) -> bool:
    """English seldom groups with spaces: "rooms 101 102" and "on May 5 300 came" are not one."""
    if any(group.startswith("0") for group in groups):
        return False
    start = number.start()
    if len(groups) == 2 and _AFTER_A_LABEL.search(number.string, start - _LONGEST_LABEL, start):
        return True
    steps = {int(second) - int(first) for first, second in pairwise(groups)}
    return len(groups[0]) == 3 and steps <= {1, 100}


def digit_by_digit(digits: str) -> str:
    """In threes, with a pause between them."""
    return ", ".join(" ".join(digits[start : start + 3]) for start in range(0, len(digits), 3))


def with_long_numbers_said(text: str, language: str) -> str:
    def said(number: re.Match[str]) -> str:
        digits = number[0]
        if number["decimals"] or len(digits) > _MOST_DIGITS_IN_CLDR:
            return f" {digit_by_digit(digits)}"
        # eSpeak counts Chinese in thousands, and so makes ten thousand of a million.
        is_misread = len(digits) > _MOST_DIGITS or cldr_name(language) == "zh"
        if not is_misread:
            return digits
        return (digits[0] != "0" and in_words(int(digits), language)) or digit_by_digit(digits)

    return _WHOLE_OR_DECIMALS.sub(said, text)


def spelled_out(text: str, language: str) -> str:
    """For a voice whose phonemizer reads no digits."""

    def said(number: re.Match[str]) -> str:
        if not (words := in_words(Decimal(number[0].replace(",", ".")), language)):
            raise BadInput(f"This voice cannot read the number {number[0]}. Write it in words.")
        return f" {words} "

    return re.sub(r" (?=[.,!?:;])", "", _NUMBER.sub(said, text))


def in_words(number: int | Decimal, language: str, ordinal: bool = False) -> str | None:
    from unicode_rbnf import FormatPurpose, RbnfEngine

    if cldr_name(language) not in RbnfEngine.get_supported_languages():
        return None
    purpose = FormatPurpose.ORDINAL if ordinal else FormatPurpose.CARDINAL
    try:
        return RbnfEngine.for_language(cldr_name(language)).format_number(number, purpose).text
    except ValueError:  # The language has no such numbers.
        return None


def with_dates_said(text: str, language: str) -> str:
    """With the month's name. Outside English, the day comes before the month."""
    from babel.dates import format_date

    def said(written: re.Match[str]) -> str:
        try:
            day = date(int(written["y"]), int(written["m"]), int(written["d"]))
        except ValueError:
            return written[0]
        return " ".join(_YEAR_SIGN.sub("", format_date(day, "long", locale)).split())

    if not (locale := locale_of(language)):
        return text
    return _DAY_FIRST.sub(said, _YEAR_FIRST.sub(said, text))
