import re
import subprocess
import sys
from pathlib import Path
from unittest.mock import Mock

import pytest

from tests.helpers.two_graphs import two_graph_package
from tilepass.runner.sessions import HexagonSession
from tilepass.support.errors import BadInput
from tilepass.support.extras import require

_LOGGED_RUN = """
import sys, numpy, onnxruntime
from tilepass.runner import Runner, sessions
onnxruntime.set_default_logger_severity(0)
sessions._FATAL_ONLY = 0
runner = Runner(sys.argv[1], "cpu", "SM8550P")
runner.on, runner.uses_binary = "emulator", True  # This shared binary has no weights.
runner.run({"x": numpy.ones((1, 1, 128), "f4")})
"""


def test_each_graph_of_a_shared_binary_raises_the_clocks_and_releases_them(tmp_path):
    require("qnn")
    command = [sys.executable, "-c", _LOGGED_RUN, two_graph_package(tmp_path / "two")]
    log = subprocess.check_output(command, stderr=subprocess.STDOUT, errors="replace")
    assert re.findall(r"performance mode to: (\w+)", log) == ["burst", "low_power_saver"] * 2


def test_a_session_is_opened_again_once_after_the_npu_restarts():
    def session(*results):
        ports = {f"get_{kind}.return_value": [] for kind in ("inputs", "outputs")}
        return Mock(**ports, get_overridable_initializers=list, run=Mock(side_effect=results))

    crash = RuntimeError("NPU crashed. SSR detected. Recovery not supported")
    open_it = Mock(side_effect=[session(crash), session([], crash), session(crash)])
    run = HexagonSession(open_it, Path("fast.onnx"), shared=False)
    assert run({}) == {} and open_it.call_count == 2
    with pytest.raises(BadInput, match="NPU crashed"):
        run({})
