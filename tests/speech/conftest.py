"""A package of a tiny voice that has Piper's inputs, two speakers and 16 kHz."""

import json
import shutil

import numpy as np
import onnx
import pytest

from tilepass.piper.recipe import build

SYMBOLS = "_^$ ,.!?ˈˌːabdefhijklmnoprstuvwzæðŋɐɑɒɔəɚɛɜɡɪɹɾʃʊʌʒθᵻ"
GRAPH = """
<ir_version: 8, opset_import: ["" : 15]>
voice (int64[1, phonemes] input, int64[1] input_lengths, float[3] scales, int64[1] sid)
    => (float[1, 1, samples] output) {
    symbols = Gather(symbol_table, input)
    speaker = Gather(speaker_table, sid)
    both = Add(symbols, speaker)
    mean = Transpose<perm = [0, 2, 1]>(both)
    noise = RandomNormalLike(mean)
    zero = Constant<value_int = 0>()
    noise_scale = Gather(scales, zero)
    scaled = Mul(noise, noise_scale)
    latent = Add(mean, scaled)
    wide = ConvTranspose<strides = [8], pads = [4, 4]>(latent, up)
    bent = LeakyRelu<alpha = 0.1>(wide)
    output = Conv<pads = [3, 3]>(bent, post)
}
"""
WEIGHTS = {
    "symbol_table": (len(SYMBOLS), 8),
    "speaker_table": (2, 8),
    "up": (8, 8, 16),
    "post": (1, 8, 7),
}


@pytest.fixture(scope="session")
def tiny_voice(tmp_path_factory):
    path, random = tmp_path_factory.mktemp("voice") / "tiny.onnx", np.random.default_rng(0)
    model = onnx.parser.parse_model(GRAPH)
    for name, shape in WEIGHTS.items():
        values = random.normal(0, 0.2, shape).astype("f4")
        model.graph.initializer.append(onnx.numpy_helper.from_array(values, name))
    onnx.save(model, path)
    config = {
        "audio": {"sample_rate": 16000},
        "espeak": {"voice": "en-us"},
        "phoneme_id_map": {symbol: [index] for index, symbol in enumerate(SYMBOLS)},
        "num_speakers": 2,
        "speaker_id_map": {"ann": 0, "bo": 1},
    }
    path.with_suffix(".onnx.json").write_text(json.dumps(config))
    return path


@pytest.fixture(scope="session")
def package(tiny_voice):
    built = tiny_voice.with_name("built")
    build(tiny_voice, built, search=False, emulate=False, sizes=[64])
    return shutil.move(built, tiny_voice.with_name("moved"))
