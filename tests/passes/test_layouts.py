"""Spellings that real exporters use."""

import pytest
from onnx import TensorProto

import tilepass
from tests.helpers import cases, oracle


def split_axes(model):
    return {node.attribute[0].i for node in model.graph.node if "/tp.split" in node.name}


def transformer_block():
    """Channels last, behind a Reshape whose target is built at run time."""
    net = cases.Net(11)
    x = net.input("x", ("N", "T", 4, 12))
    leading = net.op("Gather", net.op("Shape", x), net.ints(0, 1))
    merged = net.op("Reshape", x, net.op("Concat", leading, net.ints(48), axis=0))
    biased = net.op("Add", net.op("MatMul", merged, net.weight(48, 48)), net.weight(48))
    return net.model(net.op("Mul", biased, net.op("Erf", biased)), ("N", "T", 48))


def film_from_chunk():
    """torch.chunk: Slice bounds that are computed from a shape."""
    net = cases.Net(17)
    x, both = net.input(), net.input("both", (1, 96, 1))
    count = net.op("Gather", net.op("Shape", both), net.ints(1))
    half = net.op("Div", net.op("Add", count, net.ints(1)), net.ints(2))
    gamma = net.op("Slice", both, net.ints(0), half, net.ints(1))
    beta = net.op("Slice", both, half, net.op("Mul", half, net.ints(2)), net.ints(1))
    return net.model(net.affine(x, gamma=gamma, beta=beta))


def quantized_conv_of_unknown_rank():
    net = cases.Net()
    x = net.op("Squeeze", net.input("x", (1, 2, 48, "T")))
    codes = net.op("Cast", net.op("Abs", x), to=TensorProto.UINT8)
    sums = net.op(
        "ConvInteger", codes, net.const(net.rng.integers(0, 9, (48, 48, 1)), TensorProto.UINT8)
    )
    return net.model(net.adain(net.op("Cast", sums, to=TensorProto.FLOAT)), (2, 48, "T"))


@pytest.mark.parametrize(
    ("build", "axis"),
    [(transformer_block, 2), (film_from_chunk, 1), (quantized_conv_of_unknown_rank, 1)],
)
def test_tiled_on_the_channel_axis(build, axis):
    result = tilepass.rewrite(build(), 16, verify=False).model
    assert split_axes(result) == {axis}
    for seed in range(3):
        oracle.assert_same_bytes(build(), result, cases.feeds(build(), seed))


@pytest.mark.parametrize("native", [True, False])
def test_group_norm_is_cut_on_group_boundaries(native):
    net, shape = cases.Net(21), (2, 48, 6, 4)
    x = net.input("x", shape)
    if native:
        normal = net.op("GroupNormalization", x, net.weight(48), net.weight(48), num_groups=8)
    else:
        grouped = net.op("Reshape", net.op("Relu", x), net.ints(0, 8, -1))
        normal = net.op("InstanceNormalization", grouped, net.weight(8), net.weight(8))
        normal = net.op("Reshape", normal, net.op("Shape", x))
    model = net.model(net.op("Mul", normal, net.op("Sigmoid", normal)), shape)
    done = tilepass.rewrite(model, 16, verify=False)
    assert {region.tiles for region in done.summary.regions} == {4}  # Two groups of 6 in each.
    oracle.assert_same_bytes(model, done.model, cases.feeds(model))


def test_a_layer_norm_is_not_called_adain():
    net = cases.Net()
    rows = net.op("MatMul", net.input("x", (1, 51, 48)), net.weight(48, 48))
    model = net.model(
        net.affine(net.normalize(rows), gamma=net.weight(48), beta=net.weight(48)), (1, 51, 48)
    )
    assert {region.kind for region in tilepass.inspect(model).regions} == {"other"}


@pytest.mark.parametrize(
    ("shape", "step", "how"),
    [
        ((7, 40, 120, 1), lambda net, x: net.op("Pow", x, net.const(2.0)), {"tile": 16}),
        (
            (4, 17, 200),
            lambda net, x: net.op("Sub", x, net.reduce("ReduceMean", x, [0, 2])),
            {"tile": 16},
        ),
        ((1, 16, 8), lambda net, x: net.op("Pow", x, net.const(3.0)), {"fold": True}),
        (
            (1, 16, 32),
            lambda net, x: net.op(
                "DequantizeLinear",
                net.op("QuantizeLinear", x, net.weight(32), axis=-1),
                net.const(0.5),
            ),
            {"fold": True},
        ),
    ],
    ids=["Pow on a column", "a tile of one channel", "a fold to one column", "scales along time"],
)
def test_where_onnxruntime_changes_kernel(shape, step, how):
    net = cases.Net()
    model = net.model(step(net, net.op("Sigmoid", net.input("x", shape))), shape)
    result = tilepass.rewrite(model, **how, verify=False).model
    for seed in range(4):
        oracle.assert_same_bytes(model, result, cases.feeds(model, seed))


def test_a_conv_that_two_chains_cut_differently_stays_whole():
    net = cases.Net(21)
    x = net.conv(net.input())
    net.output(net.op("GroupNormalization", x, net.weight(48), net.weight(48), num_groups=4))
    result = tilepass.rewrite(net.model(net.affine(x)), 16, conv_tiles=True, verify=False).model
    oracle.assert_well_formed(result)
    assert oracle.ops(result)["Conv"] == 1


def test_a_tiled_conv_still_shows_that_channels_are_first():
    net = cases.Net()
    x = net.op("LpNormalization", net.input(), axis=1)
    net.output(net.op("Mul", x, net.weight(51)))
    once = tilepass.rewrite(net.model(net.affine(net.conv(x))), conv_tiles=True, verify=False).model
    assert tilepass.rewrite(once, conv_tiles=True, verify=False).model == once
