"""Builds a new node list for a graph, and splices it into the original ModelProto."""

from collections.abc import Sequence
from math import prod
from typing import Any

import numpy as np
from onnx import ModelProto, NodeProto, TensorProto, helper

from tilepass.model.external import is_external, is_stored, locate, point_to
from tilepass.model.graph import Graph, Node
from tilepass.model.load import Model
from tilepass.model.nodes import Names, Nodes
from tilepass.model.walk import all_names, captured_names
from tilepass.model.weights import to_array

_LEAVE_ON_DISK_FROM = 1024


class Builder(Nodes):
    """The nodes that take the place of a graph's own. New names never clash, in any scope."""

    def __init__(self, graph: Graph) -> None:
        super().__init__(Names(all_names(graph.model.proto)))
        self.graph = graph

    def keep(self, node: Node) -> None:
        self.nodes.append(node.proto)

    def clone(
        self, node: Node, inputs: Sequence[str], output: str = "", name: str = ""
    ) -> NodeProto:
        """A copy of ``node`` on other inputs, with its attributes and metadata."""
        copy = NodeProto()
        copy.CopyFrom(node.proto)
        copy.input[:] = inputs
        copy.output[0] = output or node.output
        if name:
            copy.name = name
        self.nodes.append(copy)
        return copy

    def split(self, value: str, axis: int, sizes: Sequence[int], stem: str) -> list[str]:
        outputs = [self.fresh(f"{stem}{index}") for index in range(len(sizes))]
        node = helper.make_node("Split", [value], outputs, self.fresh(stem), axis=axis)
        self.set_ints(node, "split", sizes, as_input=self.graph.opset >= 13)
        self.nodes.append(node)
        return outputs

    def along(self, op: str, value: str, axes: Sequence[int], stem: str, **attrs: Any) -> str:
        """A reduction, a Squeeze or an Unsqueeze."""
        output = self.op(op, [value], stem, **attrs)
        self.set_axes(self.nodes[-1], axes)
        return output

    def set_axes(self, node: NodeProto, axes: Sequence[int]) -> None:
        """In the form that the opset requires."""
        since = 13 if node.op_type in ("ReduceSum", "Squeeze", "Unsqueeze") else 18
        self.set_ints(node, "axes", axes, as_input=self.graph.opset >= since)

    def set_ints(self, node: NodeProto, name: str, values: Sequence[int], as_input: bool) -> None:
        if as_input:
            node.input[1:2] = [self.ints(values)]
        else:
            set_attribute(node, name, list(values))

    def mean(self, value: str, axes: Sequence[int], stem: str) -> str:
        return self.along("ReduceMean", value, axes, stem)

    def lengthened(
        self, value: str, rank: int, axis: int, count: int, stem: str, out: str = ""
    ) -> str:
        """``value`` with ``count`` zeros at the end of ``axis``."""
        return self.op(
            "Pad", [value, [count * (n == rank + axis) for n in range(2 * rank)]], stem, out
        )

    def pieces(
        self, tensor: TensorProto, dims: Sequence[int], axis: int, sizes: Sequence[int], stem: str
    ) -> list[str] | None:
        """``tensor``, seen with shape ``dims``, cut along ``axis``.

        Large external weights stay in their file. Gives None where a piece of one is not a
        single run of bytes there, so that only a Split at run time avoids loading it.
        """
        model = self.graph.model
        extent = locate(tensor, model.path) if is_external(tensor) else None
        if extent is None or is_stored(tensor) or extent.length < _LEAVE_ON_DISK_FROM:
            parts = np.split(to_array(tensor, model).reshape(dims), np.cumsum(sizes)[:-1], axis)
            return [self.constant(part, f"{stem}{index}") for index, part in enumerate(parts)]
        if prod(dims[:axis]) != 1:
            return None
        location = next(entry.value for entry in tensor.external_data if entry.key == "location")
        row = prod(dims[axis + 1 :]) * helper.tensor_dtype_to_np_dtype(tensor.data_type).itemsize
        offset, names = extent.offset, []
        for index, size in enumerate(sizes):
            piece = TensorProto(name=self.fresh(f"{stem}{index}"), data_type=tensor.data_type)
            piece.dims.extend([*dims[:axis], size, *dims[axis + 1 :]])
            point_to(piece, location, offset, size * row)
            offset += size * row
            self.constants.append(piece)
            names.append(piece.name)
        return names

    def finish(self, in_place: bool = False) -> Model:
        """The edited model, without what the edit left unused. In place, the view is spent."""
        model = self.graph.model if in_place else self.graph.model.copy()
        graph = model.proto.graph
        nodes, read = self._live_nodes(model.proto)
        constants = [tensor for tensor in self.constants if tensor.name in read]
        if model.proto.ir_version < 4:  # There, an initializer would have to be an input too.
            nodes[:0] = [helper.make_node("Constant", [], [t.name], value=t) for t in constants]
            constants = []
        made = {name for node in nodes for name in node.output}
        gone = {name for name in self.graph.producer if name not in made}
        gone.update(n for n in self.graph.initializers if n not in read and self.graph.readers(n))
        del graph.node[:]
        graph.node.extend(nodes)
        for items in (graph.initializer, graph.value_info):
            remove_named(items, gone)
        graph.initializer.extend(constants)
        return model

    def _live_nodes(self, proto: ModelProto) -> tuple[list[NodeProto], set[str]]:
        """Nodes that were unused before the edit are kept: they are not ours to remove."""
        view = self.graph
        read = view.outputs | view.inputs
        read.update(
            name
            for node in view.nodes
            if not any(view.readers(name) for name in node.outputs)
            for name in node.outputs
        )
        for note in proto.graph.quantization_annotation:
            read.update(entry.value for entry in note.quant_parameter_tensor_names)
        live = []
        for node in reversed(self.nodes):
            if not node.output or not read.isdisjoint(node.output):
                live.append(node)
                read.update(filter(None, node.input))
                if node.attribute:
                    read.update(captured_names(node))
        return live[::-1], read


def set_attribute(node: NodeProto, name: str, value: Any) -> None:
    remove_named(node.attribute, {name})
    node.attribute.append(helper.make_attribute(name, value))


def remove_named(items: Any, names: set[str]) -> None:
    """Sorting moves no weights, and takes one pass where deleting one by one takes many."""
    count = sum(item.name in names for item in items)
    if count:
        items.sort(key=lambda item: item.name in names)
        del items[-count:]
