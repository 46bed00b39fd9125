"""A bucket of a transformer is exact at every length, and right in the emulator."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto

import tilepass
from tests.helpers import oracle
from tests.helpers.transformers import CHANNELS, KINDS, LOWEST, SHAPE, Transformer, transformer
from tilepass.build.build import build
from tilepass.chips import DEFAULT_CHIP
from tilepass.model.load import load
from tilepass.model.padding import Padding
from tilepass.partition.bucketing import BucketMaker
from tilepass.partition.cutting.stretch import Stretch
from tilepass.partition.partition import partition
from tilepass.passes.analysis.structure import Skeleton
from tilepass.targets.htp.emulator import run_emulated


def feeds_at(model, length):
    random, inputs = np.random.default_rng(length), model.graph.input
    shapes = ([d.dim_value or length for d in v.type.tensor_type.shape.dim] for v in inputs)
    return {
        v.name: random.normal(0.5, 1, s).astype("f4") for v, s in zip(inputs, shapes, strict=True)
    }


def snr_at(model, bucket, feeds, run=oracle.outputs):
    length = feeds["x"].shape[1]
    (expected,) = oracle.outputs(model, feeds)
    (actual,) = run(bucket, Padding.of(load(bucket)).feeds(feeds, length))
    return oracle.snr(expected, actual[:, :length])


@pytest.mark.parametrize("kind", KINDS)
def test_two_layers_are_exact_at_every_length(kind):
    model = transformer(kind, kind)
    done = tilepass.make_bucket(model, 40)
    assert done.summary.reach is None
    assert not oracle.ops(done.model).keys() & {"Shape", "Range", "Pad", "IsNaN", "GatherElements"}
    assert min(snr_at(model, done.model, feeds_at(model, n)) for n in (1, 3, 5, 10, 39, 40)) > 100


def test_every_size_has_one_structure_so_that_a_schedule_serves_all():
    maker = BucketMaker(load(transformer(*KINDS)))
    assert len({Skeleton(maker.make(size).graph).key for size in (40, 64, 96)}) == 1


def test_every_kind_is_right_in_the_emulator():
    def emulated(bucket, feeds):
        return run_emulated(load(bucket), feeds, 600, DEFAULT_CHIP).values()

    model = transformer(*KINDS)
    assert snr_at(model, tilepass.make_bucket(model, 40).model, feeds_at(model, 23), emulated) > 45


@pytest.mark.parametrize("kind", ["bert", "vits", "causal_and_padded"])
def test_a_mask_that_takes_out_every_key_gives_what_the_original_gives(kind):
    model = transformer(kind)
    feeds = feeds_at(model, 7) | {"keep": np.zeros((1, 7), "f4")}
    assert snr_at(model, tilepass.make_bucket(model, 16).model, feeds) > 100


@pytest.mark.parametrize("lowest", [LOWEST, -np.inf])
def test_a_mask_may_be_an_input_with_two_time_axes(lowest):
    net = Transformer()
    bias = net.input("bias", (1, 1, "t", "t"))
    model = net.model(net.attend(net.x, lambda scores: net.op("Add", scores, bias)), SHAPE)
    bucket = tilepass.bucket(model, "t", 16)
    feeds = feeds_at(model, 9)
    feeds["bias"] += np.triu(np.full((9, 9), lowest, "f4"), 1)
    assert snr_at(model, bucket, feeds) > 100
    assert [axis.axis for axis in Padding.of(load(bucket)).inputs["bias"].axes] == [2, 3]


def test_a_search_takes_an_infinite_mask_from_the_host(tmp_path):
    model = transformer("rotary_window")
    outcome = build(model, feeds_at(model, 40), tmp_path / "p", sizes=[64], budget=1)
    assert not outcome.notes and "Not tuned" not in outcome.steps[1].graphs[0].why


@pytest.mark.parametrize("call", ["Attention<is_causal=1>(r, r, x)", "Attention(r, r, x, bias)"])
def test_the_fused_ops_of_opset_23_are_taken(call):
    model = onnx.parser.parse_model(f"""<ir_version: 11, opset_import: ["": 23]>
        g (float[1,2,t,8] x, float[1,t,4] turn, float[t,t] bias) => (float[1,2,t,8] y) {{
            r = RotaryEmbedding(x, turn, turn)
            y = {call}
        }}""")
    assert min(tilepass.make_bucket(model, 16).summary.snr_db.values()) > 100


def test_positions_that_are_scaled_by_the_length_are_refused():
    net = Transformer()
    places = net.op("Cast", net.positions(net.x), to=TensorProto.FLOAT)
    shares = net.op("Div", places, net.op("Cast", net.length(net.x), to=TensorProto.FLOAT))
    model = net.model(net.op("Add", net.x, net.op("Unsqueeze", shares, net.ints(1))), SHAPE)
    with pytest.raises(tilepass.BadInput, match="change with the length"):
        tilepass.make_bucket(model, 40)


def test_a_large_factor_of_the_scores_is_not_taken_for_a_mask():
    net = Transformer()
    model = net.model(net.attend(net.x, lambda s: net.op("Mul", s, net.const(1e5))), SHAPE)
    assert not tilepass.rewrite(model, repair=True, verify=False).summary.repairs


@pytest.mark.parametrize(
    ("equation", "left", "right"),
    [
        ("bct,bcs->bts", "2,4,t", "2,4,t"),
        ("bhld,lrd->bhlr", "1,2,t,4", "t,t,4"),
        ("btc,c->bt", "1,t,4", "4"),
        ("hd,btd->thb", "3,4", "2,t,4"),
        ("t,d->dt", "t", "4"),
        ("...td,...d->...t", "2,3,t,4", "1,3,4"),
    ],
)
def test_an_einsum_that_sums_one_axis_or_none_is_taken(equation, left, right):
    model = onnx.parser.parse_model(f"""<ir_version: 10, opset_import: ["": 17]>
        g (float[{left}] a, float[{right}] b) => (y) {{
            y = Einsum<equation="{equation}">(a, b)
        }}""")
    done = tilepass.make_bucket(onnx.shape_inference.infer_shapes(model), 16)
    assert "Einsum" not in oracle.ops(done.model) and min(done.summary.snr_db.values()) > 100


@pytest.mark.parametrize("kind", ["vits", "conformer"])
def test_relative_positions_behind_a_stride_on_the_host_build(kind, tmp_path):
    net = Transformer()
    first = net.op("Transpose", net.x, perm=[0, 2, 1])
    pooled = net.op("AveragePool", first, kernel_shape=[1], strides=[2])
    x = net.op("CumSum", net.op("Transpose", pooled, perm=[0, 2, 1]), net.number(2))
    net.own_mask = lambda: net.op("Sigmoid", net.op("ReduceMax", x, axes=[2], keepdims=0))
    model = net.model(getattr(net, kind)(x), (1, "half", CHANNELS))
    outcome = build(model, feeds_at(model, 40), tmp_path / "p", chips=["none"])
    assert min(check.snr_db for check in outcome.checks) > 100


@pytest.mark.parametrize(("kind", "inputs"), [("vits", ["x", "keep"]), ("conformer", ["x"])])
def test_a_piece_makes_the_tables_of_its_relative_positions_itself(kind, inputs):
    model = transformer(kind, kind)
    piece = partition(load(model), [Stretch("npu")], [feeds_at(model, 20)]).pieces["npu"]
    assert [value.name for value in piece.model.proto.graph.input] == inputs
    assert piece.work_share == pytest.approx(1, abs=0.01)
    bucket = BucketMaker(piece.model).make(32).model.proto
    assert snr_at(piece.original.proto, bucket, feeds_at(model, 13)) > 100
