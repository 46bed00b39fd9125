"""What a build is asked for."""

import math
import re
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, get_args

from tilepass import stages
from tilepass.build import destination
from tilepass.build.drop_in import destination as drop_in
from tilepass.checks.points import CHOICE_SNR_DB
from tilepass.chips import DEFAULT_CHIP, NO_CHIP, Chip, ChipSource, find_chip, tightest
from tilepass.partition.cutting.stretch import Calibrated, Stretch
from tilepass.passes.plan import Choice
from tilepass.planning.outcome import Precision
from tilepass.runner.reading import read_package
from tilepass.runner.sessions import check_place
from tilepass.support.errors import BadInput
from tilepass.support.extras import require
from tilepass.support.files import StrPath
from tilepass.support.limits import MIN_PACKAGE_SNR_DB, TUNE_SECONDS, check_seconds

__all__ = ["Calibrated", "Extras", "Settings", "Stretch", "check_request"]


@dataclass(frozen=True)
class Extras:
    """A recipe's own: ``data`` goes into package.json, and ``files`` into the folder data/.

    A drop-in holds both, and has files ``beside`` it, by what their names add to its own.
    ``command`` has the words that ask for the recipe, as far as its flags.
    """

    name: str
    data: Mapping[str, Any] = field(default_factory=dict)
    files: Mapping[str, bytes | StrPath] = field(default_factory=dict)
    beside: Mapping[str, bytes] = field(default_factory=dict)
    command: Sequence[str] = ()

    def __post_init__(self) -> None:
        for name in self.files:
            if not re.fullmatch(r"\w[\w.-]*(/\w[\w.-]*)*", name):
                raise BadInput(f"{name!r} cannot name a file in a package. Use a plain name.")


@dataclass(frozen=True, kw_only=True)
class Settings:
    """The flags of a build, checked against one another. With no ``chips``, nothing is compiled.

    With ``by_spectrum``, a voice's steps must keep ``min_snr``, and the whole only its spectrum.
    """

    chips: list[Chip]
    precision: Precision | None = None
    min_snr: float = MIN_PACKAGE_SNR_DB
    by_spectrum: bool = False
    leads_to_choice: bool = False
    more_in_integers_db: float = 0.0
    aim_db: float = 0.0
    budget: float = TUNE_SECONDS
    tile: int | None = None
    like: StrPath | None = None
    search: bool = True
    emulate: bool = True
    optimize_host: bool = True
    drop_in: bool = False
    room: float | None = None
    fresh: bool = False

    def __post_init__(self) -> None:
        check_seconds("--budget", self.budget)
        Choice(tile=self.tile)
        if self.precision not in (None, *get_args(Precision)):
            raise BadInput(f"--precision is fp16 or int16, not {self.precision!r}.")
        if not 0 < self.min_snr < math.inf:
            raise BadInput(f"--min-snr must be above 0 dB, not {self.min_snr}.")
        if self.precision == "fp16" and not self.tightest.fp16:
            raise BadInput(f"The {self.tightest} has no fp16. Leave out --precision.")
        if self.precision == "int16" and not self.chips:
            raise BadInput("Integers are checked in a chip's emulator. Leave out --chip none.")
        if self.tile and self.insists_on_integers:
            raise BadInput("--tile keeps every bit, which integers cannot. Leave it out.")
        if self.drop_in and len(self.chips) != 1:
            raise BadInput(
                "A drop-in is for one chip. Give one --chip, or give -o a folder's name."
            )
        if self.tile and self.like:
            raise BadInput("--tile and --like each choose the schedule. Give one of them.")

    def judging_choices(self) -> "Settings":
        """A lower gate for fp16 alone, since integers could be fitted to any gate."""
        lower = self.min_snr - CHOICE_SNR_DB
        return replace(self, min_snr=CHOICE_SNR_DB, more_in_integers_db=lower)

    def needed_db(self, margin_db: float) -> float:
        """What a step with that margin must keep of its held-out input, in the emulator."""
        return max(self.min_snr + margin_db, self.aim_db)

    def caching(self) -> AbstractContextManager[None]:
        return stages.fresh() if self.fresh else nullcontext()

    @property
    def insists_on_integers(self) -> bool:
        return self.precision == "int16" or not self.tightest.fp16

    @property
    def may_quantise(self) -> bool:
        """Integers are chosen by their SNR in the emulator."""
        return self.emulate and self.precision != "fp16"

    @property
    def tightest(self) -> Chip:
        """One plan serves every chip, so it is made for the one that can do least."""
        return tightest(self.chips or [DEFAULT_CHIP])


def check_request(
    output: StrPath,
    *,
    chips: ChipSource | Sequence[ChipSource] = (),
    sizes: Sequence[int] = (),
    emulate: bool = True,
    min_snr: float | None = None,
    default_snr: float = MIN_PACKAGE_SNR_DB,
    **flags: Any,
) -> Settings:
    """All that can be refused before a model is read, or fetched. ``flags`` are ``Settings``'."""
    Stretch(sizes=sizes)
    found = _find_chips([chips] if isinstance(chips, str | Chip) else chips)
    settings = Settings(
        chips=found,
        emulate=emulate and bool(found),
        min_snr=default_snr if min_snr is None else min_snr,
        by_spectrum=min_snr is None,
        drop_in=drop_in.names_a_drop_in(output),
        **flags,
    )
    if settings.like:
        read_package(Path(settings.like))
    (drop_in if settings.drop_in else destination).check_replaceable(Path(output))
    if found:
        require("qnn")
    if settings.emulate:
        check_place(real=False, way_out="Build there, or give --no-emulator or --chip none.")
    return settings


def _find_chips(names: Sequence[ChipSource]) -> list[Chip]:
    real = [name for name in names if str(name).strip().lower() != NO_CHIP]
    if real and len(real) < len(names):
        raise BadInput("--chip none builds no binary. Leave it out, or leave out the other chips.")
    return list(dict.fromkeys(map(find_chip, real))) if names else [DEFAULT_CHIP]
