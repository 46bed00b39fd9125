"""cut and bucket, as they are typed."""

import json
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import TensorProto

import tilepass
from tests.helpers import cases, oracle

C = 8


def layers(net, x, count=3):
    for _ in range(count):
        x = net.op("LeakyRelu", net.conv(x, C))
    return x


def upsampled(net, x):
    kernel = net.const(net.rng.normal(0, 0.2, (C, C, 4)))
    return layers(net, net.op("ConvTranspose", x, kernel, strides=[4]))


def recurrent(net, x):
    weights = (net.const(net.rng.normal(0, 0.3, (1, 4 * C, C))) for _ in "WR")
    states = net.op("LSTM", net.op("Transpose", x, perm=[2, 0, 1]), *weights, hidden_size=C)
    return net.op("Transpose", net.op("Squeeze", states, net.ints(1)), perm=[1, 2, 0])


def speech_model():
    """Text to frames, noise, a pitch with its phase, a vocoder, and a last running sum."""
    net = cases.Net()
    text = recurrent(net, net.conv(net.input("text", ("batch", C, "tokens")), C))
    spoken = net.op("Greater", net.reduce("ReduceMax", text, [0, 1], keepdims=0), net.const(-9.0))
    frames = net.op("Compress", text, spoken, axis=2)
    frames = net.op("Add", frames, net.op("RandomNormalLike", frames), out="latent")
    pitch = net.op("Resize", net.op("Abs", frames), "", net.const([1, 1, 4]))
    phase = net.op("CumSum", pitch, net.const(2, TensorProto.INT64))
    source = net.op("Sin", net.op("Mul", phase, net.const(0.1)), out="source")
    style = net.op("Conv", net.input("style", (1, 5, 1)), net.weight(C, 5, 1))
    mixed = net.op("Add", upsampled(net, frames), net.conv(source, C), out="mixed")
    spectrum = net.op("Conv", net.op("Mul", mixed, style), net.weight(2, C, 1), out="spectrum")
    wave = net.op("CumSum", spectrum, net.const(2, TensorProto.INT64), out="wave")
    return net.model(wave, [None] * 3)


def test_cut_finds_the_vocoder_says_why_and_its_pieces_chain(cli):
    onnx.save(speech_model(), "m.onnx")
    status, out, _ = cli("cut", "m.onnx", "-o", "d", "--json")
    done = json.loads(out)
    borders = {border["value"]: border for border in done["borders"]}
    assert status == 0 and done["snr_db"] == 300 and done["work_share"] > 0.7
    assert set(borders) == {"latent", "source", "style", "spectrum"}
    assert "depends on the data" in borders["latent"]["why"] and "phase" in borders["source"]["why"]
    assert borders["source"]["type"] == "float32[1,8,4*frames]"
    assert "CumSum" in borders["spectrum"]["why"] and borders["spectrum"]["side"] == "out"
    pieces = [onnx.load(f"d/{name}.onnx") for name in ("before", "npu", "after")]
    for piece in pieces:
        onnx.checker.check_model(piece, full_check=True)
    assert [oracle.ops(piece)["RandomNormalLike"] for piece in pieces] == [1, 0, 0]
    assert [value.name for value in pieces[2].graph.output] == ["wave"]
    assert cli("bucket", "d/npu.onnx", "--size", 20)[0] == 0 and Path("d/npu.c20.onnx").exists()
    Path("cut.json").write_text(out)
    assert "Why here" in cli("report", "cut.json")[1]


def test_named_borders_overrule_and_an_earlier_piece_does_not_linger(cli):
    onnx.save(speech_model(), "m.onnx")
    done = tilepass.cut("m.onnx", start="mixed", output="d").summary
    assert [border.value for border in done.borders] == ["style", "mixed", "spectrum"]
    done = tilepass.cut("m.onnx", end=["mixed"]).summary
    assert [border.value for border in done.borders] == ["latent", "source", "mixed"]
    status, out, _ = cli("cut", "m.onnx", "--from", "mixed", "--to", "wave", "-o", "d")
    assert status == 0 and "only because you asked" in out and not Path("d/after.onnx").exists()


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("--from mixd", "Did you mean 'mixed'"),
        ("--from node_mixed", "Did you mean 'mixed'"),
        ("--from spectrum --to mixed", "No node lies between"),
    ],
)
def test_bad_borders_are_refused(cli, arguments, words):
    onnx.save(speech_model(), "m.onnx")
    status, _, err = cli("cut", "m.onnx", *arguments.split(), "-o", "d")
    assert status == 2 and words in err and not Path("d").exists()


@pytest.mark.parametrize(("dilation", "first"), [(1, {"a", "b"}), (20, {"neck"})])
def test_a_cheap_lead_is_left_to_the_host_if_it_mostly_adds_overlap(dilation, first):
    net = cases.Net()
    x = recurrent(net, net.input("x", (1, C, "t")))
    a, b = (
        net.op("CumSum", x, net.const(axis, TensorProto.INT64), out=n)
        for n, axis in (("a", 1), ("b", 2))
    )
    wide = net.op("Conv", a, net.weight(C, C, 3), dilations=[dilation], pads=[dilation] * 2)
    model = net.model(upsampled(net, net.op("Mul", wide, b, out="neck")), [None] * 3)
    assert {b.value for b in tilepass.cut(model).summary.borders if b.side == "in"} == first


def test_a_large_phase_stays_on_the_host():
    net = cases.Net()
    x = layers(net, net.input("x", (1, C, "t")))
    model = net.model(net.op("Sin", net.op("Mul", x, net.const(1e5))), [None] * 3)
    assert "phase" in tilepass.cut(model).summary.borders[-1].why


def test_an_atan2_stays_on_the_host_with_the_magnitude_beside_it():
    net = cases.Net()
    real, imaginary = (net.input(name, (1, C // 2, "t")) for name in ("real", "imaginary"))
    angle = net.op("Atan", net.op("Div", imaginary, real))
    turned = net.op("Add", angle, net.const(np.pi))
    angle = net.op("Where", net.op("Less", real, net.const(0.0)), turned, angle)
    squares = (net.op("Mul", part, part) for part in (real, imaginary))
    both = net.op("Concat", net.op("Sqrt", net.op("Add", *squares)), angle, axis=1, out="both")
    entry, _ = tilepass.cut(net.model(layers(net, both), [None] * 3)).summary.borders
    assert entry.value == "both" and "finds a phase" in entry.why


def test_bucket_names_the_node_and_points_to_cut(cli):
    net = cases.Net()
    onnx.save(
        net.model(layers(net, recurrent(net, net.input("x", (1, C, "t")))), [None] * 3), "m.onnx"
    )
    status, _, err = cli("bucket", "m.onnx", "--size", 16)
    assert status == 2 and "LSTM node" in err and "tilepass cut" in err
    assert "tilepass cut m.onnx" in cli("inspect", "m.onnx")[1]


def two_inputs(join, shapes):
    net = cases.Net()
    x, other = (net.input(name, shape) for name, shape in zip(("x", "other"), shapes, strict=True))
    onnx.save(net.model(join(net, x, other), [None] * 3), "m.onnx")


def described(cli, *arguments):
    status, out, err = cli("bucket", "m.onnx", "--size", 16, "--json", *arguments)
    assert status == 0, err
    inputs = json.loads(out)["padding"]["inputs"]
    return {name: padded["valid"]["scale"] for name, padded in inputs.items()}


def test_dimensions_that_must_agree_are_tied_even_without_names(cli):
    two_inputs(lambda net, x, other: net.conv(net.op("Add", x, other), C), [(None, C, None)] * 2)
    assert described(cli) == {"x": 1, "other": 1}
    shapes = [("n", C, "frames"), ("n", C, "samples")]
    two_inputs(lambda net, x, other: net.op("Add", upsampled(net, x), other), shapes)
    assert described(cli) == {"x": 1, "other": 4}

    def one_longer(net, x, other):
        return net.op("Add", net.op("Pad", upsampled(net, x), net.ints(0, 0, 1, 0, 0, 0)), other)

    two_inputs(one_longer, shapes)
    status, _, err = cli("bucket", "m.onnx", "--size", 16)
    assert status == 2 and "frames, samples" in err and "--inputs" in err
    assert described(cli, "--shape", "x=1,8,10", "--shape", "other=1,8,41") == {"x": 1, "other": 4}


def test_another_open_dimension_is_never_pinned_in_silence(cli, caplog):
    def join(net, x, other):
        return net.op("Mul", net.conv(x, C), net.op("GlobalAveragePool", other))

    two_inputs(join, [(1, C, "t"), (1, C, "reference")])
    status, _, err = cli("bucket", "m.onnx", "--size", 16)
    assert status == 2 and "'reference'" in err and "--shape" in err
    assert described(cli, "--shape", "other=1,8,50") == {"x": 1}
    assert onnx.load("m.c16.onnx").graph.input[1].type.tensor_type.shape.dim[2].dim_value == 50
    tilepass.bucket("m.onnx", "t", 16)
    assert "'other'" in caplog.text and "become 1" in caplog.text


@pytest.mark.parametrize(
    ("shape", "arguments", "status", "words"),
    [
        ((1, C, 40), "--size 16", 2, "fixed shape"),
        ((1, C, "t"), "--size 0", 2, "at least 1"),
        ((1, C, "t"), "--size 99999999999", 2, "at most"),
        ((1, C, "t"), "--size 16 --dim time", 2, "one of: t"),
    ],
)
def test_what_bucket_refuses(cli, shape, arguments, status, words):
    net = cases.Net()
    onnx.save(net.model(layers(net, net.input("x", shape)), [None] * 3), "m.onnx")
    found, _, err = cli("bucket", "m.onnx", *arguments.split(), "-o", "b.onnx")
    assert found == status and words in err and not Path("b.onnx").exists()


def test_a_pad_that_only_short_inputs_get_is_refused():
    """Every run sees a pad of zero, so only the graph can tell."""
    net = cases.Net()
    x = net.input("x", (1, C, "t"))
    lacking = net.op("Sub", net.ints(4), net.op("Gather", net.op("Shape", x), net.ints(2)))
    pads = net.op("Concat", net.ints(0, 0, 0, 0, 0), net.op("Max", lacking, net.ints(0)), axis=0)
    model = net.model(net.conv(net.op("Pad", x, pads), C), [None] * 3)
    with pytest.raises(tilepass.BadInput, match="Cannot mask Pad"):
        tilepass.make_bucket(model, 16)


def test_external_weights_reach_the_bucket(cli):
    net = cases.Net()
    model = net.model(net.conv(net.input("x", (1, 32, "t")), 32), [None] * 3)
    onnx.save(model, "m.onnx", save_as_external_data=True, location="m.bin")
    Path("elsewhere").mkdir()
    assert cli("bucket", "m.onnx", "--size", 32, "-o", "elsewhere/b.onnx")[0] == 0
    feeds = {"x": np.ones((1, 32, 32), "f4")}
    (expected,) = oracle.outputs("m.onnx", feeds)
    for bucket in ("elsewhere/b.onnx", tilepass.bucket("m.onnx", "t", 32)):
        assert oracle.snr(expected, oracle.outputs(bucket, feeds)[0]) > 120


def test_a_norm_of_large_values_stays_right_in_fp16():
    net = cases.Net()
    x = net.op("Mul", net.conv(net.input("x", (1, 32, "t")), 32), net.const(300.0))
    x = net.op("InstanceNormalization", x, net.weight(32), net.weight(32))
    done = tilepass.make_bucket(net.model(net.conv(x, 32), [None] * 3), 64)
    assert tilepass.emulate(done.model, min_snr=50).passed
    # A norm over one sample only magnifies its rounding, so no bucket could match it there.
    assert [n for n, snr in done.summary.snr_db.items() if snr < 90] == [1]
    assert "At 1 t a norm sees so few samples" in done.summary.notes[-1]


@pytest.mark.parametrize("first", ["x", "ref"])
def test_two_inputs_may_give_one_name_different_sizes(cli, first):
    net = cases.Net()
    names = sorted(["x", "ref"], key=lambda name: name != first)
    made = {name: net.input(name, (1, 32, "T")) for name in names}
    waves = {name: net.op("Sin", net.op("Abs", net.conv(made[name], 32))) for name in names}
    style = net.reduce("ReduceMean", waves["ref"], [2])
    y = net.conv(net.conv(net.op("Mul", waves["x"], style), 32), 32)
    onnx.save(net.model(y, (1, 32, "T")), "m.onnx")
    sizes = {"x": 64, "ref": 40}
    feeds = {name: net.rng.standard_normal((1, 32, sizes[name]), "f4") for name in names}
    np.savez("in.npz", **feeds)
    for words in (
        "rewrite m.onnx --tile 16 -o tiled.onnx",
        "rewrite m.onnx --fold --pin -o pinned.onnx",
        "verify m.onnx tiled.onnx",
        "cut m.onnx -o d",
        "bucket m.onnx --size 80 --dim T -o b.onnx",
    ):
        status, _, err = cli(*words.split(), "--inputs", "in.npz")
        assert status == 0, err
    assert cli("bucket", "m.onnx", "--size", 80, "--shape", "ref=1,32,40", "-o", "c.onnx")[0] == 0
    for bucket in ("b.onnx", "c.onnx"):
        assert set(tilepass.Padding.of(tilepass.load(bucket)).inputs) == {"x"}
