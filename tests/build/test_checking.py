"""What a package's checks catch. Each test puts a fault where only one of them can see it."""

import logging
import shutil
from collections import Counter

import numpy as np
import pytest

from tests.helpers import packages
from tests.helpers.packages import normed_feeds
from tilepass import BadInput, CheckFailed
from tilepass.build import loop
from tilepass.build.build import build
from tilepass.build.checking import checking
from tilepass.build.request import Stretch
from tilepass.checks.samples import Samples
from tilepass.model.graph import Graph
from tilepass.model.load import load
from tilepass.passes.binding import made_for
from tilepass.passes.plan import Integers, Plan
from tilepass.planning.integers.calibration import calibrate
from tilepass.runner import Runner
from tilepass.runner.package import SPARE_OUTPUT
from tilepass.runner.reading import read_package

# The host halves the result past ``limit`` frames.
THRESHOLD = """
threshold (float[1,8,frames] mel) => (float[1,8,frames] audio) {
    a = Conv<pads = [2, 2]>(mel, w1)
    frames = Shape<start = 2>(a)
    limit = Constant<value = int64[1] {%d}>()
    long = Greater(frames, limit)
    half = Constant<value = float[1] {0.5}>()
    one = Constant<value = float[1] {1.0}>()
    gain = Where(long, half, one)
    axis = Constant<value = int64 {2}>()
    total = CumSum(a, axis)
    audio = Mul(total, gain)
}"""
# It runs up to 500 frames only.
POSITIONS = """
positions (float[1,8,frames] mel) => (float[1,8,frames] audio) {
    axis = Constant<value = int64[1] {2}>()
    start = Constant<value = int64[1] {0}>()
    frames = Shape<start = 2>(mel)
    rows = Slice(table, start, frames, axis)
    placed = Add(mel, rows)
    audio = Conv<pads = [2, 2]>(placed, w1)
}"""


def build_for_cpu(model, inputs, folder, **settings):
    return build(model, inputs, folder / "package", chips=["none"], **settings)


def test_a_fault_on_the_host_past_some_length_is_caught(tmp_path):
    model = packages.save_model(THRESHOLD % 1000, tmp_path / "m.onnx")
    frozen = packages.save_model(THRESHOLD % 10**9, tmp_path / "frozen.onnx")
    with pytest.raises(CheckFailed, match=r"times over, the package keeps .* on the CPU"):
        build_for_cpu(model, normed_feeds(40), tmp_path, edit=lambda _: load(frozen))


def test_the_long_input_is_no_longer_than_the_original_takes(tmp_path):
    model = packages.save_model(POSITIONS, tmp_path / "m.onnx", table=(1, 8, 500))
    checks = build_for_cpu(model, normed_feeds(40), tmp_path).checks
    assert 250 < max(max(one.frames.values()) for one in checks if one.scope == "model") <= 500


def test_a_step_is_compared_with_the_nodes_of_the_original(tmp_path, monkeypatch, own_cache):
    """The step is made from a wrong piece, and fails before the whole model runs."""
    model, record = packages.save_model(packages.WINDOWED, tmp_path / "m.onnx"), loop.record

    def wrongly_simplified(*arguments):
        trace = record(*arguments)
        for node in (node for piece in trace.pieces for node in piece.proto.graph.node):
            node.op_type = node.op_type.replace("LeakyRelu", "Relu")
        return trace

    monkeypatch.setattr(loop, "record", wrongly_simplified)
    with pytest.raises(CheckFailed, match=r"cut to \d+, step 'npu' keeps .* on the CPU"):
        build_for_cpu(model, packages.windowed_feeds(40), tmp_path)


def test_turning_fusions_off_repeats_one_check(tmp_path, monkeypatch, own_cache, caplog):
    monkeypatch.setattr(checking, "MIN_SNR_DB", 301)  # No run keeps this.
    model = packages.save_model(THRESHOLD % 1000, tmp_path / "m.onnx")
    with caplog.at_level(logging.INFO):
        build_for_cpu(model, [normed_feeds(n) for n in (30, 40, 50)], tmp_path)
    runs = Counter(line for line in caplog.messages if line.endswith("on the CPU"))
    assert [line for line in runs if runs[line] > 1] == ["Checking input 1 on the CPU"]
    assert not read_package(tmp_path / "package").steps[-1].optimize


def test_an_input_that_is_not_finite_is_refused_by_name(tmp_path):
    model, feeds = packages.save_model(packages.NORMED, tmp_path / "m.onnx"), normed_feeds(40)
    feeds["mel"][0, 3, 7] = np.inf
    np.savez(tmp_path / "take.npz", **feeds)
    with pytest.raises(BadInput, match=r"take\.npz has NaN or infinity in 'mel'"):
        build_for_cpu(model, [normed_feeds(30), tmp_path / "take.npz"], tmp_path)
    assert not (tmp_path / "package").exists()


def test_integers_pass_a_louder_input_only_thanks_to_the_guard(tmp_path, monkeypatch, own_cache):
    model = packages.save_model(packages.WINDOWED, tmp_path / "m.onnx")
    inputs = [packages.windowed_feeds(70, seed) for seed in range(5)]

    def plan(bucket):
        graph, schedule = Graph(bucket), Plan(repair=True, fold_convs=8, integers=Integers())
        return calibrate(graph, made_for(schedule, graph), Samples.fitted(inputs, bucket))

    settings = {"stretches": [Stretch(sizes=[64], plans={64: plan})], "precision": "int16"}
    checks = build(model, inputs, tmp_path / "p", **settings).checks
    in_float = [check for check in checks if check.float_windows]
    assert [check.input.endswith("times 8") for check in in_float] == [True]

    shutil.rmtree(own_cache / "stages/examine")
    monkeypatch.setattr(Runner, "_guard", lambda *_: lambda _: {SPARE_OUTPUT: np.zeros(())})
    with pytest.raises(CheckFailed, match=r"times 8, step 'npu' keeps .* in the emulator"):
        build(model, inputs, tmp_path / "p", **settings)
