"""Cross-attention against a memory whose length varies, and against a cache that grows."""

import json

import numpy as np
import pytest

from tests.helpers import packages
from tests.helpers.packages import memory_feeds, save_model, snr_against
from tilepass.build.build import build
from tilepass.build.running import run


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return save_model(packages.CROSS_ATTENTION, tmp_path_factory.mktemp("memory") / "m.onnx")


@pytest.mark.parametrize("name", ["package", "drop-in.onnx"])
def test_it_runs_on_the_npu_up_to_its_limit_and_on_the_host_past_it(model, name, tmp_path):
    built = tmp_path / name
    outcome = build(model, memory_feeds(40, 13), built, search=False, emulate=False, sizes=[64])
    assert [step.work_share for step in outcome.steps if step.on_npu] == [1]
    assert (None, 32) in [(one.step, one.size) for one in outcome.verdict.limits]
    for keys in (1, 32):
        ran = run(built, feeds := memory_feeds(50, keys), on="emulator")
        assert 45 < snr_against(model, feeds, ran.outputs) < 90 and not ran.summary.float_windows
    ran = run(built, feeds := memory_feeds(50, 33), on="emulator")
    assert snr_against(model, feeds, ran.outputs) > 110 and ran.summary.float_windows


def test_it_is_exact_in_windows_and_where_the_model_masks_every_key(model, tmp_path):
    build(model, memory_feeds(40, 13), tmp_path / "p", chips=["none"])
    assert json.loads((tmp_path / "p/package.json").read_text())["version"] == 3
    usual = memory_feeds(300, 7)
    for feeds in (usual, usual | {"keep": 0 * usual["keep"]}):
        assert snr_against(model, feeds, run(tmp_path / "p", feeds).outputs) > 110


# Two heads share their keys, the model has a mask of its own, and a memory follows.
DECODER_STEP = """
step (float[1,2,1,8] x, float[1,1,P,8] past_k, float[1,1,P,8] past_v, float[1,1,1,Q] mask,
    float[1,2,S,8] memory) => (float[1,2,1,8] y, float[1,1,R,8] k, float[1,1,R,8] v) { NUMBERS
    q = MatMul(x, m)
    new = ReduceMean<axes = [1]>(q)
    other = MatMul(new, m)
    k = Concat<axis = 2>(past_k, new)
    v = Concat<axis = 2>(past_v, other)
    rest = Shape<start = 2>(k)
    shape = Concat<axis = 0>(one, two, rest)
    shared = Expand(k, shape)
    keys = Transpose<perm = [0, 1, 3, 2]>(shared)
    scores = MatMul(q, keys)
    biased = Add(scores, mask)
    weights = Softmax<axis = -1>(biased)
    read = MatMul(weights, v)
    turned = Transpose<perm = [0, 1, 3, 2]>(memory)
    cross = MatMul(read, turned)
    shares = Softmax<axis = -1>(cross)
    recalled = MatMul(shares, memory)
    y = MatMul(recalled, m)
}"""


def step_feeds(past, memory=9):
    shapes = {"x": (1, 2, 1, 8), "mask": (1, 1, 1, past + 1), "memory": (1, 2, memory, 8)}
    shapes |= dict.fromkeys(("past_k", "past_v"), (1, 1, past, 8))
    rng = np.random.default_rng(past)
    return {name: rng.standard_normal(shape, np.float32) for name, shape in shapes.items()}


def test_a_step_with_a_growing_cache_is_on_the_npu_up_to_its_capacity(tmp_path):
    model, built = save_model(DECODER_STEP, tmp_path / "s.onnx", m=(8, 8)), tmp_path / "fast.onnx"
    outcome = build(model, [step_feeds(4), step_feeds(12, 14)], built, search=False, emulate=False)
    assert [step.work_share for step in outcome.steps if step.on_npu] == [1]
    for past in (0, 1, 31):
        ran = run(built, feeds := step_feeds(past), on="emulator")
        assert 45 < snr_against(model, feeds, ran.outputs) < 90 and not ran.summary.float_windows
    ran = run(built, feeds := step_feeds(32), on="emulator")
    assert snr_against(model, feeds, ran.outputs) > 110


@pytest.mark.parametrize(
    ("lengths", "is_one_memory", "limit"),
    [((30, 30), False, 32), ((30, 30), True, 64), ((29, 30), False, 64)],
)
def test_only_a_memory_whose_length_may_vary_gets_room(lengths, is_one_memory, limit, tmp_path):
    first, second = map(step_feeds, (4, 12), lengths)
    second |= {"memory": first["memory"]} if is_one_memory else {}
    model = save_model(DECODER_STEP, tmp_path / "s.onnx", m=(8, 8))
    build(model, [first, second], tmp_path / "p", chips=["none"])
    limits = json.loads((tmp_path / "p/package.json").read_text())["pinned"]["limits"]
    assert [one["size"] for one in limits if one["input"] == "memory"] == [limit]


@pytest.mark.parametrize("name", ["package", "drop-in.onnx"])
def test_a_switch_is_pinned_to_its_usual_value_and_the_other_runs_on_the_host(name, tmp_path):
    model, built = save_model(packages.SWITCHED, tmp_path / "s.onnx"), tmp_path / name
    inputs = [packages.switched_feeds(*one) for one in ((20, False), (30, True), (40, True))]
    outcome = build(model, inputs, built, search=False, emulate=False)
    assert outcome.verdict.switches == {"use_cache": True}
    for flag, least, most in ((True, 45, 90), (False, 110, np.inf)):
        ran = run(built, feeds := packages.switched_feeds(50, flag), on="emulator")
        assert least < snr_against(model, feeds, ran.outputs) < most


def test_a_drop_in_takes_the_empty_memory_that_a_merged_decoder_gets_at_first(tmp_path):
    ports, body = packages.CROSS_ATTENTION.replace(" y = ", " z = ").split("{", 1)
    body = body.replace("keys = ", "raw = ").replace("scores =", "keys = Mul(raw, keep) scores =")
    text = f"""{ports.replace("] keep", "] keep, bool[1] cached")} {{ y = If(cached) <
        then_branch = usual () => (float[1,8,T] z) {{ {body},
        else_branch = first () => (float[1,8,T] plain) {{ plain = Neg(x) }}> }}"""
    model = save_model(text, tmp_path / "m.onnx")
    usual = memory_feeds(40, 13) | {"cached": np.array([True])}
    first = usual | {"memory": usual["memory"][:, :0], "cached": np.array([False])}
    outcome = build(model, [usual, first], tmp_path / "f.onnx", search=False, emulate=False)
    assert "input 2" in [one.input for one in outcome.checks]
    ran = run(tmp_path / "f.onnx", first, on="emulator")
    np.testing.assert_array_equal(ran.outputs["y"], -first["x"])


def test_a_batch_of_one_is_not_taken_for_time(tmp_path):
    text = "g (float[batch,8,30] mel) => (float[batch,8,30] y) { y = Conv<pads = [2, 2]>(mel, w1) }"
    model, one = save_model(text, tmp_path / "m.onnx"), packages.normed_feeds(30)
    outcome = build(model, one, tmp_path / "p", chips=["none"])
    assert outcome.verdict.pinned == {"mel": [1, 8, 30]} and [g.size for g in outcome.graphs] == [1]
    three = {"mel": one["mel"].repeat(3, 0)}
    assert snr_against(model, three, run(tmp_path / "p", three).outputs) > 110


def test_the_long_check_does_not_repeat_a_large_memory_without_bound(model, tmp_path, monkeypatch):
    feeds = memory_feeds(8, 400)
    size = sum(one.nbytes for one in feeds.values())
    monkeypatch.setattr("tilepass.build.checking.cases._LONG_BYTES", 3 * size)
    outcome = build(model, feeds, tmp_path / "p", chips=["none"])
    (long,) = [one.input for one in outcome.checks if "times over" in one.input]
    assert long.endswith(", 3 times over")


def test_an_open_number_of_new_tokens_is_pinned_without_a_mask(tmp_path):
    text = DECODER_STEP.replace("[1,2,1,8]", "[1,2,T,8]").replace(", float[1,1,1,Q] mask", "")
    model = save_model(
        text.replace("Add(scores, mask)", "Identity(scores)"), tmp_path / "s.onnx", m=(8, 8)
    )
    inputs = [{k: v for k, v in step_feeds(*one).items() if k != "mask"} for one in ([4], [12, 14])]
    outcome = build(model, inputs, tmp_path / "p", chips=["none"])
    assert outcome.verdict.pinned == {"x": [1, 2, 1, 8]}
    assert [step.work_share for step in outcome.steps if step.on_npu] == [1]


def test_the_limit_is_on_the_memory_and_not_on_an_input_that_shares_its_name(tmp_path):
    text = packages.CROSS_ATTENTION.replace(
        "(float[1,8,T] x,", "(float[1,S,8] unread, float[1,8,T] x,"
    )
    model, usual = save_model(text, tmp_path / "m.onnx"), memory_feeds(40, 13)
    build(model, usual | {"unread": usual["memory"]}, tmp_path / "p", chips=["none"])
    feeds = memory_feeds(40, 50) | {"unread": usual["memory"]}
    assert snr_against(model, feeds, run(tmp_path / "p", feeds).outputs) > 110
