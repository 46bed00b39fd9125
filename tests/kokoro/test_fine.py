import numpy as np
import onnxruntime

from tests.helpers import layers
from tilepass.checks.execute import exposing
from tilepass.kokoro.fine import COARSE, FINE, with_fine_spectrum
from tilepass.model.load import load


def test_the_two_spectra_give_the_same_bits_and_the_fine_one_has_a_small_range():
    net = layers.Layers(8, 64)
    model = net.model(spectrum := net.conv("x", 8, 22, 7))
    edited = exposing(with_fine_spectrum(load(model), spectrum), [COARSE, FINE]).proto
    feeds = {"x": layers.noise(1)[0]["x"] * 10}
    (expected,), (actual, coarse, fine) = (
        onnxruntime.InferenceSession(one.SerializeToString()).run(None, feeds)
        for one in (model, edited)
    )
    assert np.array_equal(expected, actual) and np.abs(fine).max() == 16 < np.abs(coarse).max()
