"""A difference that no run could have shown is never a pass."""

import numpy as np
import onnx
import pytest
from onnx import numpy_helper, parser

import tilepass
from tests.helpers import cases
from tilepass.support.errors import shortened

POSITIVE = {"x": np.linspace(1, 2, 24, dtype="f4").reshape(1, 4, 6)}


def model(body, k=2.0, inputs="", outputs="", functions=""):
    """``k`` is a weight, and K in the text is the same number."""
    text = (
        '<ir_version: 9, opset_import: ["": 18, "my": 1]>'
        f"g (float[1,4,6] x {inputs}) => (float[1,4,6] y {outputs}) {{ {body} }} {functions}"
    )
    made = parser.parse_model(text.replace("<K>", f"<value_float={k}>").replace("=K", f"={k}"))
    made.graph.initializer.append(numpy_helper.from_array(np.float32(k), "k"))
    return made


def verify(body, feeds=None, ks=(2.0, 3.0), **parts):
    return tilepass.verify(*(model(body, k, **parts) for k in ks), inputs=feeds)


NAN = "l = Log(x) m = ReduceMean(l) n = Add(x, m)"
LIVELY = {"outputs": ", float[1,4,6] z"}
FUNCTION = '<domain: "my", opset_import: ["": 18]> F (a) => (b) { c = Constant<K>() b = Mul(a, c) }'


@pytest.mark.parametrize(
    ("change", "functions"),
    [
        ("y = Mul(n, k)", ""),
        ("y = Selu<gamma=K>(n)", ""),
        ("p = Mul(n, k) y = Neg(p)", ""),
        ("y = my.F(n)", FUNCTION),
    ],
    ids=["a weight", "an attribute", "inside", "a function"],
)
def test_a_lively_output_does_not_vouch_for_a_blind_one(change, functions):
    body = f"{NAN} {change} z = Neg(x)"
    result = verify(body, **LIVELY, functions=functions)
    assert (result.verdict, result.passed) == ("inconclusive", False)
    assert "could not have failed" in result.reason and "--inputs" in result.reason
    assert verify(body, POSITIVE, **LIVELY, functions=functions).verdict == "differs"


def test_a_changed_function_changes_only_the_nodes_that_call_it():
    body = f"{NAN} y = Neg(n) z = my.F(x)"
    one = model(body, **LIVELY, functions=FUNCTION)
    other = model(body, **LIVELY, functions=FUNCTION.replace("Mul(a, c)", "Mul(c, a)"))
    assert tilepass.verify(one, other).verdict == "bit-exact"


def test_a_weight_that_is_stored_as_numbers_is_compared_too():
    pair = [model(f"{NAN} y = Mul(n, k) z = Neg(x)", **LIVELY) for _ in range(2)]
    for made, k in zip(pair, (2, 3), strict=True):
        made.graph.initializer[0].CopyFrom(onnx.helper.make_tensor("k", 1, [], [k]))
    assert tilepass.verify(*pair).verdict == "inconclusive"


def test_a_frozen_value_is_no_proof_for_one_that_the_inputs_left_blind():
    rest = "y = Add(x, p) z = Neg(x)"
    live = model(f"one = Div(k, k) top = ReduceMax(x) p = Min(top, one) {rest}", **LIVELY)
    frozen = model(f"p = Abs(ones) {rest}", **LIVELY)
    frozen.graph.initializer.append(numpy_helper.from_array(np.ones((1, 1, 1), "f4"), "ones"))
    for made in (live, frozen):  # Logarithms of negative numbers make y NaN in part.
        made.graph.node.insert(0, onnx.helper.make_node("Log", ["x"], ["l"]))
        made.graph.node[-2].input[0] = "l"
    assert tilepass.verify(live, frozen).verdict == "inconclusive"


def test_the_first_difference_can_be_the_first_value():
    result = verify("p = Mul(x, k) y = Neg(p)")
    assert result.first_difference.tensor == "p"


def test_a_second_model_that_does_not_run_is_no_pass():
    result = tilepass.verify(model("y = Neg(x)"), model("y = my.Unknown(x)"))
    assert (result.verdict, result.passed) == ("differs", False)


def test_a_changed_constant_that_is_equal_needs_no_variety():
    rest = f"{NAN} y = Mul(n, c) z = Neg(x)"
    one, other = (model(f"c = {op}(k) {rest}", **LIVELY) for op in ("Abs", "Relu"))
    assert tilepass.verify(one, other).verdict == "bit-exact"


def test_text_outputs_are_compared():
    pair = [
        model(f"y = Neg(x) t = {op}(x) s = Cast<to=8>(t)", outputs=", string[1,4,6] s")
        for op in ("Abs", "Relu")
    ]
    assert tilepass.verify(*pair).differing == ["s"]
    assert tilepass.verify(pair[0], pair[0]).notes == []


def test_another_opset_is_a_change():
    one, other = (model(f"{NAN} y = Neg(n) z = Neg(x)", **LIVELY) for _ in range(2))
    other.opset_import[0].version = 19
    assert tilepass.verify(one, other).verdict == "inconclusive"


def test_given_inputs_that_do_not_run_are_bad_input_even_beside_some_that_do():
    made = model("y = Gather<axis=0>(x, row)", inputs=", int64[1] row")
    with pytest.raises(tilepass.BadInput, match="does not run"):
        tilepass.verify(made, made, inputs=[{**POSITIVE, "row": np.array([n])} for n in (0, 5)])


def test_a_blind_output_that_did_not_change_is_only_named():
    result = verify(f"{NAN} y = Mul(n, k) z = Neg(x)", ks=(2.0, 2.0), **LIVELY)
    assert result.verdict == "bit-exact"
    assert result.notes == ["Not exercised: output 'y' was NaN, empty or constant."]
    assert verify("y = Mul(x, k)", ks=(2.0, 2.0)).notes == []


def test_a_change_behind_a_blind_output_is_compared_where_it_still_shows():
    result = verify(f"{NAN} p = Mul(x, k) y = Add(p, n) z = Neg(x)", **LIVELY)
    assert (result.verdict, result.differing) == ("differs", ["p"])


def test_a_change_under_the_nan_part_of_an_output_is_not_seen():
    body = """m = Log(x) n = ReduceMean(m) p = Mul(n, k) zero = Constant<value_float=0.0>()
        low = Less(x, zero) y = Where(low, p, x)"""
    assert verify(body).verdict == "inconclusive"
    (note,) = verify(body, ks=(2.0, 2.0)).notes
    assert "% or more of output 'y' was NaN" in note


def test_one_number_that_never_moves_is_blind():
    body = """y = Neg(x) big = Constant<value_float=100.0>() s = ReduceL1<keepdims=0>(x)
        t = Mul(s, big) score = HardSigmoid<alpha=K>(t)"""
    assert verify(body, outputs=", float score").verdict == "inconclusive"
    body = "y = Neg(x) s = ReduceL1<keepdims=0>(x) score = Mul(s, k)"
    assert verify(body, ks=(2.0, 2.0), outputs=", float score").notes == []


def test_what_is_unused_or_read_only_for_its_shape_needs_no_proof():
    body = f"{NAN} unused = Mul(n, k) p = Add(n, k) s = Shape(p) y = Reshape(x, s)"
    assert verify(body).verdict == "bit-exact"


RATE = {"inputs": ", int64 rate"}
IS_WIDE = "wide = Constant<value_int=16000>() c = Equal(rate, wide)"


def branching(taken_if_wide, otherwise="q = Neg(x)", out="y", name=""):
    then = f"t () => (float[1,4,6] p{name}) {{ {taken_if_wide} }}"
    other = f"e () => (float[1,4,6] q{name}) {{ {otherwise} }}"
    return f"{out} = If(c) <then_branch = {then}, else_branch = {other}>"


def at(rate):
    return {**POSITIVE, "rate": np.array(rate)}


LOOP = """n = Div(rate, wide) y = Loop(n, "", x) <body = b (int64 i, bool go, float[1,4,6] v)
    => (bool on, float[1,4,6] w) { on = Identity(go) w = Selu<gamma=K>(v) }>"""
UNTAKEN = {
    "a captured weight": branching("p = Mul(x, k)"),
    "an attribute": branching("p = Selu<gamma=K>(x)"),
    "nested": branching("p = Neg(x)", branching("p2 = Mul(x, k)", "q2 = Abs(x)", "q", "2")).replace(
        "If(c)", "If(never)", 1
    ),
    "a loop of no rounds": LOOP,
}


@pytest.mark.parametrize("case", UNTAKEN)
def test_a_change_in_a_body_that_no_run_entered_is_no_pass(case):
    body = f"{IS_WIDE} never = Less(rate, rate) {UNTAKEN[case]}"
    for feeds in (None, at(1)):
        result = verify(body, feeds, **RATE)
        assert result.verdict == "inconclusive" and "which no run entered" in result.reason
    assert verify(body, at(16000), **RATE).verdict == "differs"


ONE_FLAG = "axis = Constant<value_ints=[0]>() flag = Unsqueeze(c, axis) y = Where(flag, s, x)"


@pytest.mark.parametrize("choice", [branching("p = Abs(s)"), "y = Where(c, s, x)", ONE_FLAG])
def test_a_change_that_feeds_an_untaken_branch_is_compared_directly(choice):
    result = verify(f"{IS_WIDE} s = Mul(x, k) {choice}", **RATE)
    assert (result.verdict, result.differing) == ("differs", ["s"])


@pytest.mark.parametrize("nested", [False, True])
def test_a_change_in_an_entered_body_that_gave_only_nan_is_no_pass(nested):
    inner = branching("p2 = Abs(n)", "q2 = Selu<gamma=K>(n)", "q", "2")
    change = inner if nested else "q = Mul(n, k)"
    body = f"{NAN} {IS_WIDE} {branching('p = Abs(n)', change)} z = Neg(x)"
    result = verify(body, **RATE, **LIVELY)
    assert result.verdict == "inconclusive" and "what changed, 'y'," in result.reason


def test_a_condition_that_changed_and_never_held_is_no_pass():
    body = f"f = Cast<to=1>(rate) g = Mul(f, f) c = Greater(g, k) {branching('p = Abs(x)')}"
    assert verify(body, **RATE).verdict == "inconclusive"


def test_an_untaken_branch_is_named_and_a_dropped_one_needs_real_inputs():
    whole = model(f"{IS_WIDE} {branching('p = Mul(x, k)')}", **RATE)
    note = "Not exercised: no run entered the then_branch of If node 'y'."
    assert tilepass.verify(whole, whole).notes == [note]
    narrow = model("y = Neg(x)", **RATE)
    for pair in ((whole, narrow), (narrow, whole)):
        assert tilepass.verify(*pair).verdict == "inconclusive"
        result = tilepass.verify(*pair, inputs=at(8000))
        assert (result.verdict, result.notes) == ("bit-exact", [note])


def test_a_folder_of_inputs_can_take_both_branches(tmp_path):
    for rate in (16000, 8000):
        np.savez(tmp_path / f"{rate}.npz", **at(rate))
    body = f"{IS_WIDE} {branching('p = Abs(x)', 'q = Mul(x, k)')}"
    same = verify(body, tmp_path, ks=(2.0, 2.0), **RATE)
    assert (same.verdict, len(same.runs), same.notes) == ("bit-exact", 2, [])
    assert verify(body, tmp_path, **RATE).verdict == "differs"


def test_the_command_exits_1(cli):
    for k in (2.0, 3.0):
        onnx.save(model(f"{NAN} y = Mul(n, k) z = Neg(x)", k, **LIVELY), f"{k}.onnx")
    status, out, err = cli("verify", "2.0.onnx", "3.0.onnx")
    assert status == 1 and "'y'" in out + err


@pytest.mark.parametrize(
    ("stamp", "said"), [("opset", "only up to opset"), ("ir", "model.ir_version = ")]
)
def test_a_model_newer_than_the_runtime_is_told_the_version_that_loads(stamp, said):
    made = cases.adain_snake()
    if stamp == "ir":
        made.ir_version = 99
    else:
        made.opset_import[0].version = 99
    with pytest.raises(tilepass.CheckFailed, match=said + r" ?\d\d") as failure:
        tilepass.rewrite(made, shapes={"x": cases.NCT})
    assert "--inputs" not in str(failure.value) and "--shape" not in str(failure.value)


def test_a_long_message_keeps_both_ends():
    assert shortened("first\n" + "x" * 999 + " last", 20) == "first xxxx [...] xxxxx last"
