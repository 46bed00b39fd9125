"""The report that a failed build leaves."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from shlex import join

from tilepass.build.choosing.candidates import Dropped
from tilepass.build.reporting.blame import first_loss_in
from tilepass.build.request import Settings
from tilepass.build.steps import Step
from tilepass.checks.verification import Divergence
from tilepass.chips import DEFAULT_CHIP, NO_CHIP
from tilepass.support.documents import Document
from tilepass.support.limits import TUNE_SECONDS

SUFFIX = ".failed.html"
NOTHING_WRITTEN = "No package was written."
_LOWER_BY_DB = 1.0


@dataclass(frozen=True)
class Attempt:
    step: str
    plan: str
    why_it_was_dropped: str


@dataclass(frozen=True, kw_only=True)
class FailedBuild(Document):
    """``step`` found no plan. ``first_loss`` is its first layer that keeps too little in fp16."""

    FORMAT = "tilepass.failed-build"

    model: str
    step: str
    why: str
    min_snr_db: float
    best_snr_db: float | None
    first_loss: Divergence | None
    tried: list[Attempt]
    try_next: str

    @property
    def message(self) -> str:
        loss = self.first_loss
        where = f" The loss begins at {loss.op} node {loss.node!r}: {loss.cause}." if loss else ""
        return f"{self.why}{where} {NOTHING_WRITTEN}"


def failure_of(
    model: str, step: Step, tried: Sequence[Dropped], settings: Settings, command: Sequence[str]
) -> FailedBuild:
    """``command`` has the words of the build, but for those of its ``settings``."""
    own = [one for one in tried if one.step == step.name]
    # One that missed only its margin says nothing of the gate.
    missed = (one for one in own if one.snr_db and (one.label or one.snr_db < settings.min_snr))
    best = max(missed, key=lambda one: one.snr_db or 0, default=None)
    loss = (
        best and best.label and first_loss_in(step, best.label, settings.min_snr, settings.tightest)
    )
    return FailedBuild(
        model=model,
        step=step.name,
        why=(best or own[-1]).why,
        min_snr_db=settings.min_snr,
        best_snr_db=best.snr_db if best else None,
        first_loss=loss or None,
        tried=[Attempt(one.step, one.origin, one.why) for one in tried],
        try_next=join(["tilepass", *command, *_flags(settings, best.snr_db if best else None)]),
    )


def report_path(output: Path) -> Path:
    return output.resolve().with_name(output.resolve().name + SUFFIX)


def is_a_report(path: Path) -> bool:
    return path.is_file() and b"Why it was dropped" in path.read_bytes()


def _flags(settings: Settings, kept_db: float | None) -> list[str]:
    """fp16 in place of integers; or else the gate that would pass; or else the CPU alone."""
    chips = [chip.name for chip in settings.chips]
    given = None if settings.by_spectrum else f"{settings.min_snr:g}"
    flags: dict[str, object] = {"--min-snr": given, "--tile": settings.tile}
    if settings.precision == "int16" and settings.tightest.fp16:
        flags["--precision"] = "fp16"
    elif kept_db and kept_db - _LOWER_BY_DB >= 1:
        flags["--min-snr"] = int(min(kept_db, settings.min_snr) - _LOWER_BY_DB)
        flags["--precision"] = settings.precision
    else:
        chips = [NO_CHIP]
    flags["--budget"] = f"{settings.budget:g}" if settings.budget != TUNE_SECONDS else None
    words = [word for flag, value in flags.items() if value for word in (flag, str(value))]
    named = [] if chips == [DEFAULT_CHIP.name] else chips
    return [*words, *(word for chip in named for word in ("--chip", chip))]
