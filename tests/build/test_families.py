"""Small models of the kinds that speech codecs and generators come in, each through ``build``."""

import numpy as np
import pytest

from tests.helpers.packages import INVERSE_STFT, save_model, snr_against
from tilepass import BadInput
from tilepass.build.build import build
from tilepass.runner import Runner

# A Conv takes its past in front, and a ConvTranspose hands on its unfinished sums.
CACHED = """
cached (float[1,8,T] x, float[1,8,4] past, float[1,4,4] sums)
    => (float[1,4,U] y, float[1,8,4] new_past, float[1,4,4] new_sums) { NUMBERS
    joined = Concat<axis = 2>(past, x)
    new_past = Slice(joined, back, all, two)
    a = Conv(joined, w1)
    b = Elu(a)
    up = ConvTranspose<strides = [4]>(b, w2)
    first = Slice(up, zero, four, two)
    rest = Slice(up, four, all, two)
    summed = Add(first, sums)
    whole = Concat<axis = 2>(summed, rest)
    new_sums = Slice(whole, back, all, two)
    y = Slice(whole, zero, back, two)
}"""
STRIDED = """
strided (float[1,8,T] x) => (float[1,8,U] y) {
    a = Conv<strides = [3], pads = [2, 2]>(x, w1)
    b = Elu(a)
    c = Conv<strides = [4], pads = [1, 0]>(b, w1)
    y = Conv<pads = [2, 2]>(c, w1)
}"""
NOISY = """
noisy (float[1,8,T] x) => (float[1,1,U] y) {
    a = Conv<strides = [2], pads = [2, 2]>(x, w1)
    noise = RandomNormalLike(a)
    b = Add(a, noise)
    y = Conv<pads = [2, 2]>(b, w4)
}"""
GROUPS = """
groups (float[1,8,T] x) => (float[1,8,T] y) {
    a = Conv<pads = [2, 2]>(x, w1)
    split = Constant<value = int64[3] {0, 2, -1}>()
    b = Reshape(a, split)
    c = InstanceNormalization(b, gains, shifts)
    shape = Shape(a)
    d = Reshape(c, shape)
    y = Conv<pads = [2, 2]>(d, w1)
}"""
IMAGE = """
image (float[batch,3,height,width] x, float[batch,3] style) => (float[batch,3,H,W] y) {
    a = Conv<pads = [1, 1, 1, 1]>(x, square)
    axes = Constant<value = int64[2] {2, 3}>()
    gain = Unsqueeze(style, axes)
    y = Mul(a, gain)
}"""
SHAPES = {"w4": (1, 8, 5), "square": (3, 3, 3, 3)}
SHAPES |= {"gains": (2,), "shifts": (2,)}


def random(**shapes):
    rng = np.random.default_rng(0)
    return {name: rng.standard_normal(shape, np.float32) for name, shape in shapes.items()}


def built(text, feeds, folder, **options):
    model = save_model(text, folder / "m.onnx", **SHAPES)
    build(model, feeds, folder / "p", chips=["none"], **options)
    return model, Runner(folder / "p")


def assert_runs_in_windows(model, runner, feeds, least_db=100):
    result = runner.run(feeds)
    assert snr_against(model, feeds, result.outputs) > least_db
    assert not any(call.fallback for call in result.calls)
    return sum(call.on_npu for call in result.calls)


def test_caches_go_in_and_come_out_of_the_npu(tmp_path):
    def feeds(frames):
        return random(x=(1, 8, frames), past=(1, 8, 4), sums=(1, 4, 4))

    model, runner = built(CACHED, feeds(16), tmp_path, sizes=[32])
    assert [step.kind for step in runner.package.steps] == ["npu"]
    windows = [assert_runs_in_windows(model, runner, feeds(n)) for n in (1, 2, 31, 32, 33, 100)]
    assert windows[:5] == [1, 1, 1, 1, 2]


@pytest.mark.parametrize("size", [96, 101])
def test_windows_begin_on_a_stride(size, tmp_path):
    model, runner = built(STRIDED, random(x=(1, 8, 50)), tmp_path, sizes=[size])
    lengths = [*range(size - 1, size + 14), 333]
    assert [assert_runs_in_windows(model, runner, random(x=(1, 8, n))) for n in lengths][-1] > 3


def test_the_host_draws_the_noise_of_a_later_layer(tmp_path):
    feeds = random(x=(1, 8, 41))
    _, runner = built(NOISY, feeds, tmp_path)
    assert [step.kind for step in runner.package.steps] == ["host", "npu"]
    one, other = (runner.run(feeds).outputs["y"] for _ in range(2))
    assert one.shape == (1, 1, 21) and not np.array_equal(one, other)


def test_a_group_norm_counts_only_valid_samples(tmp_path):
    model, runner = built(GROUPS, random(x=(1, 8, 20)), tmp_path, sizes=[32])
    for frames in (2, 19, 32):
        assert assert_runs_in_windows(model, runner, random(x=(1, 8, frames))) == 1


def test_an_inverse_stft_on_the_host_streams(tmp_path):
    model, runner = built(INVERSE_STFT, random(x=(1, 8, 40)), tmp_path, sizes=[32])
    assert runner.package.steps[-1].kind == "host"
    for frames in (1, 32, 33, 100):
        assert_runs_in_windows(model, runner, random(x=(1, 8, frames)), least_db=60)
    assert len(list(runner.stream(random(x=(1, 8, 100))))) > 3


@pytest.mark.parametrize(("shapes", "side"), [(None, 12), ({"x": (1, 3, 8, 8)}, 8)])
def test_an_image_is_pinned_and_other_sizes_run_on_the_host(shapes, side, tmp_path):
    model, runner = built(IMAGE, random(x=(1, 3, 12, 12), style=(1, 3)), tmp_path, shapes=shapes)
    assert assert_runs_in_windows(model, runner, random(x=(1, 3, side, side), style=(1, 3))) == 1
    feeds = random(x=(2, 3, 5, 9), style=(2, 3))
    result = runner.run(feeds)
    assert snr_against(model, feeds, result.outputs) > 100
    assert [call.fallback for call in result.calls] == [True]


def test_a_shape_that_the_model_does_not_take_is_refused(tmp_path):
    with pytest.raises(BadInput, match="does not fit input 'x'"):
        built(IMAGE, random(x=(1, 3, 4, 4), style=(1, 3)), tmp_path, shapes={"x": (1, 5, 8, 8)})
