"""A schedule fits other weights, names and sizes, and nothing else."""

from dataclasses import replace

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

import tilepass
from tests.helpers import layers, oracle
from tilepass.model.graph import Graph
from tilepass.model.load import load
from tilepass.passes.analysis.regions import analyse
from tilepass.passes.binding import bind, made_for
from tilepass.passes.lower import lower
from tilepass.passes.ops.rule import Refusal
from tilepass.passes.plan import PLAIN, Choice, Integers, Plan


def bucket_of(model, size):
    return Graph(load(tilepass.bucket(model, "frames", size)))


def retrained(model):
    other = onnx.compose.add_prefix(model, "other_", rename_inputs=False)
    for tensor in other.graph.initializer:
        if len(tensor.dims) == 3 and tensor.dims[0] > 1:
            array = np.flip(numpy_helper.to_array(tensor), 0)
            tensor.CopyFrom(numpy_helper.from_array(array, tensor.name))
    return other


def alternating(graph):
    regions = analyse(lower(graph, PLAIN).graph).regions
    choices = {r.name: Choice(tile=8) if n % 2 else Choice(rows=8) for n, r in enumerate(regions)}
    return made_for(PLAIN.with_choices(choices), graph)


@pytest.mark.parametrize("size", [64, 160])
def test_each_region_gets_the_choice_of_its_place(size):
    plan = alternating(bucket_of(layers.adain(), 64))
    other = bucket_of(retrained(layers.adain()), size)
    assert len(plan.groups) == 2 and bind(plan, other) == alternating(other)


def test_each_layer_keeps_its_kind_of_weights_and_the_calibration_is_dropped():
    integers = Integers({"conv0": "8", "convtranspose2": "8+8"}, {"x": (-1, 1)})
    plan = made_for(Plan(fold_convs=8, integers=integers), Graph(load(layers.hifigan(64))))
    moved = bind(plan, Graph(load(retrained(layers.hifigan(256)))))
    assert moved.integers == Integers({"other_conv0": "8", "other_convtranspose2": "8+8"})


@pytest.mark.parametrize(("op", "taps"), [("Relu", 7), ("LeakyRelu", 5)])
def test_other_layers_or_activations_are_another_structure(op, taps):
    def graph(op, taps):
        net = layers.Layers(8, 64)
        return Graph(load(net.model(net.conv(net.op(op, net.conv("x", 8, 8, taps)), 8, 8, 3))))

    with pytest.raises(Refusal, match="its layers are not those"):
        bind(made_for(PLAIN, graph("LeakyRelu", 7)), graph(op, taps))


def test_rewrite_moves_a_plan_in_floats_but_never_a_calibration(tmp_path):
    graph, other = bucket_of(layers.adain(), 64), bucket_of(retrained(layers.adain()), 96)
    alternating(graph).save(tmp_path / "p.json")
    done = tilepass.rewrite(other.model, plan=tmp_path / "p.json")
    assert done.summary.verification.passed and oracle.ops(done.model)["Split"]
    assert "other weights" in done.summary.notes[-1]
    in_integers = made_for(Plan(fold_convs=8, integers=Integers()), graph)
    with pytest.raises(tilepass.BadInput, match="another model"):
        tilepass.rewrite(other.model, plan=in_integers)


def test_an_old_plan_repairs_only_what_it_did(tmp_path):
    fields = '"model": "", "fingerprint": "", "groups": [], "repair": true'
    (tmp_path / "p.json").write_text(f'{{"format": "tilepass.plan", "version": 2, {fields}}}')
    old = Plan.load(tmp_path / "p.json")
    assert len(old.hazards) == 9 and old.to_fields()["version"] == 2
    replace(old, hazards=("pow",)).save(tmp_path / "p.json")
    assert Plan.load(tmp_path / "p.json").hazards == ("pow",)
