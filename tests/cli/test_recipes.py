"""A recipe's commands are made from its entry alone."""

import json

from typer.testing import CliRunner

from tilepass.cli.recipes import app_of
from tilepass.kokoro.export import Export
from tilepass.recipes import Command, Flag, Recipe, Sizes


def build(name, output, *, steps, loud=None, min_snr, sizes, **_):
    return Export([name, str(output), f"{list(steps)} {loud} {min_snr} {list(sizes)}"], [])


def test_an_entry_gives_a_command_with_its_own_flags_and_those_of_every_build():
    flags = (
        Flag("name", "NAME", str, "Which."),
        Flag("steps", "--steps 4,8", Sizes, "How many."),
        Flag("loud", "--gain -g X", float, "How loud."),
    )
    command = Command(f"{__name__}:build", "Build it.", flags, {"min_snr": 20.0})
    words = ["a", "-o", "out", "--steps", "4,8", "-g", "2", "--sizes", "64", "--json"]
    done = CliRunner().invoke(app_of(Recipe(__name__, "A family.", (command,))), words)
    assert json.loads(done.stdout)["files"] == ["a", "out", "[4, 8] 2.0 20.0 [64]"]
