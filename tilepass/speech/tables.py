"""The rows of a CSV or TSV file. No row is merged with another, or left out, in silence."""

import csv
import logging
import re
from collections.abc import Iterator

from tilepass.support.errors import BadInput

log = logging.getLogger(__name__)
_QUOTED_CELL = re.compile(r' *"((?:[^"]|"")*+)" *')
TableRow = tuple[int, list[str]]


def cells_of(line: str, delimiter: str) -> list[str]:
    return next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])


def rows(
    lines: list[str], start: int, delimiter: str, width: int, origin: str
) -> Iterator[TableRow]:
    """The rows from ``lines[start]`` on, each with the number of its first line."""
    body = lines[start:]
    if delimiter == "\t" and all(line.count("\t") == width - 1 for line in body if line.strip()):
        # Every line is a whole row, so a quote that stays open is just a quote.
        for number, line in enumerate(body, start + 1):
            yield number, [_unquoted(cell) for cell in line.split("\t")]
        return
    reader = csv.reader((f"{line}\n" for line in body), delimiter=delimiter, skipinitialspace=True)
    done = 0
    try:
        for row in reader:
            number, spanned = start + done + 1, body[done : reader.line_num]
            done = reader.line_num
            if any("\n" in cell for cell in row):
                _check_one_row(spanned, delimiter, width, f"{origin}, line {number}")
            yield number, row
    except csv.Error as error:
        raise BadInput(
            f"{origin}, line {start + done + 1} is not valid CSV ({error}). Check its quotes."
        ) from error


def _unquoted(cell: str) -> str:
    quoted = _QUOTED_CELL.fullmatch(cell)
    return quoted[1].replace('""', '"') if quoted else cell


def _check_one_row(lines: list[str], delimiter: str, width: int, place: str) -> None:
    """A cell with line breaks looks just like a stray quote that swallows the rows after it."""
    way_out = 'Close it on that line, and write a quote inside a phrase as "".'
    try:
        list(csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True))
    except csv.Error as error:
        raise BadInput(f"{place}: a quote is never closed. {way_out}") from error
    like_rows = [line.count(delimiter) >= width - 1 for line in lines if line.strip()]
    if width > 1 and all(like_rows):
        raise BadInput(
            f"{place}: a quote runs over {len(lines)} lines that each look like a row. {way_out}"
        )
    if any(like_rows[1:]):
        log.warning("%s: a quote runs over %d lines, which are read as one.", place, len(lines))
