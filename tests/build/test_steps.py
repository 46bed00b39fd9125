"""Models in several pieces, and the choice among graphs."""

import numpy as np
import pytest

from tests.helpers import packages
from tests.helpers.packages import normed_feeds, snr_against
from tilepass import BadInput
from tilepass.build.build import build
from tilepass.build.pieces import Piece
from tilepass.build.request import Stretch
from tilepass.build.streaming import _axes_after
from tilepass.model.load import load
from tilepass.model.weights import fingerprint
from tilepass.runner import Runner

pytestmark = pytest.mark.usefixtures("in_process")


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


@pytest.mark.parametrize(
    ("body", "axes"),
    [
        ("y = Transpose<perm = [0, 2, 1]>(x)", {"y": 1}),
        ("y = Flatten(x)", None),  # Channels follow each other, so parts do not join.
        ("peak = ReduceMax(x) y = Div(x, peak)", None),
    ],
)
def test_the_host_streams_only_if_parts_give_the_whole(tmp_path, body, axes):
    text = f"after (float[1,8,frames] x) => (float[] y) {{ {body} }}"
    model = load(packages.save_model(text, tmp_path / "after.onnx"))
    piece = Piece("after", model.proto, fingerprint(model))
    assert _axes_after(piece, {"x": normed_feeds(30)["mel"]}, {"x": 2}) == axes


def test_a_model_with_fixed_shapes_builds_as_it_is(tmp_path):
    model = packages.save_model(packages.NORMED.replace("frames", "32"), tmp_path / "fixed.onnx")
    build(model, normed_feeds(32), tmp_path / "p", search=False, emulate=False)
    runner, feeds = Runner(tmp_path / "p"), normed_feeds(32, seed=1)
    assert snr_against(model, feeds, runner.run(feeds).outputs) > 100
    with pytest.raises(BadInput, match=r"takes \[1, 8, 32\]"):
        runner.run(normed_feeds(33))
