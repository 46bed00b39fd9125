import numpy as np
import pytest

from tests.helpers import packages
from tilepass.checks.judge import spare_db
from tilepass.checks.points import find_points, judged_by_spectrum
from tilepass.checks.spectrum import log_mel_distance
from tilepass.model.graph import Graph
from tilepass.model.load import load

SOUND = np.random.default_rng(0).standard_normal(8000).astype("f4")
NOISE = "n = RandomNormalLike(x) z = Add(x, n)"
PITCH = "f = Conv(x, w1) k = Constant<value = int64 {2}>() p = CumSum(f, k) z = Sin(p)"
UP = "u = ConvTranspose<strides = [4]>(z, w2)"
TO_SAMPLES = "c = ConvTranspose<strides = [2]>(u, w3) y = Tanh(c)"


@pytest.mark.parametrize(
    ("body", "found"),
    [
        (f"{NOISE} {UP} {TO_SAMPLES}", ["y"]),
        (f"{PITCH} {UP} {TO_SAMPLES}", ["y"]),
        (f"z = Relu(x) {UP} {TO_SAMPLES}", []),  # A plain vocoder.
        (f"{NOISE} {UP} y = Tanh(u)", []),  # A spectrogram.
        (f"{NOISE} y = Conv(z, one_channel)", []),  # A curve, with a value for each frame.
    ],
)
def test_only_a_waveform_with_noise_or_a_pitch_behind_it_is_judged_so(body, found, tmp_path):
    text = f"m (float[1,8,T] x) => (float[1,C,U] y) {{ {body} }}"
    model = load(packages.save_model(text, tmp_path / "m.onnx", one_channel=(1, 8, 3)))
    assert judged_by_spectrum(find_points(Graph(model))) == found


def test_the_distance_is_in_decibels_of_the_magnitude_and_ignores_the_sign():
    assert log_mel_distance(SOUND, 2 * SOUND) == pytest.approx(6.02, abs=0.01)
    assert log_mel_distance(SOUND, -SOUND) == 0


@pytest.mark.parametrize("wrong", [SOUND[1:], np.where(SOUND > 3, np.nan, SOUND), 0 * SOUND])
def test_another_length_a_nan_or_silence_is_far(wrong):
    assert log_mel_distance(SOUND, wrong) > 50


def test_a_value_that_is_judged_by_its_spectrum_has_room_whatever_its_snr():
    expected, actual = {"y": SOUND}, {"y": SOUND * np.float32(-1.06)}
    assert spare_db(expected, actual, 40, []) < -40
    assert spare_db(expected, actual, 40, ["y"]) == pytest.approx(6, abs=0.2)
