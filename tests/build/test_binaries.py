"""Binaries of several graphs, and chips that cannot share weights."""

import json
import shutil
import subprocess
import sys

import onnx
import pytest
from onnx.helper import get_node_attr_value

from tests.helpers import layers
from tests.helpers.packages import NORMED, normed_feeds, save_model, snr_against
from tests.helpers.two_graphs import two_graph_package
from tilepass.build.build import build
from tilepass.build.running import run
from tilepass.model.external import STORED
from tilepass.partition.cutting.stretch import Stretch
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


def test_each_step_has_a_binary_that_its_sizes_share(tmp_path):
    model, chip = save_model(NORMED, tmp_path / "m.onnx"), tmp_path / "p/sm8550"
    steps = [Stretch("first", end=["a"], sizes=[64, 96]), Stretch("npu", ["a"], sizes=[64])]
    build(model, normed_feeds(40), tmp_path / "p", stretches=steps, search=False, emulate=False)
    loaded = {
        path.stem: get_node_attr_value(onnx.load(path).graph.node[0], "ep_cache_context").decode()
        for path in chip.glob("*.onnx")
    }
    assert loaded == {
        "first.64": "context.bin",
        "first.96": "context.bin",
        "npu.64": "context.npu.bin",
    }
    assert {path.name for path in chip.glob("*.bin")} == set(loaded.values())


@pytest.mark.parametrize("name", ["package", "drop-in.onnx"])
def test_what_a_build_writes_holds_its_large_weights_itself(name, tmp_path):
    """They wait in a store that ends with the build."""
    net = layers.Layers(8, "frames")
    x = net.op("Asinh", net.conv(net.conv("x", 8, 64, 3), 64, 64, 9))
    onnx.save(net.model(net.conv(x, 64, 64, 15)), model := tmp_path / "m.onnx")
    build(model, layers.noise(1), tmp_path / name, search=False, emulate=False, sizes=[96])
    written = [path for path in tmp_path.rglob("*") if path.is_file()]
    assert not [path for path in written if STORED.encode() in path.read_bytes()]
    (feeds,) = layers.noise(1, seed=1)
    assert snr_against(model, feeds, run(tmp_path / name, feeds).outputs) > 100
