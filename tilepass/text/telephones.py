"""Telephone numbers, and codes that look like them, digit by digit in any language."""

import re

from tilepass.text.markup import GLUE
from tilepass.text.numbers import cldr_name, digit_by_digit

_ENGLISH = ("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine")
_MOST_IN_ONE_BREATH = 6
_GAP = "[ .–-]"
_MORE_GROUPS = rf"(?:(?:{_GAP}|(?<=\)))\d++| ?\(\d{{1,5}}\))"
_NO_DATE = r"(?!\d{4}[-./]\d\d?[-./]\d\d?(?!\d)|\d\d?[-./]\d\d?[-./](?:\d\d){1,2}(?![-./]?\d))"
_CUE = (
    r"\b(?i:(?:tele|cell)?phone|call|dial|ring|text|fax|mobile|cell|whatsapp|t[eé]l|тел(?:ефон)?"
    r"|t[eé]l[eé](?:ph|f)on[eo]?(?:nummer)?)\b"
    r"(?i:[.:#]| (?:me|us|him|her|them|back|number|no|is|at|on)\b)* ?"
)
# Each shape, with the fewest digits that it must have. A group "cue" is what announces it.
_SHAPES = {
    rf"\+\d++{_MORE_GROUPS}+": 7,
    r"\+\d{10,15}": 10,
    rf"{_NO_DATE}(?:\(0\d{{1,4}}\)|0\d{{1,4}}(?: ?/ ?\d++)?){_MORE_GROUPS}*": 9,
    rf"(?:\d{_GAP}?(?=\()|\d{_GAP})?(?:\(\d{{2,3}}\){_GAP}?|\d{{3}}[ ./–-])"
    rf"(?:\d{{3}}{_GAP}\d{{4}}|\d{{4,5}}-\d{{4}}(?<!(?:19|20)\d\d)|\d{{3}}-\d\d-\d\d)": 9,
    r"(?:\d{4} ){3}\d{4}(?<!(?:19|20)\d\d)": 16,
    r"(?!\d{4}-\d\d?-|\d\d?-\d\d?-)\d+(?:-\d+){2,}|1-8\d\d(?=-[A-Z]{3})": 3,
    rf"(?P<cue>{_CUE}){_NO_DATE}(?:\d++|\(\d+\)){_MORE_GROUPS}*": 7,
    rf"(?P<cue>{_CUE})(?:[2-9]11|112|999|988)|(?P<extension>\b(?i:ext\.?|extension) ?)\d{{2,6}}": 2,
    r"\d{3}-(?:0\d{3}|\d{3}[1-9])": 7,
}
_WHOLE_SHAPES = {
    re.compile(rf"(?<![\w.,+$€£-])(?:{shape})(?![\w%]|[.,:-]\d)"): fewest
    for shape, fewest in _SHAPES.items()
}
# A decimal, a count in thousands that is round or signed, or a range of round numbers.
_AMOUNT = re.compile(
    r"\+?(?:\d+\.\d+|\d{1,3}(?:[ .]?\d{3})*[ .]?000)|\+\d{1,3}(?:[ .]\d{3}){2}|\d+00[–-]\d+00"
)


def with_telephones_said(text: str, language: str) -> str:
    for shape, fewest in _WHOLE_SHAPES.items():

        def said(found: re.Match[str], fewest: int = fewest) -> str:
            cue = "".join(filter(None, found.groups()))
            number = found[0].removeprefix(cue)
            if len(re.findall(r"\d", number)) < fewest or _AMOUNT.fullmatch(number):
                return found[0]
            return cue + in_digits(number.replace("(0)", " "), language)

        text = shape.sub(said, text)
    return text


def in_digits(number: str, language: str) -> str:
    """With a pause between its groups, and inside one that is too long to keep in mind."""
    groups = [
        digit_by_digit(group) if len(group) > _MOST_IN_ONE_BREATH and group.isdigit() else group
        for group in re.findall(r"\d+|[^\W\d]+", number)
    ]
    said = ", ".join(" ".join(group) if group.isdigit() else group for group in groups)
    if cldr_name(language) == "en":
        said = re.sub(r"\d", lambda digit: _ENGLISH[int(digit[0])], said)
    if number.startswith("+"):
        said = f"{'plus' if cldr_name(language) == 'en' else '+'} {said}"
    return said.replace(" ", GLUE)
