"""The host models around a static graph: one cuts and pads a window, the other trims the result.

Both read ``WINDOW_INPUT``: start, stop, first, last and frames, as in ``runner.windows.Window``.
"""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from onnx import ModelProto, TensorProto, ValueInfoProto, helper

from tilepass.build.writing.scope import Scope
from tilepass.model.cut import rename
from tilepass.model.dims import required_inputs
from tilepass.model.load import Model
from tilepass.model.padding import Padded, Padding
from tilepass.model.types import TensorType
from tilepass.runner.lengths import Length
from tilepass.runner.package import WINDOW_INPUT

_OPSET, _IR_VERSION = 17, 8


def padding_of(model: Model) -> Padding:
    """A graph that was static from the start counts as one frame."""
    return Padding.of(model) or Padding("frames", 1, {}, {}, {})


def window_names(static: Model) -> dict[str, str]:
    """A window's tensors get names of their own, so that every model can be fed by name."""
    masks = padding_of(static).masks
    groups = {
        "in": [name for name in required_inputs(static.proto) if name not in masks],
        "mask": list(masks),
        "out": [value.name for value in static.proto.graph.output],
    }
    return {
        name: f"window_{group}{number}"
        for group, names in groups.items()
        for number, name in enumerate(names)
    }


def with_window_names(static: Model) -> Model:
    names, renamed = window_names(static), static.copy()
    for node in renamed.proto.graph.node:  # Or the compiler could not say which it refuses.
        node.name = node.name or node.output[0]
    rename(renamed.proto, names)

    def keyed(tensors: Mapping[str, Padded]) -> dict[str, Padded]:
        return {names[name]: padded for name, padded in tensors.items()}

    old = padding_of(static)
    new = replace(old, inputs=keyed(old.inputs), masks=keyed(old.masks), outputs=keyed(old.outputs))
    for entry in renamed.proto.metadata_props:
        if entry.key == Padding.FORMAT:
            entry.value = new.to_json()
    return renamed


def pad_model(static: Model) -> ModelProto:
    """From a step's whole inputs to the inputs of ``static``, masks included."""
    padding, names, nodes = padding_of(static), window_names(static), HostNodes()
    start, stop, *_ = nodes.bounds
    frames = nodes.op("Sub", stop, start)
    inputs, outputs = [], []
    for name, kind in required_inputs(static.proto).items():
        outputs.append(kind.declare(names[name]))
        if mask := padding.masks.get(name):
            steps = nodes.op(
                "Range", nodes.constant(0), nodes.constant(mask.size), nodes.constant(1)
            )
            valid = nodes.op("Less", steps, nodes.samples(frames, mask.valid))
            ones = nodes.op("Cast", valid, to=kind.dtype)
            nodes.op("Reshape", ones, nodes.constant(kind.shape), stem=names[name])
            continue
        padded, value = padding.inputs.get(name), name
        inputs.append(any_length(name, kind, padded))
        for along in _time_axes(padded):
            begin, count = nodes.position(start, along.valid), nodes.samples(frames, along.valid)
            window = nodes.slice(value, begin, nodes.op("Add", begin, count), along.axis)
            at_end = np.eye(2 * along.rank, dtype=np.int64)[along.rank + along.axis]
            missing = nodes.op("Sub", nodes.constant([along.size]), count)
            value = nodes.op("Pad", window, nodes.op("Mul", missing, nodes.constant(at_end)))
        nodes.op("Identity", value, stem=names[name])
    return nodes.model("pad", inputs, outputs)


def trim_model(static: Model) -> ModelProto:
    """From the outputs of ``static``, or of another size of it, to the part that is kept."""
    padding, names, nodes = padding_of(static), window_names(static), HostNodes()
    inputs, outputs = [], []
    for value in static.proto.graph.output:
        name, kind, padded = value.name, TensorType.of(value), padding.outputs.get(value.name)
        inputs.append(any_length(names[name], kind, padded))
        outputs.append(any_length(name, kind, padded))
        kept = names[name]
        for along in _time_axes(padded):
            kept = nodes.kept(kept, along.valid, along.axis)
        nodes.op("Identity", kept, stem=name)
    return nodes.model("trim", inputs, outputs)


def _time_axes(padded: Padded | None) -> list[Padded]:
    return padded.axes if padded else []


def any_length(name: str, kind: TensorType, padded: Padded | None) -> ValueInfoProto:
    timed = [along.axis for along in _time_axes(padded)]
    shape = tuple(None if axis in timed else dim for axis, dim in enumerate(kind.shape or ()))
    return TensorType(kind.dtype, shape).declare(name)


class HostNodes(Scope):
    """The nodes of a small host model that reads ``WINDOW_INPUT``."""

    def __init__(self) -> None:
        super().__init__(_OPSET)
        self.bounds = [f"window_{name}" for name in ("start", "stop", "first", "last", "frames")]
        self.nodes.append(helper.make_node("Split", [WINDOW_INPUT], self.bounds))

    def position(self, frame: str, length: Length) -> str:
        """The sample at which ``frame`` begins."""
        return self.samples(frame, Length(length.scale, 0, length.divisor))

    def slice(self, data: str, begin: str, end: str, axis: int, stem: str = "") -> str:
        return self.op("Slice", data, begin, end, self.constant([axis]), stem=stem)

    def kept(self, data: str, length: Length, axis: int, stem: str = "") -> str:
        """The samples of a window's result that belong to frames first to last."""
        start, _, first, last, frames = self.bounds
        skipped, reached = self.op("Sub", first, start), self.op("Sub", last, start)
        ends = self.samples(reached, length), self.position(reached, length)
        end = self.op("Where", self.op("Equal", last, frames), *ends)
        return self.slice(data, self.position(skipped, length), end, axis, stem)

    def model(
        self, name: str, inputs: list[ValueInfoProto], outputs: list[ValueInfoProto]
    ) -> ModelProto:
        window = TensorType(TensorProto.INT64, (len(self.bounds),)).declare(WINDOW_INPUT)
        graph = self.graph(name, [*inputs, window], outputs)
        opsets = [helper.make_opsetid("", _OPSET)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=_IR_VERSION)
