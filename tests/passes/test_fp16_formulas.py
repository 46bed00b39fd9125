"""Formulas that are right in float32 and not in fp16 are right in the emulator once repaired."""

import numpy as np
import pytest

import tilepass
from tests.helpers import oracle
from tests.helpers.texts import matrix, normal, parsed
from tests.helpers.transformers import transformer
from tilepass.chips import DEFAULT_CHIP
from tilepass.model.load import load
from tilepass.partition.bucketing import BucketMaker
from tilepass.targets.htp.emulator import run_emulated


def emulated(model, feeds):
    return list(run_emulated(load(model), feeds, 600, DEFAULT_CHIP).values())


def test_formulas_of_exp_do_not_overflow():
    names = ["soft", "mish", "pair", "total", "mean", "shares", "gate", "tanh"]
    model = parsed(
        f"""(float[1,8,32] x) => ({", ".join(f"float[1,?,?] {name}" for name in names)}) {{
        e = Exp(x) p = Add(one, e) soft = Log(p) t = Tanh(soft) mish = Mul(x, t)
        n = Neg(x) f = Exp(n) ef = Add(e, f) pair = Log(ef) d = Sub(e, f) tanh = Div(d, ef)
        s = ReduceSum(e, axis) total = Log(s) shares = Div(e, s) gate = Div(e, p)
        m = ReduceMean<keepdims=0>(e, axis) l = Log(m) mean = Unsqueeze(l, axis) }}""",
        one=1.0,
        axis=[1],
    )
    feeds = {"x": 10 * normal(1, 8, 32)}
    repaired = tilepass.rewrite(model, repair=True, inputs=feeds).model
    assert not tilepass.inspect(repaired).hazards
    for name, right, got in zip(
        names, oracle.outputs(model, feeds), emulated(repaired, feeds), strict=True
    ):
        assert oracle.snr(right, got) > 45, name


def test_a_softmax_over_time_that_is_spelled_out_keeps_its_bucket():
    text = """(float[1,8,T] x) => (float[1,8,T] y, float[1,8,1] z) {
        e = Exp(x) s = ReduceSum(e, axis) y = Div(e, s) z = Log(s) }"""
    model, feeds = parsed(text, axis=[2]), {"x": normal(1, 8, 20)}
    bucket = BucketMaker(load(model)).make(32).model
    shares, total = oracle.outputs(bucket.proto, tilepass.Padding.of(bucket).feeds(feeds, 20))
    right = oracle.outputs(model, feeds)
    assert min(oracle.snr(right[0], shares[..., :20]), oracle.snr(right[1], total)) > 100


BIAS = "both = Mul(keys, queries) hidden = Sub(one, both) bias = Mul(hidden, low)"
GUARD = "w = Softmax(masked) nan = IsNaN(w) p = Where(nan, zero, w)"
MASKS = {
    "added": (f"{BIAS} masked = Add(s, bias) p = Softmax(masked)", -1e4),
    "deeper": (f"{BIAS} masked = Add(s, bias) p = Softmax(masked)", -1e5),
    "absorbing": (f"{BIAS} masked = Add(s, bias) p = Softmax(masked)", -1e30),
    "taken off, scaled and reshaped": (
        f"{BIAS} a = Sub(s, bias) b = Div(a, two) c = Unsqueeze(b, second) d = Softmax(c) "
        "p = Squeeze(d, second)",
        1e4,
    ),
    "beside a second mask": (
        "off = Sub(one, keys) bias = Mul(off, low) far = Equal(given, zero) "
        "a = Where(far, s, lowest) masked = Add(a, bias) p = Softmax(masked)",
        -1e4,
    ),
    "an input": ("masked = Add(given, s) p = Softmax(masked)", -1e4),
    "guarded": (
        f"{BIAS.split(' bias')[0]} out = Greater(hidden, zero) bias = Where(out, low, zero) "
        f"masked = Add(s, bias) {GUARD}",
        -np.inf,
    ),
    "a guarded input": (f"masked = Add(s, given) {GUARD}", -np.inf),
}


@pytest.mark.parametrize("kind", MASKS)
def test_a_row_that_is_masked_whole_gives_what_the_original_gives(kind):
    masking, low = MASKS[kind]
    model = parsed(
        f"""(float[1,T,16] x, float[1,T] keep, float[1,T,T] given) => (float[1,T,16] y) {{
        q = MatMul(x, wq) kt = Transpose<perm=[0,2,1]>(x) s = MatMul(q, kt)
        keys = Unsqueeze(keep, second) queries = Unsqueeze(keep, third)
        {masking} y = MatMul(p, x) }}""",
        **{"wq": matrix(16, 16) / 2, "second": [1], "third": [2], "low": low, "lowest": -1e30},
        **{"zero": 0.0, "one": 1.0, "two": 2.0},
    )
    keep = (np.arange(20) >= 8).astype("f4")[None]
    hidden = np.triu(np.ones((20, 20)), 1) if "second" in kind else 1 - keep.T * keep
    given = np.where(hidden, low, 0).astype("f4")[None]
    feeds = {"x": normal(1, 20, 16), "keep": keep, "given": given}
    bucket = BucketMaker(load(model)).make(32).model
    assert not [one for one in tilepass.inspect(bucket).hazards if "row" in one.reason]
    (got,) = emulated(bucket, tilepass.Padding.of(bucket).feeds(feeds, 20))
    assert oracle.snr(oracle.outputs(model, feeds)[0], got[:, :20]) > 40


def test_attention_under_a_given_mask_stays_on_the_npu_and_the_host_finds_its_empty_rows():
    text = """(float[1,2,T,32] x, float[T,T] given) => (float[1,2,T,32] y) {
        q = MatMul(x, w) a = Attention(q, x, x, given) y = MatMul(a, w) }"""
    model = parsed(text, 23, w=matrix(32, 32))
    feeds = {"x": normal(1, 2, 40, 32), "given": np.zeros((40, 40), "f4")}
    pieces = tilepass.cut(model, inputs=feeds).pieces
    assert oracle.ops(pieces["npu"].proto)["MatMul"] == 4
    assert "Greater" in oracle.ops(pieces["before"].proto)


def test_the_attention_op_gives_zeros_for_a_row_without_keys():
    text = """(float[1,2,T,8] x, float[T,T] given) => (float[1,2,T,8] y) {
        keep = Greater(given, zero) y = Attention(x, x, x, keep) }"""
    model = parsed(text, 23, zero=0.0)
    feeds = {"x": normal(1, 2, 9, 8), "given": np.tril(np.ones((9, 9), "f4"), -3)}
    bucket = BucketMaker(load(model)).make(32).model
    (got,) = emulated(bucket, tilepass.Padding.of(bucket).feeds(feeds, 9))
    assert oracle.snr(oracle.outputs(model, feeds)[0], got[:, :, :9]) > 40


def test_a_causal_mask_from_the_host_costs_nothing_more():
    piece = tilepass.cut(transformer("rotary_window")).pieces["npu"]
    assert len(piece.proto.graph.input) > 1
    assert "ReduceMax" not in oracle.ops(BucketMaker(piece).make(32).model.proto)


def test_the_projection_of_pytorchs_attention_compiles():
    text = """(float[32,1,64] x) => (float[3,32,1,64] y) { a = MatMul(x, w) b = Reshape(a, parts)
        c = Unsqueeze(b, first) t = Transpose<perm=[3,1,2,0,4]>(c) y = Squeeze(t, fourth) }"""
    model = parsed(text, w=matrix(64, 192), parts=[32, 1, 3, 64], first=[0], fourth=[3])
    feeds = {"x": normal(32, 1, 64)}
    (got,) = emulated(tilepass.rewrite(model, repair=True).model, feeds)
    assert oracle.snr(oracle.outputs(model, feeds)[0], got) > 50
