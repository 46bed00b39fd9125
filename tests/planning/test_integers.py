import json
from pathlib import Path

import numpy as np
import onnx
import pytest

import tilepass
from tests.helpers import layers
from tilepass import bucket
from tilepass.checks.compare import snr_db
from tilepass.checks.execute import run_on_cpu
from tilepass.checks.samples import Sample, Samples
from tilepass.chips import DEFAULT_CHIP
from tilepass.model.load import load
from tilepass.model.padding import Padding
from tilepass.planning.integers.ladder import Ladder, noise_of
from tilepass.planning.integers.scoring import Scorer
from tilepass.support.errors import BadInput
from tilepass.targets.htp.emulator import run_emulated


def test_tune_keeps_the_snr_explains_itself_and_replays_with_no_compiler(cli, monkeypatch):
    onnx.save(layers.hifigan(512), "m.onnx")
    Path("in").mkdir()
    for number, feeds in enumerate(layers.noise(5, 512)):
        np.savez(f"in/{number}.npz", **feeds)
    flags = ["--precision", "int16", "--inputs", "in", "--min-snr", "48", "--json"]
    status, out, _ = cli("tune", "m.onnx", *flags)
    summary = json.loads(out)
    assert status == 0 and summary["precision"] == "int16" and summary["emulated_snr_db"] >= 48
    rungs = summary["integers"]["rungs"]
    (chosen,) = (rung for rung in rungs if rung["chosen"])
    assert all(rung["snr_db"] < 48 for rung in rungs if rung["ms"] < chosen["ms"])
    assert min(rung["snr_db"] for rung in rungs) < 48
    (unseen,) = layers.noise(1, 512, seed=9)
    (expected,) = run_on_cpu(load("m.onnx"), [unseen])[0].values()
    assert (
        snr_db(expected, *run_emulated(load("m.tuned.onnx"), unseen, 600, DEFAULT_CHIP).values())
        > 46
    )
    Path("t.json").write_text(out)
    assert "cost the most accuracy" in tilepass.report("t.json")
    assert "Emulated SNR, dB" in tilepass.report("t.json", "t.svg")
    monkeypatch.setattr("tilepass.support.extras.find_spec", lambda name: None)
    assert cli("rewrite", "m.onnx", "--plan", "m.tuned.plan.json", "-o", "again.onnx")[0] == 0
    assert Path("again.onnx").read_bytes() == Path("m.tuned.onnx").read_bytes()


def one_conv():
    net = layers.Layers(8, 256)
    return net.model(net.conv("x", 8, 32, 3))


def test_fp16_comes_back_if_integers_miss_the_snr():
    inputs = layers.noise(4, 256)
    inputs[2] = {"x": inputs[2]["x"] * 30}  # This is the one that is held out.
    done = tilepass.tune(one_conv(), precision="int16", inputs=inputs)
    assert done.summary.precision == "fp16" and done.plan.integers is None
    assert "Integers do not win" in done.summary.why and done.summary.integers.clipped


@pytest.mark.parametrize(("chip", "precision"), [("qcs6490", None), ("sm8450", "int16")])
def test_a_chip_with_no_fp16_or_no_16_bit_weights_gets_integers(chip, precision):
    inputs = layers.noise(2, 256)
    done = tilepass.tune(one_conv(), inputs=inputs, chip=chip, precision=precision, min_snr=55)
    assert any(rung.snr_db > 55 for rung in done.summary.integers.rungs)
    assert chip == "sm8450" or (done.summary.precision == "int16" and done.plan.integers.narrow)


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        (None, "calibrated on real inputs"),
        (layers.noise(1) * 3, "at least two different inputs"),
        ([{"x": np.full((1, 8, 64), np.nan, np.float32)}], "Input 1 has NaN"),
        ([{"y": np.ones(3)}], "no array for input 'x'"),
        ([*layers.noise(1), {"x": np.zeros((1, 8, 64), np.float32)}], "NaN or constant"),
    ],
)
def test_too_few_or_degenerate_inputs_are_refused(inputs, message):
    net = layers.Layers(8, 64)
    with pytest.raises(BadInput, match=message):
        tilepass.tune(net.model(net.conv("x", 8, 8, 3, bias=0)), precision="int16", inputs=inputs)


def test_a_bucket_takes_inputs_padded_or_not_and_never_holds_out_what_it_calibrates_on():
    model = load(bucket(layers.hifigan("frames"), "frames", 64))
    (short,), (long,) = layers.noise(1, 40), layers.noise(1, 200, seed=1)
    samples = Samples.fitted([short, Padding.of(model).feeds(short, 40), long], model)
    assert [sample.length for sample in samples] == [40, 64, 64, 64]
    seen, held_out = samples.hold_out()
    assert held_out and not {one.source for one in seen} & {one.source for one in held_out}
    assert [sample.length for sample in Samples.fitted(short, model)] == [20, 20]


def test_an_output_that_never_varies_does_not_stop_the_others_from_being_scored():
    model = onnx.parser.parse_model("""<ir_version: 10, opset_import: ["": 17]>
        g (float[8] x, float[8] mask) => (float[8] y, float[8] kept) {
            y = Mul(x, mask)
            kept = Identity(mask)
        }""")
    x, mask = np.arange(8, dtype="f4"), np.ones(8, "f4")
    scorer = Scorer(load(model), [Sample({"x": x, "mask": mask})])
    assert scorer.snr_db({"y": x * 1.01, "kept": mask}) == pytest.approx(40, abs=0.1)


def test_the_ladder_gives_up_first_the_bits_that_buy_the_most_time():
    prices = {"a": {"8": 1, "8+8": 2, "16": 3}, "b": {"8": 1, "16": 9}, "c": {"8": 2, "16": 1}}
    ladder = Ladder(prices, {"a": 50, "b": 45, "c": 90})
    assert ladder.weights(ladder.furthest(noise_of(44.5))) == {"a": "8+8", "b": "8", "c": "16"}
    assert [ladder.first_to_save(ms, 0) for ms in (8, 9, 10)] == [1, 2, None]
