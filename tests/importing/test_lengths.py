"""What a model does only at some lengths survives a cut, and no bucket pretends otherwise."""

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

import tilepass
from tests.helpers import oracle
from tilepass.importing.time_dimension import any_length
from tilepass.model.dims import required_inputs
from tilepass.model.load import Model
from tilepass.partition.cutting.stretch import Stretch
from tilepass.partition.partition import partition

C = 4
HALF_IF = """k = If(test) <then_branch = a () => (float[1,4,?] p) { p = Mul(r, half) },
    else_branch = b () => (float[1,4,?] q) { q = Identity(r) }>"""
HALF_WHERE = "gain = Where(test, half, unit) k = Mul(r, gain)"
POSITIONS = "count = Squeeze(n) i = Range(from, count, by)"
# Each makes k from r and its length n, and changes its ways at about ``limit`` frames.
THRESHOLDS = {
    "cap": "end = Min(n, limit) k = Slice(r, zero, end, two)",
    "clipped cap": "top = Squeeze(limit) end = Clip(n, from, top) k = Slice(r, zero, end, two)",
    "cap by abs": """d = Sub(n, limit) m = Abs(d) s = Add(n, limit) twice = Sub(s, m)
        end = Div(twice, two) k = Slice(r, zero, end, two)""",
    "head": "k = Slice(r, zero, limit, two)",
    "tail": "start = Neg(limit) k = Slice(r, start, all, two)",
    "tail by length": "start = Sub(n, limit) at = Max(start, zero) k = Slice(r, at, all, two)",
    "head joined again": """h = Slice(r, zero, limit, two) t = Slice(r, limit, all, two)
        u = Mul(t, half) k = Concat<axis=2>(h, u)""",
    "length of a head": """h = Slice(x, zero, limit, two) m = Shape<start=2>(h)
        k = Slice(r, zero, m, two)""",
    "if longer": f"test = Greater(n, limit) {HALF_IF}",
    "if exactly": f"test = Equal(n, limit) {HALF_IF}",
    "if a multiple": f"rest = Mod(n, limit) test = Equal(rest, zero) {HALF_WHERE}",
    "if between": f"""top = Add(limit, two) over = GreaterOrEqual(n, limit) under = Less(n, top)
        test = And(over, under) {HALF_WHERE}""",
    "if many elements": f"m = Size(r) top = Mul(limit, two) test = Greater(m, top) {HALF_WHERE}",
    "if a rest is left": f"""t = Slice(x, limit, all, two) m = Size(t) test = Greater(m, zero)
        {HALF_WHERE}""",
    "whole chunks": "m = Div(n, limit) f = Cast<to=1>(m) gain = Add(f, unit) k = Mul(r, gain)",
    "chunks by ceil": """f = Cast<to=1>(n) g = Cast<to=1>(limit) m = Div(f, g) gain = Ceil(m)
        k = Mul(r, gain)""",
    "chunks by stride": """t = Slice(x, zero, all, two, limit) m = Shape<start=2>(t)
        gain = Cast<to=1>(m) k = Mul(r, gain)""",
    "pad when long": """d = Sub(n, limit) m = Max(d, zero) pads = Concat<axis=0>(zeros, m)
        k = Pad(r, pads)""",
    "mask": f"{POSITIONS} test = Less(i, limit) mask = Cast<to=1>(test) k = Mul(r, mask)",
    "counted mask": f"""ones = Expand(unit, n) sum = ReduceSum(ones) g = Cast<to=1>(limit)
        test = Greater(sum, g) {HALF_WHERE}""",
    "table": "gain = Slice(table, zero, n) k = Mul(r, gain)",
    "table by position": f"{POSITIONS} gain = Gather(table, i) k = Mul(r, gain)",
    "clamped positions": f"{POSITIONS} at = Min(i, limit) k = Gather<axis=2>(r, at)",
    "wrapped positions": f"{POSITIONS} at = Mod(i, limit) k = Gather<axis=2>(r, at)",
}


def model_of(body, limit=150, inputs="float[1,4,T] x", outputs="float[1,4,U] y"):
    model = onnx.parser.parse_model(
        f"""<ir_version: 9, opset_import: ["" : 18]> g ({inputs}) => ({outputs}) {{
        c = Conv<pads=[1,1]>(x, w) r = LeakyRelu(c) n = Shape<start=2>(r) {body} }}"""
    )
    lists = {"limit": [limit], "zero": [0], "one": [1], "two": [2], "all": [2**63 - 1]}
    lists |= {"zeros": [0] * 5, "from": 0, "by": 1, "last": -1, "back": [-1]}
    lists |= {"start_of_all": [-(2**63)]}
    constants = {name: np.array(values, np.int64) for name, values in lists.items()}
    constants |= {
        "w": np.random.default_rng(0).normal(0, 0.3, (C, C, 3)).astype("f4"),
        "half": np.float32([0.5]),
        "unit": np.float32([1]),
        "table": np.where(np.arange(3 * limit) < limit, 1, 0.5).astype("f4"),
    }
    read = {name for node in model.graph.node for name in node.input} | {"half"}
    tensors = (numpy_helper.from_array(v, name) for name, v in constants.items() if name in read)
    model.graph.initializer.extend(tensors)
    return model


def between_convs(middle, limit=150):
    return model_of(f"{middle} y = Conv<pads=[1,1]>(k, w)", limit)


def noise(frames, seed=0):
    return np.random.default_rng(seed).standard_normal((1, C, frames), np.float32)


def run_in_turn(models, feeds):
    values = dict(feeds)
    for model in models:
        session = oracle.session(model)
        results = session.run(None, {one.name: values[one.name] for one in session.get_inputs()})
        values |= {one.name: a for one, a in zip(session.get_outputs(), results, strict=True)}
    return values


def assert_cut_is_right(model, lengths):
    done = partition(tilepass.load(model), [Stretch("npu")], []).pieces
    as_cut = [part.model for part in done.values()]
    as_exported = [part.original or part.model for part in done.values()]
    for frames in lengths:
        expected = run_in_turn([model], {"x": noise(frames)})["y"]
        for pieces in (as_cut, as_exported):
            got = run_in_turn([piece.proto for piece in pieces], {"x": noise(frames)})
            np.testing.assert_allclose(got["y"], expected, atol=1e-5, strict=True)


@pytest.mark.parametrize("limit", [150, 100_000])
@pytest.mark.parametrize("name", THRESHOLDS)
def test_a_threshold_that_no_run_reached_is_kept(name, limit):
    model = between_convs(THRESHOLDS[name], limit)
    assert_cut_is_right(model, [7, limit, limit + 1, 2 * limit + 3])


@pytest.mark.parametrize("name", THRESHOLDS)
def test_a_bucket_past_a_threshold_is_right_or_refused(name):
    model = between_convs(THRESHOLDS[name], limit=100)
    try:
        done = tilepass.make_bucket(model, 240)
    except tilepass.BadInput as error:
        assert "Cannot mask" in str(error)
        return
    padding = done.summary.padding
    assert done.summary.reach is None  # A window would not know where it lies.
    for frames in (7, 100, 101, 200, 240):
        feeds = {"x": noise(frames)}
        got = padding.trim(run_in_turn([done.model], padding.feeds(feeds, frames)), frames)
        np.testing.assert_allclose(got["y"], run_in_turn([model], feeds)["y"], atol=1e-5)


@pytest.mark.parametrize(
    "name", ["cap", "head", "tail", "tail by length", "length of a head", "if exactly", "if longer"]
)
def test_a_threshold_below_every_run_is_kept(name):
    assert_cut_is_right(between_convs(THRESHOLDS[name], limit=5), [1, 4, 5, 6, 70])


@pytest.mark.parametrize(
    "middle",
    [
        "end = Min(n, all) k = Slice(r, zero, end, two)",
        "end = Max(n, one) k = Slice(r, zero, end, two)",
        f"test = Greater(n, zero) {HALF_IF}",
        f"m = Add(n, n) rest = Mod(m, two) test = Equal(rest, zero) {HALF_WHERE}",
        "m = Mul(n, limit) end = Div(m, limit) k = Slice(r, zero, end, two)",
        f"{POSITIONS} test = Less(i, n) mask = Cast<to=1>(test) k = Mul(r, mask)",
    ],
)
def test_what_is_the_same_at_every_length_is_still_folded(middle):
    model = between_convs(middle)
    assert set(tilepass.cut(model).pieces) == {"npu"}
    assert_cut_is_right(model, [1, 200])


def test_lengths_that_only_the_runs_made_equal_are_not_tied():
    model = model_of(
        "m = Shape<start=2>(other) k = Slice(r, zero, m, two) y = Conv<pads=[1,1]>(k, w)",
        inputs="float[1,4,T] x, float[1,4,S] other",
    )
    pieces = [piece.proto for piece in tilepass.cut(model).pieces.values()]
    feeds = {"x": noise(30), "other": noise(12)}
    assert run_in_turn(pieces, feeds)["y"].shape == (1, C, 12)


def test_the_original_piece_gets_the_length_of_a_tensor_that_stays_on_the_host():
    model = model_of(
        """axis = Squeeze(two) s = CumSum(r, axis) d = Conv<pads=[2,2]>(s, w)
        k = Slice(d, zero, n, two) y = Conv<pads=[1,1]>(k, w)"""
    )
    done = partition(tilepass.load(model), [Stretch("npu")], []).pieces
    assert [value.name for value in done["npu"].original.proto.graph.input] == ["s"]
    assert oracle.ops(done["npu"].original.proto)["Shape"]
    assert not oracle.ops(done["npu"].model.proto)["Shape"]
    assert_cut_is_right(model, [1, 200])


@pytest.mark.parametrize(
    ("after", "axes"),
    [
        ("z = Transpose<perm=[0,2,1]>(y)", {"y": 2, "z": 1}),
        ("z = Cast<to=5>(y)", {"y": 2, "z": 2}),
        ("z = ReduceMax(x, two)", {"y": 2}),
        ("z = Gather<axis=2>(y, last)", {}),
        ("z = Gather<axis=2>(y, from)", {}),
        ("z = Slice(y, back, all, two)", {}),
        ("z = Slice(y, zero, limit, two)", {}),
        ("z = Slice(y, back, start_of_all, two, back)", {}),
        ("z = Shape(y)", {}),
        ("z = ReduceMean(y, two)", {}),
        ("z = Concat<axis=2>(y, y)", {}),
        ("z = Pad(y, pads)", {"y": 2, "z": 2}),
        ("z = Flatten(y)", {}),
        ("z = Add(y, x)", {}),
        ("whole = Shape(x) z = Reshape(y, whole)", {"y": 2, "z": 2}),
        ("gain = RandomUniform<shape=[1]>() z = Mul(y, gain)", {}),
    ],
)
def test_the_host_streams_only_what_needs_no_other_window(after, axes):
    body = f"y = Conv<pads=[1,1]>(r, w) pads = Concat<axis=0>(zeros, two) {after}"
    model = model_of(body, outputs="float[1,4,T] y, float[] z")
    model.graph.output[1].ClearField("type")
    done = partition(tilepass.load(model), [Stretch("npu", end=["y"])], []).pieces
    streaming = done["npu"].placement.streaming
    assert (streaming.axes if streaming else {}) == axes


@pytest.mark.parametrize("tokens", [7, 9])
def test_two_lengths_stay_apart_where_each_has_a_mask(tokens):
    model = onnx.parser.parse_model("""<ir_version: 8, opset_import: ["": 17]>
        g (float[1,frames,4] x, float[1,frames,1] m, float[1,4,words] t, float[1,1,words] k)
        => (float[1,frames,4] y) {
            q = Mul(x, m) keys = Mul(t, k) s = MatMul(q, keys)
            values = Transpose<perm=[0,2,1]>(keys) y = MatMul(s, values) }""")
    shapes = {"x": (1, 9, 4), "m": (1, 9, 1), "t": (1, 4, tokens), "k": (1, 1, tokens)}
    example = {name: np.ones(shape, np.float32) for name, shape in shapes.items()}
    found = any_length(Model(model), example)
    x, m, t, k = (one.shape for one in required_inputs(found.graph.model.proto).values())
    assert x[1] == m[1] != t[2] == k[2]
    assert found.beside_time == {t[2]: tokens}
