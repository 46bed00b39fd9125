"""What a build does when fp16 misses the gate: it judges a choice, or keeps a layer back."""

import numpy as np
import onnx
import pytest

from tests.helpers import layers
from tests.helpers.packages import normed_feeds, save_model, snr_against
from tilepass import CheckFailed
from tilepass.build.build import build
from tilepass.build.running import run
from tilepass.checks.points import Point, describe, figures, holds

# The greater the offset, the fewer bits of ``a`` survive.
LOSSY = """
lossy (float[1,8,T] mel) => (float[1,T,8] NAME) {
    a = Conv<pads = [2, 2]>(mel, w1)
    offset = Constant<value = float {OFFSET}>()
    raised = Add(a, offset)
    kept = Relu(raised)
    b = Sub(kept, offset)
    c = Conv<pads = [2, 2]>(b, w1)
    d = Transpose<perm = [0, 2, 1]>(c)
    NAME = MatMul(d, m)
}"""


def built(folder, name, offset, **flags):
    text = LOSSY.replace("NAME", name).replace("OFFSET", str(offset))
    model = save_model(text, folder / "m.onnx", m=(8, 8))
    return model, build(model, normed_feeds(40), folder / "p", search=False, **flags)


def test_logits_may_keep_less_if_the_same_ones_win(tmp_path):
    _, outcome = built(tmp_path, "logits", 100)
    assert outcome.min_snr_db == 25 and [s.work_share for s in outcome.steps if s.on_npu] == [1]
    (whole,) = (one for one in outcome.checks if one.chip and one.scope == "model")
    assert 25 < whole.snr_db < 40
    assert [(one.kind, one.count, one.error) for one in whole.figures] == [("choice", 40, 0)]


@pytest.mark.parametrize("name, offset", [("y", 100), ("logits", 2000)])
def test_a_layer_that_loses_the_accuracy_stays_on_the_host(tmp_path, name, offset):
    model, outcome = built(tmp_path, name, offset)
    assert any("Sub node" in note and "dB in fp16" in note for note in outcome.notes)
    assert 0.5 < sum(step.work_share for step in outcome.steps if step.on_npu) < 0.6
    ran = run(tmp_path / "p", feeds := normed_feeds(50, seed=1), on="emulator")
    assert 45 < snr_against(model, feeds, ran.outputs) < 90


def test_a_vocabularys_logits_stay_on_the_npu_when_their_common_offset_is_small(tmp_path):
    text = """head (float[1,T,8] x) => (float[1,T,1000] logits) {
        mean = ReduceMean<axes = [2]>(x)
        gain = Constant<value = float {20}>()
        offset = Mul(mean, gain)
        far = Constant<value = float {200}>()
        further = Constant<value = float {200.05}>()
        raised = Add(x, further)
        kept = Relu(raised)
        coarse = Sub(kept, far)
        spread = MatMul(coarse, m)
        logits = Add(spread, offset)
    }"""
    model, x = save_model(text, tmp_path / "m.onnx", m=(8, 1000)), normed_feeds(40)["mel"].mT
    build(model, {"x": x + 2}, tmp_path / "p", search=False)
    ran = run(tmp_path / "p", feeds := {"x": x - x.mean(2, keepdims=True)}, on="emulator")
    assert not ran.summary.float_windows and 20 < snr_against(model, feeds, ran.outputs) < 40


def test_a_gate_that_was_asked_for_is_never_lowered(tmp_path):
    with pytest.raises(CheckFailed, match="85 are needed"):
        built(tmp_path, "logits", 1, min_snr=85)


def test_only_a_near_tie_may_turn():
    def figure(wanted, made):
        runs = ([{"logits": np.array(rows)}] for rows in (wanted, made))
        return figures([Point("choice", ("logits",))], *runs)[0]

    near = figure([[9, 8.8, 0], [0, 9, 1]], [[8.8, 9, 0], [0, 9, 1]])
    assert holds(near) and describe(near) == "1 of 2 choices differ, 1 of them at a near tie"
    assert not holds(figure([[9, 8.0, 0]], [[8.4, 8.5, 0]]))
    assert not holds(figure([[0.6]], [[-0.1]]))


def test_a_plan_that_is_too_inaccurate_is_tried_again_with_the_slow_repairs(tmp_path):
    net = layers.Layers(8, "frames", opset=20)
    x = net.op("Gelu", net.op("Sub", net.op("Mul", net.conv("x", 8, 64, 3), 0.5), 2.5))
    onnx.save(net.model(net.conv(x, 64, 8, 3, bias=0)), model := tmp_path / "m.onnx")
    outcome = build(model, layers.noise(2), tmp_path / "p", precision="fp16", min_snr=48)
    (step,) = (one for one in outcome.steps if one.on_npu)
    assert step.work_share == 1 and "with a slow repair" in step.graphs[0].why
    assert sum("dropped" in note for note in outcome.notes) == 1
