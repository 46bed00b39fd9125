import numpy as np
import pytest
from onnx import numpy_helper, parser

from tilepass.checks.points import Point, describe, figures, find_points, holds
from tilepass.model.graph import Graph
from tilepass.model.load import load

DURATIONS, PITCH = Point("durations", ("v",), "Round"), Point("pitch", ("v",))


def points_in(body):
    text = f"g (float[1,1,T] x) => (float[] y) {{ a = Conv(x, w) {body} }}"
    model = parser.parse_model('<ir_version: 9, opset_import: ["" : 17]>' + text)
    weights = {"w": np.ones((1, 1, 1), "f4"), "k": np.float32(3), "two": np.int64(2)}
    model.graph.initializer.extend(numpy_helper.from_array(v, n) for n, v in weights.items())
    return find_points(Graph(load(model)))


LENGTH = "s = ReduceSum<keepdims = 0>(r) n = Cast<to = 7>(s) y = Range(two, n, two)"
SINE = "c = CumSum(p, two) q = Mul(c, k) y = Sin(q)"


@pytest.mark.parametrize(
    ("body", "found"),
    [
        (f"e = Exp(a) r = Ceil(e) {LENGTH}", [Point("durations", ("e",), "Ceil")]),
        (f"r = Cast<to = 7>(a) {LENGTH}", [Point("durations", ("a",), "Cast")]),
        (f"r = Round(x) {LENGTH}", []),  # The input is the same in every package.
        ("r = Round(a) y = Mul(r, k)", []),  # Samples, not durations.
        ("r = Round(a) s = Shape(r) y = Expand(k, s)", []),
        (f"f = Exp(a) p = Div(f, k) {SINE}", [Point("pitch", ("f", "p"))]),
        (
            f"f = Add(a, k) p = Div(f, k) {SINE}",
            [Point("pitch", ("f", "p"))],
        ),  # A mean pitch is added.
        (f"d = Div(a, k) w1 = Floor(d) p = Sub(d, w1) {SINE}", [Point("pitch", ("a", "d"))]),
        (f"d = Div(a, k) p = Mod<fmod = 1>(d, k) {SINE} z = Cos(q)", [Point("pitch", ("a", "d"))]),
        (f"p = Div(x, k) {SINE}", []),
        ("q = Mul(a, k) y = Sin(q)", []),  # A Snake.
        ("c = CumSum(a, two) q = Div(a, c) y = Sin(q)", []),  # A causal norm, then a Snake.
    ],
)
def test_points_are_found_in_the_graph(body, found):
    assert points_in(body) == found


def figure(point, expected, actual):
    (found,) = figures([point], [{"v": np.array(expected)}], [{"v": np.array(actual)}])
    return found


def test_one_of_a_few_durations_may_round_otherwise_if_they_all_but_agree():
    close = figure(DURATIONS, [2.4999, 3, 4], [2.5001, 3, 4])
    assert holds(close) and describe(close) == "1 of 3 durations differ"


def test_durations_that_drift_fail_even_if_none_rounds_otherwise():
    drifting = figure(DURATIONS, [20, 30, 40], [20.1, 30.1, 40.1])
    assert drifting.error == 0 and not holds(drifting)


def test_more_than_one_duration_in_a_hundred_fails():
    expected = np.linspace(10, 20, 1000)
    assert holds(figure(DURATIONS, expected, expected + 0.005))
    assert not holds(figure(DURATIONS, expected, expected + 0.02))


@pytest.mark.parametrize(("cents", "passes"), [(1.5, True), (2.5, False)])
def test_pitch_is_judged_in_cents_where_it_is_voiced(cents, passes):
    voiced, unvoiced = np.linspace(100, 300, 10), np.full(30, 0.01)
    actual = [*voiced * 2 ** (cents / 1200), *-unvoiced]
    found = figure(PITCH, [*voiced, *unvoiced], actual)
    assert (found.count, found.error, holds(found)) == (10, pytest.approx(cents), passes)


@pytest.mark.parametrize("wrong", [0.0, np.nan])
def test_a_few_very_wrong_pitches_fail_though_the_median_is_right(wrong):
    found = figure(PITCH, [200.0] * 20, [200.0] * 19 + [wrong])
    assert found.error == 0 and not holds(found)
