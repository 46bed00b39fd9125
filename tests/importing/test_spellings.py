"""Upsampling and statistics as PyTorch spells them, and near misses that must stay refused."""

import numpy as np
import pytest
from onnx import TensorProto

import tilepass
from tests.helpers import oracle
from tests.helpers.cases import Net

C, SIZE = 4, 21


def length(net, x):
    return net.op("Cast", net.op("Squeeze", net.op("Shape", x, start=2)), to=TensorProto.FLOAT)


def centres(net, x, up, shift):
    steps = net.op(
        "Range", net.const(0), net.op("Mul", length(net, x), net.const(up)), net.const(1)
    )
    scaled = net.op("Mul", net.op("Add", steps, net.const(0.5)), net.const(1 / up))
    return net.op("Relu", net.op("Sub", scaled, net.const(shift)))


def picked(net, x, places, op):
    places = net.op("Cast", places, to=TensorProto.INT64)
    if op == "Gather":
        return net.op("Gather", x, places, axis=-1)
    rows = net.op("Transpose", x, perm=[2, 0, 1])
    taken = net.op("GatherND", rows, net.op("Unsqueeze", places, net.ints(-1)))
    return net.op("Transpose", taken, perm=[1, 2, 0])


def nearest(net, x, up=3, shift=0, op="GatherND"):
    return picked(net, x, centres(net, x, up, shift), op)


def linear(net, x, up=4, shift=0.5, op="GatherND"):
    places = centres(net, x, up, shift)
    left = net.op("Floor", places)
    last = net.op("Sub", length(net, x), net.const(1))
    right = net.op("Min", net.op("Add", left, net.const(1)), last)
    low, high = (picked(net, x, side, op) for side in (left, right))
    return net.op("Add", low, net.op("Mul", net.op("Sub", high, low), net.op("Sub", places, left)))


def variance(net, x, axes=(2,), correction=0.5, power=1):
    count = net.op("Mul", length(net, x), net.const(C if 1 in axes else 1))
    mean = net.reduce("ReduceMean", net.op("Mul", x, x), list(axes))
    divisor = net.op("Sub", net.op("Pow", count, net.const(power)), net.const(correction))
    return net.op("Add", x, net.op("Div", net.op("Mul", mean, count), divisor))


def mean(net, x, plus=0):
    count = net.op("Add", length(net, x), net.const(plus))
    return net.op("Add", x, net.op("Div", net.reduce("ReduceSum", x, [2]), count))


def model_with(step, settings):
    net = Net(18)
    x = net.op("Conv", net.input("x", (1, C, "t")), net.weight(C, C, 3), pads=[1, 1])
    last = net.op("Conv", step(net, x, **settings), net.weight(C, C, 3), pads=[1, 1])
    return net.model(last, [None] * 3)


@pytest.mark.parametrize(
    ("step", "settings"),
    [
        (nearest, {}),
        (nearest, {"up": 2, "op": "Gather"}),
        (linear, {}),
        (linear, {"up": 3, "op": "Gather"}),
        (variance, {}),
        (variance, {"axes": (1, 2), "correction": 1}),
        (mean, {}),
    ],
)
def test_the_bucket_is_right_at_every_length(step, settings):
    model = model_with(step, settings)
    done = tilepass.make_bucket(model, SIZE)
    original, bucket, padding = *map(oracle.session, (model, done.model)), done.summary.padding
    (name,) = padding.outputs
    for n in range(1, SIZE + 1):
        feeds = {"x": np.random.default_rng(n).normal(size=(1, C, n)).astype(np.float32)}
        got = padding.trim({name: bucket.run(None, padding.feeds(feeds, n))[0]}, n)[name]
        np.testing.assert_allclose(got, original.run(None, feeds)[0], 1e-4, 1e-4)
    assert set(tilepass.cut(model).pieces) == {"npu"}


@pytest.mark.parametrize(
    ("step", "settings", "named"),
    [
        (nearest, {"shift": 0.5}, "GatherND"),
        (linear, {"shift": 0.25}, "GatherND"),
        (variance, {"power": 2}, "Shape"),
        (mean, {"plus": 1}, "Shape"),
    ],
)
def test_a_near_miss_is_refused(step, settings, named):
    with pytest.raises(tilepass.BadInput, match=f"Cannot mask {named} node"):
        tilepass.make_bucket(model_with(step, settings), SIZE)
