"""Which nodes of a model compute something that no node of another model does."""

import hashlib
from collections.abc import Iterable
from functools import cached_property

from onnx import AttributeProto, NodeProto, TensorProto

from tilepass.model.graph import Graph
from tilepass.model.load import Model
from tilepass.model.walk import all_graphs
from tilepass.model.weights import in_memory

_BODIES = (AttributeProto.GRAPH, AttributeProto.GRAPHS)


class Signatures:
    """Keys for a graph's nodes, equal where op, names, attributes and weights are.

    The bodies of an If, a Loop or a Scan are left out: each has a signature of its own.
    """

    def __init__(self, graph: Graph) -> None:
        self._model = graph.model
        self._opsets = {o.domain or "ai.onnx": o.version for o in graph.model.proto.opset_import}
        self._weights: dict[str, list[TensorProto]] = {}
        for scope in all_graphs(graph.model.proto):
            sparse = ((s.values.name, (s.values, s.indices)) for s in scope.sparse_initializer)
            for name, tensors in (*((t.name, (t,)) for t in scope.initializer), *sparse):
                self._weights.setdefault(name, []).extend(tensors)
        self._digests: dict[str, bytes] = {}

    def of(self, node: NodeProto) -> tuple[object, ...]:
        domain = node.domain or "ai.onnx"
        attributes = {a.name: self._attribute(a) for a in node.attribute if a.type not in _BODIES}
        return (
            (domain, node.op_type, self._opsets.get(domain)),
            b"" if domain == "ai.onnx" else self._functions,
            self.values(node.input),
            tuple(node.output),
            frozenset(attributes.items()),
        )

    def values(self, names: Iterable[str]) -> tuple[tuple[str, bytes], ...]:
        """Each name, with the digest of its weights if it has any."""
        return tuple((name, self._digest(name)) for name in names)

    def _digest(self, name: str) -> bytes:
        if name not in self._digests:
            tensors = self._weights.get(name, ())
            self._digests[name] = b"".join(_tensor_digest(t, self._model) for t in tensors)
        return self._digests[name]

    def _attribute(self, attribute: AttributeProto) -> bytes:
        if attribute.type == AttributeProto.TENSOR:
            return _tensor_digest(attribute.t, self._model)
        return bytes(attribute.SerializeToString(deterministic=True))

    @cached_property
    def _functions(self) -> bytes:
        """All of them, since one may call another."""
        parts = (f.SerializeToString(deterministic=True) for f in self._model.proto.functions)
        return hashlib.sha256(b"".join(parts)).digest()


def _tensor_digest(tensor: TensorProto, model: Model) -> bytes:
    tensor = in_memory(tensor, model)
    digest = hashlib.sha256(repr((tensor.data_type, list(tensor.dims))).encode())
    digest.update(tensor.raw_data or tensor.SerializeToString(deterministic=True))
    return digest.digest()
