"""kokoro build, speak and eval, on a small model that has Kokoro's inputs and borders."""

import json
import shutil
import wave
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import pytest

import tilepass
from tests.helpers import oracle
from tilepass.kokoro import assets, recipe
from tilepass.kokoro.frontend import KokoroFrontEnd
from tilepass.kokoro.voices import find_voice
from tilepass.runner import Runner
from tilepass.runner.package import File
from tilepass.speech.evaluate import evaluate
from tilepass.speech.speak import open_speaker
from tilepass.support import extras
from tilepass.support.files import sha256_file
from tilepass.targets import measurement

GRAPH = """
<ir_version: 9, opset_import: ["" : 17]>
kokoro (int64[1, tokens] input_ids, float[1, 256] style, float[1] speed)
    => (float[1, samples] waveform)
    <float[3] eight_times = {1, 1, 8}, float two = {2},
     int64[1] last = {2}, int64[2] flat = {1, -1}> {
    symbols = Gather(table, input_ids)
    paced = Div(symbols, speed)
    text = Transpose<perm = [0, 2, 1]>(paced)
    prosody = Tanh(text)
    normalised = Sigmoid(text)
    voice, prosody_style = Split<axis = 1>(style)
    pitch = Conv(text, pitch_w)
    energy_curve = Conv(text, energy_w)
    energy = Neg(energy_curve)
    excitation = Resize(pitch, , eight_times)
    phase = CumSum(excitation, last)
    harmonics = Sin(phase)

    joined = Concat<axis = 1>(text, prosody, normalised, pitch, energy)
    encoded = Conv<pads = [1, 1]>(joined, encode_w)
    both = Add(voice, prosody_style)
    gain_row = MatMul(both, gain_w)
    gain = Unsqueeze(gain_row, last)
    gained = Mul(encoded, gain)
    bent = LeakyRelu(gained)
    features = Conv<pads = [1, 1]>(bent, decode_w)

    up = ConvTranspose<strides = [8], pads = [4, 4]>(features, up_w)
    source = Conv(harmonics, source_w)
    mixed = Add(up, source)
    normed = InstanceNormalization(mixed, scale, bias)
    gamma_row = MatMul(voice, gamma_w)
    gamma = Unsqueeze(gamma_row, last)
    styled = Mul(normed, gamma)
    turned = Mul(styled, alpha)
    sine = Sin(turned)
    square = Pow(sine, two)
    snake = Add(styled, square)
    spectrum = Conv<pads = [3, 3]>(snake, post_w)

    audio = Sin(spectrum)
    waveform = Reshape(audio, flat)
}
"""
WEIGHTS = {
    "table": (178, 8),
    "pitch_w": (1, 8, 1),
    "encode_w": (32, 26, 3),
    "gain_w": (128, 32),
    "decode_w": (32, 32, 3),
    "up_w": (32, 48, 16),
    "source_w": (48, 1, 1),
    "scale": (48,),
    "bias": (48,),
    "gamma_w": (128, 48),
    "alpha": (1, 48, 1),
    "post_w": (2, 48, 7),
    "energy_w": (1, 8, 1),
}
BORDERS = {
    "text": "/encoder/MatMul_1_output_0",
    "prosody": "/encoder/Transpose_2_output_0",
    "normalised": "/encoder/F0.0/norm1/Div_1_output_0",
    "prosody_style": "/encoder/Slice_output_0",
    "pitch": "/decoder/decoder/F0_conv/Conv_output_0",
    "energy_curve": "/encoder/N_proj/Conv_output_0",
    "energy": "/decoder/decoder/N_conv/Conv_output_0",
    "voice": "/decoder/Slice_output_0",
    "features": "/decoder/decoder/decode.3/Div_4_output_0",
    "harmonics": "/decoder/decoder/generator/Concat_3_output_0",
    "spectrum": "/decoder/decoder/generator/conv_post/Conv_output_0",
}
LONG = "Heavy rain is expected later this evening, all along the northern coast."


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    """Stands in for the download. The vocabulary is the real one."""
    model, random = onnx.parser.parse_model(GRAPH), np.random.default_rng(0)
    for name, shape in WEIGHTS.items():
        values = random.normal(0, 0.2, shape).astype("f4")
        model.graph.initializer.append(onnx.numpy_helper.from_array(values, name))
    for node in model.graph.node:
        for names in (node.input, node.output):
            names[:] = [BORDERS.get(name, name) for name in names]
    path = tmp_path_factory.mktemp("small") / "model.onnx"
    onnx.save(model, path)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(assets, "model_file", lambda local=None: path)
        yield path


@pytest.fixture(scope="module")
def tiled(small, any_voice):
    """Built as if the qnn extra were missing."""
    british, find_spec = shutil.copy(any_voice, small.with_name("bf_own.bin")), extras.find_spec
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(extras, "find_spec", lambda name: "qnn" not in name and find_spec(name))
        package = small.with_name("tiled")
        recipe.build(package, voices=[any_voice, british], chips=["none"], tile=16, sizes=[64, 128])
    british.unlink()
    return package


@pytest.fixture(scope="module")
def compiled(small, any_voice):
    """Tiled too, since the stored plans fit only the real generator."""
    package = small.with_name("compiled")
    recipe.build(package, voices=[any_voice], sizes=[128], tile=16, emulate=False)
    return package


@pytest.fixture
def corpus(tmp_path, monkeypatch):
    monkeypatch.setattr(measurement, "MAX_SPREAD", float("inf"))  # Tests share their computer.
    (tmp_path / "two.csv").write_text(f"Text;Phonemes\n../<b>Yes</b>;jˈɛs.\n{LONG};\n", "utf-16")
    return tmp_path / "two.csv"


def test_a_package_with_no_chip_says_what_the_stock_model_says(tiled, small, any_voice, cli):
    status, out, _ = cli("speak", tiled, "Thank you.", "-o", "out.wav", "--json")
    (part,) = json.loads(out)["parts"]
    assert (status, part["phonemes"], part["sizes"]) == (0, "θˈæŋk ju.", [64, 64])
    (expected,) = oracle.outputs(small, KokoroFrontEnd(find_voice(any_voice)).feeds("θˈæŋk ju."))
    with wave.open("out.wav") as file:
        assert (file.getframerate(), file.getnchannels()) == (24_000, 1)
        samples = np.frombuffer(file.readframes(-1), "<i2") / 32767
    assert np.abs(samples - expected).max() < 1e-4 < samples.std()


def test_it_speaks_with_each_voice_that_it_carries(tiled):
    for voice, water in ((None, "wˈɔTəɹ"), ("bf_own", "wˈɔːtə")):
        speaker = open_speaker(tiled, voice=voice)
        assert [chunk.phonemes for chunk in speaker.chunks(speaker.front.read("Water"))] == [water]


def test_phonemes_that_are_too_long_are_split_at_sentence_ends_and_none_is_lost(tiled):
    speaker = open_speaker(tiled)
    sentences = [speaker.front.read_whole(LONG).phonemes] * 8
    chunks = speaker.chunks(speaker.utterances(None, " ".join(sentences)))
    assert [chunk.phonemes for chunk in chunks] == sentences


def test_a_word_that_fits_no_graph_runs_on_the_host_and_is_counted(tiled, cli):
    status, out, _ = cli("speak", tiled, "--phonemes", "lɑ" * 80, "-o", "out.wav")
    assert status == 0 and "in 1 part" in out and "ran on the host" in out


def test_eval_says_that_the_tiled_generator_is_bit_exact(tiled, corpus, cli):
    generator = Runner(tiled).package.npu_steps[1].graphs[0]
    sines = [
        oracle.ops(onnx.load(tiled / name))["Sin"]
        for name in (generator.untiled_model, generator.float_model)
    ]
    assert sines == [1, 48 // 16]
    status, out, _ = cli("eval", tiled, corpus, "-o", "run")
    verdict = "\n".join(out.splitlines()[:5])
    assert status == 0 and "check passed" in verdict and "generator is bit-exact" in verdict
    result = json.loads(Path("run/results.json").read_bytes())
    assert result["source"] == "cpu" and result["statistics"]["rtf"]["count"] == 2
    assert [phrase["sizes"] for phrase in result["phrases"]] == [[64, 64], [128, 128]]
    assert all(one["bit_exact"]["generator"] and one["snr_db"] > 90 for one in result["phrases"])
    names = {"001-b-Yes-b.wav", "002-Heavy-rain-is-expected-later-this-evenin.wav", "results.json"}
    assert {file.name for file in Path("run").iterdir()} == names


def with_scaled_weights(package, file, name, factor):
    """A copy of ``package`` that is wrong in one layer, and whose checksums are right."""
    wrong = shutil.copytree(package, Path("wrong"))
    manifest, model = Runner(wrong).package, onnx.load(wrong / file)
    (weights,) = (one for one in model.graph.initializer if one.name == name)
    scaled = onnx.numpy_helper.to_array(weights) * np.float32(factor)
    weights.CopyFrom(onnx.numpy_helper.from_array(scaled, name))
    onnx.save(model, wrong / file)
    files = manifest.files | {file: File((wrong / file).stat().st_size, sha256_file(wrong / file))}
    (wrong / "package.json").write_text(replace(manifest, files=files).to_json())
    return wrong


def test_one_bit_in_one_size_fails_it(tiled, corpus, cli):
    file = Runner(tiled).package.npu_steps[-1].graphs[1].float_model
    status, out, err = cli("eval", with_scaled_weights(tiled, file, "post_w", 1 + 2**-23), corpus)
    assert status == 1 and "generator differs on 1 phrase" in out and LONG in err


@pytest.mark.parametrize(("cents", "status"), [(0.1, 0), (10, 1)])
def test_the_pitch_is_judged_in_cents_and_the_audio_given_the_same(
    tiled, corpus, cli, cents, status
):
    file = Runner(tiled).package.steps[0].model
    wrong = with_scaled_weights(tiled, file, "pitch_w", 2 ** (cents / 1200))
    ended, out, _ = cli("eval", wrong, corpus, "--json")
    result = json.loads(out)
    (stage,) = result["stages"]
    assert ended == status and stage["error"] == pytest.approx(cents, rel=0.01)
    assert all(phrase["snr_db"] > 90 for phrase in result["phrases"])
    assert f"off by {cents:.2f} cents" in tilepass.report("eval/results.json")


@pytest.mark.parametrize(("share", "left", "mean"), [(1, 0.658, 0.245), (0.7, 0.761, 0.284)])
def test_a_projection_scales_the_published_times(tiled, corpus, tmp_path, share, left, mean):
    result = evaluate(tiled, corpus, folder=tmp_path, on="projection", share=share)
    assert (result.npu_source, result.source, result.failures) == ("projection", "projection", [])
    published = np.array([64 * 5.35, 128 * 9.04])
    assert [phrase.npu_ms for phrase in result.phrases] == pytest.approx(published * left, rel=1e-3)
    projected = [row.projected_rtf for row in result.projection.rows]
    assert projected[-1] == pytest.approx(mean, abs=0.002)
    if share == 1:
        assert projected[:4] == pytest.approx([0.141, 0.160, 0.238, 0.227], abs=0.001)
    text = tilepass.report(tmp_path / "results.json")
    assert "MansfieldPlumbing" in text and "Do not rely" in text and f"{projected[-1]:.3f}" in text


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--on", "estimate"], "built with --chip none"),
        (["--on", "hub"], "built with --chip none"),
        (["--on", "projection", "--share", 70], "from 0 to 1"),
        (["--on", "projection", "--speed-up", 0], "above 0"),
    ],
)
def test_what_a_package_cannot_give_is_refused(tiled, cli, flags, message):
    status, _, err = cli("eval", tiled, *flags)
    assert status == 2 and message in err


def test_a_compiled_package_speaks_in_the_emulator(compiled, corpus, tmp_path):
    result = evaluate(compiled, corpus, folder=tmp_path, on="emulator")
    assert result.npu_source == "estimate" and not result.failures
    assert all(
        30 < phrase.snr_db < 90 and phrase.bit_exact["generator"] for phrase in result.phrases
    )


def test_an_estimate_counts_the_windows_that_leave_the_range(compiled, corpus, cli):
    plain = evaluate(compiled, corpus, on="estimate")
    loud = with_scaled_weights(compiled, Runner(compiled).package.steps[0].model, "table", 1e6)
    result = evaluate(loud, corpus, on="estimate")
    assert not any(phrase.float_windows for phrase in plain.phrases)
    assert all(phrase.float_windows for phrase in result.phrases)
    assert "ran on the host" in tilepass.report(result)


def test_a_device_runs_both_steps_beside_the_published_figures(compiled, corpus, hub, tmp_path):
    hub.package = compiled
    result = evaluate(compiled, corpus, folder=tmp_path, on="hub")
    assert [phrase.npu_ms for phrase in result.phrases] == pytest.approx([4.0, 4.0])
    assert all(30 < phrase.snr_db < 90 for phrase in result.phrases)  # The server rounds to fp16.
    assert "0.372" in tilepass.report(result) and "0.29" in tilepass.report(result)


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("speak PACKAGE ?!", "only punctuation"),
        ("speak PACKAGE", "either a text or --phonemes"),
        ("speak PACKAGE --phonemes gˈʊd#", "'g' (U+0067), '#'"),
        ("speak PACKAGE Hi --speed 0", "--speed"),
        ("speak PACKAGE Hi -o out.mp3", ".wav"),
        ("eval PACKAGE missing.txt", "Cannot read"),
        ("eval PACKAGE --speed 9", "--speed"),
        ("eval PACKAGE -o short.bin", "is a file"),
    ],
)
def test_arguments_are_checked_before_a_voice_is_fetched(tiled, cli, offline, command, message):
    Path("short.bin").write_text("hello")
    verb, _, *rest = command.split()
    status, _, err = cli(verb, tiled, "--voice", "af_other", "-o", "out.wav", *rest)
    assert status == 2 and message in err and not Path("out.wav").exists()


def test_a_voice_that_cannot_be_fetched_gives_the_way_out(tiled, cli, offline):
    status, _, err = cli("speak", tiled, "Hi", "--voice", "af_other", "-o", "out.wav")
    assert status == 3 and "TILEPASS_VOICES" in err and not list(Path().iterdir())
