"""Roughly how many samples each value has for a frame, from strides alone.

That needs no run, whereas an export's inner lengths often show only in one.
"""

from math import prod

from tilepass.importing.observed import from_shapes_alone
from tilepass.model.dims import evaluate, required_inputs
from tilepass.model.graph import Graph, Node
from tilepass.model.types import TensorType
from tilepass.passes.ops.windows import resize_scales


def rates_of(graph: Graph) -> dict[str, float]:
    rates = {name: _declared(kind) for name, kind in required_inputs(graph.model.proto).items()}
    of_shapes = from_shapes_alone(graph)
    for node in graph.nodes:
        if node.output not in of_shapes:
            before = max((rates[name] for name in node.reads if name in rates), default=1.0)
            rates.update(dict.fromkeys(node.outputs, before * _stretch(node, graph)))
    return rates


def _declared(kind: TensorType) -> float:
    """Such as 120 for ``120*frames + 1``."""
    formulas = [dim for dim in kind.shape or () if isinstance(dim, str)]
    return max((evaluate(f, lambda _: 2) - evaluate(f, lambda _: 1) for f in formulas), default=1)


def _stretch(node: Node, graph: Graph) -> float:
    if node.op == "Resize":
        return prod(resize_scales(node, graph) or ())
    if node.op == "STFT":
        return 1 / (graph.scalar(node.input(1)) or 1)
    stride: int = prod(node.attribute("strides", ())) or 1
    return stride if node.op == "ConvTranspose" else 1 / stride
