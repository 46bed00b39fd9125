"""A pipeline, built from the script that runs it."""

import json
import sys
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import onnx
import psutil
import pytest

from tests.helpers import packages
from tilepass.build.build import build
from tilepass.build.running import run
from tilepass.build.script.recording import Recording, Seen
from tilepass.build.script.replay import Replay
from tilepass.build.script.watching import Call, watch
from tilepass.checks.points import Point
from tilepass.model.graph import Graph
from tilepass.model.load import load
from tilepass.partition.cutting.cost import reading_ms

STEP = """step (float[1,8,T] x) => (float[1,8,T] y) {
    a = Conv<pads = [2, 2]>(x, w1)
    y = Tanh(a)
}"""
SPEAK = """
import sys, numpy as np, onnxruntime as ort
step, spare = map(ort.InferenceSession, ("m/step.onnx", "m/more/spare.onnx"))
ort.InferenceSession(open("m/step.onnx", "rb").read())
x = np.random.default_rng().standard_normal((1, 8, 24), "float32")
for _ in range(4):
    x = np.sin(float(sys.argv[1]) * step.run(None, {"x": x})[0]) + x / 2
"""


@pytest.fixture
def script(cli, monkeypatch):
    """Models so small never pay."""
    monkeypatch.setattr("tilepass.build.script.build._LEAST_GAIN", 0)
    monkeypatch.setattr("tilepass.build.script.build.build", partial(build, search=False))
    Path("m/more").mkdir(parents=True)
    model = onnx.load(packages.save_model(STEP, Path("m/step.onnx")))
    beside = {"save_as_external_data": True, "location": "w.bin", "size_threshold": 0}
    onnx.save(model, "m/more/spare.onnx", **beside)
    Path("speak.py").write_text(SPEAK)
    return lambda *words, to="out": cli("build", "--json", "-o", to, "--", sys.executable, *words)


def test_a_scripts_models_become_one_folder(script):
    status, out, err = script("speak.py", 0.5)
    assert status == 0 and "three times or more" in err.splitlines()[0]
    result = json.loads(out)
    step, spare, unnamed = result["models"]
    assert result["repeats"] and step["calls"] == 4 and 45 < step["snr_db"] < 90
    assert [one["longest"] for one in step["build"]["steps"] if one["on_npu"]] == [64]
    assert "never calls" in spare["why"] and "from memory" in unnamed["why"]
    assert result["files"] == ["more/spare.onnx", "more/w.bin", "step.onnx"]
    assert Path("out/more/w.bin").read_bytes() == Path("m/more/w.bin").read_bytes()
    feeds = {"x": packages.normed_feeds(50)["mel"]}
    outputs = run("out/step.onnx", feeds, on="emulator").outputs
    assert 45 < packages.snr_against(Path("m/step.onnx"), feeds, outputs) < 90
    assert str(Path.cwd()) not in Path("out/tilepass.json").read_text()
    assert "status 5" in script("-c", "exit(5)")[2] and Path("out/step.onnx").exists()
    Path("out/mine.txt").touch()
    assert "mine.txt" in script("speak.py", 0.5)[2]


@pytest.mark.parametrize("reading_ms, status", [(0, 1), (1000, 0)])
def test_a_drop_in_that_loses_to_this_cpu_is_kept_only_if_it_beats_reading_the_weights(
    script, cli, monkeypatch, reading_ms, status
):
    monkeypatch.setattr("tilepass.build.script.build._LEAST_GAIN", 1)
    monkeypatch.setattr("tilepass.build.script.build.reading_ms", lambda graph: reading_ms)
    got, out, err = cli("build", "-o", "out", "--", sys.executable, "speak.py", 0.5)
    assert got == status
    assert "It does not pay" in err if status else "▼" in out and "to read its weights" in out


def test_reading_the_weights_leaves_out_a_table_that_is_only_looked_up():
    model = onnx.parser.parse_model("""<ir_version: 9, opset_import: ["": 17]>
        g (int64[1] token) => (float[1,1000] y) { x = Gather(table, token) y = MatMul(x, w) }""")
    for name, shape in {"table": (900, 250), "w": (250, 1000)}.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(np.ones(shape, "f"), name))
    assert reading_ms(Graph(load(model))) == pytest.approx(0.1)  # 1 MB at 10 GB/s.


def test_a_loop_that_magnifies_errors_gets_no_drop_in(script):
    status, _, err = script("speak.py", 60)
    assert status == 1 and "With it, the script fails in step.onnx: at call" in err
    assert not Path("out").exists()


def test_a_drop_in_that_fails_on_another_call_is_not_built_again(script, monkeypatch):
    def failing(*_):
        return SimpleNamespace(fault=(str(Path("m/step.onnx").resolve()), "it is noisy"), alone={})

    monkeypatch.setattr("tilepass.build.script.build._replayed", failing)
    status, _, err = script("speak.py", 0.5)
    assert status == 1 and "No more accurate plan serves" in err
    assert err.count("Dropping the drop-in") == 1


@pytest.mark.parametrize(
    "words, said",
    [
        (["-c", "print('no voice'); exit(3)"], "status 3"),
        (["-c", "pass"], "opened no model"),
        (["-I", "speak.py", "1"], "opened no model"),
    ],
)
def test_a_command_that_is_of_no_use_is_refused(script, words, said):
    status, _, err = script(*words)
    assert status == 2 and said in err and not Path("out").exists()


def test_a_command_that_never_ends_is_stopped(cli):
    code = "import os, time; print(os.getpid(), file=open('pid', 'w'), flush=True); time.sleep(99)"
    status, _, err = cli("build", "-o", "out", "--timeout", 2, "--", sys.executable, "-c", code)
    assert status == 2 and "did not end in 2 s" in err
    assert not psutil.pid_exists(int(Path("pid").read_text()))


def test_only_what_follows_the_dashes_is_run(cli):
    Path("touch.py").write_text("open('ran', 'w')")
    for words in (
        [sys.executable, "touch.py"],
        ["m.onnx", "--", sys.executable, "touch.py"],
        ["--inputs", "x.npz", "--", sys.executable, "touch.py"],
        ["--", f"{sys.executable} touch.py"],
    ):
        assert cli("build", "-o", "out", *words)[0] == 2 and not Path("ran").exists()


def test_the_users_own_sitecustomize_still_runs(tmp_path, monkeypatch):
    (tmp_path / "sitecustomize.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    watch([sys.executable, "-c", "pass"], dict, 60)
    assert (tmp_path / "ran").exists()


def test_the_samples_are_few_and_even_and_hold_the_longest_and_every_step_of_a_loop():
    seen = Seen(calls=800, even={0: {}})
    for n in range(800):
        seen.sample(n, {"x": np.zeros(9 if n == 123 else 2)})
    numbers = list(seen.samples)
    assert len(numbers) <= 13 and 123 in numbers and np.diff([*numbers, 800]).max() < 100
    assert len({n % 8 for n in numbers}) == 8


def replayed(tmp_path, levels, errors, repeats=True):
    """The script's results drift by ``errors``, though the drop-in is exact on what it is given."""
    recording, wave = Recording(tmp_path), np.sin(np.arange(99.0))
    for level in levels:
        recording.first(Call("m", {}, {"y": level * wave}))
        recording.second(Call("m", {}, {"y": level * wave + (not repeats)}))
    exact = SimpleNamespace(run=lambda feeds: SimpleNamespace(outputs=feeds, float_windows=0))
    replay = Replay(recording, {"m": exact}, {"m": 35}, {})
    for level, error in zip(levels, errors, strict=False):
        replay.answer(Call("m", values := {"y": (level + error) * wave}, values))
    replay.finish()
    return replay


def test_a_pause_may_be_noisy_but_no_other_call_and_none_may_be_missing(tmp_path):
    assert not replayed(tmp_path, [1, 0.001, 1], [0.001] * 3).fault
    assert "call 3" in replayed(tmp_path, [1] * 99, [0, 0, 0.03] + [0] * 96).fault[1]
    assert "called 2 times" in replayed(tmp_path, [1, 1, 1], [0, 0]).fault[1]


def test_a_script_that_varies_is_judged_call_by_call(tmp_path):
    replay = replayed(tmp_path, [1, 1, 1], [0.5, 0.5], repeats=False)
    assert not replay.fault and replay.singly == 2


def test_a_script_goes_on_from_the_originals_logits_unless_a_clear_winner_loses(tmp_path):
    recording, logits = Recording(tmp_path), {"logits": np.array([50, 49.9, 49])}
    for note in (recording.first, recording.second) * 2:
        note(Call("m", {}, logits))
    noisy = SimpleNamespace(run=lambda feeds: SimpleNamespace(outputs=feeds, float_windows=0))
    replay = Replay(recording, {"m": noisy}, {"m": 20}, {"m": [Point("choice", ("logits",))]})
    answer = replay.answer(Call("m", {"logits": np.array([49.9, 50, 49])}, logits))
    assert answer["logits"].argmax() == 0 and not replay.fault
    replay.answer(Call("m", {"logits": np.array([49.5, 49.5, 49.6])}, logits))
    assert replay.fault == ("m", "at call 2, 1 of 1 choices differ, 0 of them at a near tie")
