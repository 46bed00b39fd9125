"""Qualcomm's real compiler and emulator, on small graphs."""

import json

import numpy as np
import onnx
import pytest

import tilepass
from tests.helpers import cases
from tilepass.chips import CHIPS, DEFAULT_CHIP
from tilepass.model.load import load
from tilepass.targets.htp import compiler
from tilepass.targets.htp.binaries import compile_context
from tilepass.targets.htp.compiler import read_byte_counts
from tilepass.targets.htp.emulator import run_emulated


def test_estimate_compares_models_and_pins_shapes(cli):
    onnx.save(cases.adain_snake((1, 64, "T"), 64), "a.onnx")
    tilepass.rewrite("a.onnx", 32, output="b.onnx", verify=False)
    status, _, err = cli("estimate", "a.onnx")
    assert status == 2 and "--shape x=" in err
    status, out, _ = cli("estimate", "a.onnx", "b.onnx", "--shape", "x=1,64,512", "--json")
    (row,) = json.loads(out)["tables"][0]["rows"]
    assert (status, row["workload"], row["ours"]["tile"]) == (0, "x float32[1,64,512]", 32)
    for one in (row["ours"], *row["alternatives"]):
        assert one["source"] == "estimate" and 0 < one["low_ms"] <= one["ms"] <= one["high_ms"]
        assert one["ddr_bytes"] >= 2 * 64 * 512 * 2 and one["context_bytes"] > 2 * 64 * 64 * 3 * 2
        assert None not in (one["unpriced_ops"], one["spill_bytes"], one["fill_bytes"])
    assert row["ours"]["ms"] != row["alternatives"][0]["ms"]


def test_the_cache_answers_and_a_damaged_entry_is_rebuilt(cli, block, own_cache):
    first = cli("estimate", block, "--json")
    again = cli("estimate", block, "--json")
    assert "Compiling" in first[2] and "Compiling" not in again[2] and first[1] == again[1]
    for entry in own_cache.glob("stages/compile/*"):
        entry.write_bytes(entry.read_bytes().replace(b"low_us", b"low_ms"))
    _, out, err = cli("estimate", block, "--json")
    times = [json.loads(text)["tables"][0]["rows"][0]["ours"]["ms"] for text in (first[1], out)]
    assert "Compiling" in err and times[0] == times[1]


def test_one_compile_gives_the_traffic_the_binary_and_every_emulation(own_cache, jobs):
    model = load(cases.adain_snake((1, 48, 64)))
    assert compiler.simulate(model, "m", 100, True, DEFAULT_CHIP).ddr_bytes
    assert compile_context({"m.onnx": model}, DEFAULT_CHIP, "m.bin").binary
    feeds = cases.feeds(model.proto)
    for scale in (1, 2, 1):
        run_emulated(model, {name: scale * one for name, one in feeds.items()}, 100, DEFAULT_CHIP)
    assert jobs == ["compile_graphs"] * 2 + ["emulate_each"] * 2  # One of them is for time.
    run_emulated(model, feeds, 100, CHIPS["sm8450"])
    assert jobs[4:] == ["compile_graphs", "emulate_each"]


def test_a_time_out_is_shown_and_a_longer_limit_tries_again(cli, block, own_cache):
    status, out, err = cli("estimate", block, "--timeout", 0.01)
    assert status == 3 and "timed out" in out and "--timeout" in err
    assert cli("estimate", block)[0] == 0


def too_large_for_vtcm():
    net = cases.Net()
    padded = net.op("Pad", net.input("x", (1, 22, 19201)), net.ints(0, 0, 0, 0, 0, 31))
    return net.model(net.op("Conv", padded, net.weight(128, 22, 1), out="wide"), (1, 128, 19232))


def unsupported_op():
    net = cases.Net()
    return net.model(net.op("Acosh", net.op("Relu", net.input()), out="odd"))


@pytest.mark.parametrize(
    ("build", "words"),
    [
        (too_large_for_vtcm, ["Conv node 'node_wide'", "9.4 MB of VTCM"]),
        (unsupported_op, ["Acosh node 'node_odd'"]),
    ],
)
def test_a_failure_names_the_node_and_the_cause(cli, build, words):
    onnx.save(build(), "bad.onnx")
    status, _, err = cli("estimate", "bad.onnx")
    assert status == 3 and all(word in err for word in words)


def test_byte_counts_do_not_wrap(tmp_path):
    (tmp_path / "log").write_text("x spill_bytes=5000000000\nread_total_bytes=7\n")
    assert read_byte_counts(tmp_path / "log") == {"spill": 5_000_000_000, "read_total": 7}


def test_without_the_extra_only_its_verbs_stop(cli, block, monkeypatch):
    monkeypatch.setattr("tilepass.support.extras.find_spec", lambda name: None)
    for verb, extra in (
        ("estimate", "qnn"),
        ("emulate", "qnn"),
        ("tune", "qnn"),
        ("profile", "hub"),
    ):
        status, _, err = cli(verb, block)
        assert status == 3 and f'pip install ".[{extra}]"' in err
    assert cli("rewrite", block)[0] == 0
    with pytest.raises(tilepass.OutsideFailure):
        compiler.compiler_version()


def dilated_conv(length):
    net = cases.Net()
    shape = (1, 256, length)
    kernel = net.const(net.rng.normal(0, 0.02, (256, 256, 11)))
    result = net.op(
        "Conv", net.op("Relu", net.input("x", shape)), kernel, dilations=[5], pads=[25, 25], out="y"
    )
    return net.model(net.op("Tanh", result), shape)


def test_emulate_catches_the_miscompiled_conv_and_passes_its_sound_form(cli):
    onnx.save(dilated_conv(160), "short.onnx")
    status, out, _ = cli("emulate", "short.onnx", "--json")
    loss = json.loads(out)["first_loss"]
    assert (status, loss["tensor"]) == (1, "y") and "known bad op" in loss["cause"]
    onnx.save(dilated_conv(320), "long.onnx")
    assert cli("emulate", "long.onnx", "--min-snr", 50)[0] == 0


@pytest.mark.parametrize(("factor", "cause"), [(3e4, "overflow"), (1e-4, "subnormal")])
def test_emulate_names_a_range_fault(factor, cause):
    net = cases.Net()
    x, scale = net.input(), net.input("scale", (1, 48, 1))
    twice = net.op("Mul", net.op("Mul", x, scale), scale, out="extreme")
    model = net.model(net.op("Div", net.op("Div", twice, scale), scale))
    feeds = {"x": cases.feeds(model)["x"] / 10, "scale": np.full((1, 48, 1), factor, np.float32)}
    result = tilepass.emulate(model, inputs=feeds)
    assert not result.passed
    assert result.first_loss.tensor == "extreme" and cause in result.first_loss.cause
