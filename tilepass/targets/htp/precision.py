"""Whether a graph computes in floats or in integers, and whether a chip can run it."""

from tilepass.chips import Chip
from tilepass.model.load import Model
from tilepass.support.errors import BadInput


def is_quantised(model: Model) -> bool:
    return any(node.op_type == "DequantizeLinear" for node in model.proto.graph.node)


def check_precision(model: Model, chip: Chip) -> None:
    if not chip.fp16 and not is_quantised(model):
        raise BadInput(
            f"{model.name} computes in floats, and the {chip} has no fp16. Make an integer model "
            "with tune --precision int16, which needs real inputs: give them with --inputs."
        )
