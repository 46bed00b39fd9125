import json
from dataclasses import replace

import numpy as np
import onnx
import onnxruntime
import pytest

import tilepass
from tests.helpers import layers, planned
from tilepass import bucket
from tilepass.checks.compare import snr_db
from tilepass.checks.samples import Samples
from tilepass.chips import CHIPS, DEFAULT_CHIP
from tilepass.model.graph import Graph
from tilepass.model.load import load
from tilepass.model.padding import Padding
from tilepass.passes.binding import bind
from tilepass.passes.lower import lower
from tilepass.passes.plan import Integers, Plan
from tilepass.planning.integers.calibration import arranged_for, calibrate, clipping
from tilepass.support.errors import BadInput
from tilepass.targets.htp import stand_ins
from tilepass.targets.htp.emulator import run_emulated

EMPTY = Plan(fold_convs=8, integers=Integers())


def emulated_run(model, feeds):
    return run_emulated(model, feeds, 600, DEFAULT_CHIP)


def run(proto, feeds):
    return onnxruntime.InferenceSession(proto.SerializeToString()).run(None, feeds)[0]


def calibrated(proto, inputs):
    graph, plan = Graph(load(proto)), plan_for(proto, inputs)
    return graph, arranged_for(graph, plan), plan.integers


def plan_for(model, inputs):
    graph = Graph(load(model))
    return calibrate(graph, bind(EMPTY, graph), Samples.fitted(inputs, graph.model))


def quantise(graph, integers):
    return lower(graph, replace(EMPTY, integers=integers)).model


def snr_at(length, dynamic, static, runner=run):
    (feeds,) = layers.noise(1, length, seed=length)
    padded = Padding.of(load(static)).feeds(feeds, length)
    return snr_db(run(dynamic, feeds), runner(static, padded)[..., :length])


@pytest.mark.parametrize("native", [False, True])
@pytest.mark.parametrize("signal", [{}, {"gain": 2e-3, "bias": 1e-3}, {"bias": 10.0}])
def test_the_masked_norm_is_exact_at_every_length(native, signal):
    """Also where epsilon outweighs the variance, and where the mean dwarfs the deviation."""
    dynamic = layers.adain(native=native, **signal)
    _, arranged, scales = calibrated(bucket(dynamic, "frames", 128), layers.noise(4, 100))
    ops = [node.op for node in arranged.graph.nodes]
    assert (ops.count("InstanceNormalization"), ops.count("ReduceMean")) == (4, 1)
    assert (ops.count("Cos"), ops.count("Sin")) == (1, 1)
    assert scales.centres or signal.get("bias") != 10
    assert min(snr_at(n, dynamic, arranged.graph.model.proto) for n in (9, 77, 127, 128)) > 90


def test_a_masked_block_is_right_in_the_emulator_and_a_short_input_is_not_clipped():
    dynamic = layers.adain(bias=3.0)
    graph, _, scales = calibrated(bucket(dynamic, "frames", 256), layers.noise(4, 200))
    model = quantise(graph, scales)

    def emulated(_, feeds):
        return next(iter(emulated_run(model, feeds).values()))

    assert (
        snr_at(150, dynamic, model.proto, emulated) > 50 and snr_at(16, dynamic, model.proto) > 40
    )
    timed = {node.op_type for node in stand_ins.priceable(model).proto.graph.node}
    assert not timed & {"Sin", "Cos"} and "2 in all" in stand_ins.note(model)


def test_each_kind_of_weights_is_as_accurate_in_the_emulator_as_it_should_be():
    """One channel is nearly dead, and two scalings have equal levels but other steps."""
    net = layers.Layers(8, 128)
    x = net.op("Mul", net.conv("x", 8, 32, 1), np.linspace(1, 2, 32)[:, None])
    x = net.op("Mul", net.op("LeakyRelu", x), np.linspace(3, 1, 32)[:, None])
    kernel = net.random.standard_normal((32, 32, 11)) / 20
    kernel[3] *= 1e-9
    model = net.model(layer := net.op("Conv", x, kernel, pads=[15, 15], dilations=[3]))
    graph, _, scales = calibrated(model, layers.noise(4, 128))
    (feeds,), snrs = layers.noise(1, 128, seed=1), {}
    for kind in ("8", "8+8", "16"):
        integer = quantise(graph, replace(scales, weights={layer: kind}))
        snrs[kind] = snr_db(run(model, feeds), emulated_run(integer, feeds)[layer])
    assert 35 < snrs["8"] < 48 and min(snrs["8+8"], snrs["16"]) > 53


def test_a_layer_norm_and_a_spelled_out_gelu_run_in_the_emulator():
    net = layers.Layers(8, 64)
    x = net.op("Transpose", net.conv("x", 8, 32, 7), perm=[0, 2, 1])
    x = net.op("LayerNormalization", x, np.ones(32), np.zeros(32))
    x = net.op("MatMul", x, net.random.standard_normal((32, 32)) / 6)
    gate = net.op("Add", net.op("Erf", net.op("Div", x, 2**0.5)), 1.0)
    model = net.model(y := net.op("Mul", net.op("Mul", x, gate), 0.5))
    graph, _, scales = calibrated(model, layers.noise(4))
    (feeds,) = layers.noise(1, seed=1)
    assert snr_db(run(model, feeds), emulated_run(quantise(graph, scales), feeds)[y]) > 50


def test_a_batch_norm_runs_in_the_emulator():
    net = layers.Layers(8, 64)
    x = net.op("Relu", net.conv("x", 8, 32, 3))
    x = net.op("BatchNormalization", x, *net.random.uniform(0.5, 2, (4, 32)), epsilon=0.3)
    model = net.model(y := net.conv(x, 32, 8, 3))
    graph, _, scales = calibrated(model, layers.noise(4))
    (feeds,) = layers.noise(1, seed=1)
    assert snr_db(run(model, feeds), emulated_run(quantise(graph, scales), feeds)[y]) > 50


@pytest.mark.parametrize("chip", ["sm8450", "qcs6490"])
def test_a_narrow_plan_is_as_accurate_on_a_chip_with_no_16_bit_weights(chip, tmp_path):
    """Where a scale does not fit the chip's 11 bits, each of these layers keeps some 48 dB."""
    net = layers.Layers(8, 64)
    channels = net.conv("x", 8, 32, 3)
    x = net.op("Transpose", channels, perm=[0, 2, 1])
    x = net.op("LayerNormalization", x, *net.random.standard_normal((2, 32)))
    x = net.op("MatMul", x, net.random.standard_normal((32, 32)) / 6)
    model = net.model(y := net.op("MatMul", x, channels))
    graph, schedule = Graph(load(model)), replace(EMPTY, integers=Integers(narrow=True))
    plan = calibrate(graph, bind(schedule, graph), Samples.fitted(layers.noise(4), graph.model))
    (tmp_path / "p.json").write_text(plan.to_json())
    assert plan.to_fields()["version"] == 4 and plan.schedule.integers.narrow
    integer, (feeds,) = lower(graph, Plan.load(tmp_path / "p.json")).model, layers.noise(1, seed=1)
    assert snr_db(run(model, feeds), run_emulated(integer, feeds, 600, CHIPS[chip])[y]) > 58


def test_there_is_room_for_a_louder_input_and_clipping_past_it_is_found():
    model = layers.hifigan(256, batch=2)
    inputs = layers.noise(4, 256, batch=2)
    graph, arranged, scales = calibrated(model, inputs)
    louder, loudest = ({"x": inputs[0]["x"] * gain} for gain in (1.7, 5))
    assert snr_db(run(model, louder), run(quantise(graph, scales).proto, louder)) > 60
    found = [
        clipping(arranged, scales.ranges, Samples.fitted(f, load(model))) for f in (louder, loudest)
    ]
    assert not found[0] and "x" in [clipped.value for clipped in found[1]]


def residual(length="frames"):
    """A sum reads what the norm reads, and one loud channel sets the last activation's range."""
    net = layers.Layers(8, length)
    stream = net.conv("x", 8, 32, 3, bias=2.0)
    x = net.conv(net.snake(net.norm(stream, 32), 32), 32, 32, 7, dilation=3)
    loud = np.r_[30, np.ones(31)]
    x = net.op("Conv", net.op("Add", x, stream), np.diag(loud)[..., None], np.r_[0, -20 * loud[1:]])
    kernel = net.random.standard_normal((4, 32, 1)) * (loud == 1)[:, None]
    return net.model(net.op("Conv", net.op("LeakyRelu", x, alpha=0.01), kernel))


def test_centres_and_gains_change_nothing_in_float_and_gain_decibels_in_integers():
    dynamic = residual()
    graph, arranged, scales = calibrated(bucket(dynamic, "frames", 128), layers.noise(4, 100))
    assert scales.centres and scales.gains
    assert not any(node.output.endswith("/moved") for node in arranged.graph.nodes)
    assert min(snr_at(n, dynamic, arranged.graph.model.proto) for n in (9, 77, 128)) > 90
    flat = {name: [1.0] * len(gains) for name, gains in scales.gains.items()}
    samples = Samples.fitted(layers.noise(4, 100), graph.model)
    without = calibrate(graph, replace(bind(EMPTY, graph), integers=Integers(gains=flat)), samples)
    plain, equalised = (
        snr_at(77, dynamic, quantise(graph, one).proto) for one in (without.integers, scales)
    )
    assert equalised > plain + 6


@pytest.mark.parametrize("weights", ["16", "8+8"])
def test_a_snakes_loudest_channels_go_apart_so_that_the_others_gain_decibels(weights):
    net, is_loud = layers.Layers(8, "frames"), np.arange(64)[:, None] % 13 == 0
    x = net.op("Mul", net.norm(net.conv("x", 8, 64, 3), 64), np.where(is_loud, 60.0, 1.0))
    kernel = net.random.standard_normal((4, 64, 7)) * np.where(is_loud, 1e-3, 1)
    y = net.op("Conv", net.snake(x, 64), kernel, pads=[9, 9], dilations=[3])
    dynamic = net.model(net.op("Tanh", net.op("Mul", y, 0.01)))
    graph, arranged, scales = calibrated(bucket(dynamic, "frames", 256), layers.noise(4, 200))
    assert [node.op for node in arranged.graph.nodes].count("Cos") == 2
    assert min(snr_at(n, dynamic, arranged.graph.model.proto) for n in (9, 77, 256)) > 90
    samples = Samples.fitted(layers.noise(4, 200), graph.model)
    whole = replace(bind(EMPTY, graph), integers=Integers(gains={"none": [1.0]}))
    kinds = dict.fromkeys(whole.structure.places, weights)
    plain, apart = (
        quantise(graph, replace(one, weights=kinds)).proto
        for one in (calibrate(graph, whole, samples).integers, scales)
    )
    assert snr_at(77, dynamic, apart) > snr_at(77, dynamic, plain) + 6
    has_16_bits = any(
        w.data_type == onnx.TensorProto.INT16 and w.dims[1:] for w in apart.graph.initializer
    )
    assert has_16_bits == (weights == "16")


def test_a_masked_norm_is_right_in_the_emulator_where_one_sum_of_its_mask_would_overflow():
    net = layers.Layers(8, "frames")
    dynamic = net.model(net.conv(net.norm(net.conv("x", 8, 32, 1, bias=1.0), 32), 32, 4, 1))
    graph, _, scales = calibrated(bucket(dynamic, "frames", 48_032), layers.noise(2, 40_000))
    model = quantise(graph, scales)

    def emulated(_, feeds):
        return next(iter(emulated_run(model, feeds).values()))

    assert snr_at(47_000, dynamic, model.proto, emulated) > 55


def test_a_convs_error_has_no_offset_in_the_emulator():
    """The matrix unit drops low bits, which would take a little off every sum."""
    net, offsets = layers.Layers(32, 512), {}
    model = net.model(y := net.conv("x", 32, 32, 3))
    *inputs, feeds = ({"x": x} for x in net.random.standard_normal((5, 1, 32, 512), np.float32))
    graph, _, scales = calibrated(model, inputs)
    for forms in (1, 2):
        integer = quantise(graph, replace(scales, forms=forms))
        offsets[forms] = abs(np.mean(emulated_run(integer, feeds)[y] - run(model, feeds)))
    assert offsets[2] < offsets[1] / 2


def test_a_batch_of_two_in_a_bucket_is_quantised():
    static = bucket(layers.hifigan("frames", batch=2), "frames", 64)
    graph, _, scales = calibrated(static, layers.noise(4, 50, batch=2))
    feeds = Padding.of(load(static)).feeds(layers.noise(1, 64, batch=2, seed=1)[0], 64)
    assert snr_db(run(static, feeds), run(quantise(graph, scales).proto, feeds)) > 60


def test_a_plan_replays_from_its_file(cli):
    dynamic = layers.adain()
    onnx.save(bucket(dynamic, "frames", 96), "b.onnx")
    plan_for("b.onnx", layers.noise(4, 80)).save("p.json")
    status, out, _ = cli("rewrite", "b.onnx", "--plan", "p.json", "-o", "q.onnx")
    assert status == 0 and "fold-convs, int16" in out and "not verified" in out
    onnx.checker.check_model("q.onnx", full_check=True)
    assert snr_at(70, dynamic, onnx.load("q.onnx")) > 50


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        ({"ranges": {}}, "no range for the value"),
        ({"ranges": {"x": [1, -1]}}, "range of 'x'"),
        ({"weights": {"nowhere": "8"}}, "no layer makes"),
        ({"weights": {"conv0": "4"}}, "Invalid enum value '4'"),
    ],
)
def test_a_damaged_plan_is_refused_with_the_cause(edit, message, tmp_path):
    model = layers.hifigan()
    fields = json.loads(plan_for(model, layers.noise(2)).to_json())
    assert fields["version"] == 3
    fields["integers"] |= edit
    (tmp_path / "p.json").write_text(json.dumps(fields))
    with pytest.raises(BadInput, match=message):
        tilepass.rewrite(model, plan=tmp_path / "p.json")


@pytest.mark.parametrize("name", ["column", "spelled_out_convnext"])
def test_a_column_conv_and_a_spelled_out_norm_are_right_in_integers(name):
    model = getattr(planned, name)()
    integer = lower(Graph(load(model)), plan_for(model, layers.noise(4))).model
    (feeds,) = layers.noise(1, seed=1)
    assert snr_db(run(model, feeds), *emulated_run(integer, feeds).values()) > 50
