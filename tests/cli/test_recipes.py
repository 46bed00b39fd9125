"""A recipe's commands are made from its entry alone."""

import json
import pkgutil
import re
import tomllib
from pathlib import Path

from typer.testing import CliRunner

from tilepass.cli.commands import app_of
from tilepass.kokoro.export import Export
from tilepass.recipes import RECIPES, Command, Flag, Recipe, Sizes


def build(name, output, *, steps, loud=None, min_snr, sizes, **_):
    return Export([name, str(output), f"{list(steps)} {loud} {min_snr} {list(sizes)}"], [])


def test_an_entry_gives_a_command_with_its_own_flags_and_those_of_every_build():
    flags = (
        Flag("name", "NAME", str, "Which."),
        Flag("steps", "--steps 4,8", Sizes, "How many."),
        Flag("loud", "--gain -g X", float, "How loud."),
    )
    command = Command(f"{__name__}:build", "Build it.", flags)
    words = ["a", "-o", "out", "--steps", "4,8", "-g", "2", "--sizes", "64", "--min-snr", "9"]
    done = CliRunner().invoke(app_of(Recipe(__name__, "A family.", (command,))), [*words, "--json"])
    assert json.loads(done.stdout)["files"] == ["a", "out", "[4, 8] 2.0 9.0 [64]"]


def test_every_folder_has_a_layer_or_is_a_recipe():
    root = Path(__file__).parents[2]
    project = tomllib.loads((root / "pyproject.toml").read_text("utf-8"))
    layers = re.findall(r"\w+", " ".join(project["tool"]["importlinter"]["contracts"][0]["layers"]))
    recipes = [recipe.module.split(".")[1] for recipe in RECIPES.values()]
    found = {module.name for module in pkgutil.iter_modules([root / "tilepass"])}
    assert found == {*layers, *recipes, "__main__"}
