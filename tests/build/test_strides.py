"""A stack of unpadded strided Convs, as in front of wav2vec2."""

from dataclasses import replace

import pytest

from tests.helpers.packages import normed_feeds, save_model, snr_against
from tilepass.build.build import build
from tilepass.build.running import run
from tilepass.model.graph import Graph
from tilepass.model.load import load
from tilepass.partition.bucketing import BucketMaker
from tilepass.passes.lower import lower
from tilepass.passes.plan import PLAIN

FRONT = """front (float[1,8,T] mel) => (float[1,8,N] y) {
    a = Conv<strides = [3]>(mel, w1)
    b = NORM
    c = Conv<strides = [2], pads = [0, 0]>(b, w1)
    d = Tanh(c)
    y = Conv<strides = [2]>(d, w1)
}"""


@pytest.fixture(params=["InstanceNormalization(a, scale, bias)", "Tanh(a)"])
def model(request, tmp_path):
    return save_model(FRONT.replace("NORM", request.param), tmp_path / "m.onnx")


def test_every_conv_of_its_bucket_folds(model):
    bucket = BucketMaker(load(model), example=normed_feeds(200)).make(1000).model
    assert len(lower(Graph(bucket), replace(PLAIN, fold_convs=8)).folded) == 3


def test_it_is_exact_at_any_length(model, tmp_path):
    build(model, normed_feeds(200), tmp_path / "p", chips=["none"], sizes=[384])
    for frames in (41, 200, 383, 384, 1000):
        ran = run(tmp_path / "p", feeds := normed_feeds(frames, seed=1))
        assert snr_against(model, feeds, ran.outputs) > 110
