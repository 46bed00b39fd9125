"""The final choice among a search's proposals, made by a real device."""

from math import inf

from tilepass.chips import Chip
from tilepass.pipeline.workloads import Candidate, tabulate
from tilepass.support.errors import OutsideFailure
from tilepass.support.limits import HUB_SECONDS
from tilepass.targets.hub.device import run_on_device
from tilepass.targets.hub.request import Request
from tilepass.targets.results import Results
from tilepass.tuning.job import Proposal


def choose_on_device(
    entrants: list[Proposal], device: str, fresh: bool, chip: Chip, qairt_version: str | None
) -> tuple[Proposal, Results]:
    """The fastest that stayed on the NPU."""
    found = [Candidate.of(one.name, one.model) for one in entrants]
    requests = [Request(c.name, c.model) for c in found]
    runs, setup = run_on_device(requests, device, HUB_SECONDS, fresh, chip, qairt_version)
    measured = [run.measurement for run in runs]
    times = [inf if m.ms is None or m.off_npu_layers else m.ms for m in measured]
    undecided = [m for m in measured if m.ms is None and m.status != "failed"]
    if undecided or min(times) == inf:
        blamed = (undecided or measured)[0]
        reason = blamed.reason or "layers left the NPU"
        raise OutsideFailure(f"The device could not choose. For {blamed.name}, {reason}.")
    best = times.index(min(times))
    order = sorted(range(len(found)), key=lambda index: index == best)
    return entrants[best], Results([tabulate([(found[i], measured[i]) for i in order])], setup)
