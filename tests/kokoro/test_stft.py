import numpy as np
import pytest
from onnx import parser

from tilepass.checks.execute import exposing, run_on_cpu
from tilepass.kokoro.source import add_quick_stft
from tilepass.model.builder import Builder
from tilepass.model.graph import Graph
from tilepass.model.load import Model

STFT = """
<ir_version: 9, opset_import: ["": 20]>
source (float[1,T,1] signal, float[20] window) => (float[1,F,11,2] spectra)
<int64 hop = {5}, int64 frame = {20}> {
    spectra = STFT<onesided = 1>(signal, hop, window, frame)
}
"""
WINDOW = np.hanning(21)[:20].astype(np.float32)
HUM = 0.02 * np.sin(np.arange(10_000)[:, None] * [0.051, 0.102, 0.153]).sum(1) - 0.03


@pytest.fixture(scope="module")
def stock():
    return Model(parser.parse_model(STFT))


@pytest.fixture(scope="module")
def quick(stock):
    builder = Builder(Graph(stock))
    add_quick_stft(builder.graph.nodes[0], builder)
    return builder.finish()


def run(model, signal, name="spectra"):
    feeds = {"signal": signal.astype(np.float32).reshape(1, -1, 1), "window": WINDOW}
    return run_on_cpu(model if name == "spectra" else exposing(model, [name]), [feeds])[0][name]


def assert_same_spectra(got, expected):
    assert got.shape == expected.shape
    np.testing.assert_allclose(got, expected, rtol=0, atol=1e-6 * np.abs(expected).max())
    phases = [np.arctan2(one[..., 1], one[..., 0]) for one in (got, expected)]
    np.testing.assert_allclose(*phases, rtol=0, atol=0.02)


@pytest.mark.parametrize("seed", range(8))
def test_the_phases_are_the_ops_wherever_the_constant_stretches_lie(stock, quick, seed):
    random = np.random.default_rng(seed)
    signal = np.repeat(random.normal(size=400), random.choice([1, 1, 1, 19, 20, 24, 25, 90], 400))
    assert_same_spectra(run(quick, signal[:1000]), run(stock, signal[:1000]))


@pytest.mark.parametrize("signal", [HUM, 1e4 * HUM, HUM[:20], np.zeros(100)])
def test_no_phase_flips_at_any_level_or_length(stock, quick, signal):
    assert_same_spectra(run(quick, signal), run(stock, signal))


@pytest.mark.parametrize(("signal", "most"), [(np.ones(10_000), 1), (HUM, 1000)])
def test_the_op_is_spared_most_of_the_1997_frames(quick, signal, most):
    *_, name = (node.output[0] for node in quick.proto.graph.node if node.op_type == "STFT")
    assert run(quick, signal, name).shape[1] <= most
