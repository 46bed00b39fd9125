"""Takes compiled graphs out of a drop-in, for a run that does not need them.

That spares the emulator the windows that an input does not reach. Each would take it as long as a
real one, and the file throws their results away.
"""

from collections.abc import Callable, Iterable

import numpy as np
from onnx import NodeProto, TensorProto, numpy_helper

from tilepass.build.drop_in.manifest import Embedded
from tilepass.checks.execute import run_on_cpu
from tilepass.model.builder import remove_named
from tilepass.model.cut import model_of, nodes_between
from tilepass.model.dims import required_inputs
from tilepass.model.graph import RANDOM_OPS, Graph
from tilepass.model.load import Model
from tilepass.model.runtime import Array, Feeds
from tilepass.model.types import TensorType, known_size
from tilepass.model.walk import all_nodes

_FEWEST = 2  # So that copies of the binary are still loaded side by side.


def window_counter(model: Model, step: Embedded) -> Callable[[Feeds], int]:
    """How many windows an input needs: all, unless the host alone gives the length, noise apart."""
    if step.windows <= _FEWEST:
        return lambda _: step.windows
    graph, name, inputs = Graph(model), step.value("frames"), required_inputs(model.proto)
    nodes = nodes_between(graph, inputs, [name])
    counter = model_of(graph, nodes, inputs, {name: TensorType(TensorProto.INT64, (1,))}, "frames")
    if any(node.op_type in {"EPContext", *RANDOM_OPS} for node in all_nodes(counter.proto)):
        return lambda _: step.windows
    shortest_hop = -(-(step.size - step.window) // (step.windows - 1))

    def count(feeds: Feeds) -> int:
        frames = int(run_on_cpu(counter, [feeds])[0][name].item())
        reached = 1 + -(-(frames - step.window) // shortest_hop) if frames <= step.size else 0
        return min(max(reached, _FEWEST), step.windows)

    return count


def zeros_for(model: Model, compiled: Iterable[NodeProto]) -> dict[str, Array]:
    """In the place of each output of the nodes ``compiled``."""
    types = {value.name: TensorType.of(value) for value in model.proto.graph.value_info}
    kinds = {name: types[name] for node in compiled for name in node.output}
    return {
        name: np.zeros([known_size([dim]) for dim in kind.shape or ()], kind.numpy_dtype)
        for name, kind in kinds.items()
    }


def take_out(model: Model, names: Iterable[str]) -> None:
    """Removes the nodes that make ``names``, from ``model`` itself."""
    whole, unmade = model.proto.graph, set(names)
    for index, node in reversed(list(enumerate(whole.node))):
        if not unmade.isdisjoint(node.output):
            del whole.node[index]
    remove_named(whole.value_info, unmade)


def leave_idle(model: Model, step: Embedded, running: int) -> None:
    """Makes zeros of the results of all but the first ``running`` windows, in ``model`` itself."""
    zeros = zeros_for(model, step.nodes_in(model.proto)[running:])
    take_out(model, zeros)
    model.proto.graph.initializer.extend(numpy_helper.from_array(zeros[n], n) for n in zeros)
