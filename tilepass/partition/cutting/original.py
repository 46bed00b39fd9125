"""The original's own nodes between the borders of the NPU's piece, for checks to compare with."""

from tilepass.importing.exports.hoisting import sunk
from tilepass.importing.observed import Observed
from tilepass.model.builder import remove_named
from tilepass.model.cut import model_of, nodes_between
from tilepass.model.dims import required_inputs
from tilepass.model.graph import Graph
from tilepass.model.load import Model
from tilepass.model.types import TensorType
from tilepass.passes.ops.table import rule_of


def original_of(npu: Model, original: Graph, exported: Observed) -> Model:
    """It has the inputs and outputs of ``npu``. ``exported`` is what was seen of ``original``.

    The shape of a tensor that stays on the host follows from an input's. A size that follows none
    cannot have mattered to the piece.
    """
    inputs = required_inputs(npu.proto)
    outputs = {value.name: TensorType.of(value) for value in npu.proto.graph.output}
    available, only_measured = {*inputs, *original.weights}, set()
    for node in original.nodes:
        if rule_of(node.op).reads_only_shape and node.input(0) not in available:
            only_measured.add(node.input(0))
            available.update(node.outputs)
        elif available.issuperset(node.reads):
            available.update(node.outputs)
    ports = inputs | dict.fromkeys(sorted(only_measured), TensorType())
    piece = model_of(original, nodes_between(original, ports, outputs), ports, outputs, "original")
    piece = sunk(Graph(piece), inputs, exported, or_as_run=True).model
    remove_named(piece.proto.graph.input, only_measured)
    return piece
