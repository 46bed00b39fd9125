"""Conditions that the random graphs seldom meet. The built-in check is off."""

import numpy as np
import pytest
from onnx import TensorProto

import tilepass
from tests.helpers import cases, oracle
from tilepass.model.graph import Graph
from tilepass.model.load import load
from tilepass.passes.analysis.regions import analyse

C, T = 16, 32
SHAPE = (1, C, T)


def rewritten(model, **how):
    done = tilepass.rewrite(model, **how, verify=False)
    oracle.assert_well_formed(done.model)
    for seed in range(2):
        oracle.assert_same_bytes(model, done.model, cases.feeds(model, seed))
    return done


def reasons(done):
    return " ".join(reason for region in done.summary.regions for reason in region.reasons)


@pytest.mark.parametrize("axis", [1, -2, 0, -3, 2, -1])
@pytest.mark.parametrize("per_axis", [True, False])
def test_a_fold_keeps_the_axis_of_a_quantiser(axis, per_axis):
    net, shape = cases.Net(), (2, C, T)
    spec = net.const(net.rng.uniform(0.01, 0.1, shape[axis] if per_axis else ()))
    codes = net.op("QuantizeLinear", net.op("Abs", net.input(shape=shape)), spec, axis=axis)
    model = net.model(net.op("DequantizeLinear", codes, spec, axis=axis), shape)
    (region,) = rewritten(model, fold=True).summary.regions
    assert region.folded == (not per_axis or axis % 3 != 2)


@pytest.mark.parametrize("operand", [(), (1,), (T,), (C, 1), (C, T), (1, 1, T), (1, C, T)], ids=str)
@pytest.mark.parametrize("rows", [2, 8])
def test_an_operand_of_any_shape_folds_with_its_data(operand, rows):
    net = cases.Net()
    x = net.op("Mul", net.conv(net.input(shape=SHAPE), C), net.weight(*operand))
    done = rewritten(net.model(net.op("Add", x, net.input("given", operand)), SHAPE), rows=rows)
    assert done.summary.regions[0].folded


def test_a_vector_of_two_folds_with_its_data():
    net, shape = cases.Net(), (1, 2, T)
    x = net.op("Mul", net.op("Abs", net.conv(net.input(shape=shape), 2)), net.weight(2, 1))
    assert rewritten(net.model(x, shape), fold=True).summary.regions[0].folded


@pytest.mark.parametrize(
    ("op", "attributes"), [("Softmax", {}), ("MaxPool", {"kernel_shape": [3], "pads": [1, 1]})]
)
def test_an_op_along_time_is_not_folded(op, attributes):
    net = cases.Net()
    x = net.op(op, net.op("Abs", net.input(shape=SHAPE)), **attributes)
    done = rewritten(net.model(net.op("Neg", x), SHAPE), fold=True)
    assert "needs its time axis in one piece" in reasons(done)


@pytest.mark.parametrize(("channels", "tile", "tiles"), [(6, 4, 2), (6, 2, 1), (5, 3, 1)])
def test_every_cut_but_the_end_must_lie_on_a_vector(channels, tile, tiles):
    net, shape = cases.Net(), (1, channels, 5)
    model = net.model(net.op("Sin", net.op("Abs", net.input(shape=shape))), shape)
    assert rewritten(model, tile=tile).summary.regions[0].tiles == tiles


@pytest.mark.parametrize(("axes", "tiles"), [([2, 3], 2), ([2], 1), ([3], 1)])
def test_a_tile_of_one_channel_may_only_reduce_all_that_follows(axes, tiles):
    net, shape = cases.Net(), (1, 5, 4, 8)
    x = net.op("Abs", net.input(shape=shape))
    model = net.model(net.op("Sub", x, net.reduce("ReduceMean", x, axes)), shape)
    assert rewritten(model, tile=4).summary.regions[0].tiles == tiles


@pytest.mark.parametrize(("opset", "regions"), [(10, 0), (11, 1)])
def test_the_oldest_opset(opset, regions):
    net = cases.Net(opset)
    model = net.model(net.affine(net.input(shape=SHAPE), C), SHAPE)
    assert len(analyse(Graph(load(model))).regions) == regions


def test_algebra_leaves_integers_alone():
    net = cases.Net(dtype=TensorProto.INT32)
    x = net.op("Add", net.input(shape=SHAPE), net.const(np.arange(C).reshape(C, 1)))
    x = net.op("Mul", net.op("Div", x, net.const(3)), net.const(2))
    model = net.model(net.op("Sub", x, net.const(1)), SHAPE)
    assert rewritten(model, algebra=["merge-scales", "reorder"]).model == model


def test_algebra_leaves_what_varies_along_time_or_has_no_positions():
    net = cases.Net()
    x = net.op("Mul", net.op("Mul", net.input(shape=SHAPE), net.weight(T)), net.weight(C, 1))
    mean = net.op("Mul", net.reduce("ReduceMean", x, [2]), net.weight(C, 1))
    model = net.model(net.op("Add", x, net.op("Mul", mean, net.weight(C, 1))), SHAPE)
    assert rewritten(model, algebra=["merge-scales"]).model == model


def tiled_axis(model):
    nodes = rewritten(model, tile=8).model.graph.node
    return {node.attribute[0].i for node in nodes if node.op_type == "Concat"}


CLUES = {
    "a weight along the last axis": (lambda net, x: x, 2),
    "but a Conv before": (lambda net, x: net.conv(x, C), 1),
    "but a weight along the first too": (lambda net, x: net.op("Add", x, net.weight(C, 1)), 1),
    "but a mean along the last": (
        lambda net, x: net.op("Sub", x, net.reduce("ReduceMean", x, [2])),
        1,
    ),
}


@pytest.mark.parametrize("case", CLUES)
def test_which_axis_is_taken_for_the_channels(case):
    net, (before, axis) = cases.Net(), CLUES[case]
    x = net.op("Mul", before(net, net.input(shape=SHAPE)), net.weight(T))
    assert tiled_axis(net.model(net.op("Abs", x), SHAPE)) == {axis}


def test_without_a_clue_the_channels_come_first():
    net = cases.Net()
    x = net.op("Mul", net.op("Abs", net.input(shape=SHAPE)), net.const(2))
    assert tiled_axis(net.model(x, SHAPE)) == {1}
