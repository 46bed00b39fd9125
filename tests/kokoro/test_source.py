import numpy as np
import pytest

from tilepass.checks.execute import exposing, run_on_cpu
from tilepass.kokoro.pieces import GENERATOR, cut_piece
from tilepass.kokoro.source import with_quick_source
from tilepass.model.load import load


@pytest.fixture(scope="module")
def source(kokoro):
    return cut_piece(load(kokoro), "source")


def pitch(frames):
    """Voiced stretches, between unvoiced ones that hover about zero."""
    random = np.random.default_rng(frames)
    voiced = np.repeat(random.random(frames) < 0.7, 2)
    f0 = np.where(voiced, random.uniform(60, 500, 2 * frames), random.normal(0, 3, 2 * frames))
    return {"f0": f0.astype(np.float32).reshape(1, 1, -1)}


@pytest.mark.parametrize("frames", [1, 7, 64, 161, 1000])
def test_the_signal_keeps_its_bits_and_the_harmonics_their_phases(source, frames):
    signal = f"{GENERATOR}Pad_output_0"
    (stock,), (quick,) = (
        run_on_cpu(exposing(model, [signal, "harmonics"]), [pitch(frames)])
        for model in (source, with_quick_source(source))
    )
    assert quick[signal].tobytes() == stock[signal].tobytes()
    assert quick["harmonics"].shape == (1, 22, 120 * frames + 1)
    errors = np.abs(quick["harmonics"] - stock["harmonics"])
    assert errors[:, :11].max() < 1e-6 and errors[:, 11:].max() < 0.02


def test_the_phase_steps_are_not_computed_for_every_sample(source):
    name = f"{GENERATOR}m_source/l_sin_gen/Sub_output_0"
    (values,) = run_on_cpu(exposing(with_quick_source(source), [name]), [pitch(7)])
    assert values[name].shape == (1, 28, 9)
