"""Compares a bucket with the model that it was made from, at several lengths."""

import logging
from collections.abc import Callable, Sequence

from tilepass.checks.execute import CannotRun, Outputs, gave_outputs, run_on_cpu, try_on_cpu
from tilepass.checks.judge import Gate, judge, recorded
from tilepass.model.graph import Graph
from tilepass.model.load import Model
from tilepass.model.padding import Padding
from tilepass.model.runtime import Feeds

log = logging.getLogger(__name__)
_SHORTEST_TRIED_UP_TO = 64
_ANY_LIKENESS_DB = 0.0  # The caller has a gate for each length.


def snr_by_length(
    original: Graph, bucket: Model, padding: Padding, feeds_of: Callable[[int], Feeds]
) -> dict[int, float]:
    """The worst output's SNR at the two shortest lengths that ``original`` takes, at the
    longest, and at some between. Raises CannotRun if the comparison could not have failed.
    """
    size = padding.size
    short = range(1, min(size, _SHORTEST_TRIED_UP_TO) + 1)
    others = sorted({size // 3, size // 2 + 1, size * 3 // 4, size - 1, size} - {0})
    log.info("Checking the bucket at several lengths")
    expected = _accepted(original.model, list(short), padding, feeds_of, enough=2)
    expected |= _accepted(original.model, others, padding, feeds_of)
    if not expected:
        raise CannotRun(f"the original runs at no length up to {size}; raise --size")

    def in_bucket(lengths: Sequence[int]) -> list[Outputs]:
        runs = run_on_cpu(bucket, [padding.feeds(feeds_of(n), n) for n in lengths])
        return [padding.trim(outputs, n) for outputs, n in zip(runs, lengths, strict=True)]

    lengths, gate = sorted(expected), Gate(_ANY_LIKENESS_DB, may_be_blind=original.weights)
    judgement = judge(recorded(expected[n] for n in lengths), in_bucket, lengths, gate)
    return dict(zip(lengths, judgement.snr_by_sample, strict=True))


def _accepted(
    model: Model,
    lengths: list[int],
    padding: Padding,
    feeds_of: Callable[[int], Feeds],
    enough: int | None = None,
) -> dict[int, Outputs]:
    tensors = (padding.inputs | padding.masks | padding.outputs).values()
    lengths = [n for n in lengths if all(padded.valid.at(n) > 0 for padded in tensors)]
    results = try_on_cpu(model, [feeds_of(n) for n in lengths], enough=enough) if lengths else []
    return {n: result for n, result in zip(lengths, results, strict=False) if gave_outputs(result)}
