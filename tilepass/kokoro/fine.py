"""Gives the spectrum a second time, in finer steps where it is small.

Its numbers run from -75 to 40, but nearly all of the sound is made of those within ±8. Rounding
them to 16 bits over the whole range, in integers or in fp16, leaves as little as 42 dB of the
waveform. So the last Conv runs twice, and the host takes the finer result where that has room.
"""

import numpy as np

from tilepass.kokoro.pieces import SPECTRUM
from tilepass.model.builder import Builder
from tilepass.model.graph import Graph
from tilepass.model.load import Model

COARSE, FINE = "spectrum_coarse", "spectrum_fine"
_LIMIT = 8.0
_GAIN = 2.0  # With the same kernel, the two Convs would be merged. A power of two changes no bit.
_CLEAR = 0.99  # Of the limit, which is rounded too.


def with_fine_spectrum(kokoro: Model, spectrum: str = SPECTRUM) -> Model:
    builder = Builder(graph := Graph(kokoro))
    op = builder.under(f"{FINE}.")

    def constant(value: object) -> str:
        return builder.constant(np.asarray(value, np.float32), f"{FINE}.constant")

    for node in graph.nodes:
        if node.output != spectrum:
            builder.keep(node)
            continue
        builder.clone(node, node.inputs, COARSE)
        weights = [constant(np.asarray(graph.array(name)) * _GAIN) for name in node.inputs[1:]]
        unclipped, top = f"{FINE}/unclipped", _GAIN * _LIMIT
        builder.clone(node, [node.input(0), *weights], unclipped, unclipped)
        op("Clip", unclipped, constant(-top), constant(top), out=FINE)
        has_room = op("Less", op("Abs", FINE), constant(_CLEAR * top))
        op("Where", has_room, op("Div", FINE, constant(_GAIN)), COARSE, out=spectrum)
    return builder.finish()
