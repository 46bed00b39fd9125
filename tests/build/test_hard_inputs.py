"""The build tests its guard: what would get through runs in float, and no other tap is added."""

import numpy as np
import onnx
import pytest

from tests.helpers.packages import save_model, snr_against
from tilepass import CheckFailed
from tilepass.build.build import build
from tilepass.build.guard.fitting import Fitting, Hole
from tilepass.build.request import Calibrated, Stretch
from tilepass.checks.samples import Samples
from tilepass.model.graph import Graph
from tilepass.passes.binding import made_for
from tilepass.passes.plan import Integers, Plan
from tilepass.planning.integers.calibration import calibrate
from tilepass.runner import Runner

BANK = "h = Conv<pads = [31, 31]>(x, bank) a = LeakyRelu(h) o = Conv<pads = [1, 1]>(a, mix)"
PLAIN = f"g (float[1,1,T] x) => (float[1,8,T] o) {{ {BANK} }}"
# The host brings a pause up to full level.
LEVELLED = f"""g (float[1,1,T] x) => (float[T,1,8] y) {{ {BANK}
    axis = Constant<value = int64 {{1}}>() sum = CumSum(o, axis)
    t = Transpose<perm = [2, 0, 1]>(sum) y = LayerNormalization<epsilon = 1e-9>(t, scale) }}"""
NORMED = """g (float[1,8,T] x) => (float[1,8,T] y) {
    a = Conv(x, point) n = InstanceNormalization(a, scale, bias) y = Conv<pads = [2, 2]>(n, w1) }"""
GELU = """g (float[1,64,8] x) => (float[1,64,8] y) {
    massive = Constant<value = float[8] {0, 0, 0, 400, 0, 0, 0, 0}>()
    root = Constant<value = float {1.4142135}>() one = Constant<value = float {1}>()
    half = Constant<value = float {0.5}>()
    m = MatMul(x, linear) h = Add(m, massive) d = Div(h, root) e = Erf(d) a = Add(e, one)
    p = Mul(h, a) g = Mul(p, half) y = MatMul(g, linear) }"""


def noise(*shape, seed=9):
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


def in_integers(text, folder):
    model = onnx.load(save_model(text, folder / "m.onnx", bank=(32, 1, 63), mix=(8, 32, 3)))
    bands = np.cos(np.pi * (np.arange(32)[:, None] + 0.5) / 32 * np.arange(63)) * np.hanning(63)
    bank = next(one for one in model.graph.initializer if one.name == "bank")
    bank.raw_data = np.float32(bands / 3.4).tobytes()
    onnx.save(model, folder / "m.onnx")

    def plan(bucket, inputs):
        graph, schedule = Graph(bucket), Plan(repair=True, fold_convs=8, integers=Integers())
        return calibrate(graph, made_for(schedule, graph), Samples.fitted(inputs, bucket))

    stretch = Stretch(start=["x"], end=["o"], sizes=[512], plans={512: Calibrated(plan)})
    inputs = [{"x": 0.15 * noise(1, 1, 480, seed=seed)} for seed in range(5)]
    build(folder / "m.onnx", inputs, folder / "p", stretches=[stretch], emulate=False)
    return Runner(folder / "p", "emulator")


def kept(runner, x):
    feeds = {"x": np.float32(x)}
    result = runner.run(feeds)
    model = runner.folder.with_name("m.onnx")
    return snr_against(model, feeds, result.outputs), result.float_windows


def test_no_tone_or_offset_within_the_inputs_range_clips_unseen(tmp_path):
    runner, steps = in_integers(PLAIN, tmp_path), np.arange(400).reshape(1, 1, -1)
    for rate in (0, 0.4, 1.7, 2.9):
        for level in (0.1, 0.3, -0.55):
            assert kept(runner, level * np.cos(rate * steps))[0] > 40, (rate, level)
    snr, in_float = kept(runner, 0.15 * noise(1, 1, 400))
    assert 40 < snr < 100 and not in_float


def test_a_pause_that_a_later_step_magnifies_runs_in_float(tmp_path):
    runner, x = in_integers(LEVELLED, tmp_path), 0.15 * noise(1, 1, 400)
    assert not kept(runner, x)[1]
    for gain in (0.1, 0.01, 0.001):
        assert kept(runner, x * np.where(np.arange(400) < 120, gain, 1))[0] > 38, gain


@pytest.mark.parametrize("depth", [0.3, 0.03, 0.003])
def test_near_silence_on_an_offset_is_right_before_a_norm(depth, tmp_path):
    model = save_model(NORMED, tmp_path / "m.onnx", point=(8, 8, 1))
    inputs = [{"x": np.maximum(-5 + 2 * noise(1, 8, 50, seed=n), -11.5)} for n in range(3)]
    build(model, inputs, tmp_path / "p", search=False, emulate=False, sizes=[64])
    runner = Runner(tmp_path / "p", "emulator")
    assert kept(runner, -11.5 + depth * np.abs(noise(1, 8, 60)))[0] > 38
    assert not kept(runner, -5 + 2 * noise(1, 8, 60))[1]


def test_large_values_far_from_an_overflow_get_no_tap(tmp_path):
    model = save_model(GELU, tmp_path / "m.onnx", linear=(8, 8))
    build(model, {"x": noise(1, 64, 8)}, tmp_path / "p", search=False, emulate=False)
    assert len(onnx.load(tmp_path / "p/npu/npu.1.onnx").graph.output) == 1
    runner = Runner(tmp_path / "p", "emulator")
    assert kept(runner, 20 * noise(1, 64, 8))[1] == 0 and kept(runner, 3e4 * noise(1, 64, 8))[1]


def test_the_order_of_the_inputs_changes_no_byte(tmp_path):
    model = save_model(NORMED, tmp_path / "m.onnx", point=(8, 8, 1))
    inputs, files = [{"x": n * noise(1, 8, 30 + n, seed=n)} for n in (1, 5, 2)], []
    for order in (inputs, inputs[::-1]):
        build(model, order, tmp_path / "p", search=False, emulate=False, sizes=[64])
        listed = Runner(tmp_path / "p").package.files
        files.append({name: one for name, one in listed.items() if not name.startswith("sm")})
    assert files[0] == files[1]


def test_the_last_row_of_a_table_strains_nothing(tmp_path):
    text = """g (int64[1,T] x) => (float[1,8,T] y) {
        e = Gather(table, x) t = Transpose<perm = [0, 2, 1]>(e) a = Conv(t, point)
        n = InstanceNormalization(a, scale, bias) y = Conv<pads = [2, 2]>(n, w1) }"""
    model = save_model(text, tmp_path / "m.onnx", table=(40, 8), point=(8, 8, 1))
    build(model, {"x": np.arange(40)[None, ::-1]}, tmp_path / "p", search=False, emulate=False)
    runner = Runner(tmp_path / "p", guard=True)
    assert not any(runner.run({"x": np.arange(n)[None] % 40}).float_windows for n in (8, 60, 90))


def test_an_input_with_an_empty_cache_may_be_among_the_inputs(tmp_path):
    text = """g (float[1,8,T] x, float[1,8,S] past) => (float[1,8,T] y, float[1,8,U] present) {
        y = Conv<pads = [2, 2]>(x, w1) present = Concat<axis = 2>(past, y) }"""
    model = save_model(text, tmp_path / "m.onnx")
    inputs = [{"x": noise(1, 8, 40), "past": noise(1, 8, n)} for n in (0, 40, 80)]
    build(model, inputs, tmp_path / "p", search=False, emulate=False)
    assert snr_against(model, inputs[0], Runner(tmp_path / "p").run(inputs[0]).outputs) > 100


@pytest.mark.parametrize(("kept_db", "ships"), [(36.0, True), (20.0, False)])
def test_a_wide_hole_does_not_ship_and_a_lesser_one_is_named(
    kept_db, ships, tmp_path, monkeypatch, own_cache
):
    monkeypatch.setattr(Fitting, "fit", lambda *_: [Hole("a tone", kept_db)])
    model = save_model(NORMED, tmp_path / "m.onnx", point=(8, 8, 1))
    flags = {"search": False, "emulate": False, "sizes": [64]}
    if ships:
        outcome = build(model, {"x": noise(1, 8, 50)}, tmp_path / "p", **flags)
        assert any("a tone" in line for line in outcome.not_checked)
    else:
        with pytest.raises(CheckFailed, match=r"On a tone it keeps 20 dB.*--min-snr 19"):
            build(model, {"x": noise(1, 8, 50)}, tmp_path / "p", **flags)
