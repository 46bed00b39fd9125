import json
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from tests.helpers.packages import (
    SPEAKER,
    manual_runner,
    normed_feeds,
    save_model,
    snr_against,
    windowed_feeds,
)
from tilepass import BadInput, OutsideFailure
from tilepass.build.build import build
from tilepass.build.request import Stretch
from tilepass.build.running import open_runner, run
from tilepass.runner import Runner, TooLong, sessions
from tilepass.runner.executors import in_process
from tilepass.runner.reading import read_package
from tilepass.runner.sessions import on_cpu


def test_windows_give_what_one_run_gives_at_every_length(windowed, copy):
    runner = Runner(copy)
    for frames in (*range(1, 190), 1000):
        feeds = windowed_feeds(frames, seed=frames)
        assert snr_against(windowed.model, feeds, runner.run(feeds).outputs) > 120, frames


def test_the_first_part_comes_before_the_second_window_runs(windowed):
    ran = []

    def watched(model):
        call = in_process(model)
        return (lambda feeds: ran.append(model.graph.size) or call(feeds)) if model.graph else call

    runner, feeds = Runner(windowed.path, executor=watched), windowed_feeds(300)
    parts = runner.stream(feeds)
    first = next(parts)
    assert ran == [64]
    audio = [part.outputs["audio"] for part in (first, *parts)]
    whole = runner.run(feeds)
    assert np.array_equal(np.concatenate(audio, 2), whole.outputs["audio"])
    windows = [call for call in whole.calls if call.on_npu]
    assert len(windows) == len(audio) and sum(call.frames for call in windows) == 300
    assert whole.estimated_npu_ms == pytest.approx(len(windows) * windows[0].estimated_ms)
    assert whole.host_seconds > 0 and whole.npu_seconds > 0


def test_without_windows_the_smallest_size_runs_and_a_longer_input_runs_on_the_host(normed):
    runner = Runner(normed.path)
    for frames, size in ((5, 64), (64, 64), (65, 96), (96, 96)):
        result = runner.run(normed_feeds(frames))
        assert [call.size for call in result.calls if call.on_npu] == [size]
        assert snr_against(normed.model, normed_feeds(frames), result.outputs) > 100
    with pytest.raises(TooLong, match=r"97 frames.*at most 96.*--sizes"):
        runner.run(normed_feeds(97), host_fallback=False)
    result = runner.run(feeds := normed_feeds(500))
    assert [(call.fallback, call.frames) for call in result.calls] == [(True, 500)]
    assert snr_against(normed.model, feeds, result.outputs) > 100
    manifest = json.loads((normed.path / "package.json").read_text())
    outputs = manual_runner()(
        manifest, feeds, lambda name, values: on_cpu(normed.path / name)(values)
    )
    assert snr_against(normed.model, feeds, outputs) > 100


def test_the_emulator_runs_the_binary_itself(windowed, copy):
    shutil.rmtree(copy / "npu")
    feeds = windowed_feeds(150)
    assert 50 < snr_against(windowed.model, feeds, Runner(copy, "emulator").run(feeds).outputs) < 90
    with pytest.raises(BadInput, match="is missing"):
        Runner(copy, "cpu")


def test_a_binary_is_emulated_as_it_is_and_no_window_twice(windowed, jobs):
    feeds = windowed_feeds(151)
    with open_runner(windowed.path, "emulator") as runner:
        windows = len(list(runner.stream(feeds)))
        outputs = runner.run(feeds).outputs
    assert windows > 2 and jobs == ["emulate_each"] * windows
    assert snr_against(windowed.model, feeds, outputs) > 50


def test_the_runner_imports_only_numpy_and_onnxruntime(windowed, tmp_path):
    np.savez(tmp_path / "in.npz", **windowed.feeds)
    program = f"""
import sys, numpy, onnxruntime
before = set(sys.modules)
from tilepass.runner import Runner
Runner({str(windowed.path)!r}).run(numpy.load({str(tmp_path / "in.npz")!r}))
print(*{{name.split(".")[0] for name in set(sys.modules) - before}} - sys.stdlib_module_names)"""
    imported = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert set(imported) - {"numpy", "onnxruntime"} == {"tilepass"}


def test_a_recipe_finds_its_data_and_files(windowed):
    runner = Runner(windowed.path)
    assert runner.package.recipe.data == {"rate": 8000}
    assert runner.file("data/voices/a.bin").read_bytes() == b"voice"


@pytest.mark.parametrize(
    "name", ["sm8550/context.bin", "npu/weights.data", "host/npu.trim.onnx", "data/voices/a.bin"]
)
def test_a_changed_or_missing_file_is_refused(copy, name):
    data = (copy / name).read_bytes()
    (copy / name).write_bytes(data[:-1] + bytes([data[-1] ^ 1]))
    with pytest.raises(BadInput, match=f"{name} is damaged"):
        Runner(copy)
    (copy / name).unlink()
    with pytest.raises(BadInput, match=f"{name} is missing"):
        Runner(copy)


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda m: m.update(version=5, steps=None), "version 5.*Upgrade"),
        (lambda m: m.update(format="other"), "not a tilepass.package"),
        (lambda m: m.pop("steps"), r"\$.steps is missing"),
        (lambda m: m["steps"][0].update(shortest="1"), r"steps\[0\].shortest cannot be"),
        (lambda m: m["steps"][0].update(kind="gpu"), "kind cannot be"),
        (lambda m: m["steps"][0]["overlap"].update(left=64), "overlap that does not fit"),
        (lambda m: m["steps"][0].update(trim="../v.onnx"), "outside the package"),
        (lambda m: m["steps"][0].update(trim="C:\\v.onnx"), "outside the package"),
        (lambda m: m["steps"][0].update(trim="report.html"), "has no checksum"),
    ],
)
def test_a_damaged_manifest_is_refused(copy, edit, message):
    manifest = json.loads((copy / "package.json").read_text())
    edit(manifest)
    (copy / "package.json").write_text(json.dumps(manifest))
    with pytest.raises(BadInput, match=message):
        Runner(copy)


def test_a_link_out_of_the_package_is_refused(copy, tmp_path):
    (copy / "host").rename(tmp_path / "host")
    (copy / "host").symlink_to(tmp_path / "host")
    with pytest.raises(BadInput, match="leads outside"):
        Runner(copy)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"mel": None}, "no array for 'mel'"),
        ({"mels": np.ones(1)}, "no input 'mels'"),
        ({"mel": np.ones((1, 8, 40))}, "is float64"),
        ({"mel": np.ones((1, 40, 8), "f4")}, r"takes \[1, 8, any\]"),
        ({"mel": np.ones((1, 8, 41), "f4")}, "41 frames need 164"),
        (windowed_feeds(0), "at least 1"),
    ],
)
def test_wrong_inputs_are_refused(windowed, change, message):
    feeds = {name: a for name, a in (windowed.feeds | change).items() if a is not None}
    with pytest.raises(BadInput, match=message):
        Runner(windowed.path).run(feeds)


def test_nothing_falls_back(windowed, monkeypatch):
    with pytest.raises(BadInput, match="no binary for sm8750, only for sm8550"):
        Runner(windowed.path, "emulator", "sm8750")
    with pytest.raises(OutsideFailure, match="has no Hexagon NPU"):
        Runner(windowed.path, "npu")
    arm = SimpleNamespace(machine=lambda: "aarch64", system=lambda: "Linux")
    monkeypatch.setattr(sessions, "platform", arm)
    with pytest.raises(OutsideFailure, match="finds no Hexagon NPU"):
        Runner(windowed.path, "npu").run(windowed.feeds)
    with pytest.raises(OutsideFailure, match="only on Linux on x86-64"):
        Runner(windowed.path, "emulator")


def test_the_command_writes_what_the_class_gives(windowed, cli):
    np.savez("in.npz", **windowed.feeds)
    status, out, _ = cli("run", windowed.path, "--inputs", "in.npz", "-o", "out.npz", "--json")
    assert status == 0 and json.loads(out)["shapes"] == {"audio": [1, 1, 323]}
    assert snr_against(windowed.model, windowed.feeds, dict(np.load("out.npz"))) > 120
    for output in ("in.npz", windowed.path / "package.json", "out.wav", "out.npy", "-"):
        assert cli("run", windowed.path, "--inputs", "in.npz", "-o", output)[0] == 2
    assert not any(Path(name).exists() for name in ("out.wav", "out.npy", "-"))


def test_a_seed_repeats_the_noise_of_a_package_without_a_chip(tmp_path):
    model, feeds = save_model(SPEAKER, tmp_path / "m.onnx"), normed_feeds(40)
    build(model, feeds, tmp_path / "p", chips=["none"])
    first, again, other = (run(tmp_path / "p", feeds, seed=n).outputs["audio"] for n in (1, 1, 2))
    assert np.array_equal(first, again) and not np.allclose(first, other)
    with pytest.raises(BadInput, match="--chip none, so it runs only on the CPU"):
        Runner(tmp_path / "p", "emulator")


def test_the_runner_in_the_manual_works(windowed):
    page = (Path(__file__).parents[2] / "docs/packages.md").read_text("utf-8")
    package, feeds = json.loads((windowed.path / "package.json").read_text()), windowed_feeds(150)
    outputs = manual_runner()(
        package, feeds, lambda path, values: on_cpu(windowed.path / path)(values)
    )
    assert snr_against(windowed.model, feeds, outputs) > 120
    for key in (*package, *package["steps"][0], *package["steps"][0]["graphs"][0]):
        assert f"`{key}`" in page


def test_version_1_opens_whole(tmp_path):
    sample = Path(__file__).parents[1] / "support/stored/tilepass.package.1.json"
    shutil.copy(sample, tmp_path / "package.json")
    stored = json.loads(sample.read_text("utf-8"))
    assert known_to(stored, json.loads(read_package(tmp_path).to_json())) == stored


def known_to(old, new):
    """``new`` without the keys that ``old`` lacks."""
    if isinstance(old, dict):
        return {key: known_to(value, new[key]) for key, value in old.items()}
    if isinstance(old, list):
        return [known_to(*pair) for pair in zip(old, new, strict=True)]
    return new


ATTENDING = """
attending (float[1,8,frames] mel, float[1,frames,frames] hidden) => (float[1,8,frames] audio) {
    keys = Conv<pads = [2, 2]>(mel, w1)
    queries = Transpose<perm = [0, 2, 1]>(keys)
    scores = MatMul(queries, keys)
    masked = Add(scores, hidden)
    weights = Softmax<axis = -1>(masked)
    mixed = MatMul(weights, queries)
    back = Transpose<perm = [0, 2, 1]>(mixed)
    audio = Conv<pads = [2, 2]>(back, w1)
}"""


def test_a_mask_over_two_times_is_padded_and_passes_the_guard(tmp_path):
    def causal(frames):
        hidden = np.triu(np.full((1, frames, frames), -np.inf, np.float32), 1)
        return normed_feeds(frames, seed=frames) | {"hidden": hidden}

    model = save_model(ATTENDING, tmp_path / "m.onnx")
    stretch = Stretch(start=("mel", "hidden"), end=("audio",), sizes=[64])
    given = causal(40)
    given["hidden"] = np.nan_to_num(given["hidden"])  # A build takes only finite inputs.
    build(model, given, tmp_path / "p", stretches=[stretch], search=False, emulate=False)
    runner = Runner(tmp_path / "p", "emulator")
    for frames in (9, 64, 70):
        result = runner.run(causal(frames))
        assert result.float_windows == (frames > 64)
        assert snr_against(model, causal(frames), result.outputs) > 45
