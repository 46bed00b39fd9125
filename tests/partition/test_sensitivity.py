"""A piece that nobody asked for goes to the NPU only if the output can afford its rounding."""

import pytest

from tests.helpers import layers
from tilepass.model.load import load
from tilepass.partition.cutting.stretch import Stretch
from tilepass.partition.partition import partition


def two_pieces(gain):
    """Between them, the host takes a sine of ``gain`` times the first piece's result."""
    net = layers.Layers(8, "frames")
    x = net.conv(net.op("Tanh", net.conv("x", 8, 256, 3)), 256, 256, 9)
    x = net.op("Sin", net.op("Mul", net.op("Asinh", x), gain))
    return net.model(net.conv(net.op("Relu", net.conv(x, 256, 512, 9)), 512, 4, 1))


@pytest.mark.parametrize(
    ("gain", "min_snr", "on_npu"),
    [(0.01, 40, ["npu_1", "npu"]), (100.0, 40, ["npu"]), (100.0, 10, ["npu_1", "npu"])],
)
def test_what_the_rest_of_the_model_magnifies_stays_on_the_host(gain, min_snr, on_npu):
    parts = partition(load(two_pieces(gain)), [Stretch("npu")], layers.noise(2), min_snr).pieces
    assert [name for name, part in parts.items() if part.placement] == on_npu
    assert (
        "a lower --min-snr admits it" in (parts["before"].why if "before" in parts else "")
    ) == (len(on_npu) == 1)
