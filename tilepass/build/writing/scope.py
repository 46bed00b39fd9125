"""Builds a graph for the host, out of single nodes and whole models."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import chain
from typing import Any

import numpy as np
from onnx import GraphProto, TensorProto, ValueInfoProto, helper, numpy_helper

from tilepass.model.builder import set_attribute
from tilepass.model.graph import Graph
from tilepass.model.load import Model
from tilepass.model.nodes import Names, Nodes
from tilepass.model.walk import all_graphs, defined_names, nested_graphs
from tilepass.passes.opsets import converted
from tilepass.runner.lengths import Length

Values = Mapping[str, str]  # By the name that models know a value by, its name in the graph.
RENAMED_PORTS = "io_name_overrides"  # The provider's attribute of an EPContext node.


class Scope:
    """The nodes of a graph, or of one branch of an If. No name is given twice in a whole model."""

    def __init__(self, opset: int, taken: Iterable[str] = (), outer: "Scope | None" = None) -> None:
        self.opset = opset
        self._names: Names = outer._names if outer else Names(taken)
        own = Nodes(self._names)
        self.nodes, self.fresh, self.op = own.nodes, own.fresh, own.under("tilepass/")
        self.domains: dict[str, int] = outer.domains if outer else {}
        self._weights: list[TensorProto] = []
        self._types: list[ValueInfoProto] = []

    def constant(self, values: Any, dtype: Any = np.int64) -> str:
        return self.op("Constant", value=numpy_helper.from_array(np.array(values, dtype)))

    def zeros(self, shape: Sequence[int], dtype: Any) -> str:
        zero = numpy_helper.from_array(np.zeros(1, dtype))
        return self.op("ConstantOfShape", self.constant(shape), value=zero)

    def samples(self, frames: str, length: Length) -> str:
        scaled = self.op("Mul", frames, self.constant(length.scale))
        shifted = self.op("Add", scaled, self.constant(length.offset))
        return self.op("Div", shifted, self.constant(length.divisor))

    def all_of(self, flags: str, stem: str = "") -> str:
        least = self.op("ReduceMin", self.op("Cast", flags, to=TensorProto.INT32), keepdims=0)
        return self.op("Cast", least, to=TensorProto.BOOL, stem=stem)

    def inline(self, model: Model, values: Values, prefix: str = "") -> dict[str, str]:
        """Adds ``model``, which reads ``values``, and gives its outputs. Names stay where free."""
        graph = Graph(model)
        is_as_new = graph.opset >= self.opset or all(
            n.op.endswith(".EPContext") for n in graph.nodes
        )
        proto = (model.copy() if is_as_new else converted(graph, self.opset).model).proto
        self.domains.update((one.domain, one.version) for one in proto.opset_import if one.domain)
        given = graph.inputs - graph.initializers.keys()
        names = {name: values[name] for name in given}
        for name in chain.from_iterable(map(defined_names, all_graphs(proto))):
            if name and name not in names:
                names[name] = self.fresh(prefix + name)
        outputs = {value.name: names[value.name] for value in proto.graph.output}
        for scope in all_graphs(proto):
            del scope.value_info[:]
            for port in chain(scope.input, scope.output):
                port.name = names[port.name]
            for weight in scope.initializer:
                weight.name = names[weight.name]
            for node in scope.node:
                if node.op_type == "EPContext":  # The binary knows its ports by name.
                    node.name = self.fresh(node.name)
                    ports = chain(node.input, node.output)
                    set_attribute(node, RENAMED_PORTS, "".join(f"{names[n]}={n};" for n in ports))
                else:
                    node.name = ""
                node.input[:] = [names.get(name, name) for name in node.input]
                node.output[:] = [names.get(name, name) for name in node.output]
        self.nodes += proto.graph.node
        self._weights += proto.graph.initializer
        return outputs

    def declare(self, values: Values, types: Iterable[ValueInfoProto]) -> None:
        """The provider needs the type and the shape of what a compiled graph reads and makes."""
        self._types += (ValueInfoProto(name=values[one.name], type=one.type) for one in types)

    def rename(self, old: str, new: str) -> None:
        inner = (node for body in nested_graphs(self.nodes) for node in body.node)
        for node in chain(self.nodes, inner):
            for names in (node.input, node.output):
                names[:] = [new if name == old else name for name in names]

    def choose(
        self,
        condition: str,
        stems: Values,
        then: Callable[["Scope"], Values],
        otherwise: Callable[["Scope"], Values],
    ) -> dict[str, str]:
        """An If. Each branch gives the keys of ``stems``, after which the results are named."""
        results = {key: self.fresh(stem) for key, stem in stems.items()}
        branches: dict[str, Any] = {}
        for role, fill in (("then_branch", then), ("else_branch", otherwise)):
            inner = Scope(self.opset, outer=self)
            made = fill(inner)
            ends = [ValueInfoProto(name=inner.op("Identity", made[key])) for key in stems]
            branches[role] = inner.graph(role, [], ends)
        self.nodes.append(helper.make_node("If", [condition], [*results.values()], **branches))
        return results

    def graph(
        self, name: str, inputs: Sequence[ValueInfoProto], outputs: Sequence[ValueInfoProto]
    ) -> GraphProto:
        return helper.make_graph(
            self.nodes, name, inputs, outputs, self._weights, None, self._types
        )
