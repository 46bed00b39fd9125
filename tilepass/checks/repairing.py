"""The check of a result that was repaired, lifted, folded through or quantised."""

import logging

from tilepass.checks.execute import CannotRun
from tilepass.checks.reference import Reference
from tilepass.checks.verification import MIN_SNR_DB, Verification
from tilepass.model.dims import Shapes
from tilepass.model.graph import Graph
from tilepass.model.load import Model
from tilepass.model.runtime import Feeds
from tilepass.support.errors import CheckFailed

log = logging.getLogger(__name__)


def check_against(
    original: Graph,
    result: Model,
    shapes: Shapes,
    given: Feeds | None,
    exact: bool = False,
    min_snr: float = MIN_SNR_DB,
) -> Verification:
    """Raises CheckFailed unless ``result`` keeps every bit, or ``min_snr`` if not ``exact``."""
    log.info("Checking the result against %s", original.model.name)
    try:
        reference = Reference(original, shapes, given, original.inputs)
        verification = reference.verify(Graph(result), None if exact else min_snr)
        if not verification.passed:
            kept = f"the result differs from it, at an SNR of {verification.snr_db or 0:.0f} dB"
            raise CannotRun(verification.reason or kept)
    except CannotRun as error:
        raise CheckFailed(
            f"Cannot verify {original.model.name}, so nothing was written: {error}. "
            "--no-verify writes it unchecked."
        ) from error
    return verification
