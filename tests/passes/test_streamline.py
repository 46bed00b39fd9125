"""The buckets that a build makes lose what is slow, and compute the same."""

import numpy as np
import pytest
from onnx import helper

from tests.helpers import cases, layers, oracle
from tilepass.model.load import load
from tilepass.model.padding import Padding
from tilepass.partition.bucketing import AS_A_FILE, BucketMaker


def test_flips_pads_idle_ops_and_spelled_out_norms_go():
    net, shape = cases.Net(14), (1, 8, "t")
    bounds = net.ints(-1), net.ints(-(2**62)), net.ints(1), net.ints(-1)
    x = net.op("Slice", net.input("x", shape), *bounds)
    x = net.conv(net.op("Pad", x, net.ints(0, 0, 2, 0, 0, 1)), 8)
    x = net.op("Mul", net.op("Add", net.const(np.zeros((8, 1))), x), net.const(1))
    model = net.model(net.normalize(x, (1,)), (1, 8, "u"))
    maker = BucketMaker(load(model))
    built, written = maker.make(29).model, maker.make(29, plan=AS_A_FILE).model
    slow = {"Add", "Sqrt"}
    assert not slow & oracle.ops(built.proto).keys() and slow <= oracle.ops(written.proto).keys()
    assert (oracle.ops(built.proto)["Conv"], oracle.ops(written.proto)["Conv"]) == (2, 1)
    feeds = maker.feeds(11)
    (actual,) = oracle.outputs(built.proto, Padding.of(built).feeds(feeds, 11))
    assert oracle.snr(oracle.outputs(model, feeds)[0], actual[..., :14]) > 110


@pytest.mark.parametrize("cut", ["Slice", "Split"])
def test_a_gate_gets_a_conv_for_each_half_and_a_1x1_conv_no_mask(cut):
    net = cases.Net(14)
    x = net.op("Add", net.conv(net.input("x", (1, 8, "t")), 8), net.const(0))
    if cut == "Split":
        net.nodes.append(helper.make_node("Split", [x], halves := ["a", "b"], axis=1))
    else:
        halves = [net.op("Slice", x, net.ints(n), net.ints(n + 4), net.ints(1)) for n in (0, 4)]
    gate = net.op("Mul", halves[0], net.op("Sigmoid", halves[1]))
    model = net.model(net.op("Conv", gate, net.weight(4, 4, 1)), (1, 4, "t"))
    maker = BucketMaker(load(model))
    built, feeds = maker.make(32).model, maker.feeds(11)
    ops = oracle.ops(built.proto)
    assert (ops["Conv"], ops[cut], Padding.of(built).masks) == (3, 0, {})
    (actual,) = oracle.outputs(built.proto, Padding.of(built).feeds(feeds, 11))
    assert oracle.snr(oracle.outputs(model, feeds)[0], actual[..., :11]) > 110


@pytest.mark.parametrize(
    ("size", "pads"), [(64, [0, 0]), (64, [24, 24]), (40, [3, 0]), (16, [0, 0])]
)
def test_an_overlap_add_becomes_a_conv_and_is_right_when_padded(size, pads):
    net = layers.Layers(8, "t")
    model = net.model(net.conv("x", 8, 1, size, op="ConvTranspose", strides=[16], pads=pads))
    maker = BucketMaker(load(model))
    built = maker.make(32).model
    assert "ConvTranspose" not in oracle.ops(built.proto)
    for frames in (1, 11, 32):
        feeds = maker.feeds(frames)
        (expected,) = oracle.outputs(model, feeds)
        (actual,) = oracle.outputs(built.proto, Padding.of(built).feeds(feeds, frames))
        assert oracle.snr(expected, actual[..., : expected.shape[-1]]) > 110
