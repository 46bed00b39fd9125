"""The pieces are the bytes that protobuf itself gives."""

import pytest
from hypothesis import given, settings
from onnx import GraphProto, ModelProto

import tilepass
from tests.helpers import cases, random_graphs
from tilepass.model.encoding import encode
from tilepass.model.load import Model

UNKNOWN_FIELD = b"\xf8\x7f\x01"


def assert_as_protobuf_encodes(proto):
    assert b"".join(encode(Model(proto))) == proto.SerializeToString(deterministic=True)


@pytest.mark.parametrize("case", cases.CASES, ids=lambda case: case.name)
def test_each_case(case):
    assert_as_protobuf_encodes(case.build())


@settings(max_examples=50)
@given(random_graphs.models())
def test_random_graphs(model):
    assert_as_protobuf_encodes(model)


@pytest.mark.parametrize("boundary", [2**7, 2**14, 2**21])
def test_lengths_around_each_width_of_a_varint(boundary):
    for size in range(boundary - 10, boundary + 1):
        graph = GraphProto(initializer=[{"raw_data": bytes(size)}])
        assert_as_protobuf_encodes(ModelProto(graph=graph))


@pytest.mark.parametrize(
    "part",
    [lambda m: m, lambda m: m.graph, lambda m: m.graph.node[0], lambda m: m.graph.input[0]],
)
def test_fields_of_a_newer_onnx_are_kept(part):
    model = cases.metadata()
    part(model).MergeFromString(UNKNOWN_FIELD)
    assert UNKNOWN_FIELD in model.SerializeToString()
    assert_as_protobuf_encodes(model)


def test_empty_negative_and_latin_1_values_are_kept():
    model = ModelProto(domain="", model_version=-1, doc_string="cafe", graph={"node": [{}]})
    assert_as_protobuf_encodes(
        ModelProto.FromString(model.SerializeToString().replace(b"cafe", b"caf\xe9"))
    )


def test_a_model_past_the_limit_is_refused(monkeypatch, tmp_path):
    monkeypatch.setattr("tilepass.model.encoding._PROTOBUF_LIMIT", 1000)
    with pytest.raises(tilepass.BadInput, match="external data"):
        tilepass.rewrite(cases.adain_snake(), output=tmp_path / "out.onnx", verify=False)
    assert not list(tmp_path.iterdir())
