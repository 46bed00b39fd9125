"""Every command that a message suggests runs as it is printed."""

import ast
import json
import re
import shlex
from pathlib import Path

import onnx
import pytest
from typer.main import get_command

import tilepass
from tests.helpers.texts import matrix, parsed
from tilepass.cli.main import app

_COMMAND = re.compile(r"(?:^|: )tilepass ([a-z]+\b(?! (?:shows|gives|computes|and)\b).*)")


def texts(tree):
    """Its strings, with a word for each value that is filled in.

    Docstrings are no messages, and nor is the usage of a flag in --help.
    """
    is_flag = isinstance(tree, ast.Call) and getattr(tree.func, "id", None) == "Flag"
    for node in tree.args[2:] if is_flag else ast.iter_child_nodes(tree):
        if isinstance(node, ast.JoinedStr):
            yield "".join(n.value if isinstance(n, ast.Constant) else "1" for n in node.values)
        elif isinstance(node, ast.Constant) and isinstance(node.value, str):
            yield node.value
        elif not (isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)):
            yield from texts(node)


def fault_of(words, command):
    while hasattr(command, "commands"):
        command, words = command.commands[words[0]], words[1:]
    if any(re.search(r"\b[A-Z]{3,}\b", word) for word in words):
        return "it has a placeholder"
    given, *_ = command.make_parser(command.context_class(command)).parse_args(words)
    missing = (
        p for p in command.params if p.required and not isinstance(given.get(p.name), str | tuple)
    )
    return None if "help" in given else next((f"it lacks {p.name}" for p in missing), None)


def test_no_message_suggests_a_command_that_is_not_whole():
    root, faults, count = get_command(app), {}, 0
    for path in Path(tilepass.__file__).parent.rglob("*.py"):
        for text in texts(ast.parse(path.read_text("utf-8"))):
            if re.search(r"--\w+ \S*(FEEDS|=SIZE)|FEEDS\.npz\W", text):
                faults[text] = "it has a placeholder"
            found = _COMMAND.search(text)
            if found and found[1].split()[0].rstrip(".") in root.commands:
                count += 1
                if fault := fault_of(shlex.split(found[1].rstrip(". ")), root):
                    faults[text] = fault
    assert count > 10 and not faults


@pytest.mark.parametrize(
    ("shape", "last", "verb"),
    [("N,8,32", "Relu(h)", "tune"), ("N,8,T", "Relu(h)", "bucket"), ("1,8,T", "Hardmax(h)", "cut")],
)
def test_what_inspect_suggests_runs(cli, shape, last, verb):
    text = f"(float[{shape}] x) => (float[{shape}] y) {{ h = Conv(x, w) y = {last} }}"
    onnx.save(parsed(text, w=matrix(8, 8, 1)), "my model.onnx")
    build, step = json.loads(cli("inspect", "my model.onnx", "--json")[1])["next_steps"]
    assert shlex.split(step["command"])[:2] == ["tilepass", verb]
    for one in (build, step) if verb == "cut" else (step,):
        assert cli(*shlex.split(one["command"])[1:])[0] == 0
