"""A plan is data: a schedule, which fits a structure, and a calibration, which fits weights."""

import unicodedata
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

from tilepass.passes.algebra import REWRITES
from tilepass.passes.quantise.kernels import Weights
from tilepass.passes.quantise.parameters import Range
from tilepass.passes.repairs.table import EVERY_HAZARD, USUAL_HAZARDS
from tilepass.passes.views.fold import DEFAULT_ROWS
from tilepass.passes.views.tile import DEFAULT_TILE
from tilepass.stored.plans import FIRST_FORMS, FIRST_HAZARDS
from tilepass.support.edited import Edited, suggestion
from tilepass.support.errors import BadInput

NEWEST_FORMS = 2
_LARGEST = 1e38  # Of a float32.
_NEW_IN_VERSION = {2: ("repair", "fold_convs", "integers"), 3: ("default", "hazards", "structure")}


@dataclass(frozen=True)
class Choice:
    """How one region runs. The default leaves it as it is.

    ``padded`` lets it fold at a length that ``rows`` does not divide.
    """

    tile: int | None = None
    rows: int | None = None
    conv_tiles: bool = False
    rewrites: tuple[str, ...] = ()
    padded: bool = False

    def __post_init__(self) -> None:
        for flag, value, least in (("tile", self.tile, 1), ("rows", self.rows, 2)):
            if value is not None and (not hasattr(value, "__index__") or value < least):
                raise BadInput(f"{flag} must be a whole number of at least {least}, not {value}.")
        if self.padded and self.rows != DEFAULT_ROWS:  # Others would move samples within a vector.
            raise BadInput(f"Only {DEFAULT_ROWS} rows can be padded. Set rows to that.")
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
            self.rows and f"{self.rows} {'padded rows' if self.padded else 'rows'}",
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
    """The regions that share a choice, each named by a value in it."""

    choice: Choice
    regions: list[str]


@dataclass(frozen=True)
class Integers:
    """How a graph is quantised: ``weights`` is schedule, and the rest is calibration.

    ``weights`` is by the output of each Conv; those not named get 16 bits where that is sound.
    ``ranges`` has the lowest and highest number that each value can hold. ``centres`` has the
    usual mean of each channel, for the values that are centred before a masked norm, and ``gains``
    what makes the channels of an activation alike. ``tight`` asks the calibration for little
    headroom. ``forms`` is the edition of the integer forms whose values the calibration names.
    A ``narrow`` plan has the forms of a chip with no 16-bit weights.
    """

    weights: dict[str, Weights] = field(default_factory=dict)
    ranges: dict[str, Range] = field(default_factory=dict)
    centres: dict[str, list[float]] = field(default_factory=dict)
    tight: bool = False
    gains: dict[str, list[float]] = field(default_factory=dict)
    forms: int = NEWEST_FORMS
    narrow: bool = False

    def weights_of(self, layer: str) -> Weights:
        kind = self.weights.get(layer, "16")
        return "8+8" if self.narrow and kind == "16" else kind

    def __post_init__(self) -> None:
        if not FIRST_FORMS <= self.forms <= NEWEST_FORMS:
            raise BadInput(f"The integer forms go up to edition {NEWEST_FORMS}. Upgrade tilepass.")
        for name, (low, high) in self.ranges.items():
            if not -_LARGEST < low <= high < _LARGEST:
                raise BadInput(f"The range of {name!r} is not from a lower to a higher number.")
        for name, gains in self.gains.items():
            if not all(0 < gain < _LARGEST for gain in gains):
                raise BadInput(f"The gains of {name!r} must be above zero.")


@dataclass(frozen=True)
class Structure:
    """What lets a schedule move to a graph with other weights, names or sizes.

    ``key`` stands for the layers and how they are joined, and ``elements`` for the size.
    ``places`` says where in the structure each region and layer of the plan lies.
    """

    key: str
    elements: int
    places: dict[str, str]


@dataclass(frozen=True)
class Plan(Edited):
    """What ``lower`` does to the model with this ``fingerprint``, once ``shapes`` are pinned.

    The regions are those of the graph after its repairs and ``fold_convs``, which gives the
    rows. Those in no group get ``default``. ``hazards`` are what is repaired, if anything is.
    """

    FORMAT = "tilepass.plan"
    VERSION = 4

    model: str = ""
    fingerprint: str = ""
    groups: list[Group] = field(default_factory=list)
    shapes: dict[str, list[int]] = field(default_factory=dict)
    repair: bool = False
    fold_convs: int | None = None
    integers: Integers | None = None
    default: Choice = field(default_factory=Choice)
    hazards: tuple[str, ...] = USUAL_HAZARDS
    structure: Structure | None = None

    def __post_init__(self) -> None:
        Choice(rows=self.fold_convs)
        if self.integers and (self.groups or self.default):
            raise BadInput("A plan in integers has no groups and no default. Remove them.")
        if unknown := [name for name in self.hazards if name not in EVERY_HAZARD]:
            way_out = suggestion(unknown[0], EVERY_HAZARD)
            raise BadInput(f"There is no hazard {unknown[0]!r}. {way_out}")
        choices = self.choices
        for group in self.groups:
            if twice := [name for name in group.regions if choices[name] != group.choice]:
                raise BadInput(f"Region {twice[0]!r} has two choices. Keep it in one group.")

    @classmethod
    def convert(cls, fields: dict[str, Any], origin: str) -> Self:
        """Up to version 2 a plan named no hazards and no forms. Later ones change its result."""
        plan = super().convert(fields, origin)
        if plan.integers and "forms" not in fields["integers"]:
            plan = replace(plan, integers=replace(plan.integers, forms=FIRST_FORMS))
        return plan if "hazards" in fields else replace(plan, hazards=FIRST_HAZARDS)

    def to_fields(self) -> dict[str, Any]:
        """In the lowest version that says it all, so a stored plan is saved as it was read."""
        fields = super().to_fields()
        unsaid = Plan(hazards=FIRST_HAZARDS)
        fields["version"] = 1
        for version, names in _NEW_IN_VERSION.items():
            for name in names:
                if getattr(self, name) == getattr(unsaid, name):
                    fields.pop(name, None)
                else:
                    fields["version"] = version
        for name in ("tight", "gains", "narrow"):
            if self.integers and not getattr(self.integers, name):
                fields["integers"].pop(name, None)
        if self.integers and self.integers.forms == FIRST_FORMS:
            fields["integers"].pop("forms", None)
        elif self.integers:
            fields["integers"]["forms"], fields["version"] = self.integers.forms, 3
        if self.integers and self.integers.narrow:
            fields["version"] = 4
        groups = fields.get("groups", ())
        for choice in (fields.get("default", {}), *(group["choice"] for group in groups)):
            if choice.get("padded"):
                fields["version"] = 4
            else:
                choice.pop("padded", None)
        return fields

    @property
    def has_new_forms(self) -> bool:
        return self.integers is not None and self.integers.forms > FIRST_FORMS

    @property
    def choices(self) -> dict[str, Choice]:
        return {region: group.choice for group in self.groups for region in group.regions}

    def with_choices(self, choices: Mapping[str, Choice]) -> Self:
        groups: dict[Choice, Group] = {}
        for region, choice in choices.items():
            if choice != self.default:
                groups.setdefault(choice, Group(choice, [])).regions.append(region)
        return replace(self, groups=list(groups.values()))

    @property
    def schedule(self) -> Self:
        """The plan without its calibration. A new one is made for the newest forms."""
        own = self.integers
        integers = own and Integers(own.weights, tight=own.tight, narrow=own.narrow)
        return replace(self, integers=integers)


PLAIN = Plan(repair=True)  # What every graph for the NPU needs, and no more.
PRECISE = Plan(repair=True, hazards=EVERY_HAZARD)


def inexact_in(choices: Iterable[Choice]) -> list[str]:
    """The rewrites among ``choices`` that change bits."""
    return sorted({name for choice in choices for name in choice.inexact})


class Asked(NamedTuple):
    """What a user's arguments ask for. If ``fast``, each tile also takes its fastest exact form."""

    choice: Choice
    fast: bool = False


def asked_by(
    tile: int | None = None,
    fold: bool = False,
    rows: int | None = None,
    conv_tiles: bool = False,
    algebra: Iterable[str] = (),
    *,
    repair: bool = False,
    fold_convs: bool = False,
) -> Asked:
    """With no argument at all, and for conv tiles, the tile is 16. One row means no fold."""
    if fold_convs and not fold:
        rows = None  # They are the Convs'.
    if rows is not None and (not hasattr(rows, "__index__") or rows < 1):
        raise BadInput(f"rows must be a whole number of at least 1, not {rows}.")
    rewrites = (algebra,) if isinstance(algebra, str) else tuple(algebra)
    folded = DEFAULT_ROWS if fold and rows is None else rows
    choice = Choice(tile, None if folded == 1 else folded, conv_tiles, rewrites)
    if conv_tiles or not (choice or repair or fold_convs):
        choice = replace(choice, tile=tile or DEFAULT_TILE)
    return Asked(choice, fast=bool(choice.tile) and rows is None and not conv_tiles)
