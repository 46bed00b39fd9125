"""Blocks as Markdown. Charts and audio players are left out."""

import re
from collections.abc import Iterable, Iterator

from tilepass.reports import blocks
from tilepass.reports.blocks import Block, Cell, lines_of
from tilepass.reports.terminal import bars
from tilepass.support.text import printable

# Markup, an underscore that is not inside a word, what would become a link, and a list's marker.
_MARKUP = re.compile(
    r"[\\`*\[\]|~$#]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.|@|^[-+=]|(?<=^\d)[.)](?= )"
)
_ENTITIES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;"})


def as_markdown(shown: Iterable[Block]) -> str:
    return "\n\n".join(part for block in shown if (part := "\n".join(_lines(block)))) + "\n"


def escape(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", printable(text).strip()).translate(_ENTITIES)


def _lines(block: Block) -> Iterator[str]:
    match block:
        case blocks.Heading(text):
            yield f"### {escape(text)}"
        case blocks.Text(text, warning):
            yield f"**⚠ {escape(text)}**" if warning else escape(text)
        case blocks.Code(text):  # Indented, since no line can then end the block.
            yield from (f"    {printable(line)}" for line in text.splitlines())
        case blocks.Facts(pairs):
            for key, value in pairs.items():
                yield f"- **{escape(key)}:** {'<br>'.join(map(escape, lines_of(value)))}"
        case blocks.Fold(title, inside):
            yield f"<details><summary>{printable(title).translate(_ENTITIES)}</summary>\n"
            yield f"{as_markdown(inside)}\n</details>"
        case blocks.TimeLine():
            yield from ("```text", *bars(block), "```")
        case blocks.Grid(columns, rows, numeric=numeric):
            yield _row(columns)
            yield "|" + "".join("--:|" if n in numeric else "---|" for n in range(len(columns)))
            yield from map(_row, rows)


def _row(cells: Iterable[Cell]) -> str:
    return "| " + " | ".join("<br>".join(map(escape, lines_of(cell))) for cell in cells) + " |"
