"""Blocks as Markdown. Charts and audio players are left out."""

import re
from collections.abc import Iterable, Iterator

from tilepass.reports.blocks import (
    Block,
    Cell,
    Code,
    Facts,
    Fold,
    Grid,
    Heading,
    Text,
    TimeLine,
    lines_of,
)
from tilepass.reports.terminal import bars
from tilepass.support.text import printable

# Markup, an underscore that is not inside a word, what would become a link, and a list's marker.
_MARKUP = re.compile(
    r"[\\`*\[\]|~$#]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.|@|^[-+=]|(?<=^\d)[.)](?= )"
)
_ENTITIES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;"})


def as_markdown(blocks: Iterable[Block]) -> str:
    return "\n\n".join(part for block in blocks if (part := "\n".join(_lines(block)))) + "\n"


def escape(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", printable(text).strip()).translate(_ENTITIES)


def _lines(block: Block) -> Iterator[str]:
    if isinstance(block, Heading):
        yield f"### {escape(block.text)}"
    elif isinstance(block, Text):
        yield f"**⚠ {escape(block.text)}**" if block.warning else escape(block.text)
    elif isinstance(block, Code):  # Indented, since no line can then end the block.
        yield from (f"    {printable(line)}" for line in block.text.splitlines())
    elif isinstance(block, Facts):
        for key, value in block.pairs.items():
            yield f"- **{escape(key)}:** {'<br>'.join(map(escape, lines_of(value)))}"
    elif isinstance(block, Fold):
        yield f"<details><summary>{printable(block.title).translate(_ENTITIES)}</summary>\n"
        yield f"{as_markdown(block.blocks)}\n</details>"
    elif isinstance(block, TimeLine):
        yield from ("```text", *bars(block), "```")
    elif isinstance(block, Grid):
        yield _row(block.columns)
        yield "|" + "".join(
            "--:|" if i in block.numeric else "---|" for i in range(len(block.columns))
        )
        yield from map(_row, block.rows)


def _row(cells: Iterable[Cell]) -> str:
    return "| " + " | ".join("<br>".join(map(escape, lines_of(cell))) for cell in cells) + " |"
