"""What the recipe hands to build for the real model. test_package.py builds a small one."""

from types import SimpleNamespace

import pytest

import tilepass
from tilepass.build.request import check_request
from tilepass.kokoro import recipe
from tilepass.kokoro.export import Parts
from tilepass.kokoro.fine import with_fine_spectrum
from tilepass.kokoro.pieces import PIECES, SPECTRUM, make_bucket
from tilepass.kokoro.plans import plan_file, stretches
from tilepass.model.cut import cut
from tilepass.model.graph import Graph
from tilepass.model.load import load
from tilepass.speech.samples import LONG_SENTENCES, SENTENCES


@pytest.fixture
def asked(any_voice, cli, monkeypatch):
    seen = SimpleNamespace()

    def record(model, inputs, output, **settings):
        vars(seen).update(settings, model=model, inputs=inputs)
        raise tilepass.CheckFailed("Enough.")

    monkeypatch.setattr(recipe, "build_package", record)
    cli("kokoro", "build", "-o", "out", "--voice", any_voice)
    return seen


def test_the_borders_are_kokoros(asked):
    values = Graph(asked.edit(load(asked.model))).producer.keys()
    assert all({*one.start, *one.end, *one.on_host} <= values for one in asked.stretches)
    assert [sorted(one.plans) for one in asked.stretches] == [[64, 96, 128, 160, 224, 304, 400]] * 2
    assert len(asked.inputs) == len(SENTENCES + LONG_SENTENCES) and not asked.optimize_host


def generator_plans(size, **settings):
    return stretches([size], check_request("out", **settings))[1].plans[size]


def test_integers_come_first_wherever_there_is_a_plan(cli):
    def kinds(size, **settings):
        return [source.func.__name__ for source in generator_plans(size, **settings)]

    assert kinds(400) == ["in_integers", "in_fp16"]
    assert kinds(400, precision="int16") == ["in_integers"]
    assert kinds(100) == kinds(64, precision="fp16") == kinds(64, emulate=False) == ["in_fp16"]
    with pytest.raises(tilepass.BadInput, match="multiples of 16"):
        kinds(100, precision="int16")


def test_a_stored_plan_carries_over_whole(kokoro, cli):
    (source,) = generator_plans(64, precision="fp16")
    assert source(Parts().bucket(64)).choices == tilepass.Plan.load(plan_file(64)).choices


def test_the_integer_plan_keeps_its_ranges_under_the_stock_models_names(kokoro, cli):
    stored = tilepass.Plan.load(plan_file(400, "int16"))
    generator = stretches([400], check_request("out", precision="int16"))[1]
    inputs, outputs = PIECES["generator"]
    starts = {name: port._replace(name=name) for name, port in inputs.items()}
    ends = {name: outputs[SPECTRUM]._replace(name=name) for name in generator.end}
    bucket = make_bucket(cut(with_fine_spectrum(load(kokoro)), starts, ends, name="g"), 400)
    integers = generator.plans[400][0](bucket).integers
    assert list(integers.ranges.values()) == list(stored.integers.ranges.values())
    assert {*generator.start, *(one.name for one in bucket.proto.graph.input)} <= {*integers.ranges}
