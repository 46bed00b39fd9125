"""What a verb that makes one model gives."""

from dataclasses import dataclass, replace
from typing import Any, Generic, Self, TypeVar

from onnx import ModelProto

from tilepass.model.load import Model
from tilepass.model.save import save
from tilepass.support.files import StrPath

S = TypeVar("S", bound=Any)  # A document with the field ``output``.


@dataclass(frozen=True)
class Made(Generic[S]):
    """``result`` is the model with the place of its side files; every verb takes it."""

    result: Model
    summary: S

    @property
    def model(self) -> ModelProto:
        return self.result.proto

    def save(self, path: StrPath) -> Self:
        summary = replace(self.summary, output=str(path))
        return replace(self, result=save(self.result, path), summary=summary)
