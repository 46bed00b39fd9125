"""Models in several pieces, and the choice among graphs."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from tests.helpers import packages
from tests.helpers.packages import normed_feeds, snr_against
from tilepass import BadInput
from tilepass.build import graphs
from tilepass.build.build import build
from tilepass.build.pieces import Piece
from tilepass.build.request import Stretch
from tilepass.build.streaming import _axes_after
from tilepass.model.load import load
from tilepass.model.weights import fingerprint
from tilepass.passes.plan import Plan
from tilepass.passes.quantise.quantise import Integers
from tilepass.pipeline.rewrite import rewrite
from tilepass.runner import Runner
from tilepass.tuning.integers.carry import carry_over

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


def test_a_plan_that_the_package_keeps_replaces_the_search(windowed, tmp_path, monkeypatch):
    monkeypatch.delattr(graphs, "tune")

    def plan(bucket):
        return Plan.of("npu", fingerprint(bucket), {}, {})

    for plans, name in (({64: plan}, "a"), ({64: tmp_path / "a/npu/npu.64.plan.json"}, "b")):
        outcome = build(
            windowed.model, windowed.feeds, tmp_path / name, stretches=[Stretch(plans=plans)]
        )
        assert outcome.steps[0].graphs[0].why == "From a stored plan."


def test_graphs_that_fail_a_check_give_way_to_plainer_ones(windowed, tmp_path, monkeypatch):
    def wrong(part, size, *_):
        model = part.buckets[size].copy()
        next(node for node in model.proto.graph.node if node.op_type == "LeakyRelu").op_type = "Abs"
        return graphs.Tuned(model.proto, None, "wrong")

    monkeypatch.setattr(graphs, "_searched", wrong)
    outcome = build(windowed.model, windowed.feeds, tmp_path / "p", precision="fp16")
    assert outcome.steps[0].graphs[0].why == "Not tuned." and "given up" in outcome.notes[0]
    outputs = Runner(tmp_path / "p").run(windowed.feeds).outputs
    assert snr_against(windowed.model, windowed.feeds, outputs) > 120


def test_integers_are_checked_louder_and_run_in_float_on_the_cpu(windowed, tmp_path, monkeypatch):
    asked = {}

    def tune(bucket, *, inputs, min_snr, **_):
        """The shortest way to a real integer graph: the search has its own tests."""
        asked["min_snr"] = min_snr
        plan = carry_over(
            replace(Plan.of("", "", {}, {}), fold_convs=8, integers=Integers({}, {})),
            bucket,
            inputs,
        )
        summary = SimpleNamespace(why="")
        return SimpleNamespace(
            model=rewrite(bucket, plan=plan, verify=False).model, plan=plan, summary=summary
        )

    monkeypatch.setattr(graphs, "tune", tune)
    outcome = build(windowed.model, windowed.feeds, tmp_path / "p")
    assert outcome.steps[0].graphs[0].precision == "int16" and asked == {"min_snr": 50}
    assert outcome.checks[-1].input.endswith("times 1.5")
    feeds = packages.windowed_feeds(150, seed=7)
    on_cpu, emulated = (
        snr_against(windowed.model, feeds, Runner(tmp_path / "p", on).run(feeds).outputs)
        for on in ("cpu", "emulator")
    )
    assert on_cpu > 120 and 40 < emulated < 100
