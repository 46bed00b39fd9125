"""Signs in words: minus, powers, fractions, ranges, comparisons. eSpeak drops most of them."""

import csv
import re
import unicodedata
from functools import cache
from pathlib import Path

from tilepass.text.numbers import cldr_name, decimal_point

_NUMBER = r"\d++(?:[.,]\d++)*+"
# A number, a bracket, or a variable: one letter that stands alone.
_LEFT = r"(?:(?<=[\d)\]²³%])|(?<=(?<![^\W\d]|')[A-Za-zα-ω]))"
_RIGHT = r"(?=[\d(√]|[A-Za-zα-ω](?![^\W\d²³]|'))"

_RAISED = "⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻"
_NOTE = re.compile(rf"(?:(?<=[^\W\d{_RAISED}]{{3}})|(?<=[.,;:”\"]))[{_RAISED}]+")
_SUPERSCRIPT = re.compile(rf"(?<=\S)[{_RAISED}]+")
_SCIENTIFIC = re.compile(r"(?<![\w#.-])(\d+(?:[.,]\d+)?)[eE]\+?([-−]?)0?(\d{1,3})(?![\w-])")
_POWER = re.compile(
    rf"(?:(?<=[\w)]) ?\^|{_LEFT}(?:\*\*| \*\* )) ?(\()? ?(?P<minus>[-−] ?)?\+?"
    rf"(?P<exponent>{_NUMBER}|[A-Za-z]+)(?(1)\)?)"
)
_PRODUCT = re.compile(r"\b([a-z])([a-z])(?=\^)")  # The mc in E = mc².
_ENGLISH_POWERS = {"2": "squared", "3": "cubed"}
_VULGAR = re.compile(r"(?:(?<!\d)(\d+) ?)?([¼-¾⅐-⅞])")
_TYPED_FRACTIONS = {"1/2": "½", "1/3": "⅓", "2/3": "⅔", "1/4": "¼", "3/4": "¾"}
_TYPED_FRACTION = re.compile(rf"(?<![\w/.,])({'|'.join(_TYPED_FRACTIONS)})(?![\w/]|[.,]\d)")
_READ_HALVES_AND_QUARTERS = ("cs", "da", "de", "fr", "hu", "it", "nl", "pl", "pt", "sv")
_RANGE = re.compile(
    rf"(?<![A-Za-z\d.,:/+–-])({_NUMBER})(%?)( ?[-–] ?|~)({_NUMBER})(?![A-Za-z]{{3}}|[:/–-]\d)"
)
_SUBTRACTION = re.compile(rf"{_LEFT} ?[-–] ?{_RIGHT}")
_BETWEEN_WORDS = re.compile(r"(?:[^A-Za-z;]|(?<![A-Za-z])[A-Za-z](?![A-Za-z]))+")
_ARROW = re.compile(r"-+>|=+>|[→⇒⟶⟹➔➜]")
_TYPED_DASH = re.compile(r"--+|(?<= )[-–](?= )")
_SIGNS = {
    r"±|\+/-": "{plus} {minus}",
    r"−|(?<![^\s(=:,~≈<>\u3000-\u9fff])[-–](?=\.?\d|[$€£]\d)|(?<== )-(?=\w)": "{minus}",
    r"≤|<=|⩽": "{less} {or}",
    r"≥|>=|⩾": "{greater} {or}",
    r"≠|!==?": "{differs}",
    rf"(?<= )<(?= )|<(?= ?[$€£.]?\d)|(?<=\d)<|{_LEFT}<{_RIGHT}": "{less}",
    rf"(?<= )>(?= )|>(?= ?[$€£.]?\d)|(?<=\d)>|{_LEFT}>{_RIGHT}": "{greater}",
    r"(?<!=)={1,3}(?!=)": "{equals}",
    r"≈|~(?= ?[$€£]?\d)": "{about}",
    rf"(?<=[\d)] )\+|(?<= )\+(?= )|{_LEFT}\+{_RIGHT}": "{plus}",
    rf"×|{_LEFT}(?:[*⋅]| [*·⋅] ){_RIGHT}|(?<=\d)(?<!\b0)(?:x| x )(?=\d)": "{times}",
    r"(?<=[a-z]) \* (?=[a-z\d])": "{times}",
    r"÷|⁄|(?<=[\d)] )/(?= [\d(])": "{over}",
    r"√": "{root}",
}


@cache
def _words() -> dict[str, dict[str, str]]:
    with Path(__file__).with_name("signs.tsv").open(encoding="utf-8", newline="") as file:
        return {row["language"]: row for row in csv.DictReader(file, delimiter="\t")}


def with_signs_said(text: str, language: str) -> str:
    """A language that signs.tsv lacks gets the English words, as eSpeak's own fallback does."""
    name = cldr_name(language)
    words = _words().get(name) or _words()["en"] | {"to": "—"}
    text = _with_powers_said(_BETWEEN_WORDS.sub(_with_subtractions, text), words)
    text = re.sub(rf"(?<=\d) ?(?:{_ARROW.pattern}) ?(?=\d)", f" {words['to']} ", text)
    text = _ARROW.sub(" ➡ ", text)  # eSpeak has a name for this one in most languages.
    text = _RANGE.sub(lambda m: _range(m, words), text)
    text = re.sub(r"(?<=\d)–(?=\d)|(?<=\d:\d\d)-(?=\d\d?\b)", f" {words['to']} ", text)
    if words["percent"] != "{}%":
        text = re.sub(rf"(?<![\d.,])({_NUMBER}) ?%", lambda m: words["percent"].format(m[1]), text)
    for sign, said in _SIGNS.items():
        text = re.sub(sign, f" {said.format_map(words)} ", text)
    text = re.sub(r"[*_^]|={4,}|~~+", " ", _TYPED_DASH.sub(" — ", text.replace(" | ", ", ")))
    return re.sub(r" +", " ", text).strip()


def _with_subtractions(run: re.Match[str]) -> str:
    """Only in an equation is a hyphen between two numbers surely a minus."""
    is_equation = "=" in run[0] and not re.search(r"\d-\d\d-\d", run[0])
    return _SUBTRACTION.sub(" − ", run[0]) if is_equation else run[0]


def _with_powers_said(text: str, words: dict[str, str]) -> str:
    def power(match: re.Match[str]) -> str:
        exponent = ("− " if match["minus"] else "") + match["exponent"]
        if words["language"] == "en" and exponent in _ENGLISH_POWERS:
            return f" {_ENGLISH_POWERS[exponent]} "
        return f" {words['power'].format(exponent)} "

    text = _NOTE.sub(lambda note: f" {unicodedata.normalize('NFKC', note[0])}", text)
    text = _SUPERSCRIPT.sub(lambda raised: f"^{unicodedata.normalize('NFKC', raised[0])}", text)
    text = _PRODUCT.sub(r"\1 \2", text)
    text = _POWER.sub(power, _SCIENTIFIC.sub(r"\1 × 10^\2\3", text))
    return re.sub(r" (?=[.,;:!?](?!\d))", "", text)


def with_fractions_said(text: str, language: str) -> str:
    """Outside English, whose grammar has the words: 1½ as a decimal, and ⅓ as a division."""

    def said(match: re.Match[str]) -> str:
        whole, fraction = match.groups()
        if fraction not in "¼½¾":
            return f"{whole} + " * bool(whole) + unicodedata.normalize("NFKC", fraction)
        if cldr_name(language) in _READ_HALVES_AND_QUARTERS:
            return match[0]
        decimals = str(unicodedata.numeric(fraction)).removeprefix("0.")
        return f"{whole or 0}{decimal_point(language)}{decimals}"

    return _VULGAR.sub(said, _TYPED_FRACTION.sub(lambda m: _TYPED_FRACTIONS[m[0]], text))


def _range(match: re.Match[str], words: dict[str, str]) -> str:
    """A hyphen between numbers may also be in a score, a code or a telephone number."""
    first, percent, dash, last = match.groups()
    low, high = _size(first), _size(last)
    if len(first) == 4 and len(last) == 2:  # 1990-95
        low %= 100
    is_code = re.fullmatch(r"0\d.*|.* 0\d.*|\d{3} \d{3}[1-9]", f"{first} {last}")
    is_score = words["language"] == "en" and len(first + last) <= 6 and " " not in dash
    if not is_code and (low < high or is_score):
        return f"{first}{percent} {words['to']} {last}"
    return match[0]


def _size(number: str) -> float:
    """Whichever of the point and the comma is the decimal sign."""
    return float(re.sub(r"[.,](?=\d{3}|.*[.,])", "", number).replace(",", "."))
