"""The chips that tilepass compiles for. docs/hexagon.md gives the sources."""

import re
from dataclasses import dataclass

from tilepass.support.errors import BadInput

# For each architecture that has a cycle model, the ``soc_model`` of a chip that carries it.
_CYCLE_MODELS = {68: "62", 73: "52", 81: "72"}
_SHARES_WEIGHTS_FROM, _MOST_GRAPHS_SHARING = 73, 64


@dataclass(frozen=True)
class Chip:
    """A Snapdragon. ``arch`` is its Hexagon version, and ``device`` its name on AI Hub."""

    name: str
    marketing_name: str
    soc_model: str
    arch: int
    vtcm_mb: int
    fp16: bool
    device: str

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
    def kind(self) -> tuple[int, int, bool]:
        """Chips that are timed alike and hold as much get the same schedule."""
        return self.timed_arch, self.vtcm_mb, self.fp16

    @property
    def timed_soc_model(self) -> str:
        return _CYCLE_MODELS[self.timed_arch]

    @property
    def whose_time(self) -> str:
        if self.timed_arch == self.arch:
            return f"another V{self.arch}'s, since the {self.name.upper()} has no cycle model"
        return f"a V{self.timed_arch}'s, since no V{self.arch} has a cycle model"

    def shares_weights(self, graphs: int) -> bool:
        """Whether so many graphs go into one binary, which stores equal weights once."""
        return self.arch >= _SHARES_WEIGHTS_FROM and 1 < graphs <= _MOST_GRAPHS_SHARING

    def __str__(self) -> str:
        return f"{self.name.upper()} ({self.marketing_name}, V{self.arch})"


CHIPS = {
    chip.name: chip
    for chip in (
        Chip("sm8450", "8 Gen 1", "36", 69, 8, True, "Samsung Galaxy S22 5G"),
        Chip("sm8550", "8 Gen 2", "43", 73, 8, True, "Samsung Galaxy S23"),
        Chip("sm8650", "8 Gen 3", "57", 75, 8, True, "Samsung Galaxy S24"),
        Chip("sm8750", "8 Elite", "69", 79, 8, True, "Samsung Galaxy S25"),
        Chip("sm8850", "8 Elite Gen 5", "87", 81, 8, True, "Samsung Galaxy S26"),
        Chip("sm8950", "8 Elite Gen 6", "113", 85, 8, True, "Snapdragon 8 Elite Gen 6 QRD"),
        Chip(
            "sm8975",
            "8 Elite Extreme Gen 6",
            "103",
            85,
            12,
            True,
            "Snapdragon 8 Elite Extreme Gen 6 QRD",
        ),
        Chip("sc8380xp", "X Elite", "60", 73, 8, True, "Snapdragon X Elite CRD"),
        Chip("sc8480xp", "X2 Elite", "88", 81, 8, True, "Snapdragon X2 Elite CRD"),
        Chip("qcs8550", "QCS8550", "66", 73, 8, True, "QCS8550 (Proxy)"),
        Chip("qcs6490", "QCS6490", "93", 68, 2, False, "Dragonwing RB3 Gen 2 Vision Kit"),
        Chip("sm7750", "7 Gen 4", "86", 73, 4, False, "Snapdragon 7 Gen 4 QRD"),
    )
}
DEFAULT_CHIP = CHIPS["sm8550"]
NO_CHIP = "none"  # As --chip, for a package that runs on the CPU alone.
ChipSource = Chip | str


def find_chip(name: ChipSource) -> Chip:
    """A chip by its part number or marketing name, in any case and spacing."""
    if isinstance(name, Chip):
        return name
    for chip in CHIPS.values():
        if _plain(name) in (chip.name, _plain(chip.marketing_name)):
            return chip
    known = ", ".join(f"{chip.name} ({chip.marketing_name})" for chip in CHIPS.values())
    raise BadInput(f"There is no chip {name!r}. Give --chip one of: {known}.")


def _plain(name: str) -> str:
    return re.sub(r"qualcomm|snapdragon|dragonwing|[\W_]", "", name.lower())
