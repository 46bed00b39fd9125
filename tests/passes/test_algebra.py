"""Each algebraic rewrite acts only where its conditions hold, and says why not elsewhere."""

import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper

from tests.helpers import cases, oracle
from tilepass.model.graph import Graph
from tilepass.model.load import load
from tilepass.passes.algebra import REWRITES
from tilepass.passes.rewriting import rewritten

C = 4
SHAPE = (1, C, 12)


def run(name, model, chosen=None):
    """The result, how many places changed, and the reasons for the others."""
    graph, changed, refused = rewritten(Graph(load(model)), REWRITES[name].rewrite, chosen)
    return graph.model.proto, len(changed), list(refused.values())


def assert_rewritten(name, model, places=1):
    result, changed, refused = run(name, model)
    assert (changed, refused) == (places, []) and result != model
    feeds = cases.feeds(model)
    (ours,), (theirs,) = oracle.outputs(model, feeds), oracle.outputs(result, feeds)
    assert ours.shape == theirs.shape and oracle.snr(ours, theirs) > 110
    silence = {**feeds, "x": np.zeros_like(feeds["x"])}
    np.testing.assert_allclose(*(oracle.outputs(m, silence)[0] for m in (model, result)), atol=1e-5)


def assert_left(name, model, reason=None):
    result, changed, refused = run(name, model)
    assert result == model and not changed
    assert [reason in said for said in refused] == [True] if reason else not refused


def peak_normalised(floor, gain, spelling="Div", guard="Add"):
    net = cases.Net()
    x = net.input(shape=SHAPE)
    peak = net.op(guard, net.op("GlobalMaxPool", net.op("Abs", x)), net.const(floor))
    inverses = {
        "Reciprocal": lambda: net.op("Reciprocal", peak),
        "one over": lambda: net.op("Div", net.const(1), peak),
        "Pow": lambda: net.op("Pow", peak, net.const(-1)),
    }
    unit = net.op("Div", x, peak) if spelling == "Div" else net.op("Mul", x, inverses[spelling]())
    return net.model(net.op("Mul", unit, net.const(gain)), SHAPE)


@pytest.mark.parametrize("guard", ["Add", "Max", "Clip"])
@pytest.mark.parametrize("spelling", ["Div", "Reciprocal", "one over", "Pow"])
def test_scales_merge_only_if_silence_cannot_overflow_them(spelling, guard):
    assert_rewritten("merge-scales", peak_normalised(1e-3, -60, spelling, guard))
    for floor, gain in ((1e-3, -70), (1e-38, 32767), (0, 1), (-1, 1)):
        assert_left("merge-scales", peak_normalised(floor, gain, spelling, guard), "overflow")


@pytest.mark.parametrize(
    ("op", "first", "second", "reason"),
    [
        ("Mul", 300, 300, "overflow"),
        ("Mul", 1e-3, 1e-3, "underflow"),
        ("Div", [[1], [0], [1], [1]], 2, "overflow"),
        ("Div", -4, 3, None),
        ("Mul", 0, 3, None),
    ],
)
def test_constant_scales_merge_within_fp16(op, first, second, reason):
    net = cases.Net()
    scaled = net.op("Mul", net.op(op, net.input(shape=SHAPE), net.const(first)), net.const(second))
    model = net.model(net.op("Add", scaled, net.const(1)), SHAPE)
    if reason:
        assert_left("merge-scales", model, reason)
    else:
        assert_rewritten("merge-scales", model)


def test_a_divisor_that_nothing_bounds_is_not_merged_but_a_norms_is():
    net = cases.Net()
    x = net.input(shape=SHAPE)
    divided = net.op("Div", x, net.op("Add", net.input("level", (1, C, 1)), net.const(100)))
    assert_left("merge-scales", net.model(net.affine(divided, C), SHAPE), "overflow")
    net = cases.Net()
    styled = net.adain(net.input(shape=SHAPE), C, net.input("gamma", (1, C, 1)))
    assert_rewritten("merge-scales", net.model(styled, SHAPE))


@pytest.mark.parametrize(
    ("op", "operand", "merges"),
    [
        ("Mul", 2, True),
        ("Mul", 1e-9, False),
        ("Div", 1e9, False),
        ("Sub", 1, False),
        ("Min", 0, False),
    ],
)
def test_a_floor_under_a_divisor_is_followed_only_through_ops_that_keep_it(op, operand, merges):
    net = cases.Net()
    x = net.input(shape=SHAPE)
    level = net.op("Add", net.reduce("ReduceL2", x, [2]), net.const(1))
    divided = net.op("Div", x, net.op(op, level, net.const(operand)))
    assert run("merge-scales", net.model(net.affine(divided, C), SHAPE))[1] == merges


def test_the_root_of_an_unknown_value_may_be_zero():
    net = cases.Net()
    divided = net.op("Div", net.input(shape=SHAPE), net.op("Sqrt", net.input("level", (1, C, 1))))
    assert_left("merge-scales", net.model(net.affine(divided, C), SHAPE), "overflow")


def norm(dtype=TensorProto.FLOAT, epsilon=1e-5, axes=(2,), shape=SHAPE, out=None):
    net = cases.Net(dtype=dtype)
    x = net.input(shape=shape)
    centred = net.op("Sub", x, net.reduce("ReduceMean", x, axes))
    variance = net.reduce("ReduceMean", net.op("Mul", centred, centred), (2,))
    spread = net.op("Sqrt", net.op("Add", net.const(epsilon), variance))
    return net.model(net.op("Div", centred, spread), out or shape)


def test_native_norm_keeps_its_epsilon_and_needs_a_type_and_a_shape_that_runtimes_have():
    assert_rewritten("native-norm", norm(epsilon=0.5))
    assert_left("native-norm", norm(TensorProto.DOUBLE), "float64")
    assert_left("native-norm", norm(TensorProto.BFLOAT16), "bfloat16")
    assert_left("native-norm", norm(shape=(1, "C", 12)), "not fixed")
    assert_left("native-norm", norm(axes=(0, 2), shape=(2, C, 12)))
    assert_left("native-norm", norm(epsilon=np.ones((C, 1))))
    wider = norm(epsilon=np.ones((1, 1, 1, 1)), out=(1, *SHAPE))
    assert run("native-norm", wider)[:2] == (wider, 0)


def snake(alpha, inverse=None, shape=SHAPE, scale=1.5, shared=False, **conv):
    net, alpha = cases.Net(), np.asarray(alpha, np.float32)
    y = net.affine(net.input(shape=shape), C, net.const(scale))
    sine = net.op("Sin", net.op("Mul", y, net.const(alpha)))
    outer = net.const(1 / alpha if inverse is None else inverse)
    value = net.op("Add", net.op("Mul", net.op("Mul", sine, sine), outer), y)
    kernel = net.weight(C, C // conv.get("group", 1), 1)
    result = net.op("Conv", value, kernel, net.weight(C), **conv)
    return net.model(net.op("Add", result, value) if shared else result, shape)


ALPHA = np.array([0.5, 1, -2, 4]).reshape(C, 1)


@pytest.mark.parametrize("alpha", [ALPHA, ALPHA[None], 2], ids=["[C,1]", "[1,C,1]", "scalar"])
def test_snake_is_absorbed(alpha):
    assert_rewritten("absorb-snake", snake(alpha))


@pytest.mark.parametrize(
    ("model", "reason"),
    [
        (snake(ALPHA[:, None], shape=(C, C, 12)), "along the channels"),
        (snake([[[1]], [[2]]], shape=(2, C, 12)), "along the channels"),
        (snake(ALPHA, inverse=1.00001 / ALPHA), "not 1/alpha"),
        (snake(ALPHA * [[1], [0], [1], [1]], inverse=1 / ALPHA), "not 1/alpha"),
        (snake(1e-6), "kernel over alpha"),
        (snake(1e3, scale=100), "times alpha"),
        (snake(ALPHA, group=2), "ungrouped"),
        (snake(ALPHA, shared=True), "only reader"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_snake_stays_where_a_condition_fails(model, reason):
    assert_left("absorb-snake", model, reason)


def test_snake_needs_both_a_scale_and_a_shift_before_it():
    model = snake(ALPHA)
    model.graph.node[0].op_type = "Div"
    assert_left("absorb-snake", model, "no scale and shift")


@pytest.mark.parametrize("between", ["Mul", "Add"])
def test_only_a_factor_may_stand_between_snake_and_its_conv(between):
    model = snake(ALPHA)
    conv = model.graph.node.pop()
    model.graph.initializer.append(numpy_helper.from_array(np.arange(12, dtype="f4"), "ramp"))
    model.graph.node.append(helper.make_node(between, [conv.input[0], "ramp"], ["between"]))
    conv.input[0] = "between"
    model.graph.node.append(conv)
    if between == "Mul":
        assert_rewritten("absorb-snake", model)
    else:
        assert_left("absorb-snake", model, "only reader")


@pytest.mark.parametrize("position", [2, 5], ids=["alpha", "inverse"])
def test_a_snake_whose_constants_can_be_overridden_stays(position):
    model = snake(ALPHA)
    name = model.graph.node[position].input[1]
    model.graph.input.append(helper.make_tensor_value_info(name, TensorProto.FLOAT, ALPHA.shape))
    assert_left("absorb-snake", model, "not both float32 constants")


def test_a_mean_of_any_data_may_be_zero():
    net = cases.Net()
    x = net.input(shape=SHAPE)
    divided = net.op("Div", x, net.reduce("ReduceMean", x, [2]))
    assert_left("merge-scales", net.model(net.affine(divided, C), SHAPE), "overflow")


def test_only_a_computed_scale_comes_second():
    net = cases.Net()
    x, gamma = net.input(shape=SHAPE), net.input("gamma", (1, C, 1))
    scaled = net.op("Mul", gamma, x)
    result = run("reorder", net.model(net.op("Add", scaled, gamma), SHAPE))[0]
    assert [node.input for node in result.graph.node] == [[x, gamma], [gamma, scaled]]


def test_only_what_is_chosen_and_not_yet_in_order_counts_as_changed():
    net = cases.Net()
    scaled = net.op("Mul", net.weight(C, 1), net.input(shape=SHAPE))
    shifted = net.op("Sub", scaled, net.weight(C, 1))
    model = net.model(net.op("Add", shifted, net.weight(C, 1)), SHAPE)
    assert_rewritten("reorder", model, places=2)
    assert run("reorder", model, {scaled, shifted})[1] == 1
    for name in REWRITES.keys() - {"reorder"}:
        assert_left(name, model)


@pytest.mark.parametrize(
    ("exponent", "shape", "reason"),
    [(3, SHAPE, None), ([[[[2]]]], SHAPE, None), (2, (1, C, 12, 1), "last axis of 1")],
)
def test_only_a_square_becomes_a_product(exponent, shape, reason):
    def power(exponent, shape):
        net = cases.Net()
        result = net.op("Pow", net.input(shape=shape), net.const(exponent))
        return net.model(result, np.broadcast_shapes(shape, np.shape(exponent)))

    assert_rewritten("square", power(2, SHAPE))
    assert_left("square", power(exponent, shape), reason)
