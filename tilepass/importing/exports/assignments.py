"""``y[..., :k] = u``, with which a streaming ConvTranspose takes in its cache, said as a Concat."""

import numpy as np

from tilepass.importing.observed import Observed
from tilepass.model.builder import Builder
from tilepass.model.graph import Node
from tilepass.passes.ops.windows import TO_THE_END


def first_samples(node: Node, builder: Builder, seen: Observed) -> bool:
    """A ScatterND that replaces the first samples of a value, and no others."""
    data, indices, updates = node.inputs
    axis = seen.time_axis(data)
    places = seen.constant(indices) if indices in seen.values else builder.graph.array(indices)
    if axis is None or places is None or node.attribute("reduction", b"none") != b"none":
        return False
    if axis >= places.shape[-1] or not places.size:
        return False
    shape = list(seen.shapes[data][0])
    shape[axis] = count = int(places[..., axis].max()) + 1
    in_order = np.argwhere(np.ones(shape[: places.shape[-1]]))
    if not np.array_equal(places.reshape(-1, places.shape[-1]), in_order):
        return False
    head = builder.op("Reshape", [updates, builder.ints(shape)], f"{node.output}/head")
    bounds = map(builder.ints, ([count], [TO_THE_END], [axis]))
    rest = builder.op("Slice", [data, *bounds], f"{node.output}/rest")
    builder.op("Concat", [head, rest], node.label, node.output, axis=axis)
    return True
