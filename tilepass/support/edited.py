"""Documents that people edit by hand, where a slip must never pass in silence."""

import dataclasses
import json
import re
from collections.abc import Iterable
from difflib import get_close_matches
from typing import Any, Self

import msgspec

from tilepass.support.documents import Document, with_header
from tilepass.support.errors import BadInput
from tilepass.support.files import StrPath, read_bytes
from tilepass.support.text import decode

_REMARK = re.compile(r"[_#$/].*|comments?|notes?|description", re.IGNORECASE)
_STRING = r'"(?:[^"\\]|\\.)*"'
_COMMENT = re.compile(rf"(?P<string>{_STRING})|//[^\r\n]*|/\*(?s:.*?)\*/")
_TRAILING_COMMA = re.compile(rf"(?P<string>{_STRING})|,(?=\s*[\]}}])")


class Edited(Document):
    """Read as JSON5, so comments and trailing commas are fine. Unknown keys are refused."""

    @classmethod
    def load(cls, path: StrPath) -> Self:
        return cls.from_fields(parse_edited(read_bytes(path), str(path)), str(path))

    @classmethod
    def convert(cls, fields: dict[str, Any], origin: str) -> Self:
        try:
            document = msgspec.convert(fields, cls, strict=False)
        except msgspec.ValidationError as error:
            raise BadInput(f"{origin} is damaged: {error}. Correct that entry.") from error
        except BadInput as error:
            raise BadInput(f"{origin}: {error}") from error
        body = {key: value for key, value in fields.items() if key not in ("format", "version")}
        _check_keys(body, document, origin, "$")
        return document


def parse_edited(data: bytes, origin: str) -> dict[str, Any]:
    """The fields of a JSON5 document that has no key twice."""
    text = decode(data, origin)
    try:
        try:
            fields = json.loads(text, object_pairs_hook=_without_duplicates)
        except json.JSONDecodeError:
            fields = _read_json5(text)
    except (ValueError, RecursionError) as error:
        fault = str(error).replace("<string>:", "line ")
        raise BadInput(f"{origin} is not valid JSON ({fault}). Correct it.") from error
    return with_header(fields, origin)


def _read_json5(text: str) -> Any:
    """json5 is a thousand times slower, so comments and trailing commas alone do without it."""
    plain = _COMMENT.sub(lambda found: found["string"] or " ", text)
    plain = _TRAILING_COMMA.sub(lambda found: found["string"] or "", plain)
    try:
        return json.loads(plain, object_pairs_hook=_without_duplicates)
    except json.JSONDecodeError:
        import json5

        return json5.loads(text, allow_duplicate_keys=False)


def _without_duplicates(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    for key, value in pairs:
        if key in fields:
            raise ValueError(f'Duplicate key "{key}" found in object')
        fields[key] = value
    return fields


def suggestion(word: str, known: Iterable[str]) -> str:
    """The way out of a misspelt ``word``."""
    names = list(known)
    nearest = get_close_matches(word.casefold(), names, n=1)
    guess = f"Did you mean {nearest[0]!r}? " if nearest else ""
    return f"{guess}Choose from: {', '.join(names)}."


def _check_keys(given: Any, read: Any, origin: str, place: str) -> None:
    """Whatever is in the file and not in the document was dropped on the way."""
    if dataclasses.is_dataclass(read):
        read = {field.name: getattr(read, field.name) for field in dataclasses.fields(read)}
    if isinstance(given, list):
        for index, pair in enumerate(zip(given, read, strict=True)):
            _check_keys(*pair, origin, f"{place}[{index}]")
    elif isinstance(given, dict):
        for key, value in given.items():
            if key in read:
                _check_keys(value, read[key], origin, f"{place}.{key}")
            elif not _REMARK.fullmatch(key):
                raise BadInput(
                    f"{origin} has an unknown key {key!r} at `{place}`. {suggestion(key, read)}"
                )
