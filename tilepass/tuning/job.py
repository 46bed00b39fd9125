"""What a search is asked for, and what it gives."""

import time
from dataclasses import dataclass

from onnx import ModelProto

from tilepass.chips import Chip
from tilepass.model.load import Model
from tilepass.model.weights import fingerprint
from tilepass.passes.plan import Plan
from tilepass.tuning.outcome import Tuning


@dataclass(frozen=True)
class OnDevice:
    """The device on AI Hub that makes the final choice."""

    name: str
    fresh: bool
    qairt_version: str | None


@dataclass(frozen=True)
class Job:
    """``static`` is ``source`` at the shapes ``pinned``. ``deadline`` is on the monotonic clock."""

    source: Model
    static: Model
    pinned: dict[str, list[int]]
    chip: Chip
    min_snr: float
    deadline: float
    device: OnDevice | None = None

    def seconds_left(self) -> float:
        return max(self.deadline - time.monotonic(), 1.0)

    def empty_plan(self) -> Plan:
        return Plan(self.source.name, fingerprint(self.source), [], self.pinned)


@dataclass(frozen=True)
class Tuned:
    result: Model
    plan: Plan
    summary: Tuning

    @property
    def model(self) -> ModelProto:
        return self.result.proto
