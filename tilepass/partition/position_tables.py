"""Values that depend only on positions, such as a causal mask or a table of rotations.

A package's host computes them for each input. A lone bucket has no host, so it holds them as
constants. That is right if the table for a shorter input is a corner of that for a longer one.
"""

from collections.abc import Callable, Iterable

import numpy as np
from onnx import helper

from tilepass.checks.execute import Outputs, gave_outputs, try_on_cpu
from tilepass.importing.lengths import probed_lengths
from tilepass.importing.observed import from_shapes_alone
from tilepass.model.cut import model_of, nodes_between
from tilepass.model.dims import required_inputs
from tilepass.model.graph import Graph
from tilepass.model.runtime import Array, Feeds
from tilepass.model.types import TensorType
from tilepass.passes.analysis.timeline import follow
from tilepass.runner.lengths import Length
from tilepass.support.errors import BadInput

_RUNS = 3
_NEXT_LENGTHS = 32  # Tried from a bucket's size on, for a model that takes only round lengths.


class PositionTables:
    """The tables of a canonical graph. ``graph`` is that graph with each of them as an input."""

    def __init__(self, graph: Graph, symbol: str, feeds: Callable[[int], Feeds]) -> None:
        self.graph, self._source, self._symbol, self._feeds = graph, graph, symbol, feeds
        of_shapes = from_shapes_alone(graph)
        read = {name for n in graph.nodes if n.output not in of_shapes for name in n.reads}
        candidates = sorted((read & of_shapes) - graph.weights)
        self._runs = self._run(probed_lengths(graph), candidates, _RUNS) if candidates else {}
        self._types: dict[str, TensorType] = {}
        while found := self._that_fit([name for name in candidates if name not in self._types]):
            self._types |= found
            self.graph = self._with_inputs()

    def __bool__(self) -> bool:
        return bool(self._types)

    def at(self, size: int) -> dict[str, Array]:
        """Each table, for at least ``size``. Raises BadInput if it changes with the length."""
        if not self._types:
            return {}
        runs = self._run(range(size, size + _NEXT_LENGTHS), self._types, 1)
        if not runs:
            raise BadInput(f"The model does not run at {size} {self._symbol}. Lower --size.")
        (tables,) = runs.values()
        for name, table in tables.items():
            if not all(_agree(table, run[name]) for run in self._runs.values()):
                raise BadInput(
                    f"The numbers in {name!r} change with the length, so no bucket can hold them. "
                    "tilepass build computes them on the host."
                )
        return tables

    def _run(self, lengths: Iterable[int], names: Iterable[str], enough: int) -> dict[int, Outputs]:
        lengths, names = list(lengths), list(names)
        outputs = dict.fromkeys(names, TensorType())
        nodes, inputs = nodes_between(self._source, (), names), self._source.model.proto
        model = model_of(self._source, nodes, required_inputs(inputs), outputs, "tables")
        runs = try_on_cpu(model, [self._feeds(n) for n in lengths], enough=enough)
        return {n: run for n, run in zip(lengths, runs, strict=False) if gave_outputs(run)}

    def _that_fit(self, names: list[str]) -> dict[str, TensorType]:
        """Those whose axes are fixed, or as long as some value that time has been followed to."""
        if not names or len(self._runs) < _RUNS:
            return {}
        lengths = [time.length for time in follow(self.graph, self._symbol).times.values()]
        lengths += [Length(2 * one.scale, 2 * one.offset - 1) for one in lengths]  # Its offsets.
        found = {}
        for name in names:
            arrays = [run[name] for run in self._runs.values()]
            axes = zip(*(array.shape for array in arrays), strict=False)
            dims = tuple(self._dim(sizes, lengths) for sizes in axes)
            if None not in dims and any(isinstance(dim, str) for dim in dims):
                found[name] = TensorType(helper.np_dtype_to_tensor_dtype(arrays[0].dtype), dims)
        return found

    def _dim(self, sizes: tuple[int, ...], lengths: list[Length]) -> int | str | None:
        if len(set(sizes)) == 1:
            return sizes[0]
        fitting = (one for one in lengths if tuple(map(one.at, self._runs)) == sizes)
        return next((one.formula(self._symbol) for one in fitting), None)

    def _with_inputs(self) -> Graph:
        proto = self._source.model.proto
        outputs = {value.name: TensorType.of(value) for value in proto.graph.output}
        nodes = nodes_between(self._source, self._types, outputs)
        inputs = required_inputs(proto) | self._types
        return Graph(model_of(self._source, nodes, inputs, outputs, proto.graph.name))


def _agree(first: Array, second: Array) -> bool:
    """Where both have a value. A vector's last few may round otherwise than its body."""
    corner = tuple(slice(min(sizes)) for sizes in zip(first.shape, second.shape, strict=True))
    return np.allclose(first[corner], second[corner], rtol=1e-6, atol=1e-6)
