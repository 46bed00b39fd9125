"""What the English grammar cannot tell by itself: a count from a code, a fraction from a slash."""

import re
import unicodedata

from tilepass.text.telephones import in_digits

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
_VERSION = re.compile(r"\bv(?=\d+\.\d)")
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


def with_codes_said(text: str) -> str:
    """Codes in digits, and short forms that the grammar misreads."""
    text = _TIMESTAMP.sub(lambda m: f"{m[1]} at {m[2]}{m[3] or ''}{' UTC' if m[4] else ''}", text)
    text = _CODE.sub(lambda m: (m[1] or m[3]) + _digits(m[2] or m[4]), text)
    text = _SIZE.sub(r"\1 by \2", _VERSION.sub("version ", text))
    text = _THOUSANDS.sub(r"\1 thousand", _TIMES.sub(r"\1 times", text))
    text = _DECIMAL_COMMA.sub(r"\1.\2", _LAKHS.sub(lambda m: m[0].replace(",", ""), text))
    text = _RANGE.sub(r"\1 to ", text).replace("±", " plus or minus ")
    text = _VARIABLE_A.sub("A", text)
    text = _VULGAR.sub(lambda m: " " + unicodedata.normalize("NFKC", m[0]).replace("⁄", "/"), text)
    return _SLASH.sub(_fraction_or_slash, text)


def with_counts_marked(text: str) -> str:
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


def _digits(digits: str) -> str:
    return in_digits(digits, "en")


def _fraction_or_slash(match: re.Match[str]) -> str:
    """The grammar makes fractions of 120/80 and 12/25 too."""
    above, below = float(match[1]), float(match[2])
    if "." not in match[0] and above < below and below in _DENOMINATORS:
        return match[0]
    return f"{match[1]} slash {match[2]}"
