"""What only a length decides is the host's, and the spellings of caches and of an inverse STFT."""

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

import tilepass
from tests.helpers import oracle
from tilepass.importing.canonical import canonicalise
from tilepass.importing.exports.hoisting import Hoisting
from tilepass.importing.lengths import probed_lengths
from tilepass.model.graph import Graph
from tilepass.partition.cutting.stretch import Stretch
from tilepass.partition.partition import partition

INTS = {"zero": [0], "one": [1], "two": [2], "three": [3], "from": 0, "by": 1, "last": [-1]}


def model_of(body, inputs="float[1,4,T] x", **ints):
    text = f'<ir_version: 9, opset_import: ["" : 20]> g ({inputs}) => (float[?,?,?] y) {{ {body} }}'
    model = onnx.parser.parse_model(text)
    constants = {name: np.array(values, np.int64) for name, values in (INTS | ints).items()}
    constants["w"] = np.random.default_rng(0).normal(0, 0.3, (4, 4, 3)).astype("f4")
    read = {name for node in model.graph.node for name in node.input}
    tensors = (numpy_helper.from_array(v, name) for name, v in constants.items() if name in read)
    model.graph.initializer.extend(tensors)
    return model


def noise(frames):
    return {"x": np.random.default_rng(frames).standard_normal((1, 4, frames), np.float32)}


def table(name, of):
    return f"""n_{name} = Shape<start=2>({of}) count_{name} = Squeeze(n_{name})
        at_{name} = Range(from, count_{name}, by) f_{name} = Cast<to=1>(at_{name})
        {name} = Cos(f_{name})"""


def test_a_table_that_every_layer_makes_anew_crosses_once():
    model = model_of(
        f"""a = Conv<pads=[1,1]>(x, w) {table("p", "a")} b = Mul(a, p)
        c = Conv<pads=[1,1]>(b, w) {table("q", "c")} d = Mul(c, q) y = Conv<pads=[1,1]>(d, w)"""
    )
    parts = partition(tilepass.load(model), [Stretch("npu")], []).pieces
    assert list(parts) == ["before", "npu"]
    assert {value.name for value in parts["npu"].model.proto.graph.input} == {"x", "p"}


def test_a_length_behind_two_strides_follows_from_the_input():
    model = model_of(
        f"""a = Conv<strides=[3], pads=[1,0]>(x, w) b = Conv<strides=[2], pads=[2,2]>(a, w)
        {table("p", "b")} y = Mul(b, p)"""
    )
    graph = Graph(tilepass.load(model))
    done = canonicalise(graph, [noise(frames) for frames in probed_lengths(graph)])
    hoisted = Hoisting(graph, done.seen, done.graph).applied(graph)
    assert hoisted.upstream(["p"]).isdisjoint({"a", "b"})
    for frames in range(2, 16):
        oracle.assert_same_bytes(model, hoisted.model.proto, noise(frames))


def test_audio_is_probed_at_lengths_that_outlast_its_strides():
    model = model_of("a = Conv<strides=[16]>(x, w) b = Conv<strides=[20]>(a, w) y = Conv(b, w)")
    done = tilepass.make_bucket(model, 3200)
    assert min(done.summary.snr_db.values()) > 100
    assert "multiple of 320" in done.summary.notes[-1]


@pytest.mark.parametrize("hop", [2, 4])
def test_an_inverse_dft_and_a_fold_have_a_bucket_and_windows(hop):
    model = model_of(
        """i = Sin(x) re = Unsqueeze(x, last) im = Unsqueeze(i, last) z = Concat<axis=-1>(re, im)
        waves = DFT<inverse=1, onesided=1>(z, size, by) real = Slice(waves, zero, one, last)
        frames = Squeeze(real, last) n = Shape<start=2>(x) m = Mul(n, hop) length = Add(m, more)
        image = Concat<axis=0>(one, length)
        sum = Col2Im<strides=[1,HOP]>(frames, image, block) y = Squeeze(sum, one)""".replace(
            "HOP", str(hop)
        ),
        size=6,
        hop=[hop],
        more=[6 - hop],
        block=[1, 6],
    )
    done = tilepass.make_bucket(model, 32)
    assert min(done.summary.snr_db.values()) > 100 and done.summary.reach


def test_an_assignment_to_the_first_samples_has_a_bucket():
    model = model_of(
        """a = Conv<pads=[2,2]>(x, w) head = Slice(a, zero, three, two) sum = Add(head, cache)
        n = Shape<start=2>(a) count = Squeeze(n) all = Range(from, count, by)
        first = Slice(all, zero, three) places = Unsqueeze(first, last)
        data = Transpose<perm=[2,1,0]>(a) updates = Transpose<perm=[2,1,0]>(sum)
        b = ScatterND(data, places, updates) y = Transpose<perm=[2,1,0]>(b)""",
        "float[1,4,T] x, float[1,4,3] cache",
    )
    assert min(tilepass.make_bucket(model, 32).summary.snr_db.values()) > 100


@pytest.mark.parametrize("rounds_up", [True, False])
def test_only_a_pad_to_whole_frames_becomes_constant(rounds_up):
    rest = "short = Neg(n) end = Mod(short, four)"
    other = "over = Mod(n, four) end = Sub(four, over)"  # A whole frame more, where none is due.
    model = model_of(
        f"""n = Shape<start=2>(x) {rest if rounds_up else other} pads = Concat<axis=0>(front, end)
        padded = Pad(x, pads) y = Conv<strides=[4]>(padded, w)""",
        four=[4],
        front=[0, 0, 3, 0, 0],
    )
    if rounds_up:
        assert min(tilepass.make_bucket(model, 32).summary.snr_db.values()) > 100
    else:
        with pytest.raises(tilepass.BadInput, match="Cannot mask"):
            tilepass.make_bucket(model, 32)
