"""The rules, on the models that a tiling pass has to get right. The built-in check is off."""

import onnx
import pytest

import tilepass
from tests.helpers import cases, oracle

each_case = pytest.mark.parametrize("case", cases.CASES, ids=lambda case: case.name)


def assert_equivalent(case, original, result):
    oracle.assert_well_formed(result)
    for seed in range(3) if case.runnable else ():
        oracle.assert_same_bytes(original, result, cases.feeds(original, seed))


@each_case
def test_tiling(case):
    original = case.build()
    # In fp16 only the check can tell whether a new Split adds a rounding.
    result = tilepass.rewrite(original, cases.TILE, verify=case.name == "fp16_runtime_gamma").model
    assert original == case.build()
    if case.expect != "either":
        assert (result == original) == (case.expect == "untouched")
    if case.expect == "tiled":
        assert oracle.ops(result)["Concat"] > 0
    assert oracle.nodes_of(result, "Conv") == oracle.nodes_of(original, "Conv")
    assert_equivalent(case, original, result)


@each_case
@pytest.mark.parametrize(
    "how",
    [
        {"rows": 3},
        {"rows": 3, "tile": 16},
        {"conv_tiles": True},
        {"algebra": ["square", "reorder"]},
    ],
    ids=str,
)
def test_other_mechanisms(case, how):
    original = case.build()
    result = tilepass.rewrite(original, **how, verify="fp16" in case.name).model
    assert_equivalent(case, original, result)


@each_case
def test_external_data_gives_the_same_function(case, tmp_path):
    source, target = tmp_path / "in.onnx", tmp_path / "elsewhere" / "out.onnx"
    onnx.save(case.build(), source, save_as_external_data=True, location="w", size_threshold=128)
    tilepass.rewrite(source, cases.TILE, output=target, verify="fp16" in case.name)
    (tmp_path / "w").unlink(missing_ok=True)
    assert_equivalent(case, case.build(), onnx.load(target))


@each_case
def test_the_built_in_check_agrees(case):
    if not case.runnable:
        with pytest.raises(tilepass.CheckFailed, match="--no-verify"):
            tilepass.rewrite(case.build(), cases.TILE)
        return
    summary = tilepass.rewrite(case.build(), cases.TILE).summary
    if case.expect == "tiled":
        assert (summary.verification.verdict, summary.regions_skipped) == ("bit-exact", 0)
    if case.expect == "untouched":
        assert summary.verification is None


def test_everything_but_the_chain_is_kept():
    original = cases.metadata()
    result = tilepass.rewrite(original, 16, verify=False).model
    assert all(node.doc_string for node in result.graph.node if node.op_type == "Sin")
    kept = {tensor.name: tensor for tensor in original.graph.initializer}
    assert all(t == kept[t.name] for t in result.graph.initializer if t.name in kept)
    for model in (original, result):
        model.graph.ClearField("node")
        model.graph.ClearField("initializer")
    assert result == original


def test_tiles_are_ragged_squares_are_products_and_dead_weights_go():
    result = tilepass.rewrite(cases.adain_snake((1, 41, 51), 41), 16, verify=False).model
    weights = {t.name: onnx.numpy_helper.to_array(t) for t in result.graph.initializer}
    (split,) = (node for node in result.graph.node if node.op_type == "Split")
    assert weights[split.input[1]].tolist() == [16, 16, 9]
    assert (oracle.ops(result)["Sin"], oracle.ops(result)["Pow"]) == (3, 0)
    assert weights.keys() <= {name for node in result.graph.node for name in node.input}


def test_folding_keeps_convs_and_conv_tiles_need_no_split():
    original = cases.adain_snake((1, 48, 64))
    folded = tilepass.rewrite(original, fold=True, verify=False).model
    shapes = onnx.shape_inference.infer_shapes(folded).graph.value_info
    (sine,) = (value for value in shapes if value.name.startswith("sin"))
    assert [dim.dim_value for dim in sine.type.tensor_type.shape.dim] == [1, 48, 8, 8]
    assert oracle.nodes_of(folded, "Conv") == oracle.nodes_of(original, "Conv")
    counts = oracle.ops(tilepass.rewrite(original, 16, conv_tiles=True, verify=False).model)
    assert (counts["Conv"], counts["Split"], counts["Concat"]) == (4, 0, 1)


@pytest.mark.parametrize(
    ("build", "how", "reason"),
    [
        (cases.adain_snake, {"fold": True}, "length 51 is not a multiple of 8"),
        (lambda: cases.adain_snake((1, 48, "T")), {"fold": True}, "length is not fixed"),
        (cases.adain_snake, {"tile": 3}, "multiple of 4"),
        (cases.adain_snake, {"tile": 64}, "fit in one tile"),
        (cases.adain_snake, {"only": "nothing"}, "--only"),
        (cases.adain_snake, {"min_bytes": 48 * 51 * 4 + 1}, "--min-bytes"),
    ],
)
def test_a_region_that_is_left_has_a_reason(build, how, reason):
    done = tilepass.rewrite(build(), **how)
    assert done.model == build()
    assert reason in done.summary.regions[0].reasons[0]


def test_only_and_min_bytes_admit_what_they_should():
    done = tilepass.rewrite(
        cases.adain_snake(), only="node_sin", min_bytes=48 * 51 * 4, verify=False
    )
    assert done.summary.regions_rewritten == 1


def test_pinning_lets_a_dynamic_model_fold():
    original = cases.adain_snake(("N", 48, "T"))
    done = tilepass.rewrite(original, fold=True, shapes={"x": (1, 48, 64)}, pin=True)
    assert done.summary.regions[0].folded
    assert tilepass.verify(original, done.model).verdict == "bit-exact"
