"""For a long run: pytest tests/passes/test_properties.py --hypothesis-profile long"""

from hypothesis import event, given
from hypothesis import strategies as st

import tilepass
from tests.helpers import cases, oracle, random_graphs
from tilepass.model.graph import Graph
from tilepass.model.load import load
from tilepass.passes.lower import lower
from tilepass.passes.plan import Choice, Plan

tiles = st.sampled_from([4, 4, 8, 16, 1, 2, 3, 5])
rows = st.sampled_from([2, 4, 8, 3])


def holds(original, **how):
    done = tilepass.rewrite(original, **how, verify=False)
    event("rewritten" if done.summary.regions_rewritten else "left as it was")
    oracle.assert_well_formed(done.model)
    for seed in range(2):
        oracle.assert_same_bytes(original, done.model, cases.feeds(original, seed))
    assert tilepass.rewrite(done.model, **how, verify=False).model == done.model


@given(random_graphs.models(), tiles)
def test_tiling(model, tile):
    holds(model, tile=tile)


@given(random_graphs.models(), rows, st.none() | tiles)
def test_folding(model, rows, tile):
    holds(model, rows=rows, tile=tile)


@given(random_graphs.models(lengths=(9, 13, 37)), st.none() | tiles)
def test_padded_rows(model, tile):
    done = lower(Graph(load(model)), Plan(default=Choice(tile, 8, padded=True))).model.proto
    if oracle.ops(done)["Pad"] > oracle.ops(model)["Pad"]:
        event("padded")
        oracle.assert_well_formed(done)
        oracle.assert_same_bytes(model, done, cases.feeds(model, 0))


@given(random_graphs.models(), tiles, st.none() | rows)
def test_conv_tiles(model, tile, rows):
    holds(model, tile=tile, rows=rows, conv_tiles=True)
