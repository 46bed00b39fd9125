"""One file in the original's place, opened as an app opens it."""

import json
import re
import shutil
import subprocess
import sys
from itertools import product
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest

import tilepass
from tests.helpers import packages
from tests.helpers.packages import normed_feeds, save_model, snr_against, windowed_feeds
from tilepass import BadInput, CheckFailed
from tilepass.build.build import build
from tilepass.build.defaults import options_of
from tilepass.build.drop_in.calls import NpuCalls
from tilepass.build.drop_in.idle import window_counter
from tilepass.build.drop_in.manifest import binary_of, open_drop_in
from tilepass.build.request import Extras, Stretch
from tilepass.build.running import open_runner, run
from tilepass.chips import DEFAULT_CHIP
from tilepass.model.load import load
from tilepass.model.walk import all_graphs
from tilepass.reports.loading import loading_blocks
from tilepass.runner.reading import read_package
from tilepass.runner.sessions import on_hexagon
from tilepass.targets.htp.binaries import SPILL_BYTES, compile_context, provider_options

QUICK = {"search": False, "emulate": False}


def as_an_app(path):
    return on_hexagon(path, provider_options(DEFAULT_CHIP), real=False, with_host=True)


def test_it_has_the_originals_ports_and_metadata_and_the_licence(drop_in):
    ours, original = onnx.load(drop_in.path), onnx.load(drop_in.model)
    assert (ours.graph.input, ours.graph.output) == (original.graph.input, original.graph.output)
    entries = {entry.key: entry.value for entry in ours.metadata_props}
    assert entries["sample_rate"] == "8000"
    assert entries["tilepass.licence/MODEL_CARD"] == "Licence: CC0 ©"
    manifest = json.loads(entries["tilepass.drop-in"])
    assert (manifest["version"], manifest["chip"]) == (1, "sm8550")
    assert manifest["target"]["options"]["soc_model"] == "43" and manifest["versions"]["qairt"]
    assert Path(f"{drop_in.path}.json").read_bytes() == b"{}"
    assert open_runner(drop_in.path).file("data/voices/a.bin").name == "a.bin"


def test_what_fits_runs_on_the_npu_and_all_else_in_fp32(drop_in):
    session = as_an_app(drop_in.path)
    assert session.ops_of("QNNExecutionProvider") == {"EPContext"}
    for frames in (1, 33, 64):
        feeds = windowed_feeds(frames, seed=frames)
        assert 45 < snr_against(drop_in.model, feeds, session(feeds)) < 90
    loud = windowed_feeds(40) | {"mel": windowed_feeds(40)["mel"] * 1e6}
    for feeds in (windowed_feeds(65), windowed_feeds(192), loud):
        assert snr_against(drop_in.model, feeds, session(feeds)) > 110


def test_the_provider_binds_a_graphs_ports_by_name(drop_in, tmp_path):
    model, manifest = open_drop_in(drop_in.path)
    manifest.graphs[0].nodes_in(model.proto)[0].input.reverse()
    onnx.save(model.proto, tmp_path / "reversed.onnx")
    outputs = as_an_app(tmp_path / "reversed.onnx")(feeds := windowed_feeds(40))
    assert 45 < snr_against(drop_in.model, feeds, outputs) < 90


def test_the_printed_lines_load_it_twice_without_a_warning(drop_in, tmp_path):
    np.savez(tmp_path / "in.npz", **windowed_feeds(40))
    lines = list(loading_blocks(str(drop_in.path), drop_in.outcome.drop_in_options))[1].text
    assert lines in tilepass.report(drop_in.outcome)
    program = (
        f"{lines}\n{lines}\nimport numpy\n"
        "print(session.run(None, dict(numpy.load('in.npz')), burst)[0].shape)"
    )
    command = [sys.executable, "-c", program]
    said = subprocess.check_output(command, cwd=tmp_path, text=True, stderr=subprocess.STDOUT)
    assert "(1, 1, 323)" in said and "misbind" not in said


def test_without_the_provider_it_fails_at_once_as_the_manual_says(drop_in):
    page = (Path(__file__).parents[2] / "docs/apps.md").read_text("utf-8")
    message = re.search("EPContext node generated .*? to the session", page)[0]
    with pytest.raises(Exception, match=message):
        onnxruntime.InferenceSession(drop_in.path, providers=["CPUExecutionProvider"])


@pytest.mark.parametrize(("on", "least", "most"), [("cpu", 110, 301), ("emulator", 45, 90)])
def test_run_takes_it_and_says_what_fell_back(drop_in, on, least, most):
    ran = run(drop_in.path, feeds := windowed_feeds(50), on=on)
    assert least < snr_against(drop_in.model, feeds, ran.outputs) < most
    assert not ran.summary.float_windows and ran.summary.estimated_npu_ms > 0
    ran = run(drop_in.path, feeds := windowed_feeds(192), on=on)
    assert snr_against(drop_in.model, feeds, ran.outputs) > 110
    assert [(c.step, c.frames) for c in ran.summary.calls if c.fallback] == [("npu", 192)]


def test_the_verbs_know_it(drop_in, cli):
    assert "fp16" in cli("report", drop_in.path)[1]
    assert "fp16" in cli("inspect", drop_in.path)[1]
    status, _, err = cli("estimate", drop_in.path)
    assert status == 2 and "is a drop-in" in err
    np.savez("in.npz", **windowed_feeds(40))
    status, _, err = cli(
        "run", drop_in.path, "--inputs", "in.npz", "-o", "o.npz", "--chip", "sm8750"
    )
    assert status == 2 and "no binary for sm8750" in err


def test_a_changed_binary_is_refused(drop_in, tmp_path):
    model, manifest = open_drop_in(drop_in.path)
    binary = binary_of(manifest.graphs[0].nodes_in(model.proto)[0])
    binary.s = binary.s[:-1] + bytes([binary.s[-1] ^ 1])
    onnx.save(model.proto, tmp_path / "bad.onnx")
    with pytest.raises(BadInput, match="damaged"):
        open_runner(tmp_path / "bad.onnx")


def test_it_replaces_only_an_earlier_drop_in(drop_in, tmp_path):
    def again(name, **settings):
        build(drop_in.model, windowed_feeds(40), tmp_path / name, **drop_in.settings | settings)

    shutil.copy(drop_in.model, tmp_path / "mine.onnx")
    (tmp_path / "other.onnx.json").write_text("my settings")
    for name in ("mine.onnx", "other.onnx"):
        with pytest.raises(BadInput, match="in the way"):
            again(name)
    with pytest.raises(BadInput, match=r"in the way|is the input"):
        build(drop_in.model, windowed_feeds(40), drop_in.model)
    for chips in (["none"], ["sm8550", "sm8750"]):
        with pytest.raises(BadInput, match="one chip"):
            again("new.onnx", chips=chips)
    shutil.copy(drop_in.path, tmp_path / "earlier.onnx")
    again("earlier.onnx")
    names = {"mine.onnx", "other.onnx.json", "earlier.onnx", "earlier.onnx.json"}
    assert {path.name for path in tmp_path.iterdir()} == names


def test_a_file_that_is_joined_wrongly_is_not_written(drop_in, tmp_path, monkeypatch):
    right = NpuCalls._bounds
    monkeypatch.setattr(NpuCalls, "_bounds", lambda calls, _, *rest: right(calls, 1, *rest))
    with pytest.raises(CheckFailed, match="As a drop-in"):
        build(drop_in.model, windowed_feeds(40), tmp_path / "bad.onnx", **drop_in.settings)
    (report,) = tmp_path.iterdir()
    assert report.name == "bad.onnx.failed.html"
    assert "As a drop-in" in report.read_text()


def test_two_graphs_round_a_host_step_with_noise(tmp_path):
    model = save_model(packages.SPEAKER, tmp_path / "m.onnx")
    steps = [Stretch("first", ["noisy"], ["a"]), Stretch("second", ["phase"], ["b"])]
    outcome = build(
        model, normed_feeds(40), tmp_path / "d.onnx", stretches=steps, search=False, sizes=[96]
    )
    assert [[graph.size for graph in step.graphs] for step in outcome.steps if step.on_npu] == [
        [96]
    ] * 2
    (check,) = (c for c in outcome.checks if c.chip and c.scope == "model")
    assert 40 < check.snr_db < 90 and not check.float_windows
    one, same, other = (
        run(tmp_path / "d.onnx", normed_feeds(40), on="emulator", seed=seed).outputs["audio"]
        for seed in (1, 1, 2)
    )
    assert np.array_equal(one, same) and not np.array_equal(one, other)


def test_another_batch_or_shape_runs_on_the_cpu(tmp_path):
    model = save_model(packages.NORMED.replace("[1,", "[batch,"), tmp_path / "m.onnx")
    two = {"mel": np.concatenate([normed_feeds(40, seed)["mel"] for seed in (1, 2)])}
    for name, shapes in (("open.onnx", None), ("pinned.onnx", {"mel": [1, 8, 40]})):
        build(
            model,
            normed_feeds(40),
            tmp_path / name,
            shapes=shapes,
            sizes=[] if shapes else [96],
            **QUICK,
        )
        session = as_an_app(tmp_path / name)
        assert 45 < snr_against(model, normed_feeds(40), session(normed_feeds(40))) < 90
        for feeds in (two, normed_feeds(300)):
            assert snr_against(model, feeds, session(feeds)) > 110


# The batch is read from a tensor that stays on the host, and a GroupNorm must not pool its rows.
_GROUPS = """
g (int64[batch,2,time] codes, float[1] gain) => (float[batch,8,time] y)
<float[1] gain = {2}, int64 zero = {0}, int64[2] groups = {8, -1}> {
  b = Shape<end = 1>(codes)  first = Gather<axis = 1>(codes, zero)  e = Gather(table, first)
  x = Transpose<perm = [0, 2, 1]>(e)  h = Conv<pads = [2, 2]>(x, w1)
  to = Concat<axis = 0>(b, groups)  g = Reshape(h, to)  n = InstanceNormalization(g, scale, bias)
  back = Shape(h)  k = Reshape(n, back)  o = Conv<pads = [2, 2]>(k, w1)  y = Mul(o, gain)
}"""


@pytest.mark.parametrize(("name", "built_for"), [("d.onnx", 1), ("package", 2)])
def test_any_batch_and_an_input_with_a_default_give_the_originals_result(name, built_for, tmp_path):
    def codes(batch):
        return {"codes": np.random.default_rng(batch).integers(0, 40, (batch, 2, 40))}

    model, path = save_model(_GROUPS, tmp_path / "m.onnx", table=(40, 8)), tmp_path / name
    build(model, [codes(built_for), codes(3)], path, sizes=[64], **QUICK)
    with open_runner(path, "emulator") as runner:
        for batch, gain in product((1, 2, 3), ({}, {"gain": np.array([1.5], "f4")})):
            feeds = codes(batch) | gain
            snr = snr_against(model, feeds, runner.run(feeds).outputs)
            assert 45 < snr < 90 if batch == built_for else snr > 110
            assert path.is_dir() or snr_against(model, feeds, as_an_app(path)(feeds)) > 45
    if path.is_file():
        weights = [t.raw_data for g in all_graphs(onnx.load(path)) for t in g.initializer]
        assert len(large := [one for one in weights if len(one) > 1024]) == len(set(large)) == 2


def test_a_voice_declares_its_batch_and_holds_no_second_copy(tmp_path):
    model = save_model(packages.NORMED.replace("[1,", "[batch,"), tmp_path / "m.onnx")
    settings = {"extras": Extras("piper", {"sample_rate": 8000}, {}), "sizes": [96], **QUICK}
    build(model, normed_feeds(40), tmp_path / "p", **settings)
    package = read_package(tmp_path / "p")
    assert package.pinned is None and package.inputs["mel"].shape == [1, 8, None]


def test_weights_that_an_export_lists_as_inputs_are_no_options(drop_in):
    proto = onnx.load(drop_in.model)
    for one in proto.graph.initializer:
        proto.graph.input.append(
            onnx.helper.make_tensor_value_info(one.name, one.data_type, one.dims)
        )
    assert options_of(load(proto), {"mel"}) == [] and options_of(load(proto), {"w3"}) == ["w3"]


def test_a_graph_that_outgrows_vtcm_tells_its_spill_buffer(tmp_path):
    text = "g (float[1,64,300,300] x) => (float[1,64,300,300] y) {m = ReduceMean(x) y = Mul(x, m)}"
    large = load(save_model(text, tmp_path / "m.onnx"))
    (proto,) = compile_context({"m.onnx": large}, DEFAULT_CHIP, "m.bin").models.values()
    assert int({one.key: one.value for one in proto.metadata_props}[SPILL_BYTES]) > 1e6


def test_a_vocoder_is_sized_for_a_long_sentence(drop_in, tmp_path):
    outcome = build(drop_in.model, windowed_feeds(40), tmp_path / "d.onnx", **QUICK)
    assert [graph.size for graph in outcome.steps[0].graphs] == [1024]


def test_a_size_that_would_outgrow_the_npus_memory_runs_in_windows(drop_in, tmp_path, monkeypatch):
    monkeypatch.setattr("tilepass.build.drop_in.sizing.MOST_TENSOR_BYTES", 2**15)
    path = tmp_path / "d.onnx"
    outcome = build(drop_in.model, windowed_feeds(40), path, sizes=[200], **QUICK)
    assert "Past 200 along axis 2" in tilepass.report(outcome)
    (graph,), session = open_drop_in(path)[1].graphs, as_an_app(path)
    assert (graph.size, graph.window, graph.windows) == (200, 64, 4)
    for frames in (3, 64, 65, 130, 200):
        feeds = windowed_feeds(frames, seed=frames)
        assert 45 < snr_against(drop_in.model, feeds, session(feeds)) < 90
    with open_runner(path, "emulator") as runner:
        for frames, running in ((3, 2), (64, 2), (130, 3), (200, 4), (201, 2)):
            feeds = windowed_feeds(frames, seed=frames)
            assert window_counter(runner.model, graph)(feeds) == running
            emulated, whole = runner.run(feeds).outputs, session(feeds)
            assert all(np.array_equal(emulated[name], whole[name]) for name in emulated)
    loud_at_the_end = windowed_feeds(200)
    loud_at_the_end["mel"][..., -1] *= 1e6
    for feeds in (windowed_feeds(201), loud_at_the_end):
        assert snr_against(drop_in.model, feeds, session(feeds)) > 110


def test_a_model_of_fixed_shapes_opens_with_the_provider(tmp_path):
    model = save_model(packages.NORMED.replace("frames", "40"), tmp_path / "fixed.onnx")
    build(model, feeds := normed_feeds(40), tmp_path / "fast.onnx", **QUICK)
    ran = run(tmp_path / "fast.onnx", feeds, on="emulator")
    assert 45 < snr_against(model, feeds, ran.outputs) < 90
