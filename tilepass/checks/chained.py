"""Compares the pieces of a cut, run one after another, with the whole model."""

import logging
from collections.abc import Iterable, Sequence

import numpy as np

from tilepass.checks.compare import compare
from tilepass.checks.coverage import blind_values
from tilepass.checks.execute import CannotRun, run_on_cpu, try_on_cpu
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
    expected = [one for one in results if not isinstance(one, CannotRun)]
    taken = [
        one
        for one, result in zip(feeds, results, strict=True)
        if not isinstance(result, CannotRun) and all(map(np.size, result.values()))
    ]
    if not taken:
        raise next((one for one in results if isinstance(one, CannotRun)), CannotRun("no output"))
    if len(taken) < len(feeds):  # A run that failed has drawn random numbers too.
        expected = run_on_cpu(whole.model, taken)
    if blind := [name for name in blind_values(expected) if name not in whole.weights]:
        raise CannotRun(f"output {blind[0]!r} was NaN or constant; give real inputs with --inputs")
    values = [dict(one) for one in taken]
    for piece in pieces:
        own = [{name: known[name] for name in required_inputs(piece.proto)} for known in values]
        for known, outputs in zip(values, run_on_cpu(piece, own), strict=True):
            known.update(outputs)
    return [
        min(compare(value, known[name]).snr_db for name, value in outputs.items())
        for outputs, known in zip(expected, values, strict=True)
    ]
