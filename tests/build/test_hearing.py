"""A voice that draws noise is judged by each step's SNR, and from end to end by its spectrum."""

import numpy as np
import onnx
import pytest

from tests.helpers import packages
from tilepass import CheckFailed
from tilepass.build.build import build
from tilepass.build.checking import examiner
from tilepass.build.request import Stretch
from tilepass.reports.render import markdown

# As in VITS, what follows the flow magnifies its last bits.
VITS = """
vits (float[1,8,tokens] mel) => (float[1,1,samples] audio) {
    gain = Constant<value = float {40.0}>()
    mean = Conv<pads = [2, 2]>(mel, w1)
    noise = RandomNormalLike(mean)
    prior = Add(mean, noise)
    latent = Conv<pads = [2, 2]>(prior, w4)
    phase = Mul(latent, gain)
    voiced = Sin(phase)
    audio = ConvTranspose<strides = [32]>(voiced, tones)
}"""
STEPS = [
    Stretch("encoder", ["mel"], ["mean"], sizes=[64]),
    Stretch("flow", ["prior"], ["latent"], sizes=[64]),
    Stretch("decoder", ["voiced"], ["audio"], sizes=[64]),
]


def bad_layer(array):
    return array * np.float32(1.03)


def click(array):
    return array + (np.arange(array.shape[-1]) == 200) * np.abs(array).max()


def hiss(array):
    """At 45 dB, which a step's own gate accepts."""
    return array + np.random.default_rng(0).normal(0, array.std() * 10 ** (-45 / 20), array.shape)


@pytest.fixture
def vits(tmp_path, monkeypatch):
    path = packages.save_model(VITS, tmp_path / "m.onnx", w4=(8, 8, 5))
    # Like speech, the sound has little in its upper bands.
    tones = np.hanning(64) * np.sin(np.outer(np.arange(1, 9) / 10, np.arange(64)))
    model = onnx.load(path)
    model.graph.initializer.append(
        onnx.numpy_helper.from_array(np.float32(tones[:, None]), "tones")
    )
    onnx.save(model, path)

    def built(faulty="", fault=None, **flags):
        """In place of the emulator: the CPU, rounded to fp16, with a ``fault`` in one step."""

        def execute(file):
            run = packages.on_the_cpu(file)
            if file.step is None or file.on == "cpu":
                return run
            spoil = fault if file.step.name == faulty else np.asarray
            return lambda feeds: {
                name: np.float32(spoil(np.float32(one.astype("f2"))))
                for name, one in run(feeds).items()
            }

        monkeypatch.setattr(examiner, "isolated", lambda: execute)
        monkeypatch.setattr(examiner, "stage", lambda _, make, case: make(case))
        feeds = packages.normed_feeds(60)
        return build(path, feeds, tmp_path / "p", stretches=STEPS, search=False, **flags)

    return built


def test_a_change_of_phase_passes_and_every_figure_is_shown(vits):
    built = vits()
    (whole,) = (c for c in built.checks if c.on == "emulator" and c.scope == "model")
    (spectrum,) = whole.measures
    assert whole.snr_db < 40 and 0 < spectrum.error < 1 and not whole.stages
    shown = markdown(built)
    assert "in each step" in shown and f"distance is {spectrum.error:.2f} dB (1 allowed)" in shown


def test_a_min_snr_that_is_given_holds_for_the_waveform(vits):
    with pytest.raises(CheckFailed, match=r"the package keeps 3\d\.\d dB in the emulator"):
        vits(min_snr=40)


@pytest.mark.parametrize(
    ("step", "fault", "message"),
    [
        ("encoder", bad_layer, r"step 'encoder' keeps 30\.\d dB"),
        ("flow", bad_layer, r"step 'flow' keeps 30\.\d dB"),
        ("decoder", bad_layer, r"step 'decoder' keeps 30\.\d dB"),
        ("decoder", click, r"step 'decoder' keeps"),
        ("decoder", hiss, r"the log-mel distance is \d+\.\d+ dB in the emulator"),
    ],
)
def test_what_can_be_heard_fails_and_its_step_is_blamed(vits, step, fault, message, caplog):
    with pytest.raises(CheckFailed, match=message):
        vits(step, fault)
    assert [line.split()[1] for line in caplog.messages if " drops " in line] == [step]
