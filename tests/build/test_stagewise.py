"""A model that rounds durations and integrates a pitch, with a fault in each layer in turn."""

import numpy as np
import pytest

from tests.helpers import packages
from tilepass import CheckFailed
from tilepass.build.build import build
from tilepass.build.checking import examiner
from tilepass.build.request import Stretch

# One Conv gives durations, the next a pitch, and the last the sound.
TALKER = """
talker (float[1,8,tokens] mel) => (float[1,8,samples] audio) {
    zero = Constant<value = int64 {0}>()
    one = Constant<value = int64 {1}>()
    two = Constant<value = int64 {2}>()
    mean = Constant<value = float {3.0}>()
    tenth = Constant<value = float {0.1}>()
    text = Conv<pads = [2, 2]>(mel, w1)
    level = ReduceMean<axes = [1]>(text)
    wanted = Add(level, mean)
    durations = Ceil(wanted)
    total = ReduceSum<keepdims = 0>(durations)
    frames = Cast<to = 7>(total)
    steps = Range(zero, frames, one)
    shape = Shape(text)
    count = Gather(shape, two)
    places = Mod(steps, count)
    spread = Gather<axis = 2>(text, places)
    tone = Conv<pads = [2, 2]>(spread, w4)
    small = Mul(tone, tenth)
    pitch = Add(small, mean)
    phase = CumSum(pitch, two)
    source = Sin(phase)
    audio = Conv<pads = [2, 2]>(source, w5)
}"""
STEPS = [
    Stretch("text", ["mel"], ["text"]),
    Stretch("tone", ["spread"], ["tone"]),
    Stretch("sound", ["source"], ["audio"]),
]


def stand_in(faulty="", gain=1.0):
    """In place of the emulator: the CPU, rounded to fp16, and too loud in the step ``faulty``."""

    def execute(file):
        run = packages.on_the_cpu(file)
        if file.step is None or file.on == "cpu":
            return run
        factor = np.float32(gain if file.step.name == faulty else 1)
        return lambda feeds: {
            name: array.astype("f2").astype("f4") * factor for name, array in run(feeds).items()
        }

    return lambda: execute


@pytest.fixture
def talker(tmp_path, monkeypatch, own_cache):
    model = packages.save_model(TALKER, tmp_path / "m.onnx", w4=(8, 8, 5), w5=(8, 8, 5))

    def built(faulty="", gain=1.0, **flags):
        monkeypatch.setattr(examiner, "isolated", stand_in(faulty, gain))
        feeds = packages.normed_feeds(40)
        return build(model, feeds, tmp_path / "p", stretches=STEPS, search=False, **flags)

    return built


def test_a_right_package_passes_with_a_figure_for_each_stage(talker):
    (whole,) = (c for c in talker().checks if c.on == "emulator" and c.scope == "model")
    durations, pitch = whole.stages
    assert (durations.kind, durations.count, pitch.kind) == ("durations", 40, "pitch")
    assert 0 < durations.drift < 0.01 and 0 < pitch.error < 2 and 50 < whole.snr_db < 90


@pytest.mark.parametrize(
    ("faulty", "min_snr", "message"),
    [
        ("text", 5, r"of 40 durations differ in the emulator"),
        ("tone", 5, r"the pitch is off by .* cents in the emulator"),
        ("sound", 40, r"step 'sound' keeps 12\.\d dB in the emulator"),
    ],
)
def test_a_bad_layer_fails_its_own_stage_and_is_blamed(talker, faulty, min_snr, message, caplog):
    with pytest.raises(CheckFailed, match=message):
        talker(faulty, 1.25, min_snr=min_snr)
    assert dropping(caplog) == [faulty]


def dropping(caplog):
    return [line.split()[1] for line in caplog.messages if " drops " in line]


MAGNIFIER = """
magnifier (float[1,8,frames] mel) => (float[1,8,frames] audio) {
    fifty = Constant<value = float {50.0}>()
    conv = Conv<pads = [2, 2]>(mel, w1)
    first = Add(conv, fifty)
    centred = Sub(first, fifty)
    audio = Conv<pads = [2, 2]>(centred, w4)
}"""


def test_if_no_step_fails_alone_the_one_whose_error_is_magnified_is_blamed(
    tmp_path, monkeypatch, own_cache, caplog
):
    monkeypatch.setattr(examiner, "isolated", stand_in("first", 1.002))
    model = packages.save_model(MAGNIFIER, tmp_path / "m.onnx", w4=(8, 8, 5))
    steps = [Stretch("first", ["mel"], ["first"]), Stretch("last", ["centred"], ["audio"])]
    with pytest.raises(CheckFailed, match="the package keeps"):
        build(model, packages.normed_feeds(40), tmp_path / "p", stretches=steps, search=False)
    assert dropping(caplog) == ["first"]


def test_a_package_does_not_pass_by_running_in_float(talker):
    with pytest.raises(CheckFailed, match=r"100% of the frames of step 'sound' leave the range"):
        talker("sound", 1e6)
