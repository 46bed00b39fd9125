"""``tilepass verify``."""

import logging

from tilepass.checks.execute import CannotRun
from tilepass.checks.feeds import read_feeds
from tilepass.checks.reference import Reference, interface_mismatch
from tilepass.checks.sources import Inputs, sources_of
from tilepass.checks.verification import Verification
from tilepass.model.dims import Shapes, required_inputs, symbol_sizes
from tilepass.model.graph import Graph
from tilepass.model.load import ModelSource, load
from tilepass.model.types import known_size

log = logging.getLogger(__name__)


def verify(
    a: ModelSource,
    b: ModelSource,
    *,
    shapes: Shapes | None = None,
    inputs: Inputs | None = None,
    min_snr: float | None = None,
) -> Verification:
    """Compare two models on the same feeds. With ``min_snr``, that many dB pass as ``close``."""
    one, other = Graph(load(a)), Graph(load(b))
    if mismatch := interface_mismatch(one, other):
        return Verification(verdict="differs", passed=False, reason=mismatch)
    symbol_sizes(one.model.proto, shapes or {})
    given = None if inputs is None else [read_feeds(s, one.model) for s in sources_of(inputs)]
    try:
        shared = {**_pinned_only_in(other, one), **(shapes or {})}
        reference = Reference(one, shared, given, one.inputs & other.inputs)
        log.info("Running %s", other.model.name)
        result = reference.verify(other, min_snr)
    except CannotRun as error:
        reason = f"{one.model.name} does not run, so nothing was compared: {error}"
        return Verification(verdict="inconclusive", passed=False, reason=reason)
    return result if result.passed else reference.locate(other, result)


def _pinned_only_in(graph: Graph, other: Graph) -> Shapes:
    """So that a model can be compared with a pinned copy of itself."""
    theirs = required_inputs(other.model.proto)
    return {
        name: [known_size([dim]) for dim in kind.shape or ()]
        for name, kind in required_inputs(graph.model.proto).items()
        if kind.is_static and not theirs[name].is_static
    }
