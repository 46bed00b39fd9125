"""Exports as they are published keep their function as they are read, and reach the NPU."""

import numpy as np
import onnx
import pytest

import tilepass
from tests.helpers import oracle
from tests.helpers.texts import matrix, normal, parsed
from tilepass.build.build import build
from tilepass.importing.canonical import flattened
from tilepass.model.load import load
from tilepass.runner import Runner

BYTES = np.random.default_rng(0).integers(0, 256, 4096).astype("u1")
WEIGHTS = {
    **{"w": matrix(32, 32), "wide": matrix(32, 96), "k": matrix(32, 32, 3) / 2},
    **{"g": 1 + normal(32) / 9, "b": normal(32, seed=1), "b3": normal(96)},
    **{"q4": BYTES[:512].reshape(32, 2, 8), "q8": BYTES[:1024].reshape(32, 2, 16)},
    **{"s": abs(normal(64)) / 99, "z4": BYTES[-32:], "z8": BYTES[-64:]},
    **{"past": normal(1, 4, 5, 8), "cs": np.cos(normal(999, 4)), "sn": np.sin(normal(999, 4))},
    **{"first": [3], "heads": [0, 0, 4, 8], "flat": [0, 0, 32]},
}
TURNED = "t = Transpose<perm=[0,2,1]>(h) c = {} y = Transpose<perm=[0,2,1]>(c)"
PACKED = "y = @MatMulNBits<K=32, N=32, block_size=16, bits={}>(h, {})"
FUSED = [
    "y = @SkipLayerNormalization(h, x, g, b, b)",
    'n, "", "", sum = @SkipSimplifiedLayerNormalization<epsilon=0.01>(h, x, g) y = Mul(n, sum)',
    "y = SimplifiedLayerNormalization<epsilon=0.001>(h, g)",
    "a = @Gelu(h) c = @BiasGelu(a, b) d = @FastGelu(c, b) y = @QuickGelu(d)",
    TURNED.format('@FusedConv<pads=[1,1], activation="Relu">(t, k, b, t)'),
    TURNED.format('@FusedConv<pads=[2,0], activation="Clip", activation_params=[0.0,0.6]>(t, k)'),
    "y = @FusedMatMul<transB=1, alpha=0.5>(h, w)",
    PACKED.format(4, "q4, s"),
    PACKED.format(4, 'q4, s, z4, "", b'),
    PACKED.format(8, "q8, s, z8"),
    "y = @MultiHeadAttention<num_heads=4, unidirectional=1>(h, x, h, b3)",
    'y = @MultiHeadAttention<num_heads=4, scale=0.3>(h, x, h, "", keep)',
    "y = @MultiHeadAttention<num_heads=4>(h, past, past)",
    "y = @Attention<num_heads=2>(h, wide, b3, keep)",
    "y = @Attention<num_heads=2, unidirectional=1>(h, wide, b3)",
    "y = RotaryEmbedding<num_heads=4>(h, cs, sn, places)",
    "y = RotaryEmbedding<num_heads=2, rotary_embedding_dim=8, interleaved=1>(h, cs, sn, places)",
    "y = @RotaryEmbedding(h, places, cs, sn)",
    "y = @RotaryEmbedding<num_heads=2, rotary_embedding_dim=8, interleaved=1>(h, first, cs, sn)",
    """a = @Gelu(h) r = Reshape(a, heads) t = Transpose<perm=[0,2,1,3]>(r)
    e = @RotaryEmbedding(t, places, cs, sn) u = Transpose<perm=[0,2,1,3]>(e)
    y = Reshape(u, flat)""",
    PACKED.format("4, accuracy_level=2", "q4, s"),
    PACKED.format("4, accuracy_level=3", "q4, s"),
]


def around(body, **weights):
    text = f"""(float[1,T,32] x, int32[1,T] keep, int64[1,T] places) => (float[1,T,32] out) {{
        h = MatMul(x, w) {body.replace("@", "com.microsoft.")} out = MatMul(y, w) }}"""
    return parsed(text, 23, **WEIGHTS | weights)


def feeds_at(length):
    places = np.arange(length)[None]
    return {"x": normal(1, length, 32), "keep": (places % 3 < 2).astype("i4"), "places": places}


@pytest.mark.parametrize("body", FUSED)
def test_a_fused_op_is_spelled_out_and_reaches_the_npu(body):
    done = tilepass.cut(around(body), inputs=feeds_at(24))
    assert done.summary.snr_db > 100 and done.summary.work_share > 0.95
    graph = load(tilepass.bucket(done.pieces["npu"].proto, done.summary.symbol, 32)).proto
    shapes = onnx.shape_inference.infer_shapes(graph).graph.value_info
    assert all(d.dim_value for value in shapes for d in value.type.tensor_type.shape.dim)


def test_attention_with_a_cache_keeps_its_function():
    body = (
        'y, keys, values = @MultiHeadAttention<num_heads=4, unidirectional=1>(h, x, h, "", "", "", '
        "past, past)"
    )
    model, feeds = around(body), feeds_at(3)
    plain = flattened(load(model)).model.proto
    assert not any(node.domain for node in plain.graph.node)
    assert oracle.snr(oracle.outputs(model, feeds)[0], oracle.outputs(plain, feeds)[0]) > 100


def test_a_layer_that_stays_fused_counts_as_work():
    model = around(PACKED.format("4, accuracy_level=4", "q4, s"))
    shares = {work.op: work.share for work in tilepass.inspect(model).work}
    assert shares == pytest.approx({"MatMul": 2 / 3, "com.microsoft.MatMulNBits": 1 / 3})
    done = tilepass.cut(model, inputs=feeds_at(24)).summary
    assert done.work_share < 0.67
    assert any("accuracy_level 4" in border.why for border in done.borders)


def test_masked_attention_behind_a_layer_that_stays_fused_is_cut():
    fused = PACKED.format("4, accuracy_level=4", "q4, s").replace("y =", "q =")
    model = around(f"{fused} y = @MultiHeadAttention<num_heads=4, unidirectional=1>(q, q, q)")
    done = tilepass.cut(model, inputs=feeds_at(24))
    assert done.summary.snr_db > 100 and "Softmax" in oracle.ops(done.pieces["npu"].proto)


def test_inspect_and_cut_count_attention_at_the_users_length():
    pair = "p = MatMul(h, kt) y = MatMul(p, x)"
    model = around(f"kt = Transpose<perm=[0,2,1]>(x) {pair}")
    work = tilepass.inspect(model, shapes={"x": (1, 288, 32)}).work[0]
    assert (work.op, work.layers, work.share) == ("MatMul of attention", 2, pytest.approx(0.9))
    done = tilepass.cut(model, end=["h"], inputs=feeds_at(288))
    assert done.summary.work_share == pytest.approx(0.05, abs=0.002)


def test_a_recurrent_layer_counts_by_its_weights():
    text = """(float[50,1,32] x) => (float[50,1,1,8] y) {
        h = MatMul(x, w) y = LSTM<hidden_size=8>(h, gates, memory) }"""
    model = parsed(text, w=matrix(32, 32), gates=matrix(1, 32, 32), memory=matrix(1, 32, 8))
    assert tilepass.inspect(model).work[0].share == pytest.approx(40 / 72)


LOOP = """y, all = Loop(turns, go, h) <body = step (int64 i, bool on, float[1,T,32] now) =>
    (bool more, float[1,T,32] next, float[1,T,32] v) {{ more = {} f = Cast<to=1>(i)
    m = MatMul(now, w) v = Add(m, f) next = Add(now, v) }}>"""


@pytest.mark.parametrize("flag", ["Identity(on)", "Identity(go)", "Constant<value=bool{1}>()"])
def test_a_loop_of_a_fixed_count_reaches_the_npu(flag):
    done = tilepass.cut(around(LOOP.format(flag), turns=3, go=True))
    assert done.summary.snr_db > 100 and done.summary.work_share > 0.99


def test_a_loop_that_ends_itself_stays_and_counts():
    done = tilepass.cut(around(LOOP.format("Less(i, turns)"), turns=8, go=True))
    assert done.summary.work_share < 0.3
    assert any("Loop" in (piece.why or "") for piece in done.summary.pieces)


def test_a_buffer_that_is_cut_to_the_length_and_expanded_leaves_the_batch_fixed():
    """As BERT takes its token types."""
    body = """shape = Shape<end=2>(x) length = Shape<start=1, end=2>(x)
        ids = Slice(all, start, length, axis) row = GatherElements<axis=1>(types, ids)
        kept = Less(shape, start) sizes = Where(kept, axis, shape)
        kinds = Expand(row, sizes) e = Gather(w, kinds) y = Add(h, e)"""
    tables = {"types": np.zeros((1, 512), "i8"), "all": np.arange(512)[None]}
    model = around(body, start=[0], axis=[1], **tables)
    assert tilepass.cut(model, inputs=feeds_at(24)).summary.work_share > 0.9


@pytest.mark.parametrize(("window", "hop"), [(400, 160), (2048, 16)])
def test_a_model_that_begins_with_an_stft_is_cut(window, hop):
    text = """(float[1,S,1] x) => (float[1,T,32] y) { c = STFT(x, hop, window) q = Mul(c, c)
        power = ReduceSum<keepdims=0>(q, last) y = MatMul(power, bands) }"""
    bands = matrix(window // 2 + 1, 32)
    model = parsed(text, hop=hop, window=np.hanning(window), last=[-1], bands=bands)
    done = tilepass.cut(model, inputs={"x": normal(1, 4000, 1)})
    assert "MatMul" in oracle.ops(done.pieces["npu"].proto)


@pytest.mark.parametrize("scales", [[1, 1, 1, 0.6], [1, 1, 2.5, 0.7], [1, 1, 1.5, 2.5]])
@pytest.mark.parametrize("given", [False, True])
def test_a_nearest_resize_of_opset_10_keeps_its_samples(scales, given):
    feeds = {"x": normal(1, 2, 6, 11), "given": np.array(scales, "f4")}
    text = "(float[1,2,6,11] x, float[4] given) => (float[1,2,?,?] y) { y = Resize(x, %s) }"
    model = parsed(text % ("given" if given else "stored"), 10, stored=feeds["given"])
    lifted = flattened(load(model)).model.proto
    assert np.array_equal(oracle.outputs(model, feeds)[0], oracle.outputs(lifted, feeds)[0])


@pytest.mark.parametrize(
    "ports", [("window_in0", "window_out0"), ("tilepass_window", "window_in0")], ids="-".join
)
def test_tensors_may_be_named_like_those_of_a_package(ports, tmp_path):
    inner = ["window_mask0", "window_tap0", "window_start", "tilepass_spare", "mask_32", "floor"]
    steps = zip([ports[0], *inner], [*inner, ports[1]], strict=True)
    body = " ".join(f"{b} = Conv<pads=[1,1]>({a}, window_tap1)" for a, b in steps)
    text = f"(float[1,32,T] {ports[0]}) => (float[1,32,T] {ports[1]}) {{ {body} }}"
    model = parsed(text, window_tap1=matrix(32, 32, 3) / 1.7)
    inputs = {ports[0]: normal(1, 32, 30)}
    build(model, inputs, tmp_path / "p", sizes=[32], budget=0.01, precision="fp16")
    feeds = {ports[0]: normal(1, 32, 70)}
    runner = Runner(tmp_path / "p", on="cpu")
    (right,) = oracle.outputs(model, feeds)
    assert oracle.snr(right, runner.run(feeds).outputs[ports[1]]) > 60
    parts = [part.outputs[ports[1]] for part in runner.stream(feeds)]
    assert oracle.snr(right, np.concatenate(parts, -1)) > 60
