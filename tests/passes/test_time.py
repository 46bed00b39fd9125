"""For a long run: pytest tests/passes/test_time.py --hypothesis-profile long"""

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings

import tilepass
from tests.helpers import cases, oracle, timed_graphs
from tilepass.partition.bucketing import BucketMaker
from tilepass.passes.ops import table
from tilepass.passes.ops.channels import unary
from tilepass.passes.ops.rule import Rule

SIZE = 37


def run(session, feeds):
    try:
        return session.run(None, dict(feeds))[0]
    except Exception:  # Too short for this model.
        return None


@settings(max_examples=settings().max_examples // 4, suppress_health_check=list(HealthCheck))
@given(timed_graphs.vocoders())
def test_a_bucket_is_right_at_every_length_and_a_window_beyond_the_reach(drawn):
    model, bounded = drawn
    maker = BucketMaker(tilepass.load(model))
    done = maker.make(SIZE)
    oracle.assert_well_formed(done.model.proto)
    assert not done.unrepaired and (maker.receptive_field is not None) == bounded
    original, bucket, padding = (
        oracle.session(model),
        oracle.session(done.model.proto),
        tilepass.Padding.of(done.model),
    )
    (name,) = padding.outputs
    checked = 0
    for n in range(1, SIZE + 1):
        expected = run(original, maker.feeds(n))
        if expected is not None and all(p.valid.at(n) > 0 for p in padding.masks.values()):
            padded = bucket.run(None, padding.feeds(maker.feeds(n), n))[0]
            np.testing.assert_allclose(padding.trim({name: padded}, n)[name], expected, 1e-4, 2e-5)
            checked += 1
    assert checked
    if bounded:
        (left, right), rate = maker.receptive_field, padding.outputs[name].valid.scale
        start, stop = 9, 9 + left + right + 24
        feeds = maker.feeds(stop + 9)
        whole, part = (
            run(original, feeds),
            run(original, {**feeds, "x": feeds["x"][..., start:stop]}),
        )
        kept = part[..., left * rate : (stop - start - right) * rate]
        np.testing.assert_allclose(
            kept, whole[..., (start + left) * rate : (stop - right) * rate], 1e-4, 2e-5
        )


def test_reach_is_no_wider_than_it_must_be():
    net = cases.Net()
    x = net.op("Conv", net.input("x", (1, 8, "t")), net.weight(8, 8, 3), dilations=[2], pads=[3, 1])
    up = net.op("ConvTranspose", x, net.weight(8, 8, 4), strides=[4])
    model = net.model(net.op("Conv", up, net.weight(8, 8, 9), pads=[0, 8]), [None] * 3)
    # ConvTranspose is counted from its kernel's span, which can cost one frame.
    assert BucketMaker(tilepass.load(model)).receptive_field == (4, 3)


def test_one_row_is_all_that_a_new_op_takes(monkeypatch):
    """The row is the one in docs/how-it-works.md."""
    net, shape = cases.Net(), (1, 32, "t")
    x = net.op("Mul", net.conv(net.input("x", shape), 32), net.weight(1, 32, 1))
    model = net.model(net.conv(net.op("HardSigmoid", x), 32), shape)

    monkeypatch.delitem(table.RULES, "HardSigmoid")
    assert not tilepass.rewrite(model, 16).summary.regions_rewritten
    assert set(tilepass.cut(model).pieces) != {"npu"}
    with pytest.raises(tilepass.BadInput, match="HardSigmoid"):
        tilepass.make_bucket(model, 32)

    row = Rule("activation", unary, table.POINTWISE)
    monkeypatch.setitem(table.RULES, "HardSigmoid", row)
    assert tilepass.rewrite(model, 16).summary.regions_rewritten == 1
    assert set(tilepass.cut(model).pieces) == {"npu"}
    done = tilepass.make_bucket(model, 32)
    assert done.summary.reach == (2, 2) and min(done.summary.snr_db.values()) > 120
    assert tilepass.rewrite(done.model, fold=True).summary.regions[0].folded
