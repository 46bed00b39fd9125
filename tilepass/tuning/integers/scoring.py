"""How far a model's outputs are from those of the float original."""

from collections.abc import Callable, Sequence

from tilepass.checks.compare import compare
from tilepass.checks.coverage import blind_values
from tilepass.checks.execute import Outputs, run_on_cpu
from tilepass.model.graph import Graph
from tilepass.model.load import Model
from tilepass.model.padding import Padding
from tilepass.support.errors import BadInput
from tilepass.tuning.integers.samples import Sample

# From a model's outputs to what is judged, such as the waveform that a spectrum becomes.
Listener = Callable[[Outputs], Outputs]


class Scorer:
    """Padding is no part of any score."""

    def __init__(self, model: Model, samples: Sequence[Sample], listen: Listener | None) -> None:
        self.samples, self._listen, self._padding = samples, listen, Padding.of(model)
        runs = run_on_cpu(model, [sample.feeds for sample in samples])
        self._expected = [self._heard(*pair) for pair in zip(runs, samples, strict=True)]
        weights = Graph(model).weights
        for run in self._expected:
            if blind := [name for name in blind_values([run]) if name not in weights]:
                raise BadInput(
                    f"On one of --inputs the output {blind[0]!r} is NaN or constant, so no SNR "
                    "can be taken. Give inputs from real use."
                )

    def _heard(self, outputs: Outputs, sample: Sample) -> Outputs:
        if self._padding and sample.length:
            outputs = self._padding.trim(outputs, sample.length)
        return self._listen(outputs) if self._listen else outputs

    def snr_db(self, outputs: Outputs, index: int = 0) -> float:
        """The worst output's, for the sample at ``index``."""
        heard = self._heard(outputs, self.samples[index])
        return min(compare(v, heard[name]).snr_db for name, v in self._expected[index].items())
