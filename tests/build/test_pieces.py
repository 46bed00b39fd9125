"""Several pieces: which are taken, in what order, and what becomes of one that fails."""

import numpy as np
import pytest

import tilepass
from tests.helpers import packages
from tilepass.build.build import build
from tilepass.build.choosing import graphs
from tilepass.build.choosing.candidates import Wanted, candidates
from tilepass.build.request import Settings, Stretch
from tilepass.build.sizing import choose_sizes
from tilepass.build.steps import make_step
from tilepass.build.trace import record
from tilepass.chips import DEFAULT_CHIP
from tilepass.model.external import byte_count, embed
from tilepass.model.load import load
from tilepass.partition.piece import Piece
from tilepass.runner import Runner
from tilepass.targets.measurement import Measurement

C = 256
SHAPES = {"small": (C, C, 3), "large": (C, C, 15), "tiny": (C, 1, 1), "linear": (C, C)}
SHAPES |= {"up": (C, C, 8)}
# Three runs of Convs between running sums. The second is too little work for a trip.
CHAIN = """
chain (float[1,256,frames] x) => (float[1,256,frames] y) {
    axis = Constant<value = int64 {1}>()
    a = Conv<pads = [1, 1]>(x, small)
    b = CumSum(a, axis)
    c = Conv<group = 256>(b, tiny)
    d = CumSum(c, axis)
    y = Conv<pads = [7, 7]>(d, large)
}"""
CODEC = """
codec (float[1,frames,256] x) => (float[1,256,samples] y) {
    q = MatMul(x, linear)
    k = Transpose<perm = [0, 2, 1]>(x)
    scores = MatMul(q, k)
    weights = Softmax(scores)
    mixed = MatMul(weights, x)
    out = MatMul(mixed, linear)
    latent = Transpose<perm = [0, 2, 1]>(out)
    y = ConvTranspose<strides = [4], pads = [2, 2]>(latent, up)
}"""


def noise(*shape):
    return {"x": np.random.default_rng(0).standard_normal(shape, np.float32) / 8}


def built(text, feeds, folder):
    model = packages.save_model(text, folder / "m.onnx", **SHAPES)
    return model, build(model, feeds, folder / "p", chips=["none"], sizes=[96])


def test_cut_writes_every_piece_that_pays_and_says_why_the_rest_does_not(cli, tmp_path):
    packages.save_model(CHAIN, tmp_path / "m.onnx", **SHAPES)
    done = tilepass.cut("m.onnx", output="d").summary
    first, host, main = done.pieces
    assert [first.name, host.name, main.name] == ["npu_1", "before_npu", "npu"]
    assert (first.outputs, main.inputs) == (["a"], ["d"]) and done.snr_db == 300
    assert first.work_share == pytest.approx(1 / 6, abs=0.01) and done.work_share > 0.99
    assert "too small a piece" in host.why
    status, out, _ = cli("cut", "m.onnx", "--from", "d", "-o", "d")
    assert status == 0 and "--from leaves it out" in " ".join(out.split())
    assert sorted(path.name for path in (tmp_path / "d").iterdir()) == ["before.onnx", "npu.onnx"]


def test_a_value_that_a_piece_would_only_pass_on_stays_on_the_host(tmp_path):
    """In fp16 it would lose bits, and the guard would take its zeros for a quiet result."""
    passing = """
    passing (float[1,256,frames] x) => (float[1,256,frames] y) {
        axis = Constant<value = int64 {1}>()
        half = Constant<value = float {0.5}>()
        summed = CumSum(x, axis)
        scaled = Mul(summed, half)
        a = Conv<pads = [1, 1]>(scaled, small)
        b = CumSum(a, axis)
        c = Add(b, scaled)
        d = CumSum(c, axis)
        e = Conv<pads = [7, 7]>(d, large)
        y = Mul(e, half)
    }"""
    model = packages.save_model(passing, tmp_path / "m.onnx", **SHAPES)
    first = tilepass.cut(model, output=tmp_path / "d").summary.pieces[1]
    assert (first.name, first.inputs, first.outputs) == ("npu_1", ["scaled"], ["a"])


def test_a_tail_streams_behind_attention_and_each_has_its_own_sizes(tmp_path):
    model, outcome = built(CODEC, noise(1, 40, C), tmp_path)
    head, tail = outcome.steps
    assert (head.name, head.overlap, tail.name) == ("npu_1", None, "npu") and outcome.streams
    assert [[graph.size for graph in step.graphs] for step in (head, tail)] == [[64, 96], [96]]
    for frames in (5, 300):
        feeds = noise(1, frames, C)
        assert packages.snr_against(model, feeds, Runner(tmp_path / "p").run(feeds).outputs) > 80


@pytest.mark.parametrize(("ms", "steps"), [(0.01, ["npu_1", "npu"]), (50.0, ["npu"])])
def test_a_minor_piece_stays_on_the_npu_only_if_it_is_simulated_faster(
    ms, steps, tmp_path, monkeypatch
):
    timed = Measurement(name="a graph", source="estimate", ms=ms)
    monkeypatch.setattr("tilepass.build.choosing.estimates.simulate", lambda *_, **__: timed)
    model, feeds = packages.save_model(CHAIN, tmp_path / "m.onnx", **SHAPES), noise(1, C, 40)
    outcome = build(model, feeds, tmp_path / "p", sizes=[96], search=False, emulate=False)
    assert [step.name for step in outcome.steps if step.on_npu] == steps
    assert ("It is faster here" in outcome.steps[0].why[0]) == (len(steps) == 1)
    assert packages.snr_against(model, feeds, Runner(tmp_path / "p").run(feeds).outputs) > 100


@pytest.mark.parametrize(("folded_ms", "is_folded"), [(0.5, True), (2.0, False)])
def test_a_minor_piece_takes_the_quickest_of_the_usual_plans(
    folded_ms, is_folded, tmp_path, monkeypatch, own_cache
):
    def simulate(model, *_):
        has_rows = any(len(one.dims) == 4 for one in model.proto.graph.initializer)
        return Measurement(name="a plan", source="estimate", ms=folded_ms if has_rows else 1.0)

    monkeypatch.setattr("tilepass.planning.floats.simulate", simulate)
    model = Piece("m", load(packages.save_model(CHAIN, tmp_path / "m.onnx", **SHAPES)).proto)
    trace = record(model, [Stretch()], {"noise": noise(1, C, 40)}, None, {})
    step = make_step(trace.pieces[0], Stretch("npu_1"), trace.values)
    wanted = Wanted(step, step.sizes, Settings(chips=[DEFAULT_CHIP]), 0, "noise")
    (first,) = next(candidates([wanted], print)).values()
    assert step.piece.is_minor and bool(first.plan.fold_convs) == is_folded


def test_a_minor_piece_that_fails_its_check_goes_back_to_the_host(tmp_path, monkeypatch):
    lowered = graphs.lowered

    def broken(step, size, plan):
        model = lowered(step, size, plan)
        kernel = max(model.proto.graph.initializer, key=byte_count)
        if step.name == "npu_1":
            embed(kernel, bytes(byte_count(kernel)))
        return model

    monkeypatch.setattr(graphs, "lowered", broken)
    model, outcome = built(CHAIN, feeds := noise(1, C, 40), tmp_path)
    assert [step.name for step in outcome.steps if step.on_npu] == ["npu"]
    assert "Step npu_1 dropped the untuned graph" in outcome.notes[0]
    assert packages.snr_against(model, feeds, Runner(tmp_path / "p").run(feeds).outputs) > 100


@pytest.mark.parametrize(
    ("seen", "bytes_per_frame", "sizes"),
    [([100], 2**14, [64]), ([100], 2**17, [32]), ([3, 5], 2**10, [8, 64])],
)
def test_a_window_suits_the_memory_and_the_inputs(seen, bytes_per_frame, sizes):
    assert choose_sizes((3, 3), 1, seen, (), bytes_per_frame=bytes_per_frame).sizes == sizes


@pytest.mark.parametrize(("times", "size"), [({16: 1, 32: 2, 64: 9}, 32), ({16: 1, 32: 3}, 16)])
def test_a_window_that_would_outgrow_the_memory_is_chosen_by_time(times, size):
    """A size that is not in ``times`` must not be compiled."""
    sizing = choose_sizes((3, 3), 1, [100], (), bytes_per_frame=2**20, timer=times.__getitem__)
    assert sizing.sizes == [size] and "0.1 at 16" in sizing.why


def test_a_node_that_the_compiler_refuses_stays_on_the_host_by_name(tmp_path):
    refused = """
    refused (float[1,8,frames] x) => (float[1,8,frames] y) {
        a = Conv<pads = [2, 2]>(x, w1)
        b = Erf(a)
        c = Conv<pads = [2, 2]>(b, w1)
        d = Erf(c)
        y = Conv<pads = [2, 2]>(d, w1)
    }"""
    model, feeds = packages.save_model(refused, tmp_path / "m.onnx"), noise(1, 8, 40)
    outcome = build(model, feeds, tmp_path / "p", search=False)
    assert {"Left on the host: the compiler refuses Erf node 'b'."} < set(outcome.notes)
    result = Runner(tmp_path / "p", "emulator").run(feeds)
    assert packages.snr_against(model, feeds, result.outputs) > 50 and not result.float_windows
