import numpy as np
import pytest
from onnx import TensorProto

import tilepass
from tests.helpers import cases, oracle
from tilepass.model.load import Model
from tilepass.model.padding import Padding

ALGEBRA = ["native-norm", "merge-scales", "absorb-snake", "reorder"]


def vocoder(opset=18):
    """Upsamples, pads, joins a second input, and has both kinds of norm and a true Snake."""
    net = cases.Net(opset)
    x, side = net.input("x", (1, 8, "t")), net.input("side", (1, 8, "4*t + 1"))
    kernel = net.const(net.rng.normal(0, 0.2, (8, 8, 8)))
    up = net.op("ConvTranspose", net.adain(x, 8), kernel, net.weight(8), strides=[4], pads=[2, 2])
    x = net.op(
        "Add", net.op("Pad", up, net.ints(0, 0, 1, 0, 0, 0), mode="reflect"), net.conv(side, 8)
    )
    y, alpha = net.adain(x, 8), net.rng.uniform(0.5, 2, (1, 8, 1)).astype(np.float32)
    wave = net.op("Pow", net.op("Sin", net.op("Mul", net.const(alpha), y)), net.const(2.0))
    x = net.conv(net.op("Add", y, net.op("Mul", net.const(1 / alpha), wave)), 8)
    x = net.op("InstanceNormalization", x, net.weight(8), net.weight(8))
    return net.model(net.conv(net.op("Sigmoid", x), 8), (1, 8, "4*t + 1"))


def snr_when_padded(original, bucket, length):
    rng = np.random.default_rng(length)
    feeds = {
        n: rng.normal(1, 1, (1, 8, size)).astype("f4")
        for n, size in (("x", length), ("side", 4 * length + 1))
    }
    (expected,) = oracle.outputs(original, feeds)
    (actual,) = oracle.outputs(bucket, Padding.of(Model(bucket)).feeds(feeds, length))
    return oracle.snr(expected, actual[..., : 4 * length + 1])


@pytest.mark.parametrize("opset", [11, 18])
@pytest.mark.parametrize("size", [32, 21])
def test_a_bucket_is_right_at_every_length(opset, size):
    bucket = tilepass.bucket(vocoder(opset), "t", size)
    oracle.assert_well_formed(bucket)
    assert min(snr_when_padded(vocoder(opset), bucket, n) for n in range(3, size + 1)) > 110
    with pytest.raises(tilepass.BadInput, match=f"holds 1 to {size}"):
        snr_when_padded(vocoder(opset), bucket, size + 1)


@pytest.mark.parametrize("algebra", [*([name] for name in ALGEBRA), ALGEBRA], ids=str)
def test_each_algebraic_rewrite_acts_keeps_100_db_and_is_named(algebra):
    bucket = tilepass.bucket(vocoder(), "t", 32)
    done = tilepass.rewrite(bucket, fold=True, algebra=algebra)
    assert done.summary.regions_skipped == 0
    assert done.model != tilepass.rewrite(bucket, fold=True, verify=False).model
    assert set(done.summary.inexact) == set(algebra) - {"reorder"}
    assert done.summary.verification.verdict == ("close" if done.summary.inexact else "bit-exact")
    assert min(snr_when_padded(vocoder(), done.model, n) for n in (9, 31, 32)) > 100


@pytest.mark.parametrize(
    ("step", "reason"),
    [
        (lambda net, x: net.op("LpNormalization", x), "LpNormalization.*no masked form"),
        (lambda net, x: net.op("Div", x, net.const(0.0)), "Div.*infinite"),
        (lambda net, x: net.op("Exp", net.op("Add", x, net.const(-np.inf))), "Add.*infinite"),
        (lambda net, x: net.op("CumSum", x, net.const(2, TensorProto.INT64)), "CumSum.*state"),
        (lambda net, x: net.op("Sub", x, net.reduce("ReduceMax", x, [2])), "ReduceMax.*zeros"),
        (lambda net, x: net.op("Concat", x, x, axis=2), "Concat.*differ in length"),
        (
            lambda net, x: net.op("Pad", x, net.ints(0, 0, 0, 0, 0, 1), mode="wrap"),
            "end of the time axis",
        ),
    ],
)
def test_what_cannot_be_masked_is_refused_with_a_reason(step, reason):
    net = cases.Net(19)
    model = net.model(step(net, net.input("x", (1, 8, "t"))), (1, 8, "u"))
    with pytest.raises(tilepass.BadInput, match=reason):
        tilepass.bucket(model, "t", 32)
