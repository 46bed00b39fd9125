import json
from pathlib import Path

import numpy as np
import onnx
import pytest

import tilepass
from tests.helpers import cases, oracle
from tests.helpers.texts import matrix, parsed
from tilepass.planning.job import Proposal
from tilepass.planning.propose import against_integers, rank_floats
from tilepass.targets.htp.emulator import run_emulated_each
from tilepass.targets.measurement import Measurement


@pytest.fixture(scope="module")
def tuned(tmp_path_factory):
    path = tmp_path_factory.mktemp("tune") / "block.onnx"
    onnx.save(cases.adain_snake((1, 32, "T"), 32), path)
    return path, tilepass.tune(path, output=path.with_name("out.onnx"), shapes={"x": (1, 32, 2048)})


def test_the_winner_is_faster_exact_and_explained(tuned):
    path, done = tuned
    (row,) = done.summary.estimates.tables[0].rows
    assert (
        row.ours.ms < row.alternatives[0].ms / 1.5 and "with only its repairs" in done.summary.why
    )
    assert "rows" in done.summary.classes[0].choice and done.summary.inexact == []
    oracle.assert_same_bytes(onnx.load(path), done.model, cases.feeds(done.model))


def test_a_plan_replays_to_the_same_bytes_without_the_compiler(tuned, cli, monkeypatch):
    path, done = tuned
    monkeypatch.setattr("tilepass.support.extras.find_spec", lambda name: None)
    assert cli("rewrite", path, "--plan", done.summary.plan, "-o", "again.onnx")[0] == 0
    assert Path("again.onnx").read_bytes() == Path(done.summary.output).read_bytes()


def test_a_second_run_resumes_from_the_cache(tuned, cli):
    status, out, err = cli("tune", tuned[0], "--shape", "x=1,32,2048", "-o", "b.onnx")
    assert status == 0 and "Compiling" not in err and "b.plan.json" in out


def test_a_plan_for_another_model_or_a_newer_version_is_refused_by_name(tuned, cli, block):
    plan = Path(tuned[1].summary.plan)
    status, _, err = cli("rewrite", block, "--plan", plan)
    assert status == 2 and "another model" in err and plan.name in err
    Path("new.json").write_text(json.dumps({**json.loads(plan.read_text()), "version": 99}))
    status, _, err = cli("rewrite", tuned[0], "--plan", "new.json")
    assert status == 2 and "new.json is tilepass.plan version 99" in err


@pytest.mark.parametrize(
    ("build", "budget"), [(cases.softmax_over_channels, 60), (cases.adain_snake, 0.5)]
)
def test_with_nothing_to_gain_or_no_time_the_input_comes_back(build, budget):
    done = tilepass.tune(build(), budget=budget)
    repaired = tilepass.rewrite(build(), repair=True, verify=False).model
    assert (done.summary.improved, done.plan.groups, done.model) == (False, [], repaired)
    assert ("ran out of time" in done.summary.why) == (budget < 1)
    assert done.summary.emulated_snr_db > 30  # The emulator runs even when the budget is spent.


def test_a_plan_that_the_emulator_finds_wrong_is_passed_over(tuned, monkeypatch, cli):
    def wrong_if_folded(model, *rest, **settings):
        (outputs,) = run_emulated_each(model, *rest, **settings)
        folded = oracle.ops(model.proto)["Reshape"] > 0
        return [{name: value * (0.5 if folded else 1) for name, value in outputs.items()}]

    monkeypatch.setattr("tilepass.verbs.tune.run_emulated_each", wrong_if_folded)
    done = tilepass.tune(tuned[0], shapes={"x": (1, 32, 2048)})
    assert not oracle.ops(done.model)["Reshape"] and done.summary.emulated_snr_db > 40
    assert "plan 1 keeps 6.0 dB" in done.summary.notes[0]
    arguments = ("tune", tuned[0], "--shape", "x=1,32,2048", "-o", "no.onnx", "--min-snr", 99)
    status, _, err = cli(*arguments)
    assert status == 1 and "No plan keeps" in err and not Path("no.onnx").exists()
    status, out, _ = cli(*arguments, "--no-emulator")
    assert status == 0 and "unchecked" in out


def test_as_in_a_build_a_bucket_s_padding_is_not_judged(monkeypatch):
    def wrong_in_the_padding(model, *rest, **settings):
        ((name, value),) = run_emulated_each(model, *rest, **settings)[0].items()
        return [{name: np.where(np.arange(32) < 20, value, 9).astype(value.dtype)}]

    monkeypatch.setattr("tilepass.verbs.tune.run_emulated_each", wrong_in_the_padding)
    bucket = tilepass.bucket(
        parsed("(float[1,8,T] x) => (float[1,8,T] y) { y = Tanh(x) }"), "T", 32
    )
    done = tilepass.tune(bucket, inputs={"x": matrix(1, 8, 20)}, budget=0.5)
    assert done.summary.emulated_snr_db > 40
    with pytest.raises(tilepass.CheckFailed, match="No plan keeps"):
        tilepass.tune(bucket, inputs={"x": matrix(1, 8, 21)}, budget=0.5)


def test_an_input_that_could_show_no_fault_leaves_the_result_unchecked():
    model = parsed("(float[1,8,32] x) => (float[1,8,32] y) { y = Relu(x) }")
    done = tilepass.tune(model, inputs={"x": -np.abs(matrix(1, 8, 32))}, budget=0.5)
    assert done.summary.emulated_snr_db is None and "unchecked" in done.summary.notes[-1]


def estimate(name, ms, traffic=1e8, unpriced=0):
    return Measurement(
        name=name, source="estimate", ms=ms, ddr_bytes=traffic, unpriced_ops=unpriced
    )


@pytest.mark.parametrize(
    ("ms", "unpriced", "objection"),
    [(5, 0, None), (9.2, 0, "not worth their noise"), (11, 0, "11.00 ms"), (1, 31, "cannot price")],
)
def test_integers_come_first_only_for_a_gain_that_is_worth_their_noise(ms, unpriced, objection):
    said = against_integers(estimate("int16", ms, unpriced=unpriced), estimate("fp16", 10), 1.5)
    assert objection in said if objection else said is None


def test_what_does_not_count_as_better():
    candidates = [
        estimate("slower", 11, traffic=0),
        estimate("unpriced", 1, unpriced=31),
        estimate("much more traffic", 9, traffic=1e9),
        estimate("failed", None),
        estimate("good", 8, traffic=2e8),
        estimate("best", 8.5, traffic=1e7),
    ]
    plain, *others = (Proposal(None, None, one) for one in (estimate("input", 10), *candidates))
    assert [one.name for one in rank_floats(plain, others)] == ["best", "good", "input"]


@pytest.mark.parametrize(("folded_time", "improved"), [(1000, True), (3000, False)])
def test_the_device_has_the_last_word(
    tuned, hub, monkeypatch, tmp_path_factory, folded_time, improved
):
    monkeypatch.setenv(
        "TILEPASS_CACHE", str(next(tmp_path_factory.getbasetemp().glob("isolated*/cache")))
    )
    hub.times = lambda model: [folded_time if oracle.ops(model)["Reshape"] else 2000] * 5
    options = {"shapes": {"x": (1, 32, 2048)}, "device": "Samsung Galaxy S23"}
    done = tilepass.tune(tuned[0], **options)
    assert done.summary.improved == bool(done.plan.groups) == improved
    assert len(hub.submitted("inference_job")) == len(done.summary.profile.measurements) > 1
    tilepass.tune(tuned[0], **options, fresh=True)
    assert len(hub.submitted("inference_job")) == 2 * len(done.summary.profile.measurements)
