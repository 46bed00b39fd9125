"""A search is made once for a structure, and whatever ships has passed the checks."""

import json
import re
from dataclasses import replace

import numpy as np
import onnx
import pytest

from tests.helpers import layers
from tests.helpers.packages import NORMED, normed_feeds, save_model, snr_against
from tilepass import BadInput
from tilepass.build.build import build
from tilepass.build.choosing import candidates, graphs, record, schedules
from tilepass.build.request import Stretch
from tilepass.chips import DEFAULT_CHIP
from tilepass.model.load import load
from tilepass.passes.ops.rule import Refusal
from tilepass.passes.plan import Plan
from tilepass.planning import floats
from tilepass.runner import Runner
from tilepass.runner.reading import read_package
from tilepass.targets.measurement import Measurement

INPUTS = layers.noise(5, 100)
IN_INTEGERS = {"sizes": [128], "precision": "int16", "min_snr": 45}


def vocoder(path, seed=0, taps=7):
    """Other seeds give other weights, and other names too."""
    net = layers.Layers(8, "frames")
    net.random = np.random.default_rng(seed)
    x = net.op("LeakyRelu", net.conv("x", 8, 32, taps))
    x = net.conv(x, 32, 32, 16, op="ConvTranspose", strides=[8], pads=[4, 4])
    x = net.op("Add", x, net.conv(net.op("LeakyRelu", x), 32, 32, 7, dilation=3))
    model = net.model(net.conv(x, 32, 1, 7))
    if seed:
        model = onnx.compose.add_prefix(model, f"v{seed}_", rename_inputs=False)
    onnx.save(model, path)
    return path


@pytest.fixture(scope="module")
def searched(tmp_path_factory):
    folder = tmp_path_factory.mktemp("searched")
    return folder / "p", build(vocoder(folder / "m.onnx"), INPUTS, folder / "p", **IN_INTEGERS)


@pytest.fixture
def no_search(monkeypatch):
    monkeypatch.setattr(candidates, "propose", lambda *_: pytest.fail("It searched."))


def graph_of(outcome):
    return next(step for step in outcome.steps if step.on_npu).graphs[0]


def test_other_weights_and_names_take_the_schedule_and_a_new_calibration(
    searched, tmp_path, no_search
):
    model = vocoder(tmp_path / "m.onnx", seed=1)
    outcome = build(model, INPUTS, tmp_path / "p", **IN_INTEGERS)
    assert graph_of(searched[1]).precision == graph_of(outcome).precision == "int16"
    assert "an earlier search" in graph_of(outcome).why
    first, second = (Plan.load(p / "npu/npu.128.plan.json") for p in (searched[0], tmp_path / "p"))
    assert first.fold_convs == second.fold_convs
    assert list(first.integers.weights.values()) == list(second.integers.weights.values())
    assert list(first.integers.ranges.values()) != list(second.integers.ranges.values())
    (unseen,) = layers.noise(1, 150, seed=7)
    on_cpu, emulated = (Runner(tmp_path / "p", on).run(unseen) for on in ("cpu", "emulator"))
    assert snr_against(model, unseen, on_cpu.outputs) > 120
    assert 40 < snr_against(model, unseen, emulated.outputs) < 100 and not emulated.float_windows


def test_like_takes_a_schedule_to_another_size_with_an_empty_cache(
    searched, tmp_path, own_cache, no_search
):
    model = vocoder(tmp_path / "m.onnx", seed=2)
    outcome = build(model, INPUTS, tmp_path / "q", sizes=[64], like=searched[0])
    assert graph_of(outcome).precision == "int16" and "schedule of p." in graph_of(outcome).why
    with pytest.raises(BadInput, match="same architecture"):
        build(vocoder(tmp_path / "n.onnx", taps=5), INPUTS, tmp_path / "r", like=searched[0])
    with pytest.raises(BadInput, match="only the emulator can check"):
        build(model, INPUTS, tmp_path / "r", sizes=[64], like=searched[0], emulate=False)


def test_a_schedule_that_does_not_suit_is_noticed_and_a_search_follows(searched, tmp_path):
    coarse = tmp_path / "coarse"
    onnx_file = vocoder(tmp_path / "m.onnx")
    plan = Plan.load(searched[0] / "npu/npu.128.plan.json").schedule
    weights = dict.fromkeys(plan.integers.weights, "8")
    plans = {128: replace(plan, integers=replace(plan.integers, weights=weights))}
    build(onnx_file, INPUTS, coarse, stretches=[Stretch(sizes=[128], plans=plans)], min_snr=20)
    outcome = build(onnx_file, INPUTS, tmp_path / "p", like=coarse, **IN_INTEGERS)
    (note,) = outcome.notes
    assert "dropped the schedule of coarse" in note and "45 are needed" in note
    assert graph_of(outcome).why == graph_of(searched[1]).why


def test_a_search_that_ran_out_of_time_says_so_and_is_not_taken_for_a_longer_one(
    tmp_path, own_cache, monkeypatch
):
    model = vocoder(tmp_path / "m.onnx")
    monkeypatch.setattr(floats, "_leaves_no_region", lambda *_: False)  # So that it has slices.
    hurried = graph_of(build(model, INPUTS, tmp_path / "p", budget=0.01, emulate=False))
    assert hurried.out_of_time and "do not win" not in hurried.why
    # It is timed in any case. On so small a graph, two compiles differ by more than its gain.
    assert re.search(r"Convs folded( has the least time and traffic,|:) [\d.]+ ms", hurried.why)
    monkeypatch.setattr(candidates, "propose", lambda *_: 1 / 0)
    outcome = build(vocoder(tmp_path / "n.onnx", seed=1), INPUTS, tmp_path / "p", emulate=False)
    assert "ZeroDivisionError" in outcome.notes[0] and graph_of(outcome).why == "Not tuned."


def test_a_size_whose_tensors_no_computer_could_check_is_refused(tmp_path):
    net = layers.Layers(8, "frames")
    model = net.model(net.conv(net.conv("x", 8, 1000, 3), 1000, 8, 3))
    with pytest.raises(BadInput, match=r"one tensor of npu passes.*--sizes of at most 500,000"):
        build(model, INPUTS, tmp_path / "p", sizes=[999_999])


def test_a_searched_plan_that_fits_no_other_size_gives_way(tmp_path, own_cache, monkeypatch):
    bind = candidates.bind

    def refuse(plan, graph):
        if plan.fold_convs or plan.groups:
            raise Refusal("no such chain")
        return bind(plan, graph)

    folded = candidates.Candidate(Plan(repair=True, fold_convs=8), "a searched plan", "")
    monkeypatch.setattr(candidates, "SOURCES", (lambda _: [folded], candidates.SOURCES[-1]))

    monkeypatch.setattr(candidates, "bind", refuse)
    flags = {"sizes": [64, 96], "budget": 0.01, "emulate": False}
    outcome = build(vocoder(tmp_path / "m.onnx"), INPUTS, tmp_path / "p", **flags)
    assert graph_of(outcome).why == "Not tuned."
    assert "does not fit the step's sizes: no such chain" in outcome.notes[0]


def test_graphs_that_fail_a_check_give_way_to_plainer_ones(windowed, tmp_path, monkeypatch):
    lowered, plan = graphs.lowered, Plan(repair=True, fold_convs=8)

    def wrong(step, size, own):
        model = lowered(step, size, own)
        for node in model.proto.graph.node:
            if own.fold_convs and node.op_type == "LeakyRelu":
                node.op_type = "Abs"
        return model

    first = candidates.Candidate(plan, "a wrong plan", "")
    monkeypatch.setattr(candidates, "SOURCES", (lambda _: [first], candidates.SOURCES[-1]))
    monkeypatch.setattr(graphs, "lowered", wrong)
    outcome = build(windowed.model, windowed.feeds, tmp_path / "p", precision="fp16")
    assert graph_of(outcome).why == "Not tuned." and "dropped a wrong plan" in outcome.notes[0]
    outputs = Runner(tmp_path / "p").run(windowed.feeds).outputs
    assert snr_against(windowed.model, windowed.feeds, outputs) > 120


def test_a_plan_that_a_package_keeps_replaces_the_search(windowed, tmp_path, no_search):
    plans = {64: windowed.path / "npu/npu.64.plan.json"}
    outcome = build(
        windowed.model, windowed.feeds, tmp_path / "p", stretches=[Stretch(plans=plans)]
    )
    assert graph_of(outcome).why == "From a stored plan."


def test_a_tiled_package_needs_no_compiler_and_keeps_every_bit(tmp_path, monkeypatch, no_search):
    monkeypatch.setattr("tilepass.support.extras.find_spec", lambda name: None)
    onnx.save(layers.adain(), tmp_path / "m.onnx")
    outputs = []
    for tile in (None, 16):
        outcome = build(tmp_path / "m.onnx", INPUTS, tmp_path / "p", chips="none", tile=tile)
        outputs += Runner(tmp_path / "p").run(INPUTS[0]).outputs.values()
    assert outputs[0].tobytes() == outputs[1].tobytes()
    assert graph_of(outcome).precision == "fp32" and not outcome.chips
    assert "Split" in {n.op_type for n in onnx.load(tmp_path / "p/npu/npu.128.onnx").graph.node}
    assert json.loads((tmp_path / "p/package.json").read_text())["chips"] == {}


def test_the_shipped_schedules_hold_no_calibration():
    plans = [Plan.load(path) for path in schedules.SHIPPED.glob("*.plan.json")]
    assert len(plans) >= 4 and all(plan.structure for plan in plans)
    calibrations = (plan.integers for plan in plans if plan.integers)
    assert not any(one.ranges or one.centres or one.gains for one in calibrations)


def test_the_record_spares_all_but_the_smallest_graph_the_emulator(tmp_path, monkeypatch):
    model, flags = save_model(NORMED, tmp_path / "m.onnx"), {"sizes": [64, 96], "search": False}

    def emulated(**more):
        checks = build(model, normed_feeds(40), tmp_path / "p", **flags, **more).checks
        return [one for one in checks if one.chip and one.scope == "npu"]

    (large,) = (one for one in emulated() if one.frames["npu"] > 64)
    timed, entries = Measurement(name="recorded", source="estimate", ms=7.0), {}
    for size in flags["sizes"]:
        key = record.key_of(load(tmp_path / f"p/npu/npu.{size}.onnx"), DEFAULT_CHIP)
        entries[key] = record.Recorded(*key, timed, [replace(large, snr_db=50.5)])
    monkeypatch.setattr(record, "_entries", lambda: entries)
    *here, taken = emulated()
    assert taken.snr_db == 50.5 and taken.input.endswith("from the record")
    assert here and all(one.frames["npu"] <= 64 and one.snr_db != 50.5 for one in here)
    assert "--fresh" in " ".join(read_package(tmp_path / "p").not_checked)
    for other in ({"fresh": True}, {"min_snr": 51}, {"chips": "sm8850"}):
        assert not any("record" in one.input for one in emulated(**other))
