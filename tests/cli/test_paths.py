"""What is given in the wrong place, and what is in the way of an output."""

import shutil
from pathlib import Path

import numpy as np
import onnx
import pytest

from tests.helpers import cases, packages

STORED = Path(__file__).parents[1] / "support/stored"


@pytest.fixture
def package(tmp_path):
    """Only its manifest, which is all that these commands read."""
    (tmp_path / "pkg").mkdir()
    shutil.copy(STORED / "tilepass.package.1.json", tmp_path / "pkg/package.json")


@pytest.mark.parametrize("given", ["pkg", "pkg/package.json"])
@pytest.mark.parametrize(
    ("command", "way_out"),
    [
        ("estimate {}", "tilepass report pkg"),
        ("verify {} {}", "tilepass report pkg"),
        ("emulate {}", "--on emulator"),
        *((f"{verb} {{}}", "tilepass report pkg") for verb in ("cut", "tune", "rewrite")),
        ("bucket {} --size 8", "tilepass report pkg"),
        ("build {} --inputs a.npz -o b", "tilepass report pkg"),
    ],
)
def test_a_verb_for_models_names_the_verb_for_packages(cli, package, command, way_out, given):
    status, _, err = cli(*command.replace("{}", given).split())
    assert status == 2 and "is a package" in err and way_out in err


@pytest.mark.parametrize("verb", ["inspect", "report"])
def test_inspect_and_report_take_a_package(cli, package, verb):
    status, out, _ = cli(verb, "pkg")
    assert status == 0 and "SM8550 (8 Gen 2, V73)" in out


def test_report_names_the_verb_for_a_model(cli, block):
    assert "tilepass inspect block.onnx" in cli("report", "block.onnx")[2]


def test_a_plan_with_comments_opens_in_report(cli):
    Path("p.json").write_text("// Mine.\n" + (STORED / "tilepass.plan.2.json").read_text())
    assert "Integers" in cli("report", "p.json")[1]


@pytest.mark.parametrize(
    ("command", "name"),
    [
        ("rewrite m.onnx --no-verify", "m.tile16.onnx"),
        ("bucket m.onnx --size 8", "m.c8.onnx"),
        ("tune m.onnx", "m.tuned.onnx"),
    ],
)
@pytest.mark.parametrize("kind", ["text", "other weights"])
def test_a_default_output_replaces_nothing_of_the_user_s(cli, command, name, kind):
    model = onnx.load(packages.save_model(packages.WINDOWED, "m.onnx"))
    for tensor in model.graph.initializer:
        trained = onnx.numpy_helper.to_array(tensor) * np.float32(2)
        tensor.CopyFrom(onnx.numpy_helper.from_array(trained, tensor.name))
    Path(name).write_bytes(mine := b"notes" if kind == "text" else model.SerializeToString())
    status, _, err = cli(*command.split())
    assert status == 2 and f"{name} is in the way" in err and Path(name).read_bytes() == mine


@pytest.mark.parametrize("flags", ["--tile 16", "--repair", "--algebra square"])
@pytest.mark.parametrize("make", [cases.adain_snake, cases.softmax_over_channels])
def test_a_default_output_replaces_an_earlier_result(cli, make, flags):
    onnx.save(make(), "m.onnx")
    assert [cli("rewrite", "m.onnx", "--no-verify", *flags.split())[0] for _ in "12"] == [0, 0]
