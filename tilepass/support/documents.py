"""Versioned JSON: every stored or printed document names its format and version."""

import json
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import msgspec

from tilepass.support.errors import BadInput
from tilepass.support.files import StrPath, read_bytes, write_bytes


class NewerVersion(BadInput):
    """A later release wrote the document."""


class Document:
    """Base of the dataclasses that are written as JSON."""

    FORMAT: ClassVar[str]
    VERSION: ClassVar[int] = 1

    def to_fields(self) -> dict[str, Any]:
        return {"format": self.FORMAT, "version": self.VERSION, **msgspec.to_builtins(self)}

    def to_json(self) -> str:
        return msgspec.json.format(msgspec.json.encode(self.to_fields()), indent=1).decode() + "\n"

    def save(self, path: StrPath) -> None:
        write_bytes(path, self.to_json().encode())

    @classmethod
    def load(cls, path: StrPath) -> Self:
        return cls.from_fields(parse(read_bytes(path), str(path)), str(path))

    @classmethod
    def is_in(cls, path: StrPath) -> bool:
        """Whether a file holds this format, as plain JSON: with comments, it is someone's work."""
        try:
            return bool(parse(read_bytes(path), str(path))["format"] == cls.FORMAT)
        except BadInput:
            return False

    @classmethod
    def from_fields(cls, fields: dict[str, Any], origin: str) -> Self:
        found, version = fields["format"], fields["version"]
        if found != cls.FORMAT:
            raise BadInput(f"{origin} holds {found}, but {cls.FORMAT} is needed here.")
        if version > cls.VERSION:
            raise NewerVersion(
                f"{origin} is {found} version {version}, and this tilepass reads up to "
                f"version {cls.VERSION}. Upgrade tilepass."
            )
        return cls.convert(fields, origin)

    @classmethod
    def convert(cls, fields: dict[str, Any], origin: str) -> Self:
        try:
            return msgspec.convert(fields, cls, str_keys=True)
        except msgspec.ValidationError as error:
            raise BadInput(f"{origin} is damaged: {error}. Make it again.") from error


def parse(data: bytes | str, origin: str) -> dict[str, Any]:
    """The fields of a document. Bytes may be UTF-16 or have a BOM, as a shell's ``>`` leaves."""
    try:
        fields = json.loads(data)
    except (ValueError, RecursionError) as error:
        raise BadInput(f"{origin} is not valid JSON ({error}). Make it again.") from error
    return with_header(fields, origin)


@dataclass
class _Header:
    format: str
    version: int


def with_header(fields: Any, origin: str) -> dict[str, Any]:
    """``fields``, once they are known to name a format and a version."""
    try:
        header = msgspec.convert(fields, _Header, strict=False)
    except msgspec.ValidationError as error:
        raise BadInput(
            f"{origin} names no format and version. Give a file that tilepass wrote."
        ) from error
    return {**fields, "version": header.version}
