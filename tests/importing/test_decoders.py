"""Decoder steps as onnxruntime-genai writes them, against onnxruntime's own kernels."""

import numpy as np
import pytest

import tilepass
from tests.helpers import oracle
from tests.helpers.texts import matrix, normal, parsed
from tilepass.build.build import build
from tilepass.build.running import run
from tilepass.importing.canonical import flattened

ANGLES = np.arange(999)[:, None] * 0.3 ** np.arange(8)
WEIGHTS = {"wq": matrix(64, 64), "wk": matrix(64, 32), "wv": matrix(64, 32)[::-1]}
WEIGHTS |= {"packed": matrix(64, 128), "cs": np.cos(ANGLES), "sn": np.sin(ANGLES), "one": [1]}
CACHE = "float[1,2,{0},16] {1}_k, float[1,2,{0},16] {1}_v"
STEP = f"""(float[1,T,64] x, int64[1,N] attention_mask, {CACHE.format("P", "past")})
    => (float[1,T,64] y, {CACHE.format("R", "present")}) {{
    count = ReduceSum(attention_mask, one) less = Sub(count, one) last = Cast<to=6>(less)
    shape = Shape(attention_mask) size = Gather(shape, second) total = Cast<to=6>(size)
    q = MatMul(x, wq) k = MatMul(x, wk) v = MatMul(x, wv) qkv = MatMul(x, packed)
    read, present_k, present_v = com.microsoft.GroupQueryAttention<num_heads=4, kv_num_heads=2
        SETTINGS>(GIVEN, past_k, past_v, last, total, cs, sn)
    y = MatMul(read, wq) }}"""


def step(settings="do_rotary=1", given="q, k, v"):
    text = STEP.replace("SETTINGS", f", {settings}").replace("GIVEN", given)
    return parsed(text, 14, **WEIGHTS, second=1)


def feeds_of(new, filled, room=None, total=None):
    past = {f"past_{n}": normal(1, 2, room or filled, 16, seed=ord(n)) for n in "kv"}
    mask = np.arange(total or filled + new)[None] < filled + new
    return {"x": normal(1, new, 64), "attention_mask": mask.astype("i8"), **past}


@pytest.mark.parametrize(
    "model",
    [
        step(),
        step("do_rotary=1, rotary_interleaved=1", given='qkv, "", ""'),
        step("local_window_size=3, scale=0.4, softcap=2.0"),
    ],
    ids=["rotary", "packed", "window"],
)
def test_grouped_attention_keeps_its_function(model):
    plain = flattened(tilepass.load(model)).model.proto
    assert not any(node.domain for node in plain.graph.node)
    prompt, token, chunk = feeds_of(6, 0), feeds_of(1, 7), feeds_of(4, 5)
    roomy, padded = feeds_of(1, 5, room=12, total=12), feeds_of(1, 5, room=8, total=9)
    for feeds in (prompt, token, chunk, roomy, padded):
        for right, got in zip(*(oracle.outputs(one, feeds) for one in (model, plain)), strict=True):
            np.testing.assert_allclose(got, right, atol=1e-5, strict=True)


def test_a_step_is_on_the_npu_up_to_its_capacity_and_a_prompt_on_the_host(tmp_path):
    model, built = step(), tmp_path / "fast.onnx"
    inputs = [feeds_of(4, 0), feeds_of(1, 4), feeds_of(1, 12)]
    outcome = build(model, inputs, built, search=False, emulate=False)
    assert sum(one.work_share for one in outcome.steps if one.on_npu) > 0.9
    on_npu = [feeds_of(1, 0), feeds_of(1, 31), feeds_of(1, 5, room=12, total=12)]
    on_host = [feeds_of(1, 32), feeds_of(7, 0), feeds_of(1, 5, room=99)]
    for cases, low, high in ((on_npu, 45, 90), (on_host, 110, np.inf)):
        for feeds in cases:
            got = run(built, feeds, on="emulator").outputs.values()
            assert low < min(map(oracle.snr, oracle.outputs(model, feeds), got)) <= high


def test_a_prompt_with_no_cache_has_a_bucket():
    text = STEP.replace(f", {CACHE.format('P', 'past')}", "").replace("past_k, past_v", '"", ""')
    text = text.replace("SETTINGS", ", do_rotary=1").replace("GIVEN", "q, k, v")
    model = parsed(text.replace("[1,N]", "[1,T]"), 14, **WEIGHTS, second=1)
    feeds = {name: one for name, one in feeds_of(24, 0).items() if "past" not in name}
    done = tilepass.cut(model, inputs=feeds)
    assert done.summary.snr_db > 100 and done.summary.work_share > 0.95
    assert min(tilepass.make_bucket(done.pieces["npu"].proto, 32).summary.snr_db.values()) > 100
    feeds["attention_mask"][:, 20:] = 0
    plain = flattened(tilepass.load(model)).model.proto
    for right, got in zip(*(oracle.outputs(one, feeds) for one in (model, plain)), strict=True):
        np.testing.assert_allclose(got, right, atol=1e-5, strict=True)
