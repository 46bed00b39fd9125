import numpy as np
import pytest
from onnx import parser

from tilepass.checks.execute import exposing, run_on_cpu
from tilepass.kokoro.stft import without_repeated_frames
from tilepass.model.load import Model

STFT = """
<ir_version: 9, opset_import: ["": 20]>
source (float[1,T,1] signal, float[20] window) => (float[1,F,11,2] spectra)
<int64 hop = {5}, int64 frame = {20}> {
    spectra = STFT<onesided = 1>(signal, hop, window, frame)
}
"""
WINDOW = np.hanning(20).astype(np.float32)


def feeds(signal):
    return [{"signal": signal.astype(np.float32).reshape(1, -1, 1), "window": WINDOW}]


@pytest.mark.parametrize("seed", range(8))
def test_not_a_bit_changes_wherever_the_constant_stretches_lie(seed):
    random, model = np.random.default_rng(seed), Model(parser.parse_model(STFT))
    signal = np.repeat(random.normal(size=400), random.choice([1, 1, 1, 19, 20, 24, 25, 90], 400))
    given = feeds(signal[:1000])
    (expected,), (got,) = (run_on_cpu(m, given) for m in (model, without_repeated_frames(model)))
    assert got["spectra"].shape == (1, 197, 11, 2)
    assert got["spectra"].tobytes() == expected["spectra"].tobytes()


@pytest.mark.parametrize(("signal", "frames"), [(np.ones(1000), 1), (np.arange(1000), 197)])
def test_only_new_frames_are_transformed(signal, frames):
    model = without_repeated_frames(Model(parser.parse_model(STFT)))
    (name,) = (node.output[0] for node in model.proto.graph.node if node.op_type == "STFT")
    assert run_on_cpu(exposing(model, [name]), feeds(signal))[0][name].shape[1] == frames
