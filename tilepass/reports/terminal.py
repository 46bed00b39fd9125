"""Blocks on a terminal. Charts are left out."""

import io
import textwrap
from collections.abc import Iterable, Iterator

from rich import box
from rich.console import Console, JustifyMethod
from rich.table import Table
from rich.text import Text as Styled

from tilepass.reports import blocks
from tilepass.reports.blocks import COLOURS, Block, lines_of
from tilepass.reports.figures import number
from tilepass.support.text import printable

_SHADES = {"cpu": "░", "transfer": "▒", "npu": "█"}
_BAR_WIDTH = 50
_NARROWEST = 20
_UNWRAPPED = 10_000  # A pipe has no width, and a wrapped name is hard to search for.


def print_blocks(shown: Iterable[Block], console: Console | None = None) -> None:
    console = console or Console()
    if not console.is_terminal:
        console.width = _UNWRAPPED
    for index, block in enumerate(shown):
        match block:
            case blocks.Heading(text, rating):
                style = f"bold {COLOURS.get(rating, '')}"
                console.print(Styled("\n" * bool(index) + printable(text), style))
            case blocks.Text(text, warning):
                console.print(Styled("⚠ " * warning + printable(text), "bold red" * warning))
            case blocks.Code(text):
                for line in text.splitlines():
                    console.print(Styled(printable(line)), soft_wrap=True)
            case blocks.Facts():
                _print_facts(block, console)
            case blocks.Grid():
                console.print(_table(block))
            case blocks.TimeLine():
                console.print(Styled("\n".join(bars(block))), soft_wrap=True)
            case blocks.Fold(title, inside):
                console.line()
                print_blocks([blocks.Heading(title), *inside], console)


def as_text(shown: Iterable[Block]) -> str:
    buffer = io.StringIO()
    print_blocks(shown, Console(file=buffer, force_terminal=False))
    return buffer.getvalue()


def bars(time_line: blocks.TimeLine) -> Iterator[str]:
    """A time line in characters, with its legend."""
    width = max(map(len, time_line.rows))
    for label, spans in time_line.rows.items():
        cells = (_SHADES[one.place] * round(time_line.share(one) * _BAR_WIDTH) for one in spans)
        bar = "│".join(filter(None, cells))
        yield f"{label:<{width}}  {bar} {number(time_line.totals[label], ' ms')}"
    yield f"{'':<{width}}  ░ on the CPU, ▒ in transfer, █ on the NPU"


def _print_facts(facts: blocks.Facts, console: Console) -> None:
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


def _table(grid: blocks.Grid) -> Table:
    table, numeric = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True), grid.numeric
    for index, column in enumerate(grid.columns):
        justify: JustifyMethod = "right" if index in numeric else "left"
        table.add_column(_styled(column), justify=justify, overflow="fold")
    for row in grid.rows:
        table.add_row(*map(_styled, row))
    return table


def _styled(cell: blocks.Cell) -> Styled:
    style = COLOURS.get(cell.rating, "") if isinstance(cell, blocks.Graded) else ""
    return Styled("\n".join(map(printable, lines_of(cell))), style)
