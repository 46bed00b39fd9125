"""SSML as plain text and pauses. No tag is said: a few are obeyed, and the rest dropped."""

import html
import logging
import re

from tilepass.support.errors import BadInput
from tilepass.text.numbers import in_words
from tilepass.text.telephones import in_digits

log = logging.getLogger(__name__)
# The standard leaves these seconds to the engine.
_STRENGTHS = {"none": 0, "x-weak": 0.1, "weak": 0.25, "medium": 0.5, "strong": 0.8, "x-strong": 1.2}
_LONGEST_PAUSE = 600
_NOT_OBEYED = {"audio", "emphasis", "lang", "phoneme", "prosody", "voice"}
_UNSPOKEN = {"desc", "metadata"}
# Outside <speak>, other names are HTML's, or are words in brackets.
_OWN = {"speak", "break", "say-as", "bookmark", "lexicon", "lookup", "desc", *_NOT_OBEYED}
_SHARED_WITH_HTML = re.compile(r"<(?:sub\s+alias|mark\s+name)\s*=", re.IGNORECASE)
_PIECE = re.compile(
    r"(?P<code>(?P<ticks>`++).+?(?P=ticks))|<!\[CDATA\[(?P<data>.*?)\]\]>"
    r"|<!--.*?-->|<\?xml[^<>]*>|<!DOCTYPE[^<>]*>"
    r"|(?<!<)<(?P<end>/)?(?:(?P<vendor>\w+):)?(?P<name>[a-z][\w-]*+)"
    r"""(?P<attributes>(?:\s++[\w:-]++\s*=\s*(?:"[^"]*"|'[^']*'|(?:[^\s<>/]|/(?!>))*+))*+)"""
    r"\s*(?P<empty>/)?>",
    re.DOTALL | re.IGNORECASE,
)
_ATTRIBUTE = re.compile(r"""([\w:-]+)\s*=\s*(?:"([^"]*)"|'([^']*)'|[\\"“”]*([^\s\\"“”]*))""")
_TIME = re.compile(r"\+?(\d*\.?\d+) ?(m?)s", re.IGNORECASE)
_BREAK, _PARAGRAPH = "\ue001", "\u2029"


def between_breaks(text: str, language: str) -> list[str | float]:
    """The text without SSML's tags, and the seconds of each ``<break>``, in their order."""
    text = text.replace(_BREAK, " ")
    if "<" not in text:
        return [text]
    is_document = any(
        tag["end"] and tag["name"].lower() == "speak" for tag in _PIECE.finditer(text)
    )
    said, pauses, seen, position = "", [], set[str](), 0
    opened: list[tuple[str, dict[str, str], int]] = []
    for tag in _PIECE.finditer(text):
        said += text[position : tag.start()]
        position = tag.end()
        name, attributes = (tag["name"] or "").lower(), _attributes(tag["attributes"] or "")
        if not name:
            said += tag["code"] or html.escape(tag["data"] or "")
        elif tag["end"] and opened and opened[-1][0] == name:
            _, attributes, start = opened.pop()
            said = said[:start] + _element(name, attributes, said[start:], language)
        elif not (is_document or _is_ssml(tag, text)):
            said += tag[0]
        elif name == "break" and not tag["end"]:
            pauses.append(_seconds(attributes))
            said += _BREAK
        elif tag["empty"] or tag["end"]:
            said += _element(name, attributes, "", language)
        else:
            opened.append((name, attributes, len(said)))
            seen.add(name)
    if ignored := ", ".join(sorted(seen & _NOT_OBEYED)):
        log.warning("SSML's %s cannot be obeyed, so only the words are said.", ignored)
    said += text[position:]
    if is_document:  # In XML a line's end is a space.
        said = re.sub(r"[ \t\r\n]+", " ", said)
    return _interleaved(said, pauses)


def _is_ssml(tag: re.Match[str], text: str) -> bool:
    """A bare ``<voice>`` that nothing closes is a word in brackets."""
    name = tag["name"].lower()
    if not (tag["vendor"] or name in _OWN or _SHARED_WITH_HTML.match(tag[0])):
        return False
    is_marked = tag["end"] or tag["empty"] or tag["attributes"] or name in ("speak", "break")
    return bool(is_marked) or f"</{tag[0][1:]}" in text


def _attributes(text: str) -> dict[str, str]:
    return {name.lower(): "".join(values).strip() for name, *values in _ATTRIBUTE.findall(text)}


def _seconds(attributes: dict[str, str]) -> float:
    written = attributes.get("time") or attributes.get("strength", "medium").lower()
    if written in _STRENGTHS:
        return _STRENGTHS[written]
    time = _TIME.fullmatch(written)
    if time and (seconds := float(time[1]) / (1000 if time[2] else 1)) <= _LONGEST_PAUSE:
        return seconds
    raise BadInput(
        f'Cannot pause for {written!r}. Write a <break> as time="2s" or time="500ms", of at most '
        f"{_LONGEST_PAUSE} seconds, or give it a strength: {', '.join(_STRENGTHS)}."
    )


def _element(name: str, attributes: dict[str, str], content: str, language: str) -> str:
    """What is said for a whole element. The pauses inside it are always kept."""
    pauses = _BREAK * content.count(_BREAK)
    if name in ("p", "s", "speak"):
        return f"{_PARAGRAPH}{content}{_PARAGRAPH}"
    if name in _UNSPOKEN or "alias" in attributes:
        return attributes.get("alias", "") + pauses
    if name == "say-as":
        return _interpreted(attributes, html.unescape(content).strip(), language) + pauses
    return content


def _interpreted(attributes: dict[str, str], text: str, language: str) -> str:
    kind, order = attributes.get("interpret-as", "").lower(), attributes.get("format", "")
    text, numbers = text.replace(_BREAK, " "), re.findall(r"\d+", text)
    if kind in ("characters", "spell-out", "verbatim", "letters"):
        return ", ".join(filter(str.isalnum, text.upper()))
    if kind in ("digits", "number_digit", "telephone"):
        return in_digits(text, language)
    if kind in ("cardinal", "number", "ordinal") and re.fullmatch(r"\d{1,15}", text):
        return in_words(int(text), language, ordinal=kind == "ordinal") or text
    if kind == "date" and sorted(order) == ["d", "m", "y"] and len(numbers) == len(order):
        year, month, day = (numbers[order.index(field)] for field in "ymd")
        return f"{year}-{month:0>2}-{day:0>2}" if len(year) == len("yyyy") else text
    return html.escape(text)


def _interleaved(text: str, pauses: list[float]) -> list[str | float]:
    """A mark after a pause ends the words before it. Without one, a comma keeps the voice up."""
    pieces = re.sub(rf"({_BREAK}[ {_BREAK}]*+)([.,;:!?]+)(?!\S)", r"\2\1", text).split(_BREAK)
    found: list[str | float] = [pieces[0]]
    for seconds, following in zip(pauses, pieces[1:], strict=True):
        before = str(found.pop())
        if seconds:
            found += [re.sub(r"(?<=\w) *\Z", ",", before), seconds, following]
        else:
            found.append(f"{before} {following}")
    return found
