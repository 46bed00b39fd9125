"""Models in several pieces, and the choice among graphs."""

import numpy as np
import pytest

from tests.helpers import packages
from tests.helpers.packages import normed_feeds, snr_against
from tilepass import BadInput
from tilepass.build.build import build
from tilepass.build.request import Stretch
from tilepass.runner import Runner


def test_two_npu_steps_around_the_host_with_random_numbers(tmp_path):
    model = packages.save_model(packages.SPEAKER, tmp_path / "speaker.onnx")
    steps = [Stretch("first", ["noisy"], ["a"]), Stretch("second", ["phase"], ["b"], sizes=[16])]
    outcome = build(
        model, normed_feeds(40), tmp_path / "p", stretches=steps, search=False, emulate=False
    )
    names = ["before", "first", "before_second", "second", "after"]
    assert [step.name for step in outcome.steps] == names
    assert outcome.checks[0].scope == "model" and outcome.checks[0].snr_db > 100
    runner = Runner(tmp_path / "p")
    first, *later = runner.stream(normed_feeds(100))
    assert first.outputs.keys() == {"audio", "level"} and len(later) == 7
    assert all(part.outputs.keys() == {"audio"} for part in later)
    one, other = (runner.run(normed_feeds(100)).outputs["audio"] for _ in range(2))
    assert one.shape == (1, 8, 100) and not np.array_equal(one, other)


def test_a_model_with_fixed_shapes_builds_as_it_is(tmp_path):
    model = packages.save_model(packages.NORMED.replace("frames", "32"), tmp_path / "fixed.onnx")
    build(model, normed_feeds(32), tmp_path / "p", search=False, emulate=False)
    runner, feeds = Runner(tmp_path / "p"), normed_feeds(32, seed=1)
    assert snr_against(model, feeds, runner.run(feeds).outputs) > 100
    with pytest.raises(BadInput, match=r"takes \[1, 8, 32\]"):
        runner.run(normed_feeds(33))


STYLED = """
styled (float[1,8,T] mel, float[1,8,T] ref)
    => (float[1,8,T] audio, float[1,8,1] style, float[1,8] state) {
    mean = ReduceMean<axes = [2]>(ref)
    style = Conv<pads = [2, 2]>(mean, w1)
    a = Conv<pads = [2, 2]>(mel, w1)
    audio = Mul(a, style)
    last = Constant<value = int64 {-1}>()
    state = Gather<axis = 2>(audio, last)
}"""


def test_a_long_input_with_a_reference_of_any_length_gives_every_output(tmp_path):
    model = packages.save_model(STYLED, tmp_path / "styled.onnx")

    def feeds(frames, reference):
        return normed_feeds(frames) | {"ref": normed_feeds(reference, seed=1)["mel"]}

    build(model, feeds(40, 40), tmp_path / "p", chips=["none"], search=False, emulate=False)
    result = Runner(tmp_path / "p").run(feeds(200, 55))
    assert sum(call.on_npu for call in result.calls) > 1
    assert snr_against(model, feeds(200, 55), result.outputs) > 100
