"""released.txt lists each released module, with its names and their arguments. It only grows."""

import inspect
from functools import reduce
from importlib import import_module
from pathlib import Path

import pytest

LINES = Path(__file__).with_name("released.txt").read_text().splitlines()


@pytest.mark.parametrize("line", LINES, ids=lambda line: line.split()[0])
def test_a_released_module_keeps_its_names_and_arguments(line):
    path, *entries = line.split()
    module = import_module(path)
    for entry in entries:
        name, _, arguments = entry.rstrip(")").partition("(")
        found = reduce(getattr, name.split("."), module)
        if not entry.endswith(")"):
            continue
        positional, _, keywords = (part.strip(",").split(",") for part in arguments.partition("*"))
        positional, keywords = list(filter(None, positional)), list(filter(None, keywords))
        now = inspect.signature(found).parameters
        names = [parameter for parameter in now if parameter != "self"]
        assert names[: len(positional)] == positional and set(keywords) <= set(names), entry
        added = [now[new] for new in names if new not in (*positional, *keywords)]
        assert all(p.default is not p.empty or "VAR" in p.kind.name for p in added), entry
