"""A text as blocks that each end with a pause. Markdown's marks go, and what they mark stays."""

import re
from collections.abc import Iterator
from functools import cache
from itertools import pairwise
from typing import TYPE_CHECKING

from tilepass.text.brackets import with_double_brackets_as_quotes, without_quoting_brackets
from tilepass.text.hyphens import DIVISION, with_divisions_marked, with_whole_words
from tilepass.text.latex import FORMULA, plain_formula
from tilepass.text.markup import pronunciation_at

if TYPE_CHECKING:
    from markdown_it import MarkdownIt
    from markdown_it.rules_inline import StateInline
    from markdown_it.token import Token

_BREAK = "\u2029"  # Where a line must end, unlike a line break, which may be a wrap.
_LINE_END = re.compile(r"\r\n?|[\x85\u2028]")
_PAGE_END = re.compile(r"[\f\v\u2029]")
_NOT_A_QUOTE = re.compile(r"^( *)>(?==| ?[$€£]?\d[\d.,]* ?%|\d)", re.MULTILINE)
_NOT_EMPHASIS = re.compile(r"(?<=[A-Za-z0-9)])(?:\*(?=[A-Za-z0-9(])|(?<=[\d)])\*\*(?=-?[\d(]))")
_ADDRESS = re.compile(r"^$|^#|/|\w[.:]\w")
_TAG = re.compile(r"<(/?)([A-Za-z][\w-]*)")
_BLOCK_TAG = re.compile("br|p|div|li|[ou]l|h[1-6r]|tr|table|blockquote|pre|details|summary|title")
_SILENT_TAG = re.compile(
    "[abisu]|em|strong|span|code|kbd|mark|small|del|ins|su[bp]|font|center|img|t[dh]|t(head|body)"
    "|html|head|body"
)
_STYLE_SHEET = re.compile(r"<style\b[^<]*+</style>")
_TAG_TEXT = {"<sup": "^", "<sub": " ", "</td": ", ", "</th": ", "}
_BULLET = re.compile(r"^(?:[•◦▪▫‣⁃●○■□►▶·・➢➤☐]|\[ \]|[-*+–] )\s*")
_TICKED = re.compile(r"^\[[xX]\] ")
_LABEL = re.compile(r"^\(?(\d{1,2}(?:\.\d{1,2})*|[a-z]|[ivx]{2,4})(?:\)|(?<=[\da-z])\.) ")
_KEY = re.compile(r"[A-Z]\w*( \w+)?: ")
_PAUSE_AT_END = re.compile(r"[.!?…:;,。！？：；，؟،।॥۔։።][\"'”’»)\]]*$")
_UNSPACED = re.compile(r"[\u0e00-\u0eff\u3000-\u9fff\uff00-\uffef]")
_NO_LAYOUT = re.compile(r"[A-Za-z][A-Za-z0-9 ,.!?;:'’\"“”()%-]*")
_NARROWEST_WRAP = 60
_FULL_LINE = 0.75


def blocks(text: str) -> list[str]:
    """Paragraphs, headings, items, rows, and lines that are not wrapped prose."""
    if _NO_LAYOUT.fullmatch(text):  # The parser would only take time.
        return [" ".join(text.split())]
    text = _PAGE_END.sub("\n\n", _LINE_END.sub("\n", text))
    text = with_double_brackets_as_quotes(with_divisions_marked(text))
    tokens = _parser().parse(_NOT_A_QUOTE.sub(r"\1\\>", _STYLE_SHEET.sub("", text)))
    found = [_plain(block, text) for block in _blocks(tokens) if block.strip(" ,")]
    if len(found) == 1:  # A phrase by itself is said as it was typed.
        return found
    return [block if _PAUSE_AT_END.search(block) else f"{block}." for block in found]


def _plain(block: str, text: str) -> str:
    """Brackets that were written as entities show only now."""
    block = with_double_brackets_as_quotes(with_whole_words(block, text))
    return " ".join(without_quoting_brackets(block).split())


@cache
def _parser() -> "MarkdownIt":
    from markdown_it import MarkdownIt

    class Parser(MarkdownIt):
        def validateLink(self, url: str) -> bool:
            """Or "[Ann]: Hello" would define a link, and not be said."""
            return bool(_ADDRESS.search(url))

    # Indented text is more often prose than code, and the text between tags is wanted.
    parser = Parser("commonmark", {"maxNesting": 100}).disable(["code", "html_block"])
    parser.enable(["table", "strikethrough"])
    parser.inline.ruler.before("escape", "not_markdown", _not_markdown)
    return parser


def _not_markdown(state: "StateInline", silent: bool) -> bool:
    """An inline rule for what CommonMark would misread: a pronunciation, a formula, or 2*3*4."""
    if found := FORMULA.match(state.src, state.pos, state.posMax):
        text = plain_formula(found[0])
    elif found := (
        pronunciation_at(state.src, state.pos) or _NOT_EMPHASIS.match(state.src, state.pos)
    ):
        text = found[0]
    else:
        return False
    if not silent:
        state.pending += text
    state.pos = found.end()
    return True


def _blocks(tokens: list["Token"]) -> Iterator[str]:
    label = ""
    cells: list[str] = []
    for index, token in enumerate(tokens):
        if token.type == "list_item_open" and token.info:
            label += f"{token.info}: "
        elif token.type == "list_item_close" and label:  # A number alone, as in the answer "42."
            yield f"{label.removesuffix(': ')}."
            label = ""
        elif token.type == "fence":
            yield from _code(token.content).splitlines()
        elif token.type == "tr_close":
            yield ", ".join(filter(None, cells))
            cells = []
        elif token.type == "inline" and tokens[index - 1].tag in ("th", "td"):
            cells.append(_text(token).replace(_BREAK, ", "))
        elif token.type == "inline":
            for paragraph in (label + _text(token)).split(_BREAK):
                yield from _unwrapped(paragraph)
            label = ""


def _text(token: "Token") -> str:
    if token.children is not None:
        return "".join(map(_text, token.children))
    if token.type == "code_inline":
        return _code(token.content)
    if token.type == "html_inline":
        return _tag(token.content)
    return {"softbreak": "\n", "hardbreak": "\n"}.get(token.type, token.content)


def _code(code: str) -> str:
    return code.replace("[[", "[ [").replace("](", "] (")  # Code holds no pronunciation.


def _tag(html: str) -> str:
    if not (tag := _TAG.match(html)):  # A comment.
        return ""
    if " " in html.rstrip(" />") and "=" not in html:  # <your name>, or a<b and c>d.
        return html
    if _BLOCK_TAG.fullmatch(name := tag[2].lower()):
        return _BREAK
    if _SILENT_TAG.fullmatch(name):
        return _TAG_TEXT.get(tag[0].lower(), "")
    return "" if tag[1] else f" {html[1:-1]} "  # Not HTML, but List<String>.


def _unwrapped(paragraph: str) -> Iterator[str]:
    """Lines are joined where they were broken only to fit a width."""
    lines = [line.strip() for line in paragraph.split("\n") if line.strip()] or [""]
    width = max(map(len, lines))
    is_verse = len(lines) > 2 and all(line[0].isupper() for line in lines)
    is_prose = width >= _NARROWEST_WRAP or bool(_PAUSE_AT_END.search(lines[-1]) and not is_verse)
    block = _as_item(lines[0]) if len(lines) > 1 else _unbulleted(lines[0])
    for line, following in pairwise(lines):
        next_word = following.split()[0]
        is_full = is_prose and len(line) + len(next_word) >= _FULL_LINE * width
        goes_on = following[0].islower() and (" " in line or is_prose)
        item = _as_item(following)
        if line.endswith(DIVISION):
            block += following
        elif item != following or _KEY.match(following) or not (is_full or goes_on):
            yield block
            block = item
        elif re.search(r"\w-$", line) or _UNSPACED.match(following):
            block += following
        else:
            block += f" {following}"
    yield block


def _unbulleted(line: str) -> str:
    return _TICKED.sub("✔ ", _BULLET.sub("", line))


def _as_item(line: str) -> str:
    """For the lists that CommonMark does not know: "• milk", "b) bread", or one from 2 on."""
    return _LABEL.sub(r"\1: ", _unbulleted(line))
