import pytest
from hypothesis import given
from hypothesis import strategies as st

from tilepass import BadInput
from tilepass.build.sizing import choose_sizes
from tilepass.runner.package import NpuStep, StaticGraph
from tilepass.runner.windows import windows

REACH = st.integers(0, 40)


@given(REACH, REACH, st.integers(1, 30), st.integers(30, 2000), st.sets(st.integers(30, 63)))
def test_windows_cover_the_input_beyond_the_reach(back, ahead, shortest, frames, smaller):
    (window,) = choose_sizes((back, ahead), shortest, [1000], ()).sizes
    sizing = choose_sizes((back, ahead), shortest, [10], [*smaller, window])
    overlap = sizing.overlap.left + sizing.overlap.right
    assert overlap / (window - overlap) <= 0.25
    graphs = [StaticGraph(size=size, pad="", float_model="", compiled={}) for size in sizing.sizes]
    step = NpuStep(
        name="npu", inputs={}, outputs={}, shortest=shortest, overlap=sizing.overlap,
        graphs=graphs, trim="",
    )  # fmt: skip
    done = 0
    for one in windows(step, frames):
        assert one.first == done and shortest <= one.stop - one.start <= one.graph.size
        assert one.start == 0 or one.first - one.start >= back
        assert one.stop == frames or one.stop - one.last >= ahead
        done = one.last
    assert done == frames


def test_sizes_without_windows_leave_room_for_longer_inputs():
    assert choose_sizes(None, 1, [20, 50, 100], ()).sizes == [64, 128, 224]


def test_a_window_that_is_all_overlap_is_refused():
    with pytest.raises(BadInput, match="at least 27"):
        choose_sizes((13, 13), 1, [10], [26])


@pytest.mark.parametrize(
    ("reach", "seen", "is_minor", "sizes"),
    [
        (None, [25, 69, 115], True, [32, 64, 96, 160, 256]),
        (None, [100], True, [128, 224]),
        ((32, 32), [78, 270], True, [96, 160, 256, 320]),
        ((12, 11), [78, 270], False, [64, 128]),
        ((12, 11), [78], False, [128]),  # One length says nothing of the others.
    ],
)
def test_sizes_reach_down_to_the_short_inputs(reach, seen, is_minor, sizes):
    assert choose_sizes(reach, 1, seen, (), is_minor=is_minor).sizes == sizes


def test_a_minor_step_has_few_sizes_however_its_inputs_spread():
    sizes = choose_sizes(None, 1, [5, 20_000], (), is_minor=True).sizes
    assert (len(sizes), sizes[0], sizes[-1]) == (5, 32, 40_000)
