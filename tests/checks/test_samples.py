import numpy as np
import pytest
from onnx import parser

from tilepass.checks.samples import Samples, evenly, excerpt
from tilepass.model.load import load
from tilepass.runner.lengths import Length, Time
from tilepass.support.errors import BadInput


def model(length="T"):
    text = f"g (float[1,{length}] x) => (float[1,{length}] y) {{ y = Tanh(x) }}"
    return load(parser.parse_model(f'<ir_version: 8, opset_import: ["": 17]> {text}'))


def ramp(length, start=0):
    return {"x": np.arange(start, start + length, dtype=np.float32)[None]}


@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize("read", [Samples.read, Samples.fitted])
def test_an_input_that_is_not_finite_is_named_with_its_file(tmp_path, read, bad):
    spoilt = ramp(9)
    spoilt["x"][0, -1] = bad
    np.savez(tmp_path / "good.npz", **ramp(8))
    np.savez(tmp_path / "spoilt.npz", **spoilt)
    with pytest.raises(BadInput, match=r"spoilt\.npz has NaN or infinity in 'x'"):
        read(tmp_path, model(8 if read == Samples.fitted else "T"))


def test_an_input_of_the_wrong_shape_is_named():
    with pytest.raises(BadInput, match=r"Input 2: The shape .* does not fit input 'x'"):
        Samples.read([ramp(8), {"x": np.ones((2, 8), np.float32)}], model())


def test_copies_are_dropped_and_files_of_one_name_are_told_apart(tmp_path):
    for folder, feeds in (("a", ramp(4)), ("b", ramp(5)), ("c", ramp(4))):
        (tmp_path / folder).mkdir()
        np.savez(tmp_path / folder / "x.npz", **feeds)
    samples = Samples.read([tmp_path / folder for folder in "abc"], model())
    assert list(samples.by_source) == ["x.npz", "x.npz (2)"]


def test_a_static_model_gets_windows_of_a_long_input_and_repeats_of_a_short_one():
    samples = Samples.fitted([ramp(9), ramp(3, start=20)], model(4))
    rows = [feeds["x"][0].tolist() for feeds in samples.feeds]
    assert rows == [[0, 1, 2, 3], [4, 5, 6, 7], [20, 21, 22, 20]]


def test_whole_inputs_are_held_out():
    seen, held = Samples.fitted([ramp(8, 10 * n) for n in range(8)], model(4)).hold_out()
    assert len(held) == 2 and len(seen) == 12
    assert not seen.by_source.keys() & held.by_source.keys()


def test_inputs_of_different_rates_repeat_in_step():
    feeds = {"slow": np.arange(3), "fast": np.arange(7)}
    taken = excerpt(feeds, {"slow": Time(0, Length(1)), "fast": Time(0, Length(2, 1))}, 2, 3)
    assert taken["slow"].tolist() == [2, 0, 1]
    assert taken["fast"][::2].tolist() == [4, 6, 2, 4]


def test_a_mask_over_two_time_axes_is_cut_along_both():
    causal = {"mask": np.tri(6)}
    taken = excerpt(causal, {"mask": Time(0, Length(1), Time(1, Length(1)))}, 2, 3)
    assert np.array_equal(taken["mask"], np.tri(3))


def test_an_even_selection_keeps_both_ends():
    assert evenly(range(9), 3) == [0, 4, 8]
    assert evenly("ab", 5) == ["a", "b"]
