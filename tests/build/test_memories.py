"""Cross-attention against a memory whose length varies."""

import json

import pytest

from tests.helpers import packages
from tests.helpers.packages import memory_feeds, save_model, snr_against
from tilepass.build.build import build
from tilepass.build.running import run


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return save_model(packages.CROSS_ATTENTION, tmp_path_factory.mktemp("memory") / "m.onnx")


@pytest.mark.parametrize("name", ["package", "drop-in.onnx"])
def test_it_runs_on_the_npu_up_to_its_limit_and_on_the_host_past_it(model, name, tmp_path):
    built = tmp_path / name
    outcome = build(model, memory_feeds(40, 13), built, search=False, emulate=False, sizes=[64])
    assert [step.work_share for step in outcome.steps if step.on_npu] == [1]
    assert (None, 32) in [(one.step, one.size) for one in outcome.verdict.limits]
    for keys in (1, 32):
        ran = run(built, feeds := memory_feeds(50, keys), on="emulator")
        assert 45 < snr_against(model, feeds, ran.outputs) < 90 and not ran.summary.float_windows
    ran = run(built, feeds := memory_feeds(50, 33), on="emulator")
    assert snr_against(model, feeds, ran.outputs) > 110 and ran.summary.float_windows


def test_it_is_exact_in_windows_and_where_the_model_masks_every_key(model, tmp_path):
    build(model, memory_feeds(40, 13), tmp_path / "p", chips=["none"])
    assert json.loads((tmp_path / "p/package.json").read_text())["version"] == 3
    usual = memory_feeds(300, 7)
    for feeds in (usual, usual | {"keep": 0 * usual["keep"]}):
        assert snr_against(model, feeds, run(tmp_path / "p", feeds).outputs) > 110
