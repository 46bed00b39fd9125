"""Records as their fields. That is the layout of every format that has none of its own."""

import json
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

from tilepass.reports.blocks import Audio, Block, Cell, Facts, Grid, Heading, Text
from tilepass.reports.figures import NOT_RECORDED, decibels, number, percent, real_time_factor, size
from tilepass.support.documents import Document

_MOST_ENTRIES = 24  # Of a mapping. A plan has a range for each of hundreds of values.
_LONGEST_LINE = 60
_DEEPEST = 4  # For a table: its rows, their cells, and records as the lines of a cell.
_CAPITALS = {"snr", "rtf", "npu", "cpu", "ddr", "qairt", "sha256", "wav"}
# By the last word of a field's name.
_UNITS: dict[str, Callable[[Any], str]] = {
    "db": decibels,
    "ms": lambda value: number(value, " ms"),
    "seconds": lambda value: number(value, " s"),
    "bytes": size,
    "share": percent,
    "rtf": real_time_factor,
}


def field_blocks(document: Document, file: Path | None = None) -> Iterator[Block]:
    """Plain values come first, then a table for each list of records. Empty ones are left out."""
    fields = json.loads(document.to_json())
    title = _label(fields.pop("format").removeprefix("tilepass.").replace("-", " "))
    del fields["version"]
    yield from _section(title, fields, wav_folder(document, file), "")


def table(records: Iterable[object], **columns: str) -> Grid:
    """A row for each record. ``columns`` gives the heading of each field that is shown."""
    rows = [[lines(name, getattr(record, name)) for name in columns] for record in records]
    return Grid(list(columns.values()), rows)


def wav_folder(document: Document, file: Path | None) -> Path:
    """Beside the ``file`` that was read if the WAVs are there, or else where they were written."""
    corpus = document.to_fields()
    wav = next((phrase["wav"] for phrase in corpus.get("phrases", []) if phrase.get("wav")), "")
    folders = [*([file.parent] if file else []), Path(corpus.get("folder", ""))]
    return next((folder for folder in folders if (folder / wav).is_file()), folders[0])


def _section(title: str, fields: dict[str, Any], wavs: Path, prefix: str) -> Iterator[Block]:
    facts, rest = {}, list[Block]()
    for name, value in fields.items():
        if value in (None, "", [], {}):
            continue
        if _depth(value) < 2 and len(own := lines(name, value)) == 1:
            facts[_label(name)] = own[0]
        else:
            rest += _nested(prefix + _label(name), name, value, wavs)
    yield Heading(title)
    yield from [Facts(facts), *rest] if facts else rest


def _nested(title: str, name: str, value: Any, wavs: Path) -> Iterator[Block]:
    entries, left_out = _entries(value)
    are_records = all(isinstance(one, dict) for one in entries.values())
    if are_records and len(set(map(tuple, entries.values()))) == 1 and _depth(value) <= _DEEPEST:
        yield Heading(title)
        yield _grid(entries, isinstance(value, dict), wavs)
        yield from map(Text, left_out)
    elif are_records and isinstance(value, list):
        for key, record in entries.items():
            own = f"{title}, {record.get('name', key)}"
            yield from _section(own, record, wavs, f"{own}: ")
    elif isinstance(value, dict) and _depth(value) > 1 and not left_out:
        yield from _section(title, value, wavs, f"{title}: ")
    else:
        yield Heading(title)
        yield from map(Text, lines(name, value))


def _entries(value: list[Any] | dict[str, Any]) -> tuple[dict[str, Any], list[str]]:
    """By key, or by number. With them comes a line that counts those left out, if any are."""
    if isinstance(value, list):
        return {str(index): one for index, one in enumerate(value, 1)}, []
    more = len(value) - _MOST_ENTRIES
    left_out = [f"And {more:,} more, which the file holds."] if more > 0 else []
    return dict(list(value.items())[:_MOST_ENTRIES]), left_out


def _grid(records: dict[str, Any], is_keyed: bool, wavs: Path) -> Grid:
    def cell(name: str, value: Any) -> Cell:
        if name == "wav" and isinstance(value, str):
            return Audio(wavs / Path(value).name)
        return lines(name, value)

    fields = (field for record in records.values() for field in record.items())
    names = list(dict.fromkeys(name for name, value in fields if value not in (None, [], {})))
    rows = [
        [*[key] * is_keyed, *(cell(name, record.get(name)) for name in names)]
        for key, record in records.items()
    ]
    return Grid([*["Name"] * is_keyed, *map(_label, names)], rows)


def lines(name: str, value: Any) -> list[str]:
    """A line for each entry of ``value``, or one for them all if that is short."""
    if not isinstance(value, dict | list):
        return [shown(name, value)]
    entries, left_out = _entries(value)
    own = []
    for key, one in entries.items():
        if isinstance(value, list):
            own.append(", ".join(lines(name, one)))
        elif one not in (None, [], {}):
            own.append(f"{key}: {', '.join(lines(name if _unit(name) else key, one))}")
    joined = ", ".join(own)
    if _depth(value) == 1 and len(joined) <= _LONGEST_LINE:
        return [f"[{joined}]" if name.endswith("shape") else joined, *left_out]
    return own + left_out


def shown(name: str, value: Any) -> str:
    """One value, in the unit that its field's name ends with."""
    if value is None:
        return NOT_RECORDED
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, str):
        return value
    return _UNITS[unit](value) if (unit := _unit(name)) else number(value)


def _unit(name: str) -> str | None:
    word = name.rpartition("_")[2]
    return word if word in _UNITS else None


def _depth(value: Any) -> int:
    """0 for a number or a string, 1 for a list or a mapping of those, and so on."""
    if not isinstance(value, dict | list):
        return 0
    return 1 + max(map(_depth, value.values() if isinstance(value, dict) else value), default=0)


def _label(name: str) -> str:
    words = name.removesuffix("_db").split("_")
    words = ["time" if word == "ms" else word for word in words]
    text = " ".join(word.upper() if word in _CAPITALS else word for word in words)
    return text[:1].upper() + text[1:]
