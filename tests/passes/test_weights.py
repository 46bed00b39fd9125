"""Lowering neither changes the weights on their way, nor holds on to copies of them."""

from onnx import version_converter

from tests.helpers import layers
from tilepass.model.graph import Graph
from tilepass.model.load import load
from tilepass.passes.lower import lower
from tilepass.passes.opsets import converted
from tilepass.passes.plan import Plan


def test_large_weights_go_round_the_converter_unchanged():
    model = layers.hifigan()
    given, expected = model.SerializeToString(), version_converter.convert_version(model, 21)
    result = converted(Graph(load(model)), 21).model.proto
    assert max(len(tensor.raw_data) for tensor in result.graph.initializer) > 4 * 4096
    assert result.graph.initializer == expected.graph.initializer
    assert model.SerializeToString() == given


def test_the_reasons_hold_no_part_of_an_earlier_model():
    done = lower(Graph(load(layers.hifigan(62))), Plan(repair=True, fold_convs=8))
    assert done.repaired and done.unfolded
    for node, _ in (*done.repaired, *done.unfolded):
        assert node.label and node.op and not node.proto.input
