import json

import numpy as np
import onnx
import pytest
from onnx import TensorProto, numpy_helper

import tilepass
from tests.helpers import cases, oracle
from tilepass.checks.compare import compare, missed_db, snr_db
from tilepass.passes.views import tile


def test_one_ulp_is_caught_and_placed(cli, block):
    model = onnx.load(block)
    (shift,) = (n for n in model.graph.node if n.op_type == "Add" and n.input[0].startswith("mul"))
    (beta,) = (t for t in model.graph.initializer if t.name == shift.input[1])
    values = numpy_helper.to_array(beta).copy()
    values[0, 7, 0] = np.nextafter(values[0, 7, 0], np.float32(9))
    beta.CopyFrom(numpy_helper.from_array(values, beta.name))
    onnx.save(model, "nudged.onnx")
    status, out, _ = cli("verify", block, "nudged.onnx", "--json")
    result = json.loads(out)
    assert (status, result["verdict"], result["first_difference"]["tensor"]) == (
        1,
        "differs",
        shift.output[0],
    )
    assert 0 < result["max_abs_diff"] < 1e-4
    assert "close" in cli("verify", block, "nudged.onnx", "--min-snr", 100)[1]


def test_swapped_tiles_are_caught_and_placed(cli, block):
    model = tilepass.rewrite(block, 16, rows=1, verify=False).model
    onnx.save(model, "tiled.onnx")
    assert cli("verify", block, "tiled.onnx")[0] == 0
    (concat,) = (node for node in model.graph.node if node.op_type == "Concat")
    concat.input[:2] = concat.input[1], concat.input[0]
    onnx.save(model, "swapped.onnx")
    status, out, _ = cli("verify", block, "swapped.onnx")
    assert status == 1 and f"First tensor  {concat.output[0]}," in out


def test_other_interfaces_and_frozen_defaults_differ():
    assert "inputs differ" in tilepass.verify(cases.adain_seed(), cases.instance_norm()).reason
    original, frozen = cases.initializer_is_input(), cases.initializer_is_input()
    frozen.graph.initializer.append(original.graph.initializer[0])
    frozen.graph.initializer[-1].name = "copy"
    next(node for node in frozen.graph.node if "gamma" in node.input).input[1] = "copy"
    assert tilepass.verify(original, frozen).verdict == "differs"


def all_nan():
    net = cases.Net()
    negative = net.op("Neg", net.op("Exp", net.input()))
    return net.model(net.adain(net.op("Sqrt", negative)))


def chain_is_nan_beside_a_sound_output():
    model = all_nan()
    model.graph.node.append(onnx.helper.make_node("Transpose", ["x"], ["t"], perm=[0, 1, 2]))
    model.graph.output.append(onnx.helper.make_tensor_value_info("t", TensorProto.FLOAT, cases.NCT))
    return model


@pytest.mark.parametrize("build", [all_nan, chain_is_nan_beside_a_sound_output])
def test_a_check_that_could_not_fail_is_no_pass(cli, tmp_path, build):
    onnx.save(build(), "m.onnx")
    status, _, err = cli("rewrite", "m.onnx")
    assert status == 1 and "could not have failed" in err and "--inputs" in err
    assert not (tmp_path / "m.tile16.onnx").exists()


def test_real_inputs_make_it_a_check():
    net = cases.Net()
    model = net.model(net.adain(net.op("Log", net.input())))
    with pytest.raises(tilepass.CheckFailed):
        tilepass.rewrite(model)
    feeds = {"x": np.abs(cases.feeds(model)["x"])}
    assert tilepass.rewrite(model, inputs=feeds).summary.verification.passed


def test_a_chain_that_changes_bits_is_left_whole_and_the_rest_is_tiled(monkeypatch):
    monkeypatch.setattr(tile, "_check_positions", lambda *_: None)  # A rule that is wrong.
    net = cases.Net()
    model = net.model(net.affine(net.conv(net.snake(net.adain(net.input())))))
    done = tilepass.rewrite(model, 3)
    assert [region.tiles for region in done.summary.regions] == [1, 16]
    assert "changes bits" in done.summary.regions[0].reasons[0]
    oracle.assert_same_bytes(model, done.model, cases.feeds(model))


def test_feeds_respect_tied_sizes_indices_rates_and_random_ops():
    net = cases.Net()
    ids = net.input("ids", (1, "frames"), TensorProto.INT64)
    rows = net.op("Transpose", net.op("Gather", net.weight(5, 48), ids), perm=[0, 2, 1])
    doubled = net.op("Concat", rows, rows, axis=2)
    noisy = net.op("Add", net.input("x", (1, 48, "2*frames")), net.op("RandomNormalLike", doubled))
    scales = net.op("Concat", net.const([1, 1]), net.input("rate", (1,)), axis=0)
    result = net.op("Resize", net.adain(net.op("Add", noisy, doubled)), "", scales)
    done = tilepass.rewrite(net.model(result, (1, 48, "out")))
    assert done.summary.verification.verdict == "bit-exact"
    assert all(run["x"][2] == 2 * run["ids"][1] for run in done.summary.verification.runs)
    assert not any(
        node.attribute for node in done.model.graph.node if node.op_type == "RandomNormalLike"
    )


def test_a_near_miss_does_not_read_as_enough():
    assert [missed_db(snr) for snr in (39.97, 31.2, -300)] == ["39.9 dB", "31.2 dB", "-300.0 dB"]


def test_snr_and_bytes():
    assert snr_db(np.array([3.0, 4.0]), np.array([3.0, 4.05])) == pytest.approx(40)
    assert snr_db(np.array([1.0, 2.0]), np.array([1.0, np.nan])) == -300
    assert not compare(np.array([0.0, 1.0]), np.array([-0.0, 1.0])).equal
    assert compare(np.array([np.nan, 1.0, 2.0]), np.array([np.nan, 1.0, 2.5])).max_abs_diff == 0.5
    assert compare(np.zeros(2), np.zeros((1, 2))).mismatch == "float64[2] against float64[1, 2]"
