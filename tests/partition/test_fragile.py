"""Small work that fp16 gets wrong on inputs that no sample shows stays on the host."""

import numpy as np
import pytest

from tests.helpers.packages import save_model
from tilepass.model.load import load
from tilepass.partition.cutting.stretch import Stretch
from tilepass.partition.partition import partition

SHAPES = {"rates": (1, 8, 1), "row": (1, 8), "dft": (16, 1, 32), "bank": (8, 16, 1)}
TAIL = "a = Conv<pads = [2, 2]>(h, w1) b = Relu(a) y = Conv<pads = [2, 2]>(b, w1) }"
HEAD = "g (float[1,8,T] x, %s) => (float[1,8,T] y%s) { "


def on_npu(text, tmp_path, **feeds):
    model = load(save_model(text + TAIL, tmp_path / "m.onnx", **SHAPES))
    if "float[1,8,T] x" in text:
        feeds["x"] = np.random.default_rng(0).standard_normal((1, 8, 40), np.float32)
    pieces = partition(model, [Stretch()], [feeds]).pieces.values()
    made = {n.output[0] for one in pieces if one.on_npu for n in one.proto.graph.node}
    assert {"a", "y"} <= made
    return made


@pytest.mark.parametrize(
    ("declared", "phase", "value"),
    [
        ("float[1] t", "p = Mul(t, rates)", np.zeros(1, "f4")),
        ("int64[1] t", "f = Cast<to = 1>(t) p = Mul(f, rates)", np.zeros(1, "i8")),
        (
            "float[1,1] t",
            "f = MatMul(t, row) at = Constant<value = int64[1] {2}>() p = Unsqueeze(f, at)",
            np.zeros((1, 1), "f4"),
        ),
        ("float[1,1,T] t", "p = Mul(t, rates)", np.arange(40, dtype="f4").reshape(1, 1, 40) / 40),
    ],
)
def test_the_sine_of_a_time_step_or_a_position_whatever_the_samples_hold(
    declared, phase, value, tmp_path
):
    text = HEAD % (declared, "") + phase + " s = Sin(p) h = Add(x, s) "
    assert "s" not in on_npu(text, tmp_path, t=value)


def test_a_snake_on_the_input_is_no_clock(tmp_path):
    text = HEAD % ("float[1] t", "") + "p = Mul(x, rates) s = Sin(p) h = Mul(t, s) "
    assert "s" in on_npu(text, tmp_path, t=np.ones(1, "f4"))


@pytest.mark.parametrize(("floor", "is_on_host"), [(1e-5, True), (1.0, False)])
def test_the_logarithm_of_a_spectrum_and_all_before_it(floor, is_on_host, tmp_path):
    text = f"""g (float[1,1,N] audio) => (float[1,8,T] y) {{
        floor = Constant<value = float {{{floor}}}>()
        bins = Conv<strides = [8]>(audio, dft) power = Mul(bins, bins) mel = Conv(power, bank)
        held = Max(mel, floor) h = Log(held) """
    audio = np.random.default_rng(0).standard_normal((1, 1, 800), np.float32)
    assert on_npu(text, tmp_path, audio=audio).isdisjoint({"bins", "mel", "h"}) == is_on_host


@pytest.mark.parametrize(("decay", "is_on_host"), [(1.0, True), (0.999, True), (0.5, False)])
def test_a_state_that_is_added_to_from_call_to_call(decay, is_on_host, tmp_path):
    text = HEAD % ("float[1,8,1] state", ", float[1,8,1] next")
    text += f"""decay = Constant<value = float {{{decay}}}>() mean = ReduceMean<axes = [2]>(x)
        kept = Mul(state, decay) next = Add(kept, mean) h = Sub(x, next) """
    made = on_npu(text, tmp_path, state=np.zeros((1, 8, 1), "f4"))
    assert ("next" not in made) == is_on_host
