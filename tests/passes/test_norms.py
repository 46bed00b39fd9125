"""Norms that are spelled out, in the ways that exporters have, survive a loud channel."""

import numpy as np
import onnx
import pytest

import tilepass
from tests.helpers import cases, oracle

SHAPE = (1, 24, 32)


class Spelling(cases.Net):
    """Each method normalises ``x`` over ``axes``."""

    def __init__(self, opset=14, axes=(-1,)):
        super().__init__(opset)
        self.axes = axes

    def mean(self, x):
        return self.reduce("ReduceMean", x, self.axes)

    def square(self, x):
        return self.op("Pow", x, self.const(2))

    def centred(self, x):
        return self.op("Sub", x, self.mean(x))

    def padded(self, variance, epsilon=1e-5):
        return self.op("Add", variance, self.const(epsilon))

    def root(self, x, epsilon=1e-5):
        return self.op("Sqrt", self.padded(self.mean(self.square(x)), epsilon))

    def pytorch(self, x):
        centred = self.centred(x)
        return self.op("Div", centred, self.root(centred))

    def bert(self, x):
        centred = self.centred(x)
        return self.op("Div", centred, self.root(centred, 1e-12))

    def unbiased(self, x):
        centred = self.centred(x)
        biased = self.mean(self.op("Mul", centred, centred))
        variance = self.op("Div", self.op("Mul", biased, self.const(32)), self.const(31))
        inverse = self.op("Div", self.const(1), self.op("Sqrt", self.padded(variance)))
        return self.op("Mul", self.centred(x), inverse)

    def flax(self, x):
        variance = self.op("Sub", self.mean(self.square(x)), self.square(self.mean(x)))
        floored = self.op("Max", self.const(0), variance)
        return self.op(
            "Mul", self.centred(x), self.op("Pow", self.padded(floored), self.const(-0.5))
        )

    def rms(self, x):
        return self.op("Mul", self.op("Reciprocal", self.root(x)), x)

    def keras(self, x):
        scale = self.op("Mul", self.op("Reciprocal", self.root(self.centred(x))), self.weight(32))
        return self.op("Sub", self.op("Mul", x, scale), self.op("Mul", self.mean(x), scale))

    def epsilon_outside(self, x):
        deviation = self.op("Sqrt", self.mean(self.square(self.centred(x))))
        return self.op("Div", self.centred(x), self.padded(deviation))

    def unit_length(self, x):
        length = self.op("Max", self.reduce("ReduceL2", x, self.axes), self.const(1e-4))
        return self.op("Div", x, length)

    def sum_of_squares(self, x):
        total = self.reduce("ReduceSum", self.square(x), self.axes, keepdims=0)
        root = self.op("Sqrt", self.padded(total))
        return self.op("Div", x, self.op("Unsqueeze", root, self.ints(*self.axes)))


WHOLE = ["pytorch", "bert", "unbiased", "flax", "rms"]
BY_ROOT = ["keras", "epsilon_outside", "unit_length", "sum_of_squares"]
AXES = [(-1,), (1,), (1, 2)]


def model_of(name, axes=(-1,), opset=14, shape=SHAPE):
    net = Spelling(opset, axes)
    return net.model(getattr(net, name)(net.input("x", shape)), shape)


def loud(shape=SHAPE):
    x = np.random.default_rng(0).normal(0, 30, shape).astype("f4")
    x[:, 5, :] += 600
    x[:, :, 5] -= 600
    return {"x": x}


def flagged(model):
    return [found for found in tilepass.inspect(model).hazards if "passes 256" in found.reason]


def assert_same_function(model, repaired, shape=SHAPE):
    onnx.checker.check_model(repaired, full_check=True)
    for gain in (1, 1e-4):  # At the second, epsilon counts.
        feeds = {"x": loud(shape)["x"] * np.float32(gain)}
        (expected,), (actual,) = (oracle.outputs(one, feeds) for one in (model, repaired))
        assert expected.shape == actual.shape and oracle.snr(expected, actual) > 110


@pytest.mark.parametrize("axes", AXES)
@pytest.mark.parametrize("name", WHOLE + BY_ROOT)
def test_a_repair_keeps_the_function_and_leaves_no_hazard(name, axes):
    model = model_of(name, axes)
    repaired = tilepass.rewrite(model, repair=True, verify=False).model
    assert flagged(model) and not flagged(repaired)
    assert oracle.ops(repaired)["LayerNormalization" if name in WHOLE else "LpNormalization"] == 1
    assert_same_function(model, repaired)


def test_every_spelling_overflows_in_the_emulator_until_it_is_repaired():
    net = Spelling()
    x, results = net.input("x", SHAPE), []
    for net.axes in AXES:
        results += [getattr(net, name)(x) for name in WHOLE + BY_ROOT]
    for result in results[:-1]:
        net.output(result, SHAPE)
    model = net.model(results[-1], SHAPE)
    assert max(tilepass.emulate(model, inputs=loud(), min_snr=-300).snr_db.values()) < 30
    repaired = tilepass.rewrite(model, repair=True).model
    assert min(tilepass.emulate(repaired, inputs=loud(), min_snr=-300).snr_db.values()) > 55


@pytest.mark.parametrize("opset", [9, 11, 13, 18])
def test_any_opset_and_an_open_length_are_repaired(opset):
    model = model_of("pytorch", opset=opset, shape=("n", "t", 32))
    repaired = tilepass.rewrite(model, repair=True).model
    assert oracle.ops(repaired)["LayerNormalization"] == 1
    assert repaired.graph.input == model.graph.input
    assert_same_function(model, repaired)


@pytest.mark.parametrize("name", ["pytorch", "flax", "rms", "epsilon_outside"])
def test_a_bucket_is_repaired_with_its_padding_unchanged(name):
    bucket = tilepass.make_bucket(model_of(name, shape=(1, "t", 32)), 24).model
    done = tilepass.rewrite(bucket, repair=True)
    assert flagged(bucket) and not flagged(done.model) and done.summary.verification.passed


@pytest.mark.parametrize("model", [cases.adain_seed(), cases.adain_snake(), cases.nchw()])
def test_a_norm_over_time_is_left_to_the_search(model):
    assert not flagged(model)


def test_a_mean_over_other_axes_than_the_variance_is_kept():
    net = Spelling(axes=(1,))
    centred = net.centred(net.input("x", SHAPE))
    net.axes = (2,)
    model = net.model(net.op("Div", centred, net.root(centred)), SHAPE)
    assert_same_function(model, tilepass.rewrite(model, repair=True).model)
