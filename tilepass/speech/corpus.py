"""Reads phrases from plain lines, CSV, TSV or JSON Lines, as people really save them."""

import csv
import json
import logging
import re
import unicodedata
from collections.abc import Iterable, Iterator
from difflib import get_close_matches
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from tilepass.support.errors import BadInput
from tilepass.support.files import StrPath, read_bytes
from tilepass.support.text import decode

log = logging.getLogger(__name__)
BUILT_IN = Path(__file__).with_name("corpus.jsonl")
_COLUMNS = {"text": "text", "phrase": "text", "sentence": "text", "phonemes": "phonemes"}
_DELIMITERS = ",;\t|"
_HEADER_WITHIN = 10
_JSON_START = re.compile(r'\s*+\[?\s*+\{\s*+"')
_VISIBLE = re.compile(r"[^\s\ufeff\x1a]")
Record = tuple[int, dict[str, Any]]
_QUOTED_CELL = re.compile(r' *"((?:[^"]|"")*+)" *')
TableRow = tuple[int, list[str]]


class Phrase(NamedTuple):
    """``place`` is for messages. Either ``text`` or ``phonemes`` may be empty."""

    text: str
    phonemes: str
    place: str

    @property
    def either(self) -> tuple[str | None, str | None]:
        """The text or the phonemes, whichever is to be said."""
        return (None, self.phonemes) if self.phonemes else (self.text, None)


def read_corpus(path: StrPath | None = None) -> list[Phrase]:
    file = Path(path or BUILT_IN)
    is_table = file.suffix.lower() in (".csv", ".tsv")
    content = re.sub(r"\r\n?", "\n", decode(read_bytes(file), str(file)))
    lines = content.split("\n")
    if file.suffix.lower() in (".jsonl", ".ndjson", ".json") or _JSON_START.match(content):
        records = _json_records(content, file)
    elif header := _find_header(lines, is_table):
        records = _table_records(lines, file, *header)
    elif is_table:
        first = next(filter(_is_filled, lines), "")[:60]
        raise BadInput(
            f"{file} has no header row with a column named text or phonemes: it starts with "
            f"{first!r}. Add one; or, for a phrase on each line, name the file .txt."
        )
    else:
        records = ((n, {"text": line}) for n, line in enumerate(content.splitlines(), 1))
    phrases = [_phrase(fields, f"{file}, line {line}") for line, fields in records]
    if not (spoken := [phrase for phrase in phrases if phrase]):
        raise BadInput(f"{file} holds no phrase. Give one on each line.")
    return spoken


def _tidy(text: str) -> str:
    return " ".join(unicodedata.normalize("NFC", re.sub("[\ufeff\u200b\x1a]", "", text)).split())


def _name(cell: str) -> str:
    return _tidy(cell).strip('"').casefold()


def _column(name: str) -> str | None:
    return _COLUMNS.get(_name(name))


@lru_cache(maxsize=256)
def _resembles(name: str) -> str | None:
    """The known name that ``name`` is a slip for. A longer one, like text_id, is another column."""
    alike = [known for known in _COLUMNS if abs(len(known) - len(_name(name))) <= 2]
    return next(iter(get_close_matches(_name(name), alike, 1, cutoff=0.75)), None)


def _check_names(names: Iterable[str], place: str) -> None:
    """Refuse names of which one would hide another, or would be passed over for its spelling."""
    found: dict[str, str] = {}
    others = []
    for name in names:
        if not (column := _column(name)):
            others.append(name)
        elif column in found:
            raise BadInput(
                f"{place} has two columns for the same thing: {found[column]!r} and {name!r}. "
                "Keep one."
            )
        else:
            found[column] = name
    for name in others:
        if (known := _resembles(name)) and _COLUMNS[known] not in found:
            raise BadInput(
                f"{place} has {name!r}, which is not read. Spell it {known!r}, or give it a name "
                "that is further from that."
            )


def _phrase(fields: dict[str, Any], place: str) -> Phrase | None:
    """None for a blank row."""
    filled = {name: value for name, value in fields.items() if value is not None}
    known = {_column(name): value for name, value in filled.items()}
    text, phonemes = known.get("text", ""), known.get("phonemes", "")
    if not (isinstance(text, str) and isinstance(phonemes, str)):
        raise BadInput(f"{place}: text and phonemes must be strings. Put them in quotes.")
    if _tidy(text) or _tidy(phonemes):
        return Phrase(_tidy(text), " ".join(phonemes.split()), place)
    if any(_tidy(str(value)) for value in filled.values()):
        raise BadInput(f"{place} has neither text nor phonemes. Fill one in, or remove the row.")
    return None


def _json_records(content: str, file: Path) -> Iterator[Record]:
    """Objects one after another, however they are spread over lines, or one array of them."""
    # As tuples of pairs, since a dict would keep only the last of two equal keys.
    decoder, position, line = json.JSONDecoder(object_pairs_hook=tuple), 0, 1
    while start := _VISIBLE.search(content, position):
        line += content.count("\n", position, start.start())
        place = f"{file}, line {line}"
        try:
            value, position = decoder.raw_decode(content, start.start())
        except (ValueError, RecursionError) as error:
            raise BadInput(f"{place} is not valid JSON ({error}). Correct it.") from error
        for item in value if isinstance(value, list) else [value]:
            if not isinstance(item, tuple | str):
                raise BadInput(f'{place} is no object. Write {{"text": "..."}}.')
            pairs = (("text", item),) if isinstance(item, str) else item
            _check_names((name for name, _ in pairs), place)
            yield line, dict(pairs)
        line += content.count("\n", start.start(), position)


def _is_filled(line: str) -> bool:
    return bool(line.strip(' "' + _DELIMITERS))


def _find_header(lines: list[str], is_table: bool) -> tuple[int, str] | None:
    """The header's index and delimiter. A title, or Excel's ``sep=`` line, may come before it."""
    filled = ((index, line) for index, line in enumerate(lines) if _is_filled(line))
    for rank, (index, line) in enumerate(islice(filled, _HEADER_WITHIN)):
        if len(line) >= csv.field_size_limit():
            continue
        delimiter = max(_DELIMITERS, key=lambda mark: len(_cells_of(line, mark)))
        # In a plain file "A word, phrase, or line" is something to say, not a header.
        plausible = is_table or delimiter == "\t" or (rank == 0 and " " not in line)
        if plausible and any(map(_column, _cells_of(line, delimiter))):
            return index, delimiter
    return None


def _table_records(lines: list[str], file: Path, index: int, delimiter: str) -> Iterator[Record]:
    header = _cells_of(lines[index], delimiter)
    _check_names(header, str(file))
    if any(_is_filled(line) and not _name(line).startswith("sep=") for line in lines[:index]):
        log.warning("%s: line %d is the header, so what is above it is left out.", file, index + 1)
    names = list(map(_name, header))
    keys = [name if name in _COLUMNS else str(position) for position, name in enumerate(names)]
    between_cells = delimiter if len(header) > 1 else "\0"
    for line, row in rows(lines, index + 1, between_cells, len(header), str(file)):
        if any(cell.strip() for cell in row[len(header) :]):
            raise BadInput(
                f"{file}, line {line} has more cells than the header. "
                f"Put quotes around a phrase that holds {delimiter!r}."
            )
        if list(map(_name, row)) != names:  # Joined files repeat the header.
            yield line, dict(zip(keys, row, strict=False))


# The rows of a CSV or TSV file. No row is merged with another, or left out, in silence.


def _cells_of(line: str, delimiter: str) -> list[str]:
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
