"""Spares the emulator the windows that an input does not reach. Each would take it as long as a
real one, and the file throws their results away.
"""

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from tilepass.build.drop_in.manifest import Embedded
from tilepass.checks.execute import run_on_cpu
from tilepass.model.cut import assemble, nodes_between
from tilepass.model.dims import required_inputs
from tilepass.model.graph import RANDOM_OPS, Graph
from tilepass.model.load import Model
from tilepass.model.runtime import Feeds
from tilepass.model.types import TensorType, known_size
from tilepass.model.walk import all_nodes

_FEWEST = 2  # So that copies of the binary are still loaded side by side.


def windows_to_run(model: Model, step: Embedded, feeds: Feeds) -> int:
    """All of them, unless the host alone decides the step's length, and draws no noise for it."""
    if step.windows <= _FEWEST:
        return step.windows
    graph, name, inputs = Graph(model), step.value("frames"), required_inputs(model.proto)
    nodes = nodes_between(graph, inputs, [name])
    counter = assemble(graph, nodes, inputs, {name: TensorType(TensorProto.INT64, (1,))}, "frames")
    if any(node.op_type in {"EPContext", *RANDOM_OPS} for node in all_nodes(counter.proto)):
        return step.windows
    frames = int(run_on_cpu(counter, [feeds])[0][name].item())
    shortest_hop = -(-(step.size - step.window) // (step.windows - 1))
    reached = 1 + -(-(frames - step.window) // shortest_hop) if frames <= step.size else 0
    return min(max(reached, _FEWEST), step.windows)


def leave_idle(model: Model, step: Embedded, running: int) -> None:
    """Makes zeros of the results of all but the first ``running`` windows, in ``model`` itself."""
    whole = model.proto.graph
    types = {value.name: TensorType.of(value) for value in whole.value_info}
    idle = {node.output[0] for node in step.nodes_in(model.proto)[running:]}
    for index, node in reversed(list(enumerate(whole.node))):
        if node.output[0] not in idle:
            continue
        names = list(node.output)
        del whole.node[index]
        for name in names:
            shape = [known_size([dim]) for dim in types[name].shape or ()]
            zeros = numpy_helper.from_array(np.zeros(shape, types[name].numpy_dtype))
            whole.node.insert(index, helper.make_node("Constant", [], [name], value=zeros))
