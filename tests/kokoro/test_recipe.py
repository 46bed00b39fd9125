"""What the recipe hands to build for the real model. test_package.py builds a small one."""

from types import SimpleNamespace

import pytest

import tilepass
from tilepass.kokoro import recipe
from tilepass.kokoro.assets import tuned_plan
from tilepass.kokoro.export import Parts
from tilepass.kokoro.pieces import PIECES, make_bucket
from tilepass.kokoro.stretches import stretches
from tilepass.model.cut import cut
from tilepass.model.graph import Graph
from tilepass.model.load import load
from tilepass.speech.samples import SENTENCES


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
    assert all({*one.start, *one.end} <= values for one in asked.stretches)
    assert [sorted(one.plans) for one in asked.stretches] == [[64, 96, 128, 160]] * 2
    assert len(asked.inputs) == len(SENTENCES) and not asked.optimize_host


def test_a_stored_plan_carries_over_whole(kokoro):
    plan = stretches([64])[1].plans[64](Parts().bucket(64))
    assert plan.choices == tilepass.Plan.load(tuned_plan(64)).choices


def test_an_integer_plan_keeps_its_ranges_under_the_stock_models_names(kokoro):
    stored, generator = tilepass.Plan.load(tuned_plan(64, "int16")), stretches([64], "int16")[1]
    ends = [{name: p._replace(name=name) for name, p in one.items()} for one in PIECES["generator"]]
    integers = generator.plans[64](make_bucket(cut(load(kokoro), *ends, name="g"), 64)).integers
    assert list(integers.ranges.values()) == list(stored.integers.ranges.values())
    assert set(generator.start) <= integers.ranges.keys() and generator.end[0] in integers.weights
