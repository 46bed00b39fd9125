"""Reads phrases from plain lines, CSV, TSV or JSON Lines, as people really save them."""

import csv
import io
import json
import re
import unicodedata
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from tilepass.support.errors import BadInput
from tilepass.support.files import StrPath, read_bytes
from tilepass.support.text import decode

BUILT_IN = Path(__file__).with_name("corpus.jsonl")
_COLUMNS = {"text": "text", "phrase": "text", "sentence": "text", "phonemes": "phonemes"}
_DELIMITERS = "\t;,|"
_HEADER_WITHIN = 10
Record = tuple[int, dict[str, Any]]


class Phrase(NamedTuple):
    """``place`` is for messages. Either ``text`` or ``phonemes`` may be empty."""

    text: str
    phonemes: str
    place: str


def read_corpus(path: StrPath | None = None) -> list[Phrase]:
    file = Path(path or BUILT_IN)
    is_table = file.suffix.lower() in (".csv", ".tsv")
    content = re.sub(r"\r\n?", "\n", decode(read_bytes(file), str(file)))
    if file.suffix.lower() in (".jsonl", ".ndjson", ".json") or re.match(
        r'\s*\[?\s*\{\s*"', content
    ):
        records = _json_records(content, file)
    elif header := _find_header(content, is_table):
        records = _table_records(content, file, *header)
    elif is_table:
        raise BadInput(
            f"{file} has no header row with a column named text or phonemes. Add one; or, for a "
            "phrase on each line, name the file .txt."
        )
    else:
        records = ((n, {"text": line}) for n, line in enumerate(content.split("\n"), 1))
    phrases = [_phrase(fields, f"{file}, line {line}") for line, fields in records]
    if not (spoken := [phrase for phrase in phrases if phrase]):
        raise BadInput(f"{file} holds no phrase. Give one on each line.")
    return spoken


def _tidy(text: str) -> str:
    return " ".join(unicodedata.normalize("NFC", re.sub("[\ufeff\u200b\x1a]", "", text)).split())


def _column(name: str) -> str | None:
    return _COLUMNS.get(_tidy(name).strip('"').casefold())


def _phrase(fields: dict[str, Any], place: str) -> Phrase | None:
    """None for a blank row."""
    known = {_column(name): value for name, value in fields.items() if value is not None}
    text, phonemes = known.get("text", ""), known.get("phonemes", "")
    if not (isinstance(text, str) and isinstance(phonemes, str)):
        raise BadInput(f"{place}: text and phonemes must be strings. Put them in quotes.")
    if _tidy(text) or _tidy(phonemes):
        return Phrase(_tidy(text), " ".join(phonemes.split()), place)
    if any(_tidy(str(value)) for value in known.values()):
        raise BadInput(f"{place} has neither text nor phonemes. Fill one in, or remove the row.")
    return None


def _json_records(content: str, file: Path) -> Iterator[Record]:
    """Objects one after another, however they are spread over lines, or one array of them."""
    decoder, position, line = json.JSONDecoder(), 0, 1
    while start := re.compile(r"[^\s\ufeff\x1a]").search(content, position):
        line += content.count("\n", position, start.start())
        try:
            value, position = decoder.raw_decode(content, start.start())
        except (ValueError, RecursionError) as error:
            raise BadInput(
                f"{file}, line {line} is not valid JSON ({error}). Correct it."
            ) from error
        for item in value if isinstance(value, list) else [value]:
            if not isinstance(item, dict | str):
                raise BadInput(f'{file}, line {line} is no object. Write {{"text": "..."}}.')
            yield line, {"text": item} if isinstance(item, str) else item
        line += content.count("\n", start.start(), position)


def _find_header(content: str, is_table: bool) -> tuple[int, str] | None:
    """The header's line and delimiter. A title, or Excel's ``sep=`` line, may come before it."""
    lines = [
        (n, line) for n, line in enumerate(content.split("\n")) if line.strip(" " + _DELIMITERS)
    ]
    for number, line in lines[:_HEADER_WITHIN]:
        splits = {mark: line.split(mark) for mark in ",;\t|"}
        delimiter = max(splits, key=lambda mark: len(splits[mark]))
        cells = splits[delimiter]
        # In a plain file "A word, phrase, or line" is something to say, not a header.
        plausible = is_table or delimiter == "\t" or (number == lines[0][0] and " " not in line)
        if plausible and any(map(_column, cells)):
            return number, delimiter
    return None


def _table_records(content: str, file: Path, skipped: int, delimiter: str) -> Iterator[Record]:
    first, _, body = content.split("\n", skipped)[-1].partition("\n")
    header = next(csv.reader([first], delimiter=delimiter))
    columns = [column for column in map(_column, header) if column]
    if len(columns) > len(set(columns)):
        raise BadInput(f"{file} has two columns for the same thing: {first.strip()}. Keep one.")
    # In tab-separated text a quote is often just a quote.
    plain = delimiter == "\t" and re.search(r'(^|\t)"[^"\t\n]*"[^"\t\n]', body, re.MULTILINE)
    rows = csv.reader(
        io.StringIO(body),
        delimiter=delimiter if len(header) > 1 else "\0",
        quoting=csv.QUOTE_NONE if plain else csv.QUOTE_MINIMAL,
        skipinitialspace=True,
    )
    try:
        for row in rows:
            line = skipped + 1 + rows.line_num
            if any(cell.strip() for cell in row[len(header) :]):
                raise BadInput(
                    f"{file}, line {line} has more cells than the header. "
                    f"Put quotes around a phrase that holds {delimiter!r}."
                )
            if rows.line_num == body.count("\n") + (not body.endswith("\n")) and not plain:
                _check_quotes_close(row, body, f"{file}, line {line}")
            if list(map(_column, row)) != list(map(_column, header)):  # Joined files repeat it.
                yield line, dict(zip(header, row, strict=False))
    except csv.Error as error:
        raise BadInput(f"{file} is not valid CSV ({error}). Check its quotes.") from error


def _check_quotes_close(last_row: list[str], body: str, place: str) -> None:
    """An open quote swallows every row after it, and Python's reader says nothing."""
    if last_row and "\n" in last_row[-1] and not body.rstrip().endswith('"'):
        raise BadInput(f"{place}: a quote before this line is never closed. Close it.")
