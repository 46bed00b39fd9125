"""The results of ``kokoro speak`` and ``kokoro eval``, two verbs of the first release."""

from dataclasses import dataclass
from typing import Any, Self

from tilepass.support.documents import Document


@dataclass(frozen=True)
class _AsStored(Document):
    """A document that is only ever shown, so its fields need no types."""

    fields: dict[str, Any]

    @classmethod
    def convert(cls, fields: dict[str, Any], origin: str) -> Self:
        return cls(fields)

    def to_fields(self) -> dict[str, Any]:
        return self.fields


class Speech(_AsStored):
    FORMAT = "tilepass.speech"


class Evaluation(_AsStored):
    FORMAT = "tilepass.evaluation"
