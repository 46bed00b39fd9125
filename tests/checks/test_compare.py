"""What counts as equal, as close, and as able to show a fault."""

import numpy as np
import pytest
from onnx import TensorProto

import tilepass
from tests.helpers import cases
from tilepass.checks.compare import blind_values, compare, is_informative
from tilepass.checks.execute import repeatable
from tilepass.model.load import load

RAMP = np.arange(4.0)
WORDS = np.array(["a", "b"], object)


@pytest.mark.parametrize(
    ("one", "other"),
    [
        (RAMP, RAMP.reshape(1, 4)),
        (RAMP, RAMP.astype("f4")),
        (WORDS, WORDS[::-1]),
        (RAMP, np.array([0, 1, 2, np.inf])),
        (np.array([np.nan, 1, 2, 3]), RAMP),
        ([RAMP, RAMP], [RAMP]),
    ],
    ids=["shape", "type", "text", "a new infinity", "a lost NaN", "a shorter sequence"],
)
def test_what_no_number_measures_is_as_far_as_can_be(one, other):
    found = compare(one, other)
    assert (found.equal, found.max_abs_diff, found.snr_db) == (False, None, -300)
    same = compare(one, one)
    assert (same.equal, same.max_abs_diff, same.snr_db) == (True, 0, 300)


def test_the_worst_part_of_a_sequence_counts():
    found = compare([RAMP, RAMP], [RAMP * 1.001, RAMP * 1.1])
    assert (found.max_abs_diff, found.snr_db) == (pytest.approx(0.3), pytest.approx(20))


def test_an_error_too_large_to_sum_is_not_close():
    assert compare(RAMP * 1e200, RAMP * -1e200).snr_db < 0


def test_what_is_blind():
    blind = [np.zeros(0), WORDS[:0], np.ones(3), np.array([np.nan, 1, 1]), np.array(np.inf), []]
    assert not any(map(is_informative, blind))
    assert all(map(is_informative, [RAMP, WORDS, np.array(1.0), [np.ones(2), RAMP]]))
    run = {"ramp": RAMP, "length": np.array(3), "score": np.array(1.0), "flag": np.array(True)}
    assert blind_values([run]) == []
    assert blind_values([run, run]) == ["score", "flag"]
    assert blind_values([run, {**run, "score": np.array(2.0), "ramp": RAMP * 0}]) == ["flag"]


def test_each_output_is_judged_by_itself():
    def model(gain):
        net = cases.Net()
        x = net.input()
        net.output(net.op("Mul", x, net.const(1e6)))
        return net.model(net.op("Mul", x, net.const(gain)))

    far = tilepass.verify(model(1), model(1.1), min_snr=21)
    assert (far.verdict, far.snr_db) == ("differs", pytest.approx(20, abs=0.01))
    assert tilepass.verify(model(1), model(1.1), min_snr=19).verdict == "close"


def test_dropout_is_seeded_only_where_it_may_be_training():
    net = cases.Net()
    flag = net.input("training", (), TensorProto.BOOL)
    x = net.op("Dropout", net.op("Dropout", net.input()), net.const(0.5), flag)
    nodes = repeatable(load(net.model(x))).proto.graph.node
    assert [len(node.attribute) for node in nodes] == [0, 1]


def test_random_ops_get_seeds_of_their_own_and_keep_a_given_one():
    net = cases.Net()
    draws = [net.op("RandomNormalLike", "x", **seed) for seed in ({}, {}, {"seed": 7.0})]
    net.input()
    original = net.model(net.op("Sum", *draws))
    nodes = repeatable(load(original)).proto.graph.node[:3]
    seeds = [node.attribute[0].f for node in nodes]
    assert len(set(seeds)) == 3 and seeds[2] == 7 and not original.graph.node[0].attribute
