"""A graph that rounds as the NPU does in fp16, for a run on the CPU."""

from collections.abc import Container

from onnx import TensorProto

from tilepass.model.builder import Builder
from tilepass.model.graph import Graph, Node
from tilepass.model.load import Model


def rounding_to_fp16(graph: Graph, nodes: Container[Node], weights: bool) -> Model:
    """Each value that ``nodes`` read or make passes through fp16, and if asked their weights."""
    builder, in_fp16 = Builder(graph), dict[str, str]()

    def is_rounded(name: str) -> bool:
        is_float = graph.type(name).dtype == TensorProto.FLOAT
        return is_float and ((len(graph.shape(name)) > 1 and weights) or name not in graph.weights)

    def rounded(value: str, out: str = "") -> str:
        half = builder.op("Cast", [value], f"{value}/half", to=TensorProto.FLOAT16)
        return builder.op("Cast", [half], f"{value}/rounded", out, to=TensorProto.FLOAT)

    for node in graph.nodes:
        if node not in nodes:
            builder.keep(node)
            continue
        for name in filter(is_rounded, node.inputs):
            in_fp16[name] = in_fp16.get(name) or rounded(name)
        clone = builder.clone(node, [in_fp16.get(name, name) for name in node.inputs], node.output)
        for place, name in enumerate(node.outputs):
            if is_rounded(name):
                clone.output[place] = builder.fresh(f"{name}/exact")
                in_fp16[name] = rounded(clone.output[place], name)
    return builder.finish()
