"""A window that the NPU cannot hold runs in float, and an ordinary one does not."""

import json
import shutil
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest

from tests.helpers.packages import manual_runner, save_model, snr_against
from tilepass import BadInput
from tilepass.build.build import build
from tilepass.build.request import Stretch
from tilepass.checks.samples import Samples
from tilepass.model.graph import Graph
from tilepass.passes.binding import made_for
from tilepass.passes.plan import Integers, Plan
from tilepass.planning.integers.calibration import calibrate
from tilepass.runner import Runner, sessions

# It has no bias, so a quiet input gives a quiet output. A voice scales its channels.
VOICED = """
voiced (float[1,8,frames] mel, float[1,8,1] voice) => (float[1,8,frames] audio) {
    a = Conv<pads = [2, 2]>(mel, w1)
    gain = Conv(voice, w4)
    b = Mul(a, gain)
    c = LeakyRelu(b)
    audio = Conv<pads = [2, 2]>(c, w1)
}"""
# The norm hides the level of its input from the output.
NORMED = """
normed (float[1,8,frames] mel, float[1,8,1] voice) => (float[1,8,frames] audio) {
    a = Conv<pads = [2, 2]>(mel, w1)
    b = InstanceNormalization(a, scale, bias)
    c = Mul(b, voice)
    audio = Conv<pads = [2, 2]>(c, w1)
}"""
# A square that can overflow, and a root and a division that can fail, all behind a Tanh.
FRAGILE = """
fragile (float[1,8,frames] mel, float[1,8,1] voice) => (float[1,8,frames] audio) {
    a = Conv<pads = [2, 2]>(mel, w1)
    square = Mul(a, a)
    b = Conv<pads = [2, 2]>(square, w1)
    root = Sqrt(voice)
    c = Div(b, root)
    d = Conv<pads = [2, 2]>(c, w1)
    audio = Tanh(d)
}"""
VOICE = np.linspace(0.5, 1.5, 8, dtype=np.float32).reshape(1, 8, 1)


def ordinary(frames=60, seed=100):
    mel = np.random.default_rng(seed).standard_normal((1, 8, frames), np.float32)
    return {"mel": mel, "voice": VOICE.copy()}


def changed(name, where, change):
    feeds = ordinary()
    feeds[name][where] = change(feeds[name][where])
    return feeds


def built(text, folder, in_integers, emulate=False):
    model = save_model(text, folder / "m.onnx", w4=(8, 8, 1))
    inputs = [ordinary(seed=seed) for seed in range(6)]

    def plan(bucket):
        schedule = Plan(repair=True, fold_convs=8, integers=Integers())
        graph = Graph(bucket)
        return calibrate(graph, made_for(schedule, graph), Samples.fitted(inputs, bucket))

    stretch = Stretch(
        start=("mel", "voice"), end=("audio",), sizes=[64], plans={64: plan} if in_integers else {}
    )
    build(model, inputs, folder / "p", stretches=[stretch], search=False, emulate=emulate)
    return SimpleNamespace(model=model, path=folder / "p", runner=Runner(folder / "p", "emulator"))


@pytest.fixture(scope="module")
def voiced(tmp_path_factory):
    return built(VOICED, tmp_path_factory.mktemp("voiced"), in_integers=True)


@pytest.fixture(scope="module")
def normed(tmp_path_factory):
    return built(NORMED, tmp_path_factory.mktemp("normed"), in_integers=True)


@pytest.fixture(scope="module")
def fragile(tmp_path_factory):
    return built(FRAGILE, tmp_path_factory.mktemp("fragile"), in_integers=False)


def without_guards(package, folder):
    shutil.copytree(package.path, folder)
    manifest = json.loads((folder / "package.json").read_text())
    for step in manifest["steps"]:
        for graph in step.get("graphs", ()):
            del graph["guard"]
    (folder / "package.json").write_text(json.dumps(manifest))
    return folder


def by_the_manual(path, feeds):
    """The manual's runner in the emulator."""
    package = json.loads((path / "package.json").read_text())

    def call(name, values):
        if not name.startswith("sm8550/"):
            return sessions.on_cpu(path / name)(values)
        options = package["chips"]["sm8550"]["options"]
        return sessions.on_hexagon(path / name, options, real=False, shared=False)(values)

    return manual_runner()(package, feeds, call, "sm8550")


@pytest.mark.parametrize(
    ("name", "feeds"),
    [
        ("voiced", changed("mel", ..., lambda mel: 6 * mel)),
        ("voiced", changed("mel", ..., lambda mel: 20 * mel)),
        ("voiced", changed("mel", np.s_[..., 30:36], lambda mel: 5 * np.sign(mel))),
        ("voiced", changed("mel", np.s_[:, 2], lambda mel: 8 * mel)),
        ("voiced", changed("mel", ..., lambda mel: mel / 1000)),
        ("voiced", changed("voice", ..., lambda voice: voice * np.resize([1, -1], (8, 1)))),
        ("normed", changed("mel", ..., lambda mel: mel / 300)),
        ("normed", changed("mel", ..., lambda mel: 1 + mel / 10)),
        ("fragile", changed("mel", ..., lambda mel: 400 * mel)),
        ("fragile", changed("voice", np.s_[:, 3], lambda voice: 1e-12)),
        ("fragile", changed("voice", np.s_[:, 3], lambda voice: -1)),
        ("fragile", changed("mel", (0, 1, 30), lambda mel: np.nan)),
        ("fragile", changed("mel", (0, 1, 30), lambda mel: np.inf)),
    ],
)
def test_what_the_npu_gets_wrong_runs_in_float(name, feeds, request, tmp_path):
    package = request.getfixturevalue(name)
    bare = by_the_manual(without_guards(package, tmp_path / "bare"), feeds)
    expected = sessions.on_cpu(package.model)(feeds)["audio"]
    result = package.runner.run(feeds)
    is_right = partial(
        np.allclose, b=expected, atol=np.nan_to_num(expected).std() / 100, equal_nan=True
    )
    assert not is_right(bare["audio"])
    assert result.float_windows == 1
    for outputs in (result.outputs, by_the_manual(package.path, feeds)):
        assert is_right(outputs["audio"])


@pytest.mark.parametrize("name", ["voiced", "normed", "fragile"])
def test_ordinary_inputs_stay_on_the_npu(name, request):
    package = request.getfixturevalue(name)
    for seed in range(100, 110):
        feeds = ordinary(seed - 50, seed)
        result = package.runner.run(feeds)
        assert result.float_windows == 0
        assert 40 < snr_against(package.model, feeds, result.outputs) < 100


def test_fp16_holds_a_louder_input(windowed):
    feeds = windowed.feeds | {"mel": 20 * windowed.feeds["mel"]}
    result = Runner(windowed.path, "emulator").run(feeds)
    assert result.float_windows == 0 and snr_against(windowed.model, feeds, result.outputs) > 50


@pytest.mark.parametrize("in_integers", [True, False])
def test_the_error_of_a_look_up_table_counts_as_noise(in_integers, tmp_path):
    package = built(VOICED.replace("LeakyRelu", "Elu"), tmp_path, in_integers, emulate=True)
    for gain in (0.3, 0.1, 0.03, 0.01, 0.003, 0.001):
        feeds = changed("mel", ..., lambda mel, gain=gain: gain * mel)
        assert snr_against(package.model, feeds, package.runner.run(feeds).outputs) > 40


def test_speech_pays_for_its_pauses_and_only_a_loud_window_falls_back(voiced):
    feeds = ordinary(400)
    feeds["mel"][..., 100:300] = 0
    assert voiced.runner.run(feeds).float_windows == 0
    feeds["mel"][..., 360:364] *= 20
    result = voiced.runner.run(feeds)
    assert result.float_windows == 1 and snr_against(voiced.model, feeds, result.outputs) > 50
    assert sum(call.frames or 0 for call in result.calls) == 400


def test_the_command_counts_float_windows(voiced, cli):
    np.savez("in.npz", **changed("mel", ..., lambda mel: 6 * mel))
    command = ("run", voiced.path, "--inputs", "in.npz", "-o", "out.npz", "--json")
    assert json.loads(cli(*command, "--on", "emulator")[1])["float_windows"] == 1
    assert json.loads(cli(*command)[1])["float_windows"] == 0


def test_a_copy_without_its_float_graphs_refuses_what_it_cannot_hold(voiced, tmp_path):
    copy = shutil.copytree(voiced.path, tmp_path / "p", ignore=shutil.ignore_patterns("npu"))
    with pytest.raises(BadInput, match="without npu/"):
        Runner(copy, "emulator").run(changed("mel", ..., lambda mel: 6 * mel))


def test_a_package_from_before_guards_has_its_inputs_checked(voiced, tmp_path, caplog):
    runner = Runner(without_guards(voiced, tmp_path / "old"), "emulator")
    assert runner.run(ordinary()).float_windows == 0
    assert runner.run(changed("mel", ..., lambda mel: 6 * mel)).float_windows == 1
    assert caplog.text.count("Build the package again") == 1


def test_a_code_that_is_not_in_its_table_is_refused(tmp_path):
    text = """
    coded (int64[1,frames] codes) => (float[1,8,frames] audio) {
        rows = Gather(table, codes)
        a = Transpose<perm = [0, 2, 1]>(rows)
        audio = Conv<pads = [2, 2]>(a, w1)
    }"""
    model = save_model(text, tmp_path / "m.onnx", table=(50, 8))
    feeds, stretch = {"codes": np.arange(40)[None]}, Stretch(start=["codes"], end=["audio"])
    build(model, feeds, tmp_path / "p", stretches=[stretch], search=False, emulate=False)
    runner = Runner(tmp_path / "p", "emulator")
    assert runner.run({"codes": feeds["codes"] + 10}).float_windows == 0
    with pytest.raises(BadInput, match="does not run on these inputs"):
        runner.run({"codes": feeds["codes"] + 11})
