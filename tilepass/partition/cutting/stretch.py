"""A piece for the NPU that the user or a recipe asks for."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from tilepass.model.load import Model
from tilepass.model.runtime import Feeds
from tilepass.passes.plan import Plan
from tilepass.support.errors import BadInput
from tilepass.support.files import StrPath
from tilepass.support.limits import MAX_SIZE

MAX_SIZES = 16


@dataclass(frozen=True)
class Calibrated:
    """Makes a plan from a bucket and from what it reads for the build's inputs, unpadded."""

    plan_for: Callable[[Model, list[Feeds]], Plan]


PlanSource = Plan | StrPath | Callable[[Model], Plan] | Calibrated


@dataclass(frozen=True)
class Stretch:
    """One NPU step. ``start`` and ``end`` are ``cut``'s --from and --to.

    A size that has one of ``plans`` is replayed, not searched. A function there gets the bucket,
    and a list is tried in its order.
    A step with no borders brings the other pieces that pay round it, as does one ``with_others``.
    No piece takes the nodes that make the values ``on_host``.
    """

    name: str = "npu"
    start: Sequence[str] = ()
    end: Sequence[str] = ()
    sizes: Sequence[int] = ()
    plans: Mapping[int, PlanSource | list[PlanSource]] = field(default_factory=dict)
    with_others: bool = False
    on_host: Sequence[str] = ()

    def __post_init__(self) -> None:
        if not re.fullmatch(r"(?!before|after)[a-z][a-z0-9_]{0,39}", self.name):
            raise BadInput(
                f"A step cannot be named {self.name!r}. Use a few small letters, digits and _, "
                "and do not begin with before or after."
            )
        if len(set(self.sizes)) > MAX_SIZES or not all(1 <= n <= MAX_SIZE for n in self.sizes):
            raise BadInput(f"--sizes takes up to {MAX_SIZES} sizes, each from 1 to {MAX_SIZE:,}.")
