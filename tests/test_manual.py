"""The manual's Python runs, on tiny stand-in models, and its commands parse."""

import importlib
import math
import re
import runpy
import shlex
import shutil
import textwrap
from functools import partial
from itertools import product
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import onnx
import pytest
import typer

import tilepass
from tests.helpers import cases, packages
from tests.speech.conftest import tiny_voice  # noqa: F401
from tilepass.cli.main import app
from tilepass.model.runtime import LaidOut, cpu_session

ROOT = Path(__file__).parents[1]
PAGES = {
    path.name: path.read_text("utf-8")
    for path in (ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md")))
}
FENCED = re.compile(r"^ *```(\w*)\n(.*?)^ *```", re.M | re.S)


def blocks(page, language):
    found = FENCED.findall(PAGES[page])
    return [textwrap.dedent(code) for kind, code in found if kind == language]


def commands(page):
    """Each command of the page's shell blocks, as words, without its redirection."""
    for code in blocks(page, "sh"):
        for line in code.replace("\\\n", " ").splitlines():
            for command in re.split(r" && | \| (?=tilepass )", line):
                yield shlex.split(re.sub(r" (\d?>|\| [a-z]).*", "", command), comments=True)


def find_verb(words):
    verb = typer.main.get_command(app)
    while hasattr(verb, "commands") and words and re.fullmatch("[a-z]+", words[0]):
        assert words[0] in verb.commands, f"There is no verb {words[0]!r}"
        verb, words = verb.commands[words[0]], words[1:]
        assert not verb.hidden, f"The verb {verb.name!r} is gone"
    return verb, words


def spellings(words):
    """What a synopsis stands for: every option given, each of a|b in turn, and 1 for NAME."""
    bare = [word.strip("[]()").removesuffix("...").strip("[]()") for word in words if word != "|"]
    choices = [word.split("|") for word in bare]
    for chosen in product(*choices):
        yield ["1" if word.isalpha() and word.isupper() else word for word in chosen]


@pytest.mark.parametrize("page", PAGES)
def test_commands_parse(page):
    benchmarks = runpy.run_path(str(ROOT / "scripts/bench.py"))["NAMES"]
    for words in commands(page):
        if words[:1] == ["tilepass"] and "--help" not in words:
            verb, rest = find_verb(words[1:])
            for arguments in spellings(rest):
                verb.make_context(" ".join(words), arguments)
        for word, following in zip(words, [*words[1:], None], strict=False):
            assert not word.startswith("scripts/") or (ROOT / word).exists(), word
            assert word != "scripts/bench.py" or following in {*benchmarks, "NAME", "--help"}


@pytest.mark.parametrize("page", PAGES)
def test_commands_in_prose_name_real_verbs_and_flags(page):
    for command in re.findall(r"`tilepass ([a-z][^`]*)`", FENCED.sub("", PAGES[page])):
        verb, rest = find_verb(command.split())
        flags = {"--help", "--debug", *(flag for one in verb.params for flag in one.opts)}
        assert {word for word in rest if word.startswith("--")} <= flags, command


@pytest.fixture(scope="session")
def stand_ins(tmp_path_factory, tiny_voice):  # noqa: F811
    """A folder with a tiny model or package under each name that the manual uses."""
    from tilepass.piper.recipe import build

    folder = tmp_path_factory.mktemp("manual")
    (folder / "feeds").mkdir()
    for seed, name in enumerate(("feeds.npz", "feeds/a.npz", "feeds/b.npz")):
        np.savez(folder / name, **packages.windowed_feeds(40, seed))
    packages.save_model(packages.WINDOWED, folder / "vocoder.onnx")
    onnx.save(cases.adain_snake(), folder / "generator.onnx")
    for name, text in BUCKETS.items():
        model = onnx.parser.parse_model(packages.HEADER + text)
        (folder / name).parent.mkdir(exist_ok=True)
        onnx.save(tilepass.bucket(model, "T", 64), folder / name)
    for suffix in ("", ".json"):
        shutil.copy(f"{tiny_voice}{suffix}", folder / f"voice.onnx{suffix}")
    build(folder / "voice.onnx", folder / "voice", chips=["none"], sizes=[64])
    shutil.copytree(folder / "voice", folder / "ljspeech")
    return folder


QUICK = {"search": False, "emulate": False, "sizes": [64]}
BUCKETS = {
    "npu.c64.onnx": "g (float[1,2,T] x) => (float[1,2,T] y) { y = Tanh(x) }",
    "models/generator.c64.tuned.onnx": """
        g (float[1,2,T] features, float[1,2,1] style, float[1,2,T] harmonics)
            => (float[1,2,T] spectrum) {
            styled = Mul(features, style)
            spectrum = Add(styled, harmonics)
        }""",
}


def readers_names():
    """What the snippets take for granted that the reader has at hand."""
    sessions = [cpu_session(LaidOut(Path(name))) for name in BUCKETS]

    def run(outputs, feeds):
        taker = next(one for one in sessions if one.get_inputs()[0].name in feeds)
        return taker.run(outputs, feeds)

    signal = np.ones((1, 2, 10), np.float32)
    return {
        "tilepass": tilepass,
        "np": np,
        "math": math,
        "session": SimpleNamespace(run=run),
        "play": lambda *_: None,
        "text": "Good morning.",
        "frames": 10,
        "style": signal[..., :1],
        **dict.fromkeys(("x", "features", "harmonics"), signal),
        "feeds": {
            "input": np.arange(20)[None],
            "input_lengths": np.array([20]),
            "scales": np.ones(3, np.float32),
            "sid": np.array([0]),
        },
    }


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "python")])
def test_python_snippets_run(page, stand_ins, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(stand_ins, tmp_path / "reader"))
    module = importlib.import_module("tilepass.build.build")
    monkeypatch.setattr(module, "build", partial(module.build, **QUICK))
    monkeypatch.setattr("tilepass.piper.recipe.build_package", module.build)
    names = readers_names()
    for code in blocks(page, "python"):
        exec(compile(code, page, "exec"), names)
