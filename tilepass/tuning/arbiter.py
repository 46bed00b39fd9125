"""The one arbiter: it ranks the plans of each piece, and the first to pass the gate is taken."""

import logging
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import TypeVar

from tilepass.support.errors import CheckFailed
from tilepass.targets.measurement import Measurement
from tilepass.tuning.cost import MIN_GAIN, cost, is_trusted
from tilepass.tuning.job import Proposal

log = logging.getLogger(__name__)
# Integers add noise and can clip. Unless they are asked for, they must save a third of the time.
LEAST_GAIN_OF_INTEGERS = 1.5
Piece = TypeVar("Piece")
Option = TypeVar("Option")
Result = TypeVar("Result")


class Rejected(CheckFailed):
    """The gate refused what it was given. ``pieces`` are to blame or, if it names none, all."""

    def __init__(self, why: str, pieces: Collection[object] = ()) -> None:
        super().__init__(why)
        self.pieces = pieces


def rank_floats(plain: Proposal, others: Iterable[Proposal]) -> list[Proposal]:
    """Those that beat the ``plain`` graph, the best first, and then that graph if it compiles."""
    before = plain.estimate
    winners = [
        one
        for one in others
        if one.estimate.ms is not None
        and is_trusted(one.estimate, before)
        and (before.ms is None or one.estimate.ms < before.ms * (1 - MIN_GAIN))
        and cost(one.estimate) < cost(before)
    ]
    winners.sort(key=lambda one: cost(one.estimate))
    return winners if before.status == "failed" else [*winners, plain]


def against_integers(integers: Measurement, floats: Measurement, least_gain: float) -> str | None:
    """Why ``integers`` rank behind the best plan in fp16, or None if they come first."""
    if not is_trusted(integers, floats):
        return f"the simulator cannot price {integers.unpriced_ops} of their ops"
    if integers.ms is None or floats.ms is None or integers.ms * least_gain < floats.ms:
        return None
    times = f"they take {integers.ms:,.2f} ms against {floats.ms:,.2f} in fp16"
    return times if integers.ms >= floats.ms else f"{times}, which is not worth their noise"


def first_to_pass(
    rankings: Mapping[Piece, Iterable[Option]], gate: Callable[[dict[Piece, Option]], Result]
) -> tuple[Result, list[str]]:
    """What ``gate`` gives for the best options that it admits, and why it refused those before.

    A ranking is read no further than is needed, so it may hold a search. Once the pieces to blame
    have no option left, Rejected is raised with every reason.
    """
    pending = {piece: iter(ranking) for piece, ranking in rankings.items()}
    chosen = {piece: next(options) for piece, options in pending.items()}
    refusals: list[str] = []
    while True:
        try:
            return gate(chosen), refusals
        except Rejected as rejected:
            refusals.append(str(rejected))
            blamed = [piece for piece in pending if piece in rejected.pieces] or list(pending)
            following = {piece: next(pending[piece], None) for piece in blamed}
            changed = {piece: one for piece, one in following.items() if one is not None}
            if not changed:
                raise Rejected(" ".join(dict.fromkeys(refusals))) from rejected
            log.info("%s", rejected)
            chosen = chosen | changed
