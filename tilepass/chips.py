"""The chips that tilepass compiles for. docs/hexagon.md gives the sources of chips.csv."""

import csv
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from difflib import get_close_matches
from pathlib import Path

from tilepass.support.errors import BadInput

# For each architecture that has a cycle model, the ``soc_model`` of a chip that carries it.
_CYCLE_MODELS = {68: "62", 73: "52", 81: "72"}
_SHARES_WEIGHTS_FROM = 73
_16_BIT_WEIGHTS_FROM = 73


@dataclass(frozen=True)
class Chip:
    """A Snapdragon. ``arch`` is its Hexagon version, and ``device`` its name on AI Hub.

    It is also sold as ``alias``, and it runs the binaries of its ``twin``.
    """

    name: str
    marketing_name: str
    soc_model: str
    arch: int
    vtcm_mb: int
    fp16: bool
    device: str
    alias: str = ""
    twin: str = ""

    @property
    def vtcm_bytes(self) -> int:
        return self.vtcm_mb * 2**20

    @property
    def timed_arch(self) -> int:
        """The architecture whose cycle model gives this chip's estimates."""
        if self.arch in _CYCLE_MODELS:
            return self.arch
        return 81 if self.arch > 81 else 73

    @property
    def has_16_bit_weights(self) -> bool:
        return self.arch >= _16_BIT_WEIGHTS_FROM

    @property
    def kind(self) -> tuple[int, int, bool, bool]:
        """Chips that are timed alike, hold as much and have the same forms share a schedule."""
        return self.timed_arch, self.vtcm_mb, self.fp16, self.has_16_bit_weights

    @property
    def timed_soc_model(self) -> str:
        return _CYCLE_MODELS[self.timed_arch]

    @property
    def whose_time(self) -> str:
        if self.timed_soc_model == self.soc_model:
            return f"the {self.name.upper()}'s own"
        if self.timed_arch == self.arch:
            return f"another V{self.arch}'s, which has a cycle model"
        return f"a V{self.timed_arch}'s, since no V{self.arch} has a cycle model"

    @property
    def shares_weights(self) -> bool:
        """Whether several graphs can go into one binary, which stores equal weights once."""
        return self.arch >= _SHARES_WEIGHTS_FROM

    def __str__(self) -> str:
        sold_as = f"{self.marketing_name}, " if self.marketing_name else ""
        return f"{self.name.upper()} ({sold_as}V{self.arch})"


def _listed() -> Iterator[Chip]:
    """The Java library reads the same table."""
    lines = Path(__file__).with_suffix(".csv").read_text("utf-8").splitlines()
    for row in csv.DictReader(lines):
        arch, vtcm_mb, fp16 = int(row.pop("arch")), int(row.pop("vtcm_mb")), row.pop("fp16")
        yield Chip(arch=arch, vtcm_mb=vtcm_mb, fp16=fp16 == "yes", **row)


CHIPS = {chip.name: chip for chip in _listed()}
DEFAULT_CHIP = CHIPS["sm8550"]
NO_CHIP = "none"  # As --chip, for a package that runs on the CPU alone.
ChipSource = Chip | str


def find_chip(name: ChipSource) -> Chip:
    """A chip by its part number, as a phone reports it, or by its marketing name."""
    if isinstance(name, Chip):
        return name
    known = {
        _plain(one): chip
        for chip in CHIPS.values()
        for one in (chip.name, chip.alias, chip.marketing_name)
        if one
    }
    # A P stands for no modem, and the letters after a hyphen for a speed grade.
    part = _plain(re.sub(r"-(\w-)?\w\w$", "", name.strip()))
    for spelling in (_plain(name), part, part.removesuffix("p")):
        if spelling in known:
            return known[spelling]
    near = dict.fromkeys(known[one] for one in get_close_matches(_plain(name), known))
    raise BadInput(
        f"There is no chip {name!r} with an NPU that the compiler knows. Give --chip a part number "
        f"or a name, such as {' or '.join(map(str, near or [DEFAULT_CHIP]))}."
    )


def binary_for(name: str, built: Collection[str]) -> str | None:
    """Which of the chips that were ``built`` for has the binary that the chip ``name`` runs."""
    chip = find_chip(name)
    return next((one for one in (chip.name, chip.twin) if one in built), None)


def tightest(chips: Sequence[Chip]) -> Chip:
    """What to search for, so that the plan fits all of ``chips``."""
    oldest = min(chips, key=lambda c: (c.has_16_bit_weights, c.fp16, c.vtcm_mb, c.timed_arch))
    return replace(oldest, vtcm_mb=min(c.vtcm_mb for c in chips), fp16=all(c.fp16 for c in chips))


def _plain(name: str) -> str:
    return re.sub(r"qualcomm|snapdragon|dragonwing|[\W_]", "", name.lower().replace("+", "plus"))
