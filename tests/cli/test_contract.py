"""The command line's contract: names, streams, exit statuses, and files whole or not at all."""

import importlib
import inspect
import json
import os
import resource
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
from typer.main import get_command

import tilepass
from tests.helpers import cases
from tests.helpers.processes import tilepass_process
from tilepass.cli.main import app


def test_the_summary(cli, block):
    status, out, _ = cli("rewrite", "block.onnx", "--tile", 16)
    assert status == 0
    for words in (
        "1 tiled, 1 folded (1 AdaIN site, 1 norm), 0 skipped",
        "16 before, 51 after",
        "of 8.00 MiB VTCM",
        "bit-exact, maxAbsDiff 0",
        "block.tile16.onnx",
        "will not pay",
    ):
        assert words in out
    assert "16 before, 46 after" in cli("rewrite", block, "--tile", 16, "--rows", 1)[1]
    assert "not verified" in cli("rewrite", block, "--no-verify")[1]


def test_json_is_one_versioned_document_that_report_reads(cli, block):
    for command in (
        ["rewrite", block, "--fold"],
        ["inspect", block],
        ["verify", block, block],
    ):
        status, out, _ = cli(*command, "--json")
        assert (status, json.loads(out)["version"]) == (0, 1)
        Path("saved.json").write_text(out, encoding="utf-16")
        assert cli("report", "saved.json")[1] == cli(*command)[1]


def test_nothing_to_tile_is_done_and_the_model_is_the_same(cli, tmp_path):
    onnx.save(cases.softmax_over_channels(), "m.onnx")
    status, out, _ = cli("rewrite", "m.onnx")
    assert status == 0 and "it normalises across channels" in out
    assert Path("m.tile16.onnx").read_bytes() == Path("m.onnx").read_bytes()


def test_every_run_gives_the_same_bytes(block):
    for seed in "12":
        arguments = (
            "rewrite",
            block,
            "--fold",
            "--conv-tiles",
            "--no-verify",
            "-o",
            block.with_name(seed),
        )
        tilepass_process(*arguments, env={**os.environ, "PYTHONHASHSEED": seed}).communicate()
    assert block.with_name("1").read_bytes() == block.with_name("2").read_bytes()


def test_inspect_shows_kinds_working_sets_refusals_hazards_and_lost_fusions(cli):
    net = cases.Net()
    shape = (1, 64, 40_000)
    styled = net.adain(net.input("x", shape), 64)
    fusable = net.affine(net.conv(net.snake(net.conv(styled, 64), 64), 64), 64)
    onnx.save(net.model(fusable, shape), "m.onnx")
    found = json.loads(cli("inspect", "m.onnx", "--tile", 16, "--json")[1])
    assert [region["kind"] for region in found["regions"]] == ["AdaIN", "Snake", "other"]
    # Three tensors of fp16 are alive inside Snake, and one row of alphas.
    snake = found["regions"][1]
    assert (snake["whole_bytes"], snake["tile_bytes"]) == (
        3 * 64 * 40_000 * 2 + 128,
        3 * 16 * 40_000 * 2 + 32,
    )
    assert [(f["op"], f["reason"], len(f["nodes"])) for f in found["refusals"]] == [
        ("Conv", "it mixes channels", 2)
    ]
    assert {finding["op"] for finding in found["hazards"]} == {"Pow", "Add"}
    assert [finding["op"] for finding in found["lost_fusions"]] == ["Mul", "Add"]
    assert [(work["op"], work["layers"], work["share"]) for work in found["work"]] == [
        ("Conv", 2, 1)
    ]
    brief, full = cli("inspect", "m.onnx")[1], cli("inspect", "m.onnx", "--all")[1]
    assert "(over)" in brief and 0 < brief.find("tilepass build m.onnx") < brief.find(
        "tilepass tune m.onnx"
    )
    assert brief.count("\n") < 30
    assert "it mixes channels" in full and "it mixes channels" not in brief
    small = json.loads(cli("inspect", "m.onnx", "--chip", "qcs6490", "--json")[1])
    assert small["vtcm_bytes"] == 2 * 2**20 and "int16" in small["next_steps"][0]["why"]


BAD = {
    "rewrite missing.onnx": "Cannot read",
    "rewrite .": "Cannot read",
    "rewrite empty.onnx": "empty",
    "rewrite text.onnx": "not an ONNX model",
    "rewrite cut.onnx": "truncated",
    "rewrite lfs.onnx": "git lfs pull",
    "rewrite orphan.onnx": "which is missing",
    "rewrite block.onnx --tile 0": "at least 1",
    "rewrite block.onnx --tile -4": "at least 1",
    "rewrite block.onnx --rows 0": "at least 1",
    "rewrite block.onnx --min-bytes -1": "0 or more",
    "rewrite block.onnx --only (": "regular expression",
    "rewrite block.onnx --algebra magic": "Choose from",
    "rewrite block.onnx --shape x=1,48": "does not fit",
    "rewrite block.onnx --shape x=1,48,65 --no-verify": "does not fit",
    "rewrite block.onnx --shape y=1,48,64": "no input 'y'",
    "rewrite block.onnx --shape x=1,a": "Write NAME=",
    "rewrite block.onnx --shape x=1,48,0": "Write NAME=",
    "rewrite block.onnx -o block.onnx": "is the input",
    "rewrite block.onnx -o link.onnx": "is the input",
    "rewrite block.onnx -o .": "is a folder",
    "rewrite block.onnx -o text.onnx/out.onnx": "Cannot write",
    "rewrite block.onnx --plan text.onnx": "not valid JSON",
    "rewrite block.onnx --plan text.onnx --tile 8": "Leave out",
    "rewrite block.onnx --inputs text.onnx": "no whole .npz",
    "rewrite block.onnx --inputs pickled.npz": "never loaded",
    "rewrite block.onnx --inputs other.npz": "no array for input 'x'",
    "rewrite block.onnx --inputs double.npz": "float64",
    "rewrite dynamic.onnx --shape x=1,48,99999999": "the limit for a check",
    "rewrite untied.onnx --shape x=1,48,5 --shape y=1,48,6": "Correct --shape",
    "verify block.onnx lfs.onnx": "git lfs pull",
    "inspect cut.onnx": "truncated",
    "estimate block.onnx --timeout 0": "above 0",
    "estimate block.onnx --shape y=1": "no input 'y'",
    "tune block.onnx -o block.onnx": "is the input",
    "report block.onnx": "not valid JSON",
    "kokoro export --buckets 64,x": "Cannot read --buckets",
    "kokoro export --buckets 48 --tuned": "No plan is stored",
    "kokoro export --model block.onnx": "not the file in the manifest",
    "rewrite block.onnx -o -": "stdout",
    "bucket dynamic.onnx --size 8 -o -": "stdout",
    "tune block.onnx -o -": "stdout",
    "build block.onnx --inputs other.npz -o -": "stdout",
    "speak block.onnx Hello -o a.wav": "tilepass build block.onnx",
    "run block.onnx --inputs other.npz -o a.npz": "tilepass build block.onnx",
    "eval en_US-john-medium": "tilepass piper build en_US-john-medium",
}


@pytest.mark.parametrize("command", BAD)
def test_bad_input_gets_status_2_one_message_and_no_file(cli, block, command):
    Path("empty.onnx").touch()
    Path("text.onnx").write_text("<html>Not found</html>")
    Path("cut.onnx").write_bytes(block.read_bytes()[:9000])
    Path("lfs.onnx").write_text(
        "version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 3\n"
    )
    Path("link.onnx").symlink_to(block)
    onnx.save(cases.adain_snake((1, 48, "T")), "dynamic.onnx")
    onnx.save(cases.adain_snake(), "orphan.onnx", save_as_external_data=True, location="gone")
    Path("gone").unlink()
    net = cases.Net()
    total = net.op("Add", net.input("x", (1, 48, "a")), net.input("y", (1, 48, "b")))
    onnx.save(net.model(net.adain(total), (1, 48, "a")), "untied.onnx")
    np.savez("pickled.npz", x=np.array([{}], object))
    np.savez("other.npz", y=1)
    np.savez("double.npz", x=np.zeros((1, 48, 64)))
    before = {file: file.read_bytes() for file in Path().iterdir()}
    status, out, err = cli(*command.split())
    assert (status, out, err.count("error:")) == (2, "", 1) and BAD[command] in err.splitlines()[-1]
    assert {file: file.read_bytes() for file in Path().iterdir()} == before


@pytest.mark.parametrize("flags", [["--no-verify"], []])
def test_a_full_disk_leaves_the_earlier_output(block, flags):
    output = block.with_name("out.onnx")
    output.write_text("earlier")
    child = tilepass_process(
        "rewrite",
        block,
        *flags,
        *("-o", output),
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (9000, 9000)),
    )
    _, err = child.communicate()
    assert child.returncode == 2 and "Free some space" in err
    assert output.read_text() == "earlier" and set(block.parent.iterdir()) == {block, output}


def test_telemetry_is_off_before_onnxruntime_can_load():
    program = """if True:
        import os, sys, tilepass
        print(os.environ["ORT_DISABLE_TELEMETRY"], "onnxruntime" in sys.modules)"""
    unset = {name: value for name, value in os.environ.items() if "TELEMETRY" not in name}
    assert subprocess.check_output([sys.executable, "-c", program], env=unset) == b"1 False\n"


def test_a_checked_rewrite_leaves_only_its_output(block):
    """With its telemetry on, onnxruntime leaves a device id and a queue of events."""
    folders = dict.fromkeys(("HOME", "XDG_CACHE_HOME", "TMPDIR"), str(block.parent))
    child = tilepass_process("rewrite", block, env={**os.environ, **folders})
    assert "bit-exact" in child.communicate()[0]
    assert {file.name for file in block.parent.iterdir()} == {"block.onnx", "block.tile16.onnx"}


def test_a_traceback_only_with_debug():
    _, err = tilepass_process("inspect", "missing.onnx", "--debug").communicate()
    assert "Traceback" in err


@pytest.mark.parametrize("verb", [[], ["rewrite"], ["kokoro", "build"]])
def test_help_imports_nothing_heavy(verb):
    child = tilepass_process(*verb, "--help", env={**os.environ, "PYTHONPROFILEIMPORTTIME": "1"})
    out, err = child.communicate()
    imported = {line.split("|")[-1].strip().split(".")[0] for line in err.splitlines()}
    heavy = {
        "numpy",
        "onnx",
        "onnxruntime",
        "onnx_graphsurgeon",
        "qai_hub",
        "huggingface_hub",
        "matplotlib",
    }
    assert "Usage" in out and "typer" in imported and not imported & heavy


def test_every_flag_reaches_a_keyword_of_its_function(cli, monkeypatch):
    """A flag is passed on by name, and only if it has a value, so nothing else would tell."""

    class Bound(tilepass.BadInput):
        pass

    def binding(function):
        def bind(*arguments, **keywords):
            inspect.signature(function).bind(*arguments, **keywords)
            raise Bound("bound")

        return bind

    functions = {
        "build": "tilepass.build.build:build",
        "run": "tilepass.build.running:run",
        "speak": "tilepass.speech.speak:speak",
        "eval": "tilepass.speech.evaluate:evaluate",
        "bucket": "tilepass:make_bucket",
    }
    values = {"shapes": "x=1", "precision": "fp16", "on": "cpu"}
    left_out = {"file", "dry_run", "profile", "fail_below", "fresh"}
    for name, verb in get_command(app).commands.items():
        if name == "report" or hasattr(verb, "commands"):
            continue
        module, _, function = functions.get(name, f"tilepass:{name}").partition(":")
        home = importlib.import_module(module)
        monkeypatch.setattr(home, function, binding(getattr(home, function)))
        words = []
        for flag in (one for one in verb.params if one.name not in left_out):
            words += [word for word in flag.opts[:1] if word.startswith("-")]
            words += [] if getattr(flag, "is_flag", False) else [values.get(flag.name, "1")]
        assert cli(name, *words)[2] == "error: bound\n", name
