"""The weights that a workaround must rewrite."""

from tilepass.model.constants import value_of
from tilepass.model.graph import Graph
from tilepass.model.runtime import Array
from tilepass.passes.ops.rule import Refusal


def known_kernel(name: str, graph: Graph) -> Array:
    if (weights := value_of(name, graph)) is None:
        raise Refusal("its kernel is known only when the model runs; tilepass bucket may fix it")
    return weights
