"""What a run gives back."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy.typing as npt

Array = npt.NDArray[Any]
Feeds = Mapping[str, Array]


@dataclass(frozen=True)
class Call:
    """One run of one model. ``seconds`` is wall time on this computer, without loading.

    For an NPU graph, ``frames`` are those that were kept of its ``size``, and ``estimated_ms`` is
    the simulator's time for it. A ``fallback`` is a window that the NPU could not hold, and that
    the host ran in float; without a ``size``, it is a whole step whose input fits no graph.
    """

    step: str
    on_npu: bool
    seconds: float
    size: int | None = None
    frames: int | None = None
    estimated_ms: float | None = None
    fallback: bool = False


@dataclass(frozen=True)
class Result:
    outputs: dict[str, Array]
    calls: list[Call]

    @property
    def float_windows(self) -> int:
        """How many windows the NPU could not hold, and the host ran in float."""
        return sum(call.fallback for call in self.calls)

    @property
    def host_seconds(self) -> float:
        return sum(call.seconds for call in self.calls if not call.on_npu)

    @property
    def npu_seconds(self) -> float:
        """The time in the NPU's graphs, wherever they ran."""
        return sum(call.seconds for call in self.calls if call.on_npu)

    @property
    def estimated_npu_ms(self) -> float | None:
        times = [call.estimated_ms for call in self.calls if call.on_npu]
        return None if None in times else sum(time or 0.0 for time in times)
