"""Blocks on a terminal. Charts are left out."""

import io
import textwrap
from collections.abc import Iterable, Iterator

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text as Styled

from tilepass.reports.blocks import (
    Block,
    Cell,
    Code,
    Facts,
    Fold,
    Graded,
    Grid,
    Heading,
    Text,
    TimeLine,
    lines_of,
)
from tilepass.reports.figures import number
from tilepass.support.text import printable

_COLOURS = {
    "slower": "red",
    "level": "yellow",
    "faster": "green",
    "no evidence": "yellow",
    "reference only": "blue",
}
_SHADES = {"cpu": "░", "transfer": "▒", "npu": "█"}
_BAR_WIDTH = 50
_NARROWEST = 20
_UNWRAPPED = 10_000  # A pipe has no width, and a wrapped name is hard to search for.


def print_blocks(blocks: Iterable[Block], console: Console | None = None) -> None:
    console = console or Console()
    if not console.is_terminal:
        console.width = _UNWRAPPED
    for index, block in enumerate(blocks):
        if isinstance(block, Heading):
            style = f"bold {_COLOURS.get(block.verdict or '', '')}"
            console.print(Styled("\n" * bool(index) + printable(block.text), style))
        elif isinstance(block, Text):
            sign, style = ("⚠ ", "bold red") if block.warning else ("", "")
            console.print(Styled(sign + printable(block.text), style))
        elif isinstance(block, Code):
            for line in block.text.splitlines():
                console.print(Styled(printable(line)), soft_wrap=True)
        elif isinstance(block, Facts):
            _print_facts(block, console)
        elif isinstance(block, Grid):
            console.print(_table(block))
        elif isinstance(block, TimeLine):
            for line in bars(block):
                console.print(Styled(line), soft_wrap=True)
        elif isinstance(block, Fold):
            console.line()
            print_blocks([Heading(block.title), *block.blocks], console)


def as_text(blocks: Iterable[Block]) -> str:
    buffer = io.StringIO()
    print_blocks(blocks, Console(file=buffer, force_terminal=False))
    return buffer.getvalue()


def bars(time_line: TimeLine) -> Iterator[str]:
    """A time line in characters, with its legend."""
    width = max(map(len, time_line.rows))
    for label, spans in time_line.rows.items():
        cells = (_SHADES[one.place] * round(time_line.share(one) * _BAR_WIDTH) for one in spans)
        bar = "│".join(filter(None, cells))
        yield f"{label:<{width}}  {bar} {number(time_line.totals[label], ' ms')}"
    yield f"{'':<{width}}  ░ on the CPU, ▒ in transfer, █ on the NPU"


def _print_facts(facts: Facts, console: Console) -> None:
    width = max(map(len, facts.pairs)) + 2
    for key, value in facts.pairs.items():
        room, lines = max(console.width - width, _NARROWEST), []
        for line in map(printable, lines_of(value)):
            if line.startswith("tilepass "):  # A command stays on one line, to be copied.
                lines.append(line)
            else:
                lines += textwrap.wrap(line, room, break_long_words=False, break_on_hyphens=False)
        text = f"\n{' ' * width}".join(lines)
        console.print(Styled.assemble((key.ljust(width), "dim"), text), soft_wrap=True)


def _table(grid: Grid) -> Table:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    for index, column in enumerate(grid.columns):
        table.add_column(
            _styled(column), justify="right" if index in grid.numeric else "left", overflow="fold"
        )
    for row in grid.rows:
        table.add_row(*map(_styled, row))
    return table


def _styled(cell: Cell) -> Styled:
    style = _COLOURS.get(cell.verdict, "") if isinstance(cell, Graded) else ""
    return Styled("\n".join(map(printable, lines_of(cell))), style)
