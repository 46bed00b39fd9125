"""What ``--tile`` alone makes of each length, and what the summary says of it."""

import shlex
from dataclasses import replace

import numpy as np
import onnx
import pytest

import tilepass
from tests.helpers import oracle
from tilepass.model.graph import Graph
from tilepass.model.load import load
from tilepass.passes.binding import made_for
from tilepass.passes.plan import Choice, Plan

NORM = """
    mean = ReduceMean<axes=[2]>(c)
    centred = Sub(c, mean)
    squares = Mul(centred, centred)
    variance = ReduceMean<axes=[2]>(squares)
    deviation = Sqrt(variance)
    normal = Div(centred, deviation)
    scaled = Mul(normal, gamma)
    shifted = Add(scaled, gamma)
    angle = Mul(shifted, gamma)
    sine = Sin(angle)
    wave = Mul(sine, sine)
    masked = Mul(wave, mask)
    y = Add(shifted, masked)
"""
SILU = "gate = Sigmoid(c)  y = Mul(c, gate)"
SCALED = "two = Constant<value=float {2}>()  scaled = Mul(two, c)  y = Relu(scaled)"


def model(body, length, first="c = Conv(x, kernel)", result=None):
    inputs = f"float[1,32,{length}] x, float[1,32,1] gamma, float[1,1,{length}] mask"
    text = f"g ({inputs}) => (float[1,32,{result or length}] y) {{ {first} {body} }}"
    proto = onnx.parser.parse_model('<ir_version: 8, opset_import: ["" : 17]>' + text)
    kernel = np.random.default_rng(0).normal(size=(32, 32, 1)).astype("f4")
    proto.graph.initializer.append(onnx.numpy_helper.from_array(kernel, "kernel"))
    return proto


@pytest.mark.parametrize(
    ("body", "length", "choice", "pays"),
    [
        (NORM, 4096, "tile 16 + 8 rows + reorder", True),
        (NORM, 4102, "tile 16 + 7 rows + reorder", True),
        (NORM, 256, "tile 16 + 8 rows + reorder", False),
        (NORM, 4099, "tile 16 + 8 padded rows", False),
        (NORM, 37, "tile 16", False),
        (NORM, "T", "tile 16", False),
        (SILU, 16384, "tile 16 + 8 rows", True),
        (SCALED, 16384, "tile 16 + 8 rows", False),
        (SILU, 4096, "tile 16 + 8 rows", False),
        (SILU, 4099, "whole", False),
    ],
)
def test_the_form_and_the_forecast_follow_the_length(body, length, choice, pays):
    summary = tilepass.rewrite(model(body, length), 16).summary
    assert [region.choice for region in summary.regions] == [choice]
    assert summary.outlook.pays == pays
    assert choice == "whole" or summary.verification.verdict == "bit-exact"


def test_one_row_gives_plain_tiles_at_any_length():
    for length in (4096, 4099):
        done = tilepass.rewrite(model(SILU, length), 16, rows=1)
        assert dict(oracle.ops(done.model)) == {
            "Conv": 1,
            "Split": 1,
            "Sigmoid": 2,
            "Mul": 2,
            "Concat": 1,
        }
        assert not done.summary.outlook.pays


def test_padding_leaves_the_statistics_whole_and_replays_from_a_plan():
    source = load(model(NORM, 601))
    done = tilepass.rewrite(source, 16).model
    ops = oracle.ops(done)
    assert (ops["ReduceMean"], ops["Sin"], ops["Pad"], ops["Slice"]) == (2, 2, 2, 1)
    plan = made_for(Plan(default=Choice(16, 8, padded=True)), Graph(source))
    fields = plan.to_fields()
    assert tilepass.rewrite(source, plan=Plan.from_fields(fields, "plan")).model == done
    assert (fields["version"], replace(plan, default=Choice(16)).to_fields()["version"]) == (4, 3)


def test_a_length_that_only_a_run_shows_is_folded_unless_the_data_decides_it():
    def choice(end):
        first = f"""
            zero = Constant<value=int64[1] {{0}}>()  two = Constant<value=int64[1] {{2}}>()
            {end}  cropped = Slice(x, zero, end, two)  c = Conv(cropped, kernel)"""
        done = tilepass.rewrite(model(SILU, 64, first, result="T"), 16)
        assert done.summary.verification.verdict == "bit-exact"
        return done.summary.regions[0].choice

    assert choice("size = Shape<start=2>(x)  end = Abs(size)") == "tile 16 + 8 rows"
    by_data = """
        peak = ReduceMax<axes=[0,1], keepdims=0>(gamma)  steps = Cast<to=7>(peak)
        eight = Constant<value=int64[1] {8}>()  end = Mul(steps, eight)"""
    assert choice(by_data) == "tile 16"


def test_the_commands_that_it_prints_run_as_printed(cli):
    onnx.save(model(NORM, "T"), "-a model.onnx")
    status, out, _ = cli("rewrite", "./-a model.onnx", "--tile", 16, "--shape", "x=1,32,4096")
    estimate, pin, build = (
        shlex.split(x)[1:] for x in out.splitlines() if x.startswith("tilepass ")
    )
    assert (
        status == 0 and "will not pay" in out and out.splitlines()[-1].startswith("tilepass build")
    )
    assert build == ["build", "./-a model.onnx", "-o", "./-a model-package"]
    status, out, _ = cli(*pin)
    assert status == 0 and "should pay" in out and shlex.split(out.splitlines()[-1])[1:] == estimate
    status, out, _ = cli(*estimate)
    assert status == 0 and "× faster" in out


def test_a_chip_without_fp16_is_promised_nothing(tmp_path):
    onnx.save(model(NORM, 4096), tmp_path / "a.onnx")
    done = tilepass.rewrite(tmp_path / "a.onnx", output=tmp_path / "b.onnx", chip="qcs6490")
    assert not done.summary.outlook.pays
    assert [step.command for step in done.summary.outlook.next_steps] == ["tilepass build --help"]
