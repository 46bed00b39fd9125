"""Short forms: the English ones in full, and the others without a stop that ends no sentence."""

import re

from tilepass.text.markup import GLUE

_TITLES = {
    **{"Mr": "Mister", "Mrs": "Missus", "Ms": "Miz", "Dr": "Doctor", "Prof": "Professor"},
    **{"Rev": "Reverend", "Fr": "Father", "Hon": "Honorable", "Pres": "President", "St": "Saint"},
    **{"Sen": "Senator", "Rep": "Representative", "Gov": "Governor", "Gen": "General"},
    **{"Capt": "Captain", "Lt": "Lieutenant", "Col": "Colonel", "Sgt": "Sergeant", "Maj": "Major"},
    **{"Adm": "Admiral", "Insp": "Inspector", "Mt": "Mount", "Ft": "Fort"},
}
_AFTER_A_NAME = {
    **{"St": "Street", "Dr": "Drive", "Ave": "Avenue", "Rd": "Road", "Blvd": "Boulevard"},
    **{"Jr": "Junior", "Sr": "Senior", "Inc": "Incorporated", "Corp": "Corporation"},
}
_BEFORE_A_NUMBER = {"no": "number", "fig": "figure", "p": "page", "pp": "pages", "ch": "chapter"}
_ANYWHERE = {"etc": "et cetera", "approx": "approximately", "dept": "department", "vs": "versus"}
_DAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
_NUMBERED = "Act|Book|Chapter|Class|Episode|Level|Part|Phase|Scene|Section|Stage|Type|Volume|War"
_ROMAN_UNITS = ("", "I", "II", "III", "IV", "V", "VI", "VII", "VIII", "IX")
_ROMAN = {"X" * (n // 10) + _ROMAN_UNITS[n % 10]: n for n in range(1, 40)}

_NAME = r"[A-ZÀ-Þ][a-zß-ÿ]++"
# A stop that ends the sentence too is left where it is.
_STOP = r"(?:\.(?=[,;:]| [a-z\d(]))?"
_STREET = re.compile(rf"((?<=[a-z\d,] ){_NAME}|\d(?:st|nd|rd|th)) St\b{_STOP}")
_TITLE = re.compile(rf"\b({'|'.join(_TITLES)})(?:\. ?| )(?=[A-ZÀ-Þ\ue000]|(?:and|&|de|v[ao]n) )")
_SUFFIX = re.compile(rf"(\b{_NAME},?|\d(?:st|nd|rd|th)) ({'|'.join(_AFTER_A_NAME)})\b{_STOP}")
_LABEL = re.compile(rf"(?<![\w.])({'|'.join(_BEFORE_A_NUMBER)})\. ?(?=\d)", re.IGNORECASE)
_SHORT = re.compile(rf"\b((?i:{'|'.join(_ANYWHERE)}))\b{_STOP}")
_DAY = re.compile(r"\b(Mon|Tues?|Wed|Thu(?:rs?)?|Fri|Sat|Sun)\.(?=,| [a-z\d])")
_NUMERAL = re.compile(rf"\b(?:((?i:{_NUMBERED}))|({_NAME})) ([IVX]++)\b(?!')")
_HASH = re.compile(r"(?<![\w#])(?:#|№ ?)(?=\d+\b)")
_HEIGHT = re.compile(r"\b(\d)' ?(\d\d?)\"")
_ALL_WEEK = re.compile(r"(?<![\w/])24/7(?![\w/])")
_WITH = re.compile(r"(?<![\w/])w/(o)?(?= )")
_INITIAL = re.compile(r"(?<![\w.])([A-Z])\.(?= [A-Z])")

_DOTTED = re.compile(r"(?<![\w.])(?:[^\W\d]\. ?){1,4}[^\W\d]\.(?: (?P<next>\w))?")
_FIRST_INITIAL = re.compile(r"(?:^|(?<=[.!?] )|(?<= )(?=M))([A-ZА-Я])\.(?= [^\W\d])")
_GERMAN_ORDINAL = re.compile(r"\b((?i:[aiv]o?m|zu[mr]|de[mnrs]|die|das) \d{1,3}\. )(\w)")
_INNER_STOP = re.compile(r"\b(\d{1,2}|[^\W\d]{1,4})\. (?=(\w))(\w(?=[^\W\d]))?")


def without_false_stops(text: str, language: str) -> str:
    """For "z. B. Äpfel", "M. Dupont" and "am 3. Tag", at which a sentence would be ended."""

    def closed_up(short: re.Match[str]) -> str:
        letters, following = short[0].removesuffix(short["next"] or ""), short["next"] or ""
        letters = letters.replace(" ", "")
        if following and not following.islower():
            letters = letters.removesuffix(".")
        return f"{letters} {following}" if following else letters

    text = _FIRST_INITIAL.sub(r"\1", _DOTTED.sub(closed_up, text))
    if language == "de":
        return _GERMAN_ORDINAL.sub(lambda m: m[1] + m[2].lower(), text)
    return text


def without_inner_stops(sentence: str) -> str:
    """eSpeak ends a sentence at any stop that no small letter follows: "Dr. Ruiz", "3. Mai"."""

    def mended(stop: re.Match[str]) -> str:
        word, following, letter = stop[1], stop[2], stop[3] or ""
        if word.isdigit():  # The stop stays, since it makes the number an ordinal.
            return f"{word}. {letter.lower()}"
        is_title = word[0].isupper() and following.isupper()
        is_label = len(word) <= 2 and following.isdigit()
        return f"{word} {letter}" if is_title or is_label else stop[0]

    return _INNER_STOP.sub(mended, sentence)


def written_out(text: str) -> str:
    text = _STREET.sub(r"\1 Street", text)
    text = _TITLE.sub(lambda m: f"{_TITLES[m[1]]} ", text)
    text = _SUFFIX.sub(lambda m: f"{m[1]} {_AFTER_A_NAME[m[2]]}", text)
    text = _LABEL.sub(lambda m: f"{_BEFORE_A_NUMBER[m[1].lower()]} ", text)
    text = _SHORT.sub(lambda m: _ANYWHERE[m[1].lower()], text.replace(" vs. ", " vs "))
    text = _DAY.sub(lambda m: next(day for day in _DAYS if day.startswith(m[1])), text)
    text = _HASH.sub("number ", _HEIGHT.sub(r"\1 foot \2", text))
    text = _ALL_WEEK.sub(f"twenty{GLUE}four{GLUE}seven", text)
    text = _WITH.sub(lambda m: "without" if m[1] else "with", text)
    return _NUMERAL.sub(_numeral, text)


def _numeral(match: re.Match[str]) -> str:
    """Chapter 4, but Henry the 8th. After a name, one letter is an initial or the pronoun."""
    noun, name, numeral = match.groups()
    number = _ROMAN.get(numeral)
    if not number or (len(numeral) == 1 and (name or noun.islower())):
        return match[0]
    if noun:
        return f"{noun} {number}"
    ending = "th" if number // 10 == 1 else {1: "st", 2: "nd", 3: "rd"}.get(number % 10, "th")
    return f"{name}{GLUE}the {number}{ending}"


def without_stops_after_initials(sentence: str) -> str:
    """A voice would pause at each. A hyphen keeps A from being read as the article."""
    return _INITIAL.sub(lambda m: "A-" if m[1] == "A" else m[1], sentence)
