"""A plan is data: what to do with each region of one model."""

import unicodedata
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

from tilepass.passes.algebra import REWRITES
from tilepass.passes.quantise.quantise import Integers
from tilepass.passes.views.fold import DEFAULT_ROWS
from tilepass.passes.views.tile import DEFAULT_TILE
from tilepass.support.edited import Edited, suggestion
from tilepass.support.errors import BadInput

_SINCE_VERSION_2 = ("repair", "fold_convs", "integers")


@dataclass(frozen=True)
class Choice:
    """How one region runs. The default leaves it as it is."""

    tile: int | None = None
    rows: int | None = None
    conv_tiles: bool = False
    rewrites: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        for flag, value, least in (("tile", self.tile, 1), ("rows", self.rows, 2)):
            if value is not None and (not hasattr(value, "__index__") or value < least):
                raise BadInput(f"{flag} must be a whole number of at least {least}, not {value}.")
        object.__setattr__(self, "rewrites", tuple(map(_rewrite_named, self.rewrites)))

    def __bool__(self) -> bool:
        return bool(self.tile or self.rows or self.rewrites)

    @property
    def inexact(self) -> list[str]:
        return [name for name in self.rewrites if not REWRITES[name].exact]

    @property
    def suffix(self) -> str:
        """For a file name, as in ``generator.tile16.onnx``."""
        fold = "fold" if self.rows == DEFAULT_ROWS else f"fold{self.rows}"
        parts = [self.tile and f"tile{self.tile}", self.rows and fold, self.conv_tiles and "conv"]
        return ".".join(part for part in (*parts, *self.rewrites) if part)

    def __str__(self) -> str:
        parts = [
            self.tile and f"tile {self.tile}",
            self.rows and f"{self.rows} rows",
            self.conv_tiles and "conv tiles",
            *self.rewrites,
        ]
        return " + ".join(part for part in parts if part) or "whole"


def _rewrite_named(typed: str) -> str:
    name = unicodedata.normalize("NFKC", str(typed)).strip().casefold().replace("_", "-")
    if name not in REWRITES:
        raise BadInput(f"There is no rewrite {typed!r}. {suggestion(name, REWRITES)}")
    return name


@dataclass(frozen=True)
class Group:
    choice: Choice
    regions: list[str]


@dataclass(frozen=True)
class Plan(Edited):
    """``fingerprint`` ties the plan to a model; ``shapes`` are pinned before it is applied."""

    FORMAT = "tilepass.plan"
    VERSION = 2

    model: str
    fingerprint: str
    groups: list[Group]
    shapes: dict[str, list[int]] = field(default_factory=dict)
    repair: bool = False  # Since version 2. The regions are those of the repaired model.
    fold_convs: int | None = None  # The rows. The regions are those of the folded model.
    integers: Integers | None = None

    def to_fields(self) -> dict[str, Any]:
        """Version 1 where that says it all, so that an earlier release can replay it too."""
        fields = super().to_fields()
        later = {name: fields.pop(name, None) for name in _SINCE_VERSION_2}
        used = {name: value for name, value in later.items() if value}
        return fields | (used or {"version": 1})

    def __post_init__(self) -> None:
        Choice(rows=self.fold_convs)
        if self.integers and self.groups:
            raise BadInput("A plan in integers has no groups. Remove them.")
        choices = self.choices
        for group in self.groups:
            if twice := [name for name in group.regions if choices[name] != group.choice]:
                raise BadInput(f"Region {twice[0]!r} has two choices. Keep it in one group.")

    @classmethod
    def of(
        cls,
        model: str,
        fingerprint: str,
        choices: Mapping[str, Choice],
        shapes: dict[str, list[int]],
    ) -> Self:
        groups: dict[Choice, Group] = {}
        for region, choice in choices.items():
            if choice:
                groups.setdefault(choice, Group(choice, [])).regions.append(region)
        return cls(model, fingerprint, list(groups.values()), shapes)

    @property
    def choices(self) -> dict[str, Choice]:
        return {region: group.choice for group in self.groups for region in group.regions}


def inexact_in(choices: Iterable[Choice]) -> list[str]:
    """The rewrites among ``choices`` that change bits."""
    return sorted({name for choice in choices for name in choice.inexact})


def choice_of(
    tile: int | None = None,
    fold: bool = False,
    rows: int | None = None,
    conv_tiles: bool = False,
    algebra: Iterable[str] = (),
) -> Choice:
    """What a user's arguments ask for. With none, and for conv tiles, the tile is 16."""
    rewrites = (algebra,) if isinstance(algebra, str) else tuple(algebra)
    choice = Choice(tile, DEFAULT_ROWS if fold and rows is None else rows, conv_tiles, rewrites)
    return replace(choice, tile=tile or DEFAULT_TILE) if conv_tiles or not choice else choice
