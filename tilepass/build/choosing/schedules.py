"""Schedules that need no search: from another package, shipped, or found by an earlier build."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache
from math import log
from pathlib import Path

from tilepass.build.request import Settings
from tilepass.chips import DEFAULT_CHIP
from tilepass.passes.plan import Plan, Structure
from tilepass.passes.repairs.table import USUAL_HAZARDS
from tilepass.planning.propose import propose
from tilepass.runner.reading import read_package
from tilepass.stages import Slot
from tilepass.support.errors import BadInput

SHIPPED = Path(__file__).with_name("shipped")
_FURTHEST_SIZE = 4  # At so many times the size, other tiles and rows may be the best.
_MOST_TRIED = 2


@dataclass(frozen=True)
class Known:
    """The schedules of one search, in its order. The last won; those before it lost on accuracy."""

    schedules: list[Plan]
    origin: str


@dataclass(frozen=True)
class Lesson:
    """What a search taught about a structure. ``budget`` is None if more time would not help."""

    schedules: list[Plan]
    budget: float | None


def known_for(step: str, structure: Structure, settings: Settings, budget: float) -> list[Known]:
    """What is worth trying before a search with ``budget`` seconds, the likeliest first."""
    if settings.like:
        return [_from_package(Path(settings.like), step, structure, settings)]
    near = [one for one in _of_structure(structure, settings, budget) if _is_near(one, structure)]
    return sorted(near, key=lambda one: _distance(one.schedules[-1], structure))[:_MOST_TRIED]


def shipped_in_fp16(structure: Structure, settings: Settings) -> Known | None:
    return next(_of_shipped(structure, replace(settings, precision="fp16")), None)


def remember(settings: Settings, lesson: Lesson) -> None:
    """Earlier lessons stay in front, so that a rerun of any build gives what it gave."""
    structure = lesson.schedules[-1].structure
    assert structure is not None
    slot = _slot(structure, settings)
    with slot.locked():
        if lesson not in (lessons := slot.stored() or []):
            slot.write([*lessons, lesson])


def _of_shipped(structure: Structure, settings: Settings) -> Iterator[Known]:
    if settings.tightest.kind == DEFAULT_CHIP.kind:
        for name, plans in _shipped().items():
            own = {kind: plan for kind, plan in plans.items() if _fits(plan, structure)}
            if order := _in_order(own, settings):
                yield Known(order, f"the schedule that tilepass ships for {name}")


def _of_structure(structure: Structure, settings: Settings, budget: float) -> Iterator[Known]:
    yield from _of_shipped(structure, settings)
    for lesson in _slot(structure, settings).read() or []:
        if lesson.budget is None or lesson.budget >= budget:
            yield Known(lesson.schedules, "the schedule of an earlier search on this structure")


@cache
def _shipped() -> dict[str, dict[str, Plan]]:
    """By name, and by kind: int16, fp16, or hopeful for integers that missed the SNR."""
    found: dict[str, dict[str, Plan]] = {}
    for path in sorted(SHIPPED.glob("*.plan.json")):
        name, kind, *_ = path.name.split(".")
        found.setdefault(name, {})[kind] = Plan.load(path)
    return found


def _in_order(plans: dict[str, Plan], settings: Settings) -> list[Plan]:
    if not settings.may_quantise:
        kinds = ["fp16"]
    elif "int16" in plans:
        kinds = ["int16"]
    else:
        kinds = ["hopeful"] if settings.insists_on_integers else ["hopeful", "fp16"]
    return [plans[kind] for kind in kinds if kind in plans]


def _fits(plan: Plan, structure: Structure) -> bool:
    return plan.structure is not None and plan.structure.key == structure.key


def _from_package(folder: Path, step: str, structure: Structure, settings: Settings) -> Known:
    package = read_package(folder)
    names = [name for name in package.files if name.endswith(".plan.json")]
    if not all((folder / name).is_file() for name in names):
        raise BadInput(f"{folder} has no npu/ folder, where its plans are. Give a whole copy.")
    plans = [
        plan
        for name, plan in ((name, Plan.load(folder / name)) for name in names)
        # The plans of the first release record no structure, and are matched by names.
        if (_fits(plan, structure) if plan.structure else f"/{step}." in name)
    ]
    if not plans:
        raise BadInput(
            f"{folder} has no schedule for the layers of step {step!r}. --like takes a tuned "
            "package of the same architecture. Leave it out to search."
        )
    usable = [plan for plan in plans if settings.may_quantise or not plan.integers]
    if not usable:
        raise BadInput(
            f"{folder} is in integers, which only the emulator can check. Leave out --like, or "
            "else --precision fp16, --no-emulator and --chip none."
        )
    nearest = min(usable, key=lambda plan: _distance(plan, structure))
    hazards = tuple(dict.fromkeys((*USUAL_HAZARDS, *nearest.hazards)))
    schedule = replace(nearest.schedule, repair=True, hazards=hazards)
    if schedule.integers:
        narrow = not settings.tightest.has_16_bit_weights
        schedule = replace(schedule, integers=replace(schedule.integers, narrow=narrow))
    return Known([schedule], f"the schedule of {folder.resolve().name}")


def _slot(structure: Structure, settings: Settings) -> Slot[list[Lesson]]:
    """An upgraded search may find better, so its code is in the key."""
    asked = (settings.may_quantise, settings.insists_on_integers, settings.min_snr)
    key = (propose, structure.key, settings.tightest, asked)
    return Slot("schedules", list[Lesson], *key, lasting=True)


def _distance(schedule: Plan, structure: Structure) -> float:
    made_at = schedule.structure or structure
    return abs(log(max(made_at.elements, 1) / max(structure.elements, 1)))


def _is_near(known: Known, structure: Structure) -> bool:
    return _distance(known.schedules[-1], structure) <= log(_FURTHEST_SIZE)
