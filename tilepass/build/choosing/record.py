"""The emulator's results for graphs that are the same bytes for everyone, as stock Kokoro's are.

scripts/kokoro_record.py makes the file. Any other bytes, compiler or kind of chip find nothing.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache

from tilepass.build.choosing.schedules import SHIPPED
from tilepass.chips import Chip
from tilepass.model.load import Model
from tilepass.model.weights import fingerprint
from tilepass.runner.package import Check
from tilepass.support.documents import Document
from tilepass.targets.htp.compiler import compiler_version
from tilepass.targets.measurement import Measurement

FILE = SHIPPED / "record.json"
MARK = ", from the record"


@dataclass(frozen=True)
class Recorded:
    """One graph's time in the simulator, and its checks in the emulator."""

    graph: str
    compiler: str
    chip_kind: str
    estimate: Measurement
    checks: list[Check]


@dataclass(frozen=True)
class Record(Document):
    FORMAT = "tilepass.record"

    graphs: list[Recorded]


def key_of(graph: Model, chip: Chip) -> tuple[str, str, str]:
    return fingerprint(graph), compiler_version(), repr(chip.kind)


def recorded(graph: Model, chips: Sequence[Chip], min_snr: float) -> dict[str, Recorded]:
    """By the name of each of ``chips``. Empty unless all of them kept ``min_snr``."""
    found = {}
    for chip in chips:
        entry = _entries().get(key_of(graph, chip))
        if entry is None or min(check.snr_db for check in entry.checks) < min_snr:
            return {}
        checks = [replace(one, chip=chip.name, input=one.input + MARK) for one in entry.checks]
        found[chip.name] = replace(entry, checks=checks)
    return found


@cache
def _entries() -> dict[tuple[str, str, str], Recorded]:
    return {(one.graph, one.compiler, one.chip_kind): one for one in Record.load(FILE).graphs}
