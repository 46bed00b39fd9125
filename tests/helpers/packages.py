"""Tiny vocoders, and packages of them."""

import math
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper

from tilepass.checks.compare import snr_db
from tilepass.model.runtime import LaidOut, cpu_session, run
from tilepass.model.walk import all_graphs
from tilepass.runner.executors import in_process

HEADER = '<ir_version: 9, opset_import: ["" : 17]>'
# Two rates in, a style with no time, and an output that is not a whole number of frames.
WINDOWED = """
vocoder (float[1,8,frames] mel, float[1,4,"4*frames"] pitch, float[1,4,1] style)
    => (float[1,1,samples] audio) {
    a = Conv<pads = [2, 2]>(mel, w1)
    b = LeakyRelu(a)
    c = ConvTranspose<strides = [4], pads = [2, 2]>(b, w2)
    d = Add(c, pitch)
    e = Mul(d, style)
    audio = ConvTranspose<strides = [2]>(e, w3)
}"""
NORMED = """
normed (float[1,8,frames] mel) => (float[1,8,frames] audio) {
    a = Conv<pads = [2, 2]>(mel, w1)
    b = InstanceNormalization(a, scale, bias)
    audio = Conv<pads = [2, 2]>(b, w1)
}"""
# Noise before the Convs, a running sum between them, and an output that skips the NPU.
SPEAKER = """
speaker (float[1,8,frames] mel) => (float[1,8,frames] audio, float[1,8,1] level) {
    noise = RandomNormalLike(mel)
    noisy = Add(mel, noise)
    level = ReduceMax<axes = [2]>(noisy)
    a = Conv<pads = [2, 2]>(noisy, w1)
    axis = Constant<value = int64 {2}>()
    phase = CumSum(a, axis)
    b = Conv<pads = [2, 2]>(phase, w1)
    gain = Constant<value = float {0.5}>()
    audio = Mul(b, gain)
}"""
NUMBERS = """
    zero = Constant<value = int64[1] {0}>()
    one = Constant<value = int64[1] {1}>()
    two = Constant<value = int64[1] {2}>()
    four = Constant<value = int64[1] {4}>()
    back = Constant<value = int64[1] {-4}>()
    all = Constant<value = int64[1] {9223372036854775807}>()
"""
# The envelope takes its length from the model's input, as the dynamo exporter has it.
INVERSE_STFT = """
vocos (float[1,8,T] x) => (float[1,1,U] y) { NUMBERS
    a = Conv<pads = [2, 2]>(x, w1)
    gain = Constant<value = float {100}>()
    phase = Mul(a, gain)
    spectrum = Cos(phase)
    waves = ConvTranspose<strides = [4]>(spectrum, basis)
    count = Shape<start = 2>(x)
    shape = Concat<axis = 0>(one, one, count)
    ones = ConstantOfShape<value = float[1] {1}>(shape)
    squares = Mul(window, window)
    envelope = ConvTranspose<strides = [4]>(ones, squares)
    signal = Div(waves, envelope)
    y = Slice(signal, four, back, two)
}"""
SWITCHED = """
g (float[1,8,T] mel, bool[1] use_cache) => (float[samples] y) <int64[1] flat = {-1}> {
  x = Conv<pads = [2, 2]>(mel, w1)
  z = If(use_cache) <
    then_branch = a () => (float[1,8,T] p) { p = Tanh(x) },
    else_branch = b () => (float[1,8,T] q) { q = Neg(x) }>
  y = Reshape(z, flat)
}"""
CROSS_ATTENTION = """
reader (float[1,8,T] x, float[1,S,8] memory, float[1,1,S] keep) => (float[1,8,T] y) {
    a = Conv<pads = [2, 2]>(x, w1)
    queries = Transpose<perm = [0, 2, 1]>(a)
    keys = Transpose<perm = [0, 2, 1]>(memory)
    scores = MatMul(queries, keys)
    half = Constant<value = float {0.5}>()
    lowest = Constant<value = float {-3.4e38}>()
    is_out = Less(keep, half)
    masked = Where(is_out, lowest, scores)
    weights = Softmax<axis = -1>(masked)
    read = MatMul(weights, memory)
    b = Transpose<perm = [0, 2, 1]>(read)
    c = Add(a, b)
    y = Conv<pads = [2, 2]>(c, w1)
}"""
_SHAPES = {"w1": (8, 8, 5), "w2": (8, 4, 8), "w3": (4, 1, 5), "scale": (8,), "bias": (8,)}
_SHAPES |= {"basis": (8, 1, 16), "window": (1, 1, 16)}


def save_model(text, path, **shapes):
    model, rng = (
        onnx.parser.parse_model(HEADER + text.replace("NUMBERS", NUMBERS)),
        np.random.default_rng(0),
    )
    read = {name for graph in all_graphs(model) for node in graph.node for name in node.input}
    for name, shape in (_SHAPES | shapes).items():
        if name in read:
            values = rng.normal(0, 0.2, shape).astype(np.float32)
            model.graph.initializer.append(numpy_helper.from_array(values, name))
    onnx.save(model, path)
    return path


def normed_feeds(frames, seed=0):
    return {"mel": np.random.default_rng(seed).standard_normal((1, 8, frames), np.float32)}


def memory_feeds(frames, keys):
    memory = np.random.default_rng(keys).standard_normal((1, keys, 8), np.float32)
    keep = np.float32(np.arange(keys) % 3 != 1).reshape(1, 1, keys)
    return {"x": normed_feeds(frames)["mel"], "memory": memory, "keep": keep}


def switched_feeds(frames, flag):
    return normed_feeds(frames) | {"use_cache": np.array([flag])}


def windowed_feeds(frames, seed=0):
    rng = np.random.default_rng(seed + 1)
    return normed_feeds(frames, seed) | {
        "pitch": rng.standard_normal((1, 4, 4 * frames), np.float32),
        "style": rng.uniform(0.5, 1.5, (1, 4, 1)).astype(np.float32),
    }


def snr_against(model, feeds, outputs):
    expected = run(cpu_session(LaidOut(model)), feeds)
    assert {n: a.shape for n, a in outputs.items()} == {n: a.shape for n, a in expected.items()}
    return min(snr_db(array, outputs[name]) for name, array in expected.items())


def manual_runner():
    """The function ``run`` of docs/packages.md."""
    page = (Path(__file__).parents[2] / "docs/packages.md").read_text("utf-8")
    names = {"np": np, "math": math}
    exec(re.search(r"```python\n(def run.*?)```", page, re.S)[1], names)
    return names["run"]


def on_the_cpu(file):
    """Opens a package's model, and for a compiled graph the portable one in its place."""
    is_compiled = file.graph and file.on != "cpu"
    path = file.path.parents[1] / file.graph.shipped if is_compiled else file.path
    return in_process(replace(file, on="cpu", path=path))
