"""What a build is asked for."""

import math
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, get_args

from tilepass.chips import Chip
from tilepass.model.load import Model
from tilepass.model.runtime import Feeds
from tilepass.passes.plan import Plan
from tilepass.support.errors import BadInput
from tilepass.support.files import StrPath
from tilepass.support.limits import check_seconds

Precision = Literal["fp16", "int16"]
MAX_SIZE = 65_536
MAX_SIZES = 16


@dataclass(frozen=True)
class Calibrated:
    """Makes a plan from a bucket and from what it reads for the build's inputs, unpadded."""

    plan_for: Callable[[Model, list[Feeds]], Plan]


PlanSource = Plan | StrPath | Callable[[Model], Plan] | Calibrated


@dataclass(frozen=True)
class Stretch:
    """One NPU step. ``start`` and ``end`` are ``cut``'s --from and --to.

    A size that has one of ``plans`` is replayed, not searched. A function there gets the bucket.
    """

    name: str = "npu"
    start: Sequence[str] = ()
    end: Sequence[str] = ()
    sizes: Sequence[int] = ()
    plans: Mapping[int, PlanSource] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if not re.fullmatch(r"(?!before|after)[a-z][a-z0-9_]{0,39}", self.name):
            raise BadInput(
                f"A step cannot be named {self.name!r}. Use a few small letters, digits and _, "
                "and do not begin with before or after."
            )
        if len(set(self.sizes)) > MAX_SIZES or not all(1 <= n <= MAX_SIZE for n in self.sizes):
            raise BadInput(f"--sizes takes up to {MAX_SIZES} sizes, each from 1 to {MAX_SIZE:,}.")


@dataclass(frozen=True)
class Extras:
    """A recipe's own: ``data`` goes into package.json, and ``files`` into the folder data/."""

    name: str
    data: Mapping[str, Any] = field(default_factory=dict)
    files: Mapping[str, bytes | StrPath] = field(default_factory=dict)

    def __post_init__(self) -> None:
        for name in self.files:
            if not re.fullmatch(r"\w[\w.-]*(/\w[\w.-]*)*", name):
                raise BadInput(f"{name!r} cannot name a file in a package. Use a plain name.")


@dataclass(frozen=True, kw_only=True)
class Settings:
    chips: list[Chip]
    precision: Precision | None
    min_snr: float
    budget: float
    search: bool
    emulate: bool
    optimize_host: bool

    def __post_init__(self) -> None:
        check_seconds("--budget", self.budget)
        if self.precision not in (None, *get_args(Precision)):
            raise BadInput(f"--precision is fp16 or int16, not {self.precision!r}.")
        if not 0 < self.min_snr < math.inf:
            raise BadInput(f"--min-snr must be above 0 dB, not {self.min_snr}.")
        if self.precision == "fp16" and not self.tightest.fp16:
            raise BadInput(f"The {self.tightest} has no fp16. Leave out --precision.")

    @property
    def insists_on_integers(self) -> bool:
        return self.precision == "int16" or not self.tightest.fp16

    @property
    def tightest(self) -> Chip:
        """One plan serves every chip, so it is made for the one that can do least."""
        return min(self.chips, key=lambda chip: (chip.fp16, chip.vtcm_mb, chip.timed_arch))
