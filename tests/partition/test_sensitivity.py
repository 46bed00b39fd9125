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


def deep(offsets):
    """Twelve layers. After each of ``offsets``, few bits survive a sum with that number."""
    net, x = layers.Layers(8, "frames"), "x"
    for layer in range(12):
        x = net.op("Tanh", net.conv(x, 256 if layer else 8, 256, 3))
        if offset := offsets.get(layer):
            x = net.op("Sub", net.op("Relu", net.op("Add", x, offset)), offset)
    return net.model(x)


@pytest.mark.parametrize(
    ("offsets", "layers_on_host"),
    [({}, 0), ({10: 500.0}, 1), ({7: 500.0}, 1), ({1: 500.0, 10: 500.0}, 0), ({10: 1e6}, 0)],
    ids=["none", "late", "in the middle", "all over", "an overflow"],
)
def test_the_main_piece_gives_up_a_few_layers_that_lose_the_accuracy(offsets, layers_on_host):
    parts = partition(load(deep(offsets)), [Stretch("npu")], layers.noise(2), 40).pieces.values()
    lossy = [part for part in parts if "in fp16" in (part.why or "")]
    assert bool(lossy) == bool(layers_on_host)
    on_npu = {node.op_type for part in parts if part.placement for node in part.proto.graph.node}
    assert ("Sub" in on_npu) == (bool(offsets) and not layers_on_host)
    assert max(part.work_share for part in parts if part.placement) > 0.55
