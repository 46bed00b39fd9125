"""Documents that people edit by hand, where a slip must never pass in silence."""

import dataclasses
import re
from collections.abc import Iterable
from difflib import get_close_matches
from typing import Any, Self

import json5
import msgspec

from tilepass.support.documents import Document, with_header
from tilepass.support.errors import BadInput
from tilepass.support.files import StrPath, read_bytes
from tilepass.support.text import decode

_REMARK = re.compile(r"[_#$/].*|comments?|notes?|description", re.IGNORECASE)


class Edited(Document):
    """Read as JSON5, so comments and trailing commas are fine. Unknown keys are refused."""

    @classmethod
    def load(cls, path: StrPath) -> Self:
        text = decode(read_bytes(path), str(path))
        try:
            fields = json5.loads(text, allow_duplicate_keys=False)
        except (ValueError, RecursionError) as error:
            fault = str(error).replace("<string>:", "line ")
            raise BadInput(f"{path} is not valid JSON ({fault}). Correct it.") from error
        return cls.from_fields(with_header(fields, str(path)), str(path))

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
