"""Compares the pieces of a cut, run one after another, with the whole model."""

import logging
from collections.abc import Iterable, Sequence
from functools import partial

from tilepass.checks.execute import CannotRun, Outputs, gave_outputs, run_on_cpu, try_on_cpu
from tilepass.checks.judge import Gate, judge, on_cpu, recorded
from tilepass.checks.verification import MIN_SNR_DB
from tilepass.model.dims import required_inputs
from tilepass.model.graph import Graph
from tilepass.model.load import Model
from tilepass.model.runtime import Feeds

log = logging.getLogger(__name__)


def snr_of_pieces(whole: Graph, pieces: Iterable[Model], feeds: Sequence[Feeds]) -> list[float]:
    """The worst output's SNR for each of ``feeds`` that the whole model takes.

    Raises CannotRun if the comparison could not have failed.
    """
    log.info("Checking the pieces against %s", whole.model.name)
    results = try_on_cpu(whole.model, feeds)
    taken = [one for one, result in zip(feeds, results, strict=True) if gave_outputs(result)]
    if not taken:
        raise next((one for one in results if isinstance(one, CannotRun)), CannotRun("no output"))
    # A run that failed has drawn random numbers too, so the others are then made again.
    reference = on_cpu(whole.model)
    if len(taken) == len(feeds):
        reference = recorded(filter(gave_outputs, results))
    gate = Gate(MIN_SNR_DB, may_be_blind=whole.weights)
    return judge(reference, partial(_run_in_turn, pieces), taken, gate).snr_by_sample


def _run_in_turn(pieces: Iterable[Model], feeds: Sequence[Feeds]) -> list[Outputs]:
    values = [dict(one) for one in feeds]
    for piece in pieces:
        own = [{name: known[name] for name in required_inputs(piece.proto)} for known in values]
        for known, outputs in zip(values, run_on_cpu(piece, own), strict=True):
            known.update(outputs)
    return values
