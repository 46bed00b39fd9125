"""Whatever a verb prints with --json opens in report."""

import json
from pathlib import Path

import numpy as np
import onnx
import pytest
import typer

from tests.helpers import packages
from tests.speech.conftest import package, tiny_voice  # noqa: F401
from tilepass.cli.main import _SECTIONS, app
from tilepass.reports.render import read

COMMANDS = [
    "inspect block.onnx",
    "inspect {package}",
    "rewrite block.onnx --fold",
    "verify block.onnx block.onnx",
    "verify tanh.onnx log.onnx",
    "cut speaker.onnx",
    "bucket vocoder.onnx --size 32",
    "estimate tanh.onnx",
    "emulate tanh.onnx",
    "tune tanh.onnx --no-emulator",
    "profile tanh.onnx --dry-run",
    "profile tanh.onnx",
    "build vocoder.onnx --inputs mel.npz -o built --chip none",
    "piper build {voice} -o built --chip none",
    "run {package} --inputs ids.npz -o out.npz",
    "speak {package} --phonemes həloʊ -o out.wav",
    "eval {package} corpus.txt --repeats 3 --model {voice}",
]
# These need Kokoro itself. Its build prints what the others do, and its export has a stored sample.
ON_THE_REAL_MODEL = {"kokoro"}


def test_every_verb_is_tried_here_and_listed_in_the_help():
    verbs = set(typer.main.get_command(app).commands)
    assert verbs == {line.split()[0] for line in COMMANDS} | {"report"} | ON_THE_REAL_MODEL
    assert verbs == {verb for section in _SECTIONS.values() for verb in section}


@pytest.fixture
def files(cli, block):
    for name in ("Tanh", "Log"):  # The second gives NaN, which JSON cannot hold.
        text = f"g (float[1,8,32] x) => (float[1,8,32] y) {{ y = {name}(x) }}"
        onnx.save(onnx.parser.parse_model(packages.HEADER + text), f"{name.lower()}.onnx")
    packages.save_model(packages.SPEAKER, "speaker.onnx")
    packages.save_model(packages.WINDOWED, "vocoder.onnx")
    np.savez("mel.npz", **packages.windowed_feeds(40))
    ids = {"input": np.arange(20)[None], "input_lengths": [20], "sid": [0]}
    np.savez("ids.npz", scales=np.ones(3, np.float32), **ids)
    Path("corpus.txt").write_text("Good morning.\n")


@pytest.mark.parametrize("command", COMMANDS)
def test_what_json_prints_opens_whole(cli, files, hub, package, tiny_voice, command):  # noqa: F811
    words = [word.format(package=package, voice=tiny_voice) for word in command.split()]
    status, out, err = cli(*words, "--json")
    assert status == ("log.onnx" in words), err
    Path("saved.json").write_text(out, "utf-8")
    assert json.loads(read("saved.json").to_json()) == json.loads(out)
    status, shown, _ = cli("report", "saved.json")
    assert status == 0 and shown.strip()
    assert [cli("report", "saved.json", "-o", name)[0] for name in ("r.md", "r.html")] == [0, 0]
