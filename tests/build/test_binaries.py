"""Binaries of several graphs, and chips that cannot share weights."""

import json
import shutil
import subprocess
import sys

import pytest

from tests.helpers.packages import NORMED, normed_feeds, save_model, snr_against
from tests.helpers.two_graphs import two_graph_package
from tilepass.build.build import build
from tilepass.chips import CHIPS
from tilepass.runner import Runner

# A crash must not take the tests with it. The emulator stands in for the NPU, as it can here.
REOPENING = """
import sys, numpy as np
from tilepass.runner import Runner

x = np.linspace(-1, 1, 128, dtype=np.float32).reshape(1, 1, 128)
first, second = (Runner(path, "emulator") for path in sys.argv[1:])
first.uses_binary = second.uses_binary = True

def check(runner, step):
    result = runner.run_step(runner.package.steps[step], {"x": x, "y": x})
    (output,) = result.outputs.values()
    assert not result.float_windows and np.allclose(output, x + x if step else x * x, atol=0.01)

for step in (0, 0, 1):
    with first:
        check(first, step)
check(first, 0), check(second, 1)
first.close()
check(second, 0), check(second, 1), check(first, 1)
"""


def test_a_binary_of_two_graphs_opens_again_and_beside_another(tmp_path):
    first = two_graph_package(tmp_path / "first")
    second = shutil.copytree(first, tmp_path / "second")
    program = [sys.executable, "-c", REOPENING, first, second]
    ran = subprocess.run(program, capture_output=True, text=True, check=False)
    assert ran.returncode == 0, ran.stderr[-2000:]


def test_a_chip_without_shared_weights_gets_a_binary_for_each_graph(tmp_path):
    model = save_model(NORMED, tmp_path / "m.onnx")
    settings = {"chips": ["sm8450", "sm8975"], "sizes": [64, 96], "search": False, "emulate": False}
    build(model, normed_feeds(40), tmp_path / "p", **settings)
    assert len(list((tmp_path / "p/sm8450").glob("*.bin"))) == 2
    assert len(list((tmp_path / "p/sm8975").glob("*.bin"))) == 1
    for chip in settings["chips"]:
        with Runner(tmp_path / "p", "emulator", chip) as runner:
            assert runner.uses_binary == (chip == "sm8450")
            for feeds in map(normed_feeds, (40, 90)):
                result = runner.run(feeds)
                assert result.estimated_npu_ms > 0
                assert 50 < snr_against(model, feeds, result.outputs) < 100
    assert json.loads((tmp_path / "p/package.json").read_text())["version"] == 1


@pytest.mark.parametrize(
    ("chip", "graphs", "shares"),
    [("qcs6490", 2, False), ("sm8550", 64, True), ("sm8550", 65, False), ("sm8550", 1, False)],
)
def test_which_graphs_share_a_binary(chip, graphs, shares):
    assert CHIPS[chip].shares_weights(graphs) == shares
