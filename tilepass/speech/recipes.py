"""Finds the recipe that made a package."""

from importlib import import_module
from pathlib import Path
from typing import Protocol, TypeVar

import msgspec

from tilepass.recipes import RECIPES
from tilepass.runner import Runner
from tilepass.runner.package import Package
from tilepass.speech.frontend import FrontEnd
from tilepass.speech.projection import PublishedTimes
from tilepass.support.errors import BadInput
from tilepass.support.files import StrPath

_Data = TypeVar("_Data")
_DATA_VERSION = 1


class RecipeModule(Protocol):
    """What a recipe's module has."""

    PUBLISHED: PublishedTimes | None

    def front_end(self, runner: Runner, voice: str | None, speed: float, noise: float) -> FrontEnd:
        """From what the build left in the package. No ``voice`` means the package's first.

        It downloads nothing before it is asked for feeds, so that a text can be checked first.
        """

    def stock_model(self, runner: Runner, local: StrPath | None) -> Path:
        """The model that the package was built from."""


def recipe_of(package: Package, folder: StrPath) -> RecipeModule:
    recipe = package.recipe
    if recipe is None or recipe.name not in RECIPES:
        builds = " or ".join(f"tilepass {name} build" for name in RECIPES)
        raise BadInput(
            f"{folder} has no way from text to its inputs that this tilepass knows. Give it "
            f"arrays with tilepass run, or build one with {builds}."
        )
    module: RecipeModule = import_module(RECIPES[recipe.name].module)
    return module


def recipe_data(runner: Runner, kind: type[_Data]) -> _Data:
    """What the recipe stored in package.json."""
    data = runner.package.recipe.data if runner.package.recipe else {}
    if data.get("version") != _DATA_VERSION:
        raise BadInput(
            f"{runner.folder} has a recipe of version {data.get('version')}, and this tilepass "
            f"reads version {_DATA_VERSION}. Upgrade tilepass, or build the package again."
        )
    try:
        return msgspec.convert(data, kind)
    except msgspec.ValidationError as error:
        raise BadInput(f"{runner.folder} is damaged: {error}. Build it again.") from error
