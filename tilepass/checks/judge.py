"""The one comparison: run a reference and a backend on the same samples, and apply a gate."""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from math import inf, log10
from typing import TypeVar

from tilepass.checks.compare import Difference, blind_values, compare
from tilepass.checks.execute import CannotRun, Outputs, run_on_cpu
from tilepass.checks.spectrum import MOST_MEL_DB, log_mel_distance
from tilepass.model.load import Model
from tilepass.model.runtime import Feeds

S = TypeVar("S")
# Gives named values for each sample. It gets them all at once, so that it loads its model once.
Backend = Callable[[Sequence[S]], Iterable[Outputs]]


@dataclass(frozen=True)
class Gate:
    """What a backend must keep of every value: ``min_snr`` dB or, if that is None, every bit.

    The values in ``may_be_blind``, such as weights, need not vary, as long as some value does.
    """

    min_snr: float | None = None
    may_be_blind: Collection[str] = ()

    def admits(self, difference: Difference) -> bool:
        return difference.equal if self.min_snr is None else difference.snr_db >= self.min_snr


@dataclass(frozen=True)
class Judgement:
    """How far a backend was from the reference: for each sample, a difference for each value.

    ``blind`` names the values that could have shown no fault, and that the gate does not excuse.
    """

    runs: list[dict[str, Difference]]
    gate: Gate
    blind: list[str]

    @property
    def passed(self) -> bool:
        return not self.failing

    @property
    def failing(self) -> list[str]:
        """The values that the gate refused in some run."""
        return [n for n in self.runs[0] if not all(self.gate.admits(run[n]) for run in self.runs)]

    @property
    def equal(self) -> bool:
        return all(difference.equal for run in self.runs for difference in run.values())

    @property
    def snr_db(self) -> float:
        """The worst of any value in any run."""
        return min(self.snr_by_sample)

    @property
    def snr_by_sample(self) -> list[float]:
        return [min(difference.snr_db for difference in run.values()) for run in self.runs]

    @property
    def snr_by_value(self) -> dict[str, float]:
        return {name: min(run[name].snr_db for run in self.runs) for name in self.runs[0]}


class Blind(CannotRun):
    """A comparison that passed, but could not have failed."""

    def __init__(self, judgement: Judgement) -> None:
        name = judgement.blind[0]
        super().__init__(
            f"output {name!r} was empty, NaN or constant; give real inputs with --inputs"
        )
        self.judgement = judgement


def judge(
    reference: Backend[S], backend: Backend[S], samples: Sequence[S], gate: Gate
) -> Judgement:
    """Compares every value that ``reference`` gives. Raises Blind in place of an empty pass."""
    expected = list(reference(samples))
    runs = [
        {name: compare(value, actual[name]) for name, value in wanted.items()}
        for wanted, actual in zip(expected, backend(samples), strict=True)
    ]
    blind = blind_values(expected)
    if len(blind) < len(expected[0]):
        blind = [name for name in blind if name not in gate.may_be_blind]
    judgement = Judgement(runs, gate, blind)
    if blind and judgement.passed:
        raise Blind(judgement)
    return judgement


def spare_db(
    expected: Outputs, actual: Outputs, min_snr: float, by_spectrum: Collection[str]
) -> float:
    """By how much the error of the worst value could grow, and still pass.

    The values ``by_spectrum`` have a limit on their log-mel distance in place of ``min_snr``.
    """

    def of(name: str) -> float:
        if name not in by_spectrum:
            return compare(expected[name], actual[name]).snr_db - min_snr
        distance = log_mel_distance(expected[name], actual[name])
        return 20 * log10(MOST_MEL_DB / distance) if distance else inf

    return min(map(of, expected))


def on_cpu(model: Model, also: Sequence[str] = ()) -> Backend[Feeds]:
    """The backend that defines right: fp32, unoptimised, seeded. ``also`` names inner values."""
    return partial(run_on_cpu, model, also=also)


def recorded(runs: Iterable[Outputs]) -> Backend[object]:
    """The backend for runs that have been made already."""
    kept = list(runs)
    return lambda samples: kept
