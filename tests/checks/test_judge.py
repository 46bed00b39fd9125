import numpy as np
import pytest

from tilepass.checks.judge import Blind, Gate, judge, recorded

WAVE = np.sin(np.arange(64.0))
FLAT = np.ones(64)


def judged(expected, actual, gate):
    return judge(recorded(expected), recorded(actual), range(len(expected)), gate)


def test_the_worst_value_of_the_worst_sample_decides():
    expected = [{"a": WAVE, "b": WAVE}] * 2
    actual = [{"a": WAVE * 1.001, "b": WAVE}, {"a": WAVE, "b": WAVE * 1.1}]
    result = judged(expected, actual, Gate(40))
    assert not result.passed and result.failing == ["b"]
    assert result.snr_db == pytest.approx(20)
    assert result.snr_by_sample == pytest.approx([60, 20])
    assert result.snr_by_value == pytest.approx({"a": 60, "b": 20})
    assert judged(expected, actual, Gate(19)).passed


def test_a_gate_without_an_snr_wants_every_bit():
    assert judged([{"a": WAVE}], [{"a": WAVE.copy()}], Gate()).equal
    assert not judged([{"a": WAVE}], [{"a": np.nextafter(WAVE, 2)}], Gate()).passed


@pytest.mark.parametrize("blind", [FLAT, FLAT * np.nan, FLAT[:0]])
def test_a_pass_that_could_not_have_failed_is_refused(blind):
    runs = [{"a": WAVE, "b": blind}]
    with pytest.raises(Blind, match="output 'b'"):
        judged(runs, runs, Gate(40))
    assert judged(runs, runs, Gate(40, may_be_blind={"b"})).passed
    with pytest.raises(Blind):
        judged([{"b": blind}], [{"b": blind}], Gate(40, may_be_blind={"b"}))


def test_a_blind_value_can_still_fail():
    assert judged([{"a": FLAT}], [{"a": WAVE}], Gate(40)).failing == ["a"]
