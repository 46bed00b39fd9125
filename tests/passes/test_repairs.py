"""Each workaround keeps the function, removes its hazard, and is right in the real emulator."""

import json

import numpy as np
import onnx
import pytest
from onnx import TensorProto

import tilepass
from tests.helpers import cases, oracle
from tilepass.model.graph import Graph
from tilepass.passes.lower import lower
from tilepass.passes.plan import PLAIN, PRECISE

NEAREST = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}


def single(step, shape=(1, 8, 24), opset=18):
    net = cases.Net(opset)
    return net.model(step(net, net.input("x", shape)), [None] * len(shape))


def kernel(net, *shape):
    return net.const(net.rng.normal(0, np.prod(shape[1:]) ** -0.5, shape))


def conv(net, x, size=7, dilation=3):
    pads = [(size - 1) * dilation // 2] * 2
    return net.op("Conv", x, kernel(net, 8, 8, size), dilations=[dilation], pads=pads)


def resize(*scales, **attributes):
    return lambda net, x: net.op("Resize", x, "", net.const(scales), **attributes)


def transposed(*shape, **attributes):
    outputs = shape[1] * attributes.get("group", 1)
    return lambda net, x: net.op(
        "ConvTranspose", x, kernel(net, *shape), net.weight(outputs), **attributes
    )


def padded_conv(net, x):
    wide = net.op("Pad", x, net.ints(0, 0, 9, 0, 0, 9))
    return net.op("Conv", wide, kernel(net, 8, 8, 7), dilations=[3])


def quiet_tanh(net, x):
    return net.op("Tanh", net.op("Mul", conv(net, x, 3, 1), net.const(0.02)))


def normed_kernel(net, x):
    weights = net.op("Mul", kernel(net, 8, 1, 4), net.weight(8, 1, 1))
    return net.op("ConvTranspose", x, weights, group=8, strides=[2])


def tanh_gelu(net, x):
    cube = net.op("Mul", net.op("Pow", x, net.const(3.0)), net.const(0.044715))
    bent = net.op("Tanh", net.op("Mul", net.op("Add", x, cube), net.const((2 / np.pi) ** 0.5)))
    return net.op("Mul", net.op("Mul", x, net.const(0.5)), net.op("Add", bent, net.const(1.0)))


HAZARDS = {
    "gelu": tanh_gelu,
    "short conv": conv,
    "pad, then short conv": padded_conv,
    "tanh": quiet_tanh,
    "pow": lambda net, x: net.op("Pow", x, net.const(2, TensorProto.INT64)),
    "edge pad": lambda net, x: net.op("Pad", x, net.ints(0, 0, 2, 0, 0, 3), mode="edge"),
    "pool": lambda net, x: net.op(
        "AveragePool", x, kernel_shape=[3], pads=[1, 1], count_include_pad=1
    ),
    "softplus": lambda net, x: net.op("Softplus", x),
    "mish": lambda net, x: net.op("Mish", x),
    "nearest": resize(1, 1, 3, **NEAREST),
    "nearest, half pixel": resize(1, 1, 4),
    "nearest, by a fraction": resize(1, 1, 1.5, **NEAREST),
    "nearest, rounded": resize(1, 1, 3, coordinate_transformation_mode="asymmetric"),
    "linear by 2": resize(1, 1, 2, mode="linear"),
    "linear by 3": resize(1, 1, 3, mode="linear"),
    "linear, asymmetric": resize(1, 1, 4, mode="linear", **NEAREST),
    "depthwise": transposed(8, 1, 3, group=8, strides=[2], pads=[1, 1], output_padding=[1]),
    "grouped and cropped": transposed(8, 3, 4, group=2, strides=[3], pads=[4, 5]),
    "dilated": transposed(8, 8, 3, dilations=[2], pads=[2, 2]),
    "weight norm": normed_kernel,
}


@pytest.mark.parametrize("name", HAZARDS)
def test_a_workaround_keeps_the_function_and_leaves_no_hazard(name):
    model = single(HAZARDS[name])
    assert any("--repair" in found.reason for found in tilepass.inspect(model).hazards)
    done = tilepass.rewrite(model, repair=True, verify=False)
    assert done.summary.repairs and not done.summary.unrepaired
    assert not done.summary.regions_rewritten and not tilepass.inspect(done.model).hazards
    onnx.checker.check_model(done.model, full_check=True)
    feeds = cases.feeds(model)
    (expected,), (actual,) = (oracle.outputs(one, feeds) for one in (model, done.model))
    assert expected.shape == actual.shape and oracle.snr(expected, actual) > 120
    assert tilepass.rewrite(done.model, repair=True).model == done.model


def test_every_workaround_is_right_in_the_emulator_where_the_originals_are_not():
    def together(names):
        net = cases.Net()
        x = net.input("x", (1, 8, 24))
        *results, last = (HAZARDS[name](net, x) for name in names)
        for result in results:
            net.output(result, [None] * 3)
        return net.model(last, [None] * 3)

    wrong = together(["short conv", "pad, then short conv", "tanh", "edge pad", "pool"])
    before = tilepass.emulate(wrong, min_snr=40)
    assert max(before.snr_db.values()) < 40 and "--repair" in before.first_loss.cause
    assert tilepass.emulate(
        tilepass.rewrite(together(HAZARDS), repair=True).model, min_snr=55
    ).passed


def erf_gelu(net, x):
    gate = net.op("Add", net.op("Erf", net.op("Div", x, net.const(2**0.5))), net.const(1.0))
    return net.op("Mul", net.op("Mul", x, gate), net.const(0.5))


def test_only_the_precise_plan_keeps_the_negative_side_of_a_gelu():
    model = tilepass.load(single(erf_gelu, (1, 64, 64)))
    plain, precise = (lower(Graph(model), plan).model for plan in (PLAIN, PRECISE))
    assert plain.proto == model.proto and not tilepass.inspect(model).hazards
    x = np.random.default_rng(0).normal(-2.5, 1, (1, 64, 64)).astype("f4")
    for feeds in ({"x": x}, {"x": 1000 * (x + 2.5)}):
        assert oracle.snr(*(oracle.outputs(one.proto, feeds)[0] for one in (model, precise))) > 100
        assert tilepass.emulate(precise, inputs=feeds, min_snr=55).passed
    assert not tilepass.emulate(plain, inputs={"x": x}, min_snr=47).passed


def depthwise(channels, op="Conv", **attributes):
    def step(net, x):
        weights = kernel(net, channels, 1, 3), net.weight(channels)
        return net.op(op, x, *weights, group=channels, pads=[1, 1], **attributes)

    return single(step, (1, channels, 8192))


@pytest.mark.parametrize(
    "model", [depthwise(33), depthwise(34, "ConvTranspose", strides=[2], output_padding=[1])]
)
def test_stray_depthwise_channels_are_right_once_repaired(model):
    repaired = tilepass.rewrite(model, repair=True).model
    assert not any("--repair" in found.reason for found in tilepass.inspect(repaired).hazards)
    assert tilepass.emulate(repaired, min_snr=55).passed


def test_only_stray_depthwise_channels_are_flagged():
    assert [n for n in (2, 32, 33, 35, 64, 66) if tilepass.inspect(depthwise(n)).hazards] == [
        33,
        66,
    ]
    assert not tilepass.emulate(depthwise(33), min_snr=40).passed


def column(net, x, outputs=1, taps=(7, 1), **attributes):
    return net.op("Conv", x, kernel(net, outputs, 8, *taps), net.weight(outputs), **attributes)


WRONG_COLUMNS = [
    lambda net, x: column(net, x, pads=[3, 0, 3, 0]),
    lambda net, x: column(net, x, pads=[12, 0, 0, 0], dilations=[2, 1]),
    lambda net, x: column(net, x, taps=(3, 3), auto_pad="SAME_UPPER"),
    lambda net, x: column(net, net.op("Pad", x, net.ints(0, 0, 3, 0, 0, 0, 3, 0))),
]
SOUND_COLUMNS = [
    column,
    lambda net, x: column(net, x, 2, pads=[3, 0, 3, 0]),
    lambda net, x: column(net, x, pads=[3, 0, 3, 0], strides=[2, 1]),
]


def test_a_column_to_one_channel_is_flagged_where_it_is_wrong_and_right_once_repaired():
    net = cases.Net()
    x = net.input("x", (1, 8, 40, 1))
    results = [step(net, x) for step in WRONG_COLUMNS + SOUND_COLUMNS]
    for result in results[:-1]:
        net.output(result, [None] * 4)
    model = net.model(results[-1], [None] * 4)
    snr = tilepass.emulate(model, min_snr=-300).snr_db
    assert [name for name in results if snr[name] < 40] == results[: len(WRONG_COLUMNS)]
    done = tilepass.rewrite(model, repair=True)
    assert oracle.ops(done.model)["Slice"] == len(WRONG_COLUMNS)
    assert tilepass.emulate(done.model, min_snr=55).passed


def test_two_axes_are_repeated():
    model = single(resize(1, 1, 2, 3, **NEAREST), (1, 4, 5, 6))
    assert tilepass.rewrite(model, repair=True).summary.verification.verdict == "bit-exact"


def test_what_has_no_workaround_is_named():
    model = single(resize(1, 1, 2, mode="linear", coordinate_transformation_mode="align_corners"))
    done = tilepass.rewrite(model, repair=True)
    assert done.model == model and "no exact stand-in" in done.summary.unrepaired[0].reason


def test_an_open_length_is_repaired_for_the_shape_given_and_stays_open(cli):
    onnx.save(single(conv, (1, 8, "t")), "m.onnx")
    status, out, _ = cli("rewrite", "m.onnx", "--repair", "--json")
    assert status == 0 and "give --shape" in json.loads(out)["unrepaired"][0]["reason"]
    status, out, _ = cli("rewrite", "m.onnx", "--repair", "--shape", "x=1,8,24")
    assert status == 0 and "m.repaired.onnx" in out
    assert oracle.ops(onnx.load("m.repaired.onnx"))["Pad"] == 1
    assert tilepass.verify("m.onnx", "m.repaired.onnx", min_snr=120).passed


def test_a_rewrite_that_matches_nothing_is_not_reported_as_done():
    done = tilepass.rewrite(
        single(lambda n, x: n.op("Relu", n.affine(x, 8))), algebra="absorb-snake"
    )
    assert (done.summary.regions_rewritten, done.summary.inexact) == (0, [])
    assert done.summary.regions[0].reasons == ["no absorb-snake: nothing matched"]


@pytest.mark.parametrize("opset", [7, 9, 10])
def test_an_old_opset_is_lifted_and_checked(opset):
    def block(net, x):
        x = net.op("Relu", net.affine(net.op("Pad", x, pads=[0, 0, 1, 0, 0, 0]), 32))
        if opset == 7:
            return net.op("Upsample", x, scales=[1.0, 1.0, 3.0])
        return net.op("Upsample" if opset == 9 else "Resize", x, net.const([1, 1, 3]))

    done = tilepass.rewrite(single(block, (1, 32, 24), opset), 16)
    assert done.summary.regions_rewritten == 1 and done.summary.verification.verdict == "bit-exact"
    assert f"Opset {opset} was lifted to 13." in done.summary.notes


@pytest.mark.parametrize("columns", [1, 2, 8])
def test_a_narrow_product_between_reshapes_is_right_once_repaired(columns):
    net = cases.Net()
    rows = net.op("Reshape", net.input("x", (1, 64, 8, 16)), net.ints(1, 64, 128))
    product = net.op("MatMul", rows, net.input("picks", (128, columns)))
    model = net.model(net.op("Reshape", product, net.ints(1, 64, 1, columns)), [None] * 4)
    assert not tilepass.emulate(model, min_snr=20).passed
    assert tilepass.emulate(tilepass.rewrite(model, repair=True).model, min_snr=55).passed
