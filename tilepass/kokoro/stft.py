"""Spares the harmonic source's STFT the frames that repeat the one before.

Where speech is unvoiced, a third of the time, the source is constant. A Conv would be quicker
still, but there the phases that the generator reads are the STFT's own rounding errors.
"""

from typing import Any

import numpy as np
from onnx import TensorProto

from tilepass.model.builder import Builder
from tilepass.model.graph import Graph, Node
from tilepass.model.load import Model

_TO_THE_END = 2**62


def without_repeated_frames(model: Model) -> Model:
    """The same bits, for one signal whose length and frame are multiples of the hop."""
    builder = Builder(Graph(model))
    for node in builder.graph.nodes:
        if node.op == "STFT":
            _transform_new_frames(node, builder)
        else:
            builder.keep(node)
    return builder.finish()


def _transform_new_frames(stft: Node, builder: Builder) -> None:
    """A frame adds one hop to the one before, so leaving that hop out leaves the frame out."""
    hop, frame = (int(builder.graph.scalar(stft.input(index)) or 0) for index in (1, 3))

    def op(name: str, *inputs: str, **attributes: Any) -> str:
        return builder.op(name, inputs, f"{stft.label}/{name}", **attributes)

    def ints(*values: int) -> str:
        return builder.ints(values)

    signal = op("Reshape", stft.input(0), ints(1, 1, -1))
    earlier = op("Slice", signal, ints(0), ints(-hop), ints(2))
    later = op("Slice", signal, ints(hop), ints(_TO_THE_END), ints(2))
    differs = op("Cast", op("Not", op("Equal", earlier, later)), to=TensorProto.FLOAT)
    is_new = op("Reshape", op("MaxPool", differs, kernel_shape=[frame], strides=[hop]), ints(-1))

    first_hops = builder.constant(np.ones(frame // hop, np.float32), f"{stft.label}/first")
    kept = op("Cast", op("Concat", first_hops, is_new, axis=0), to=TensorProto.BOOL)
    hops = op("Compress", op("Reshape", signal, ints(-1, hop)), kept, axis=0)
    spectra = op("STFT", op("Reshape", hops, ints(1, -1, 1)), *stft.inputs[1:])
    builder.nodes[-1].attribute.extend(stft.proto.attribute)

    steps = op("Concat", ints(0), op("Cast", is_new, to=TensorProto.INT64), axis=0)
    places = op("CumSum", steps, builder.constant(np.array(0), f"{stft.label}/axis"))
    builder.op("Gather", [spectra, places], stft.label, stft.output, axis=1)
