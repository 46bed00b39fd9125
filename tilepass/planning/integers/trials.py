"""What is done with every integer plan that is considered: it is timed, and emulated."""

import time
from dataclasses import replace
from functools import partial

from tilepass.checks.execute import run_on_cpu
from tilepass.model.graph import Graph
from tilepass.passes.lower import lower
from tilepass.passes.ops.rule import Refusal
from tilepass.passes.plan import Plan
from tilepass.planning.integers.scoring import Scorer
from tilepass.planning.job import Job, Proposal
from tilepass.support.errors import OutsideFailure
from tilepass.targets.htp import stand_ins
from tilepass.targets.htp.compiler import simulate
from tilepass.targets.htp.emulator import EmulationTimedOut, run_emulated_each

_HOPELESS_DB = 5.0  # No finer plan makes up for so much, and still beats fp16.


class Trials:
    """Tries calibrated plans on a job's held-out samples. ``notes`` say what did not run."""

    def __init__(self, job: Job) -> None:
        assert job.samples is not None
        self._job, self._scorer = job, Scorer(job.model, job.samples.held_out)
        self.notes: list[str] = []
        self.out_of_time = False
        self.last_seconds = 0.0

    def run(self, plan: Plan, name: str) -> Proposal:
        """Its ``snr_db`` is None if the emulator did not run it."""
        job, start = self._job, time.monotonic()
        lowered = lower(Graph(job.model), plan)
        timed = stand_ins.priceable(lowered.model)
        proposal = Proposal(
            plan, lowered, simulate(timed, name, job.seconds_left(), False, job.chip)
        )
        self.out_of_time |= proposal.estimate.status == "timeout"
        if proposal.estimate.ms is not None:
            proposal = replace(proposal, snr_db=self._emulated_snr(proposal))
        self.last_seconds = time.monotonic() - start
        return proposal

    def screen(self, finest: Plan) -> None:
        """Raises Refusal if rounding alone loses too much. The CPU shows that in seconds."""
        job = self._job
        if job.insists or job.thorough:
            return
        model = lower(Graph(job.model), finest).model
        kept = self._scorer.snr_db(run_on_cpu(model, [self._scorer.samples[0].feeds])[0])
        if kept < job.min_snr:
            raise Refusal(f"their rounding alone leaves {kept:.1f} dB, not {job.min_snr:g}")

    def is_hopeless(self, snr_db: float | None) -> bool:
        job = self._job
        is_far = snr_db is not None and snr_db < job.min_snr - _HOPELESS_DB
        return is_far and not (job.insists or job.thorough)

    def _emulated_snr(self, proposal: Proposal) -> float | None:
        job = self._job
        seconds = job.seconds_left()
        emulator = partial(run_emulated_each, proposal.model, seconds=seconds, chip=job.chip)
        try:
            first = self._scorer.snr_db(emulator([self._scorer.samples[0].feeds])[0])
            if self.is_hopeless(first):
                return first
            return self._scorer.judge(emulator, job.min_snr).snr_db
        except EmulationTimedOut:
            self.out_of_time = True
            self.notes.append(f"Emulating the plan with {proposal.name} did not fit the budget.")
        except OutsideFailure as error:
            self.notes.append(str(error))
        return None
