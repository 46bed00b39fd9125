"""A read-only view of a model's main graph."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from copy import copy
from functools import cached_property
from typing import Any

import numpy as np
from onnx import NodeProto, TensorProto, helper, numpy_helper

from tilepass.model.inference import infer_types
from tilepass.model.load import Model
from tilepass.model.ordering import stable_order
from tilepass.model.runtime import Array
from tilepass.model.types import Shape, TensorType, known_size
from tilepass.model.walk import captured_names
from tilepass.model.weights import to_array
from tilepass.support.errors import BadInput

STANDARD_DOMAINS = ("", "ai.onnx")
RANDOM_OPS = frozenset(
    {"RandomNormal", "RandomNormalLike", "RandomUniform", "RandomUniformLike"}
    | {"Bernoulli", "Multinomial", "Dropout"}
)
_UNKNOWN = TensorType()


class Node:
    """One node. ``op`` carries its domain unless that is the standard one."""

    __slots__ = ("index", "inputs", "op", "outputs", "proto", "reads")

    def __init__(self, index: int, proto: NodeProto) -> None:
        self.index = index
        self.proto = proto
        standard = proto.domain in STANDARD_DOMAINS
        self.op: str = proto.op_type if standard else f"{proto.domain}.{proto.op_type}"
        self.inputs: tuple[str, ...] = tuple(proto.input)
        self.outputs: tuple[str, ...] = tuple(proto.output)
        reads = self.inputs if all(self.inputs) else tuple(filter(None, self.inputs))
        self.reads = reads + captured_names(proto) if proto.attribute else reads

    @property
    def output(self) -> str:
        return self.outputs[0] if self.outputs else ""

    @property
    def label(self) -> str:
        return self.proto.name or self.output

    def for_a_report(self) -> "Node":
        """Its op and its names alone. Any part of a ModelProto keeps all its weights in memory."""
        own = NodeProto(name=self.proto.name, op_type=self.op, output=self.outputs)
        return Node(self.index, own)

    def input(self, position: int) -> str:
        return self.inputs[position] if position < len(self.inputs) else ""

    def attribute(self, name: str, default: Any = None) -> Any:
        for attribute in self.proto.attribute:
            if attribute.name == name:
                return helper.get_attribute_value(attribute)
        return default


class Graph:
    """Nodes in topological order, who makes and reads each value, types and constants."""

    def __init__(self, model: Model, shapes: Mapping[str, Sequence[int]] | None = None) -> None:
        self.model = model
        self._shapes = shapes or {}
        proto = model.proto.graph
        standard = (o.version for o in model.proto.opset_import if o.domain in STANDARD_DOMAINS)
        self.opset: int = max(standard, default=0)
        self.inputs = {value.name for value in proto.input}
        self.outputs = {value.name for value in proto.output}
        self.initializers = {tensor.name: tensor for tensor in proto.initializer}
        self.nodes = [Node(index, node) for index, node in enumerate(proto.node)]
        self.producer = {name: node for node in self.nodes for name in node.outputs if name}
        self._sort()
        self._readers: dict[str, list[Node]] = defaultdict(list)
        for node in self.nodes:
            for name in dict.fromkeys(node.reads):
                self._readers[name].append(node)

    def _sort(self) -> None:
        sparse = {tensor.values.name for tensor in self.model.proto.graph.sparse_initializer}
        given = self.inputs | sparse | self.initializers.keys()
        in_order = True
        for node in self.nodes:
            for name in node.reads:
                if name in self.producer:
                    in_order &= self.producer[name].index < node.index
                elif name not in given:
                    raise self._invalid(f"node {node.label!r} reads {name!r}, which nothing makes")
            if any(name and self.producer[name] is not node for name in node.outputs):
                raise self._invalid(f"an output of node {node.label!r} is made twice")
        if in_order:
            return
        order = stable_order(
            [{self.producer[n].index for n in x.reads if n in self.producer} for x in self.nodes]
        )
        if len(order) < len(self.nodes):
            raise self._invalid("its graph has a cycle")
        self.nodes = [self.nodes[index] for index in order]
        for index, node in enumerate(self.nodes):
            node.index = index

    def _invalid(self, fault: str) -> BadInput:
        return BadInput(f"{self.model.name} is not valid ONNX: {fault}. Export it again.")

    def with_shapes(self, shapes: Mapping[str, Sequence[int]]) -> "Graph":
        """The same nodes, with the types that they have at these input shapes."""
        view = copy(self)
        view._shapes = shapes
        vars(view).pop("types", None)
        return view

    def readers(self, name: str) -> Sequence[Node]:
        return self._readers.get(name, ())

    def sole_reader(self, name: str) -> Node | None:
        """The node that reads ``name``, if nothing else can see that value."""
        readers = self.readers(name)
        return readers[0] if len(readers) == 1 and name not in self.outputs else None

    def made_by(self, name: str, op: str) -> Node | None:
        node = self.producer.get(name)
        return node if node is not None and node.op == op else None

    def upstream(
        self, names: Iterable[str], follow: Callable[[Node], Iterable[str]] = lambda n: n.reads
    ) -> set[str]:
        """``names`` and the values that they are computed from."""
        found = set(names)
        for node in reversed(self.nodes):
            if not found.isdisjoint(node.outputs):
                found.update(follow(node))
        return found

    @cached_property
    def types(self) -> dict[str, TensorType]:
        return infer_types(self.model, [node.proto for node in self.nodes], self._shapes)

    def type(self, name: str) -> TensorType:
        return self.types.get(name, _UNKNOWN)

    def shape(self, name: str) -> Shape:
        """The shape of ``name``; empty if it is a scalar or not even its rank is known."""
        return self.type(name).shape or ()

    def dims(self, name: str) -> list[int]:
        """The shape of ``name``, in which an open dimension counts as 1."""
        return [dim if isinstance(dim, int) else 1 for dim in self.shape(name)]

    def extent(self, name: str, axis: int) -> int:
        """The size of one axis: 1 if it is open, or absent."""
        return known_size(self.shape(name)[axis:][:1])

    @cached_property
    def weights(self) -> set[str]:
        """Values that depend on no input, overridable defaults included."""
        weights = set(self.initializers)
        for node in self.nodes:
            if node.op not in RANDOM_OPS and weights.issuperset(node.reads):
                weights.update(node.outputs)
        return weights

    def constant(self, name: str) -> TensorProto | None:
        """The fixed value of ``name``. An initializer that is also an input is not fixed."""
        while identity := self.made_by(name, "Identity"):
            name = identity.input(0)
        if name in self.initializers:
            return None if name in self.inputs else self.initializers[name]
        node = self.made_by(name, "Constant")
        if node is None or len(node.proto.attribute) != 1:
            return None
        attribute = node.proto.attribute[0]
        if attribute.name == "value":
            tensor: TensorProto = attribute.t
            return tensor
        if attribute.name.startswith(("value_int", "value_float")):
            dtype = np.int64 if attribute.name.startswith("value_int") else np.float32
            return numpy_helper.from_array(np.array(helper.get_attribute_value(attribute), dtype))
        return None

    def array(self, name: str) -> Array | None:
        tensor = self.constant(name)
        return None if tensor is None else to_array(tensor, self.model)

    def scalar(self, name: str) -> float | None:
        """The value of a constant with one element."""
        tensor = self.constant(name)
        if tensor is None or known_size(tensor.dims) != 1:
            return None
        return float(to_array(tensor, self.model).item())

    def ints(self, node: Node, attribute: str, position: int) -> list[int] | None:
        """A list that older opsets keep in an attribute, and newer ones in an input.

        Empty if it is absent; None if it is known only at run time.
        """
        if not node.input(position):
            return list(node.attribute(attribute, []))
        array = self.array(node.input(position))
        return None if array is None else [int(value) for value in array.ravel()]
