"""What the recipe hands to build. A whole build takes minutes, and is left to the benchmark."""

from types import SimpleNamespace

import pytest

import tilepass
from tilepass.kokoro import recipe
from tilepass.kokoro.assets import tuned_plan
from tilepass.kokoro.export import Parts
from tilepass.kokoro.stretches import stretches
from tilepass.model.graph import Graph
from tilepass.model.load import load
from tilepass.runner.package import Recipe
from tilepass.speech.samples import SENTENCES


@pytest.fixture
def asked(any_voice, cli, tmp_path, monkeypatch):
    (tmp_path / "bf_own.bin").write_bytes(any_voice.read_bytes())
    seen = SimpleNamespace()

    def record(model, inputs, output, **settings):
        vars(seen).update(settings, model=model, inputs=inputs)
        raise tilepass.CheckFailed("Enough.")

    monkeypatch.setattr(recipe, "build_package", record)
    cli("kokoro", "build", "-o", "out", "--voice", "bf_own.bin", "--voice", any_voice)
    return seen


def test_the_borders_are_kokoros_and_the_package_speaks_from_its_own_data(asked, tmp_path):
    values = Graph(asked.edit(load(asked.model))).producer.keys()
    assert all({*one.start, *one.end} <= values for one in asked.stretches)
    assert [sorted(one.plans) for one in asked.stretches] == [[64, 96, 128, 160]] * 2
    assert len(asked.inputs) == len(SENTENCES) and not asked.optimize_host
    (tmp_path / "bf_own.bin").unlink()
    for name, content in asked.extras.files.items():
        (tmp_path / "data" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "data" / name).write_bytes(content)
    package = SimpleNamespace(recipe=Recipe("kokoro", asked.extras.data))
    runner = SimpleNamespace(package=package, file=tmp_path.joinpath)
    for voice, water in ((None, "wˈɔːtə"), ("made_up", "wˈɔTəɹ")):
        front = recipe.front_end(runner, voice, 1.0, 1.0)
        assert front.read_whole("Water").phonemes == water


def test_a_stored_plan_carries_over_whole(kokoro):
    plan = stretches([64])[1].plans[64](Parts().bucket(64))
    assert plan.choices == tilepass.Plan.load(tuned_plan(64)).choices


def test_an_integer_plan_keeps_its_ranges_under_the_stock_models_names(block):
    stored, generator = tilepass.Plan.load(tuned_plan(64, "int16")), stretches([64], "int16")[1]
    integers = generator.plans[64](load(block)).integers
    assert list(integers.ranges.values()) == list(stored.integers.ranges.values())
    assert set(generator.start) <= integers.ranges.keys() and generator.end[0] in integers.weights
