import json
import logging
import shlex
from pathlib import Path

import numpy as np
import onnx
import pytest

from tests.helpers.packages import snr_against
from tilepass import BadInput, CheckFailed
from tilepass.build import steps
from tilepass.build.build import build
from tilepass.build.reporting.outcome import Build
from tilepass.model.builder import set_attribute
from tilepass.runner import Runner
from tilepass.runner.reading import read_package


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_the_report_gives_the_checks_and_what_was_not_checked(windowed, normed):
    emulated = [check for check in windowed.outcome.checks if check.on == "emulator"]
    assert {check.windows for check in emulated} == {1, 2}
    assert all(50 < check.snr_db < 90 for check in emulated)
    page = (windowed.path / "report.html").read_text("utf-8")
    assert f"{emulated[0].snr_db:.1f} dB" in page and "Any run on a device" in page
    assert str(windowed.path.parent) not in page
    assert "the emulator was turned off" in (normed.path / "report.html").read_text("utf-8")
    assert Build.from_fields(json.loads(normed.outcome.to_json()), "") == normed.outcome


def test_sizes_share_their_weights_and_one_binary(normed):
    assert (normed.path / "npu/weights.data").stat().st_size == 8 * 8 * 5 * 4
    names = sorted(path.name for path in (normed.path / "sm8550").iterdir())
    assert names == ["context.bin", "npu.64.onnx", "npu.96.onnx"]
    for name in names[1:]:
        (node,) = onnx.load(normed.path / "sm8550" / name).graph.node
        assert onnx.helper.get_node_attr_value(node, "ep_cache_context") == b"context.bin"


def test_a_rerun_repeats_nothing_and_a_second_chip_only_its_own_work(windowed, copy, jobs):
    build(windowed.model, windowed.feeds, copy, search=False)
    assert not jobs and not (copy / "data").exists()
    build(
        windowed.model,
        windowed.feeds,
        copy,
        search=False,
        emulate=False,
        chips=["sm8550", "8 Elite"],
    )
    assert jobs == ["compile_graphs"]
    compatible = onnx.load(copy / "sm8750/npu.64.onnx").metadata_props
    assert any(":79:69:" in entry.value for entry in compatible)


def test_a_failed_or_interrupted_build_leaves_the_old_package(windowed, copy, monkeypatch):
    before = contents(copy.parent)
    with pytest.raises(CheckFailed, match=r"dB in the emulator for sm8550, and 85 are needed"):
        build(windowed.model, windowed.feeds, copy, search=False, min_snr=85)
    copy.with_name("moved.failed.html").unlink()

    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr("tilepass.build.destination.publish", interrupt)
    with pytest.raises(KeyboardInterrupt):
        build(windowed.model, windowed.feeds, copy, search=False)
    assert contents(copy.parent) == before and list(copy.parent.iterdir()) == [copy]


def test_only_a_package_is_replaced(windowed, copy, tmp_path):
    (copy / "host/notes.txt").write_text("mine")
    (tmp_path / "app").mkdir()
    (tmp_path / "app/package.json").write_text('{"name": "app", "files": []}')
    for output, message in (
        (copy, "holds host/notes.txt"),
        (tmp_path / "app", "holds package.json"),
        (tmp_path / "app/package.json", "is a file"),
        (windowed.model, "is in the way"),
        (windowed.model.parent, "would be lost"),
    ):
        with pytest.raises(BadInput, match=message):
            build(windowed.model, windowed.feeds, output, search=False)
    (copy / "host/notes.txt").unlink()
    (copy / "package.json").write_text("{")
    build(windowed.model, windowed.feeds, copy, search=False)
    Runner(copy)


def test_a_wrong_reach_does_not_pass_the_checks(windowed, tmp_path, monkeypatch):
    choose_sizes = steps.choose_sizes
    monkeypatch.setattr(steps, "choose_sizes", lambda _, *rest: choose_sizes((1, 1), *rest))
    with pytest.raises(CheckFailed, match=r"repeated to 65.*on the CPU"):
        build(windowed.model, windowed.feeds, tmp_path / "p", search=False)


def test_an_edit_is_checked_against_the_model_as_given(windowed, tmp_path):
    def steeper(model):
        edited = model.copy()
        set_attribute(edited.proto.graph.node[1], "alpha", 0.5)
        return edited

    with pytest.raises(CheckFailed, match="on the CPU"):
        build(windowed.model, windowed.feeds, tmp_path / "p", search=False, edit=steeper)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--sizes", "64,x"], "Cannot read --sizes"),
        (["--sizes", "99999999"], "each from 1 to 1,000,000"),
        (["--chip", "sm1"], "no chip 'sm1'"),
        (["--chip", "qcs6490", "--precision", "fp16"], "has no fp16"),
        (["--min-snr", "nan"], "above 0 dB"),
        (["--inputs", "."], "holds no .npz"),
    ],
)
def test_bad_flags_are_refused(windowed, cli, flags, message):
    status, _, err = cli("build", windowed.model, "--inputs", "in.npz", "-o", "p", *flags)
    assert status == 2 and message in err


def test_a_failed_build_leaves_a_report_and_a_command_that_builds(windowed, cli, tmp_path):
    np.savez("my inputs.npz", **windowed.feeds)
    flags = ("--inputs", "my inputs.npz", "-o", "p", "--budget", "0.01", "--precision", "fp16")
    status, _, err = cli("build", windowed.model, *flags, "--min-snr", "85")
    page = (tmp_path / "p.failed.html").read_text("utf-8")
    assert status == 1 and "Step npu drops the untuned graph" in err
    assert "The loss begins at Conv node" in " ".join(err.split()) and "the untuned graph" in page
    command = shlex.split(err.split("Try next: ")[1])
    assert command[0] == "tilepass" and cli(*command[1:])[0] == 0
    assert not (tmp_path / "p.failed.html").exists()


def test_a_users_file_is_not_taken_for_the_report_of_a_failure(windowed, tmp_path):
    (mine := tmp_path / "p.failed.html").write_text("mine")
    with pytest.raises(CheckFailed, match="Try next"):
        build(windowed.model, windowed.feeds, tmp_path / "p", search=False, min_snr=85)
    build(windowed.model, windowed.feeds, tmp_path / "p", search=False)
    assert mine.read_text() == "mine"


def test_a_build_without_inputs_makes_one_up_and_says_so(windowed, cli):
    assert cli("build", windowed.model, "-o", "p", "--budget", "0.01")[0] == 0
    package = read_package(Path("p"))
    assert any("made one up" in line for line in package.not_checked)
    outputs = Runner("p", "emulator").run(windowed.feeds).outputs
    assert snr_against(windowed.model, windowed.feeds, outputs) > 50
    status, _, err = cli("build", windowed.model, "-o", "p", "--precision", "int16")
    assert status == 2 and "real inputs" in err


def test_a_fresh_build_takes_nothing_from_the_cache(windowed, tmp_path, caplog):
    with caplog.at_level(logging.INFO):
        build(windowed.model, windowed.feeds, tmp_path / "p", search=False, fresh=True)
    assert "Cutting v.onnx" in caplog.messages
