"""What a few runs at different lengths showed of a model's values."""

from copy import copy
from dataclasses import dataclass

import numpy as np
from onnx import TensorProto

from tilepass.model.graph import RANDOM_OPS, Graph
from tilepass.model.runtime import Array
from tilepass.model.types import TensorType

_COMPARISONS = ("Equal", "Less", "Greater", "IsNaN", "IsInf")


@dataclass(frozen=True)
class Observed:
    """For each run: every tensor's shape, and the values that only shapes and weights decide."""

    shapes: dict[str, list[tuple[int, ...]]]
    values: dict[str, list[Array]]
    sizes: dict[str, float]  # The largest mean magnitude, of the values that were asked for.

    def dims(self, name: str) -> list[int | None] | None:
        """The shape, with None on each axis that changed. None if even the rank did."""
        seen = self.shapes.get(name)
        if not seen or len({len(shape) for shape in seen}) > 1:
            return None
        return [sizes[0] if len(set(sizes)) == 1 else None for sizes in zip(*seen, strict=True)]

    def lengths(self, name: str, axis: int) -> tuple[int, ...]:
        return tuple(shape[axis] for shape in self.shapes[name])

    def constant(self, name: str) -> Array | None:
        runs = self.values.get(name)
        return runs[0] if runs and all(np.array_equal(runs[0], run) for run in runs[1:]) else None

    def time_lengths(self, name: str) -> tuple[int, ...] | None:
        """The lengths of the one axis that changed, if just one did."""
        dims = self.dims(name) or []
        return self.lengths(name, dims.index(None)) if dims.count(None) == 1 else None

    def typed(self, graph: Graph, run: int | None = None) -> Graph:
        """``graph`` with the shapes of one run, or else with those that all runs share."""
        shapes = {n: self.dims(n) if run is None else own[run] for n, own in self.shapes.items()}
        view, dtypes = copy(graph), _dtypes(graph)
        view.types = graph.types | {
            name: TensorType(dtypes.get(name, 0), tuple(shape))
            for name, shape in shapes.items()
            if shape is not None
        }
        return view


def _dtypes(graph: Graph) -> dict[str, int]:
    """Inference loses even the element type behind a node that it cannot read."""
    dtypes = {name: kind.dtype for name, kind in graph.types.items()}
    for node in graph.nodes:
        like = dtypes.get(node.input(1 if node.op == "Where" else 0), 0)
        guess = TensorProto.BOOL if node.op.startswith(_COMPARISONS) else like
        for name in node.outputs:
            dtypes[name] = dtypes.get(name) or node.attribute("to", guess)
    return dtypes


def from_shapes_alone(graph: Graph) -> set[str]:
    """The values that weights and shapes decide, whatever the inputs hold."""
    found = set(graph.initializers) - graph.inputs
    for node in graph.nodes:
        is_fixed = node.op not in RANDOM_OPS and found.issuperset(node.reads)
        if is_fixed or node.op in ("Shape", "Size"):
            found.update(node.outputs)
    return found
