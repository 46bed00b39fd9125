"""How far a model's outputs are from those of the float original."""

from collections.abc import Sequence

from tilepass.checks.execute import CannotRun, Outputs, run_on_cpu
from tilepass.checks.judge import Backend, Blind, Gate, Judgement, judge, recorded
from tilepass.checks.samples import Sample
from tilepass.model.graph import Graph
from tilepass.model.load import Model
from tilepass.model.padding import Padding
from tilepass.model.runtime import Feeds
from tilepass.support.errors import BadInput


class Unscorable(BadInput, CannotRun):
    """On a sample, no output of the original could show a fault."""


class Scorer:
    """The float original's outputs on some samples, to judge many candidates against.

    Padding is no part of any score.
    """

    def __init__(self, model: Model, samples: Sequence[Sample]) -> None:
        self.samples, self._padding = samples, Padding.of(model)
        # A piece may hand on a value that never varies, such as a mask.
        self._outputs = Graph(model).outputs
        runs = run_on_cpu(model, [sample.feeds for sample in samples])
        self._expected = list(map(self._trimmed, runs, samples))
        for index, sample in enumerate(samples):
            try:  # The original passes against itself, unless nothing could fail.
                self.snr_db(runs[index], index)
            except Blind as error:
                source = sample.source or "its input"
                raise Unscorable(f"No SNR can be taken on {source}: {error}.") from error

    def judge(self, backend: Backend[Feeds], min_snr: float) -> Judgement:
        def trimmed(samples: Sequence[Sample]) -> list[Outputs]:
            return list(map(self._trimmed, backend([one.feeds for one in samples]), samples))

        return judge(recorded(self._expected), trimmed, self.samples, Gate(min_snr, self._outputs))

    def snr_db(self, outputs: Outputs, index: int = 0) -> float:
        """The worst of ``outputs``, which are of the sample at ``index``."""
        sample = self.samples[index]
        expected, trimmed = [self._expected[index]], [self._trimmed(outputs, sample)]
        gate = Gate(may_be_blind=self._outputs)
        return judge(recorded(expected), recorded(trimmed), [sample], gate).snr_db

    def _trimmed(self, outputs: Outputs, sample: Sample) -> Outputs:
        if self._padding and sample.length:
            return self._padding.trim(outputs, sample.length)
        return outputs
