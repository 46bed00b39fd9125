"""What a drop-in says of itself, in its metadata. docs/apps.md describes each field."""

import base64
import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Self

from onnx import AttributeProto, ModelProto, NodeProto

from tilepass.model.load import Model, load
from tilepass.runner.package import Check, Recipe, Target, Tensor
from tilepass.support.documents import Document, parse
from tilepass.support.errors import BadInput

LICENCES = "licence/"  # Among a recipe's files.
_TEXT, _BYTES = "tilepass.", "tilepass.data/"


@dataclass(frozen=True, kw_only=True)
class Embedded:
    """A step that takes ``size`` frames, in ``windows`` runs of a graph of ``window`` frames.

    ``estimated_ms`` and ``spill_bytes`` are for all of them. ``sha256`` is of the graph's binary.
    """

    step: str
    size: int
    window: int
    windows: int
    precision: Literal["fp16", "int16"]
    estimated_ms: float | None
    spill_bytes: int | None = None
    sha256: str
    outputs: list[str]

    def value(self, role: str) -> str:
        return value_of(self.step, role)

    def nodes_in(self, model: ModelProto) -> list[NodeProto]:
        """One for each window."""
        compiled = (node for node in model.graph.node if node.op_type == "EPContext")
        return [node for node in compiled if node.output[0].startswith(self.value(""))]


@dataclass(frozen=True, kw_only=True)
class DropIn(Document):
    """The metadata entry of that name. ``beside`` has the SHA-256 of each file beside it."""

    FORMAT = "tilepass.drop-in"

    model: str
    model_fingerprint: str
    chip: str
    target: Target
    versions: dict[str, str]
    inputs: dict[str, Tensor]
    outputs: dict[str, Tensor]
    graphs: list[Embedded]
    checks: list[Check]
    not_checked: list[str]
    recipe: Recipe | None
    beside: dict[str, str]

    @classmethod
    def of(cls, model: Model) -> Self | None:
        text = _entries(model.proto).get(cls.FORMAT)
        return None if text is None else cls.from_fields(parse(text, model.name), model.name)

    def write_into(self, model: ModelProto) -> None:
        _set_entry(model, self.FORMAT, self.to_json())


def value_of(step: str, role: str) -> str:
    """The name of a value that the drop-in computes for a step."""
    return f"tilepass/{step}/{role}"


def binary_of(node: NodeProto) -> AttributeProto:
    return next(one for one in node.attribute if one.name == "ep_cache_context")


def open_drop_in(path: Path) -> tuple[Model, DropIn]:
    model = load(path, compiled=True)
    if (manifest := DropIn.of(model)) is None:
        raise BadInput(
            f"{path} is a model, not a package or a drop-in. Build one first, with tilepass build."
        )
    for graph in manifest.graphs:
        found = [hashlib.sha256(binary_of(n).s).hexdigest() for n in graph.nodes_in(model.proto)]
        if found != [graph.sha256] * graph.windows:
            raise BadInput(
                f"{path} is damaged: the binary of step {graph.step!r} is not the one that was "
                "built and checked. Copy or build it again."
            )
    return model, manifest


def store_files(model: ModelProto, files: Mapping[str, bytes]) -> None:
    """A recipe's files. A licence is stored as text, so that any viewer shows it."""
    for name, data in files.items():
        if name.startswith(LICENCES):
            _set_entry(model, _TEXT + name, data.decode(errors="replace"))
        else:
            _set_entry(model, _BYTES + name, base64.b64encode(data).decode())


def stored_file(model: ModelProto, name: str) -> bytes | None:
    text = _entries(model).get(_BYTES + name)
    return None if text is None else base64.b64decode(text)


def _entries(model: ModelProto) -> dict[str, str]:
    return {entry.key: entry.value for entry in model.metadata_props}


def _set_entry(model: ModelProto, key: str, value: str) -> None:
    entry = next((one for one in model.metadata_props if one.key == key), None)
    (entry or model.metadata_props.add(key=key)).value = value
