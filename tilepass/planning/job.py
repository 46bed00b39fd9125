"""What a search is asked for, and what it proposes."""

import time
from dataclasses import dataclass

from tilepass.checks.samples import Split
from tilepass.checks.verification import Verification
from tilepass.chips import Chip
from tilepass.model.load import Model
from tilepass.model.runtime import Feeds
from tilepass.passes.lower import Lowered
from tilepass.passes.plan import Plan
from tilepass.targets.measurement import Measurement


@dataclass(frozen=True, kw_only=True)
class Job:
    """A search for the plans of one static model, until ``deadline`` on the monotonic clock.

    Integers are tried if there are ``samples``, and must keep ``min_snr`` on those held out.
    ``feeds`` are for the checks on the CPU. ``inexact`` admits the rewrites that change bits.
    A user who ``insists`` on integers gets them for any gain, and with little headroom if need be.
    A ``thorough`` search also tries plans that are unlikely to win, for a report.
    """

    model: Model
    chip: Chip
    min_snr: float
    deadline: float
    inexact: bool = True
    insists: bool = True
    thorough: bool = False
    feeds: Feeds | None = None
    samples: Split | None = None

    def seconds_left(self) -> float:
        return max(self.deadline - time.monotonic(), 1.0)


@dataclass(frozen=True)
class Proposal:
    """A plan, what it makes of the model, and the simulator's time for that.

    ``snr_db`` is the emulator's and ``verification`` the CPU's, where the search has taken them.
    """

    plan: Plan
    lowered: Lowered
    estimate: Measurement
    snr_db: float | None = None
    verification: Verification | None = None

    @property
    def name(self) -> str:
        return self.estimate.name

    @property
    def model(self) -> Model:
        return self.lowered.model
