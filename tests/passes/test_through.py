import numpy as np
import onnx
import onnxruntime
import pytest

import tilepass
from tests.helpers import layers
from tilepass import bucket
from tilepass.checks.compare import snr_db
from tilepass.model.graph import Graph
from tilepass.model.load import load
from tilepass.model.padding import Padding
from tilepass.passes.through.fold import fold_through


def run(proto, feeds):
    return onnxruntime.InferenceSession(proto.SerializeToString()).run(None, feeds)[0]


def padded(mode, *fill):
    def build(net):
        x = net.op("Pad", "x", [0, 0, 5, 0, 0, 1], *fill, mode=mode)
        return net.conv(x, 32, 4, 7, pads=[0, 0])

    return build


def trimmed(net):
    x = net.conv("x", 32, 4, 8, op="ConvTranspose", strides=[4], pads=[0, 0])
    x = net.op("Pad", x, [0, 0, 0, 0, 0, 28])
    return net.op("Slice", x, [3], [1027], [2])


WINDOWS = {
    "pointwise": lambda net: net.conv("x", 32, 4, 1),
    "long": lambda net: net.conv("x", 32, 4, 11),
    "dilated": lambda net: net.conv("x", 32, 4, 7, dilation=5),
    "whole blocks apart": lambda net: net.conv("x", 32, 4, 3, dilation=4),
    "past the next row": lambda net: net.conv("x", 32, 4, 7, dilation=27),
    "causal": lambda net: net.conv("x", 32, 4, 4, pads=[3, 0]),
    "depthwise": lambda net: net.conv("x", 32, 32, 7, group=32),
    "strided": lambda net: net.conv("x", 32, 4, 8, strides=[4], pads=[2, 2]),
    "one channel": lambda net: net.conv("x", 32, 1, 7),
    "transposed": lambda net: net.conv(
        "x", 32, 4, 11, op="ConvTranspose", strides=[5], pads=[3, 3]
    ),
    "trimmed": trimmed,
    "reflected": padded("reflect"),
    "filled": padded("constant", 0.5),
}


@pytest.mark.parametrize(("in_pieces", "new_forms"), [(False, False), (True, False), (True, True)])
@pytest.mark.parametrize("name", WINDOWS)
def test_every_window_folds_and_keeps_its_result(name, in_pieces, new_forms, monkeypatch):
    net = layers.Layers(32, 256, batch=2)
    model = net.model(WINDOWS[name](net))
    graph = Graph(load(model))
    if in_pieces:
        monkeypatch.setattr("tilepass.passes.through.convs._CHUNK_SAMPLES", 6000)
    folded = fold_through(graph, 8, graph.producer if in_pieces else (), new_forms)
    feeds = {"x": net.random.standard_normal((2, 32, 256), np.float32)}
    assert len(folded.convs) == 1 and not folded.refused
    assert snr_db(run(model, feeds), run(folded.model.proto, feeds)) > 120


def test_a_strided_conv_folds_with_samples_to_spare():
    net = layers.Layers(4, 6 * 64 + 32)
    model = net.model(
        net.op("Slice", net.conv("x", 4, 8, 12, strides=[6], pads=[3, 3]), [0], [64], [2])
    )
    graph, feeds = Graph(load(model)), {"x": net.random.standard_normal((1, 4, 416), np.float32)}
    folded = fold_through(graph, 8, graph.producer, new_forms=True)
    assert folded.convs and snr_db(run(model, feeds), run(folded.model.proto, feeds)) > 120


def test_a_bucket_is_reshaped_only_at_its_inputs_and_its_output():
    done = tilepass.rewrite(bucket(layers.adain(), "frames", 64), fold_convs=True)
    graph = Graph(done.result)
    reshaped = {node.input(0) for node in graph.nodes if node.op == "Reshape"}
    assert len(reshaped - graph.inputs) == 1 and graph.inputs <= reshaped
    assert (done.summary.convs_folded, done.summary.inexact) == (4, ["fold-convs"])
    assert done.summary.verification.snr_db > 100


@pytest.mark.parametrize("mode", ["constant", "reflect"])
def test_a_bucket_of_causal_convs_folds_and_is_right_when_padded(mode):
    net, x = layers.Layers(8, "frames"), "x"
    for _ in range(2):
        x = net.op("Pad", net.op("Sigmoid", x), [0, 0, 2, 0, 0, 0], mode=mode)
        x = net.conv(x, 8, 8, 3, pads=[0, 0])
    model = net.model(net.conv(x, 8, 4, 3))
    static = load(bucket(model, "frames", 128))
    folded, padding = fold_through(Graph(static), 8), Padding.of(static)
    assert len(folded.convs) == 3 and not folded.refused
    for frames in (3, 77, 128):
        (feeds,) = layers.noise(1, frames)
        got = run(folded.model.proto, padding.feeds(feeds, frames))[..., :frames]
        assert snr_db(run(model, feeds), got) > 120


@pytest.mark.parametrize(
    ("length", "folded", "reason"), [(62, 2, "not a multiple of 8"), ("T", 0, "is not fixed")]
)
def test_what_cannot_fold_stays_with_the_reason(length, folded, reason, cli):
    onnx.save(layers.hifigan(length), "m.onnx")
    status, out, _ = cli("rewrite", "m.onnx", "--fold-convs", "--json")
    assert status == 0 and reason in out and "m.fold-convs.onnx" in out
    assert f'"convs_folded": {folded}' in out


@pytest.mark.parametrize("new_forms", [False, True])
def test_a_long_reflecting_pad_stays_folded(new_forms, monkeypatch):
    monkeypatch.setattr("tilepass.passes.through.pads._FITS_VTCM_TWICE", 0)
    monkeypatch.setattr("tilepass.passes.through.pads._FITS_VTCM", 0)
    net = layers.Layers(8, 256)
    x = net.op("Pad", net.conv("x", 8, 40, 3), [0, 0, 3, 0, 0, 29], mode="reflect")
    model, (feeds,) = net.model(net.conv(net.op("Tanh", x), 40, 4, 3)), layers.noise(1, 256)
    folded = fold_through(Graph(load(model)), 8, new_forms=new_forms).model
    assert any(node.op == "Split" for node in Graph(folded).nodes) == new_forms
    assert not any(node.attribute("mode") for node in Graph(folded).nodes)
    assert snr_db(run(model, feeds), run(folded.proto, feeds)) > 120


def test_a_mean_that_drops_an_axis_of_four_is_not_folded():
    net = layers.Layers(8, 256)
    grouped = net.op("Reshape", "x", [1, 4, 2, 256])
    model = net.model(net.conv(net.op("ReduceMean", grouped, axes=[2], keepdims=0), 4, 4, 3))
    folded, (feeds,) = fold_through(Graph(load(model)), 8), layers.noise(1, 256)
    assert folded.convs and snr_db(run(model, feeds), run(folded.model.proto, feeds)) > 120
