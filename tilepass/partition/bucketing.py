"""The stage that makes buckets of a dynamic model. ``bucket`` and ``build`` both run it."""

from dataclasses import replace

from tilepass.importing.canonical import canonicalise, flattened
from tilepass.importing.lengths import feeds_at, probed_lengths
from tilepass.importing.time_dimension import with_time
from tilepass.model.dims import Shapes
from tilepass.model.graph import Graph
from tilepass.model.load import Model
from tilepass.model.padding import Padding
from tilepass.model.runtime import Feeds
from tilepass.partition.position_tables import PositionTables
from tilepass.passes.analysis.reach import reach_of, stride_of
from tilepass.passes.buckets.bucket import FOLDS_WELL
from tilepass.passes.lower import Bucket, Lowered, lower
from tilepass.passes.plan import PLAIN, Plan
from tilepass.passes.repairs.table import IN_BUCKETS
from tilepass.support.errors import BadInput

# Stored plans are tied to a bucket's bytes, so the verb leaves later repairs to the plan.
AS_A_FILE = replace(PLAIN, hazards=IN_BUCKETS)


class BucketMaker:
    """Reads an export once, and makes buckets of it at any size.

    ``graph`` is the canonical form of ``original``, whose only open dimension is ``symbol``.
    Raises BadInput, naming the node, if the model cannot be made exact under padding.
    """

    def __init__(
        self,
        model: Model,
        dim: str | None = None,
        shapes: Shapes | None = None,
        example: Feeds | None = None,
        is_canonical: bool = False,
    ) -> None:
        if Padding.of(model):
            raise BadInput(f"{model.name} is a bucket already. Start from the dynamic model.")
        timed, self.symbol, self.notes = with_time(model, dim, shapes or {}, example)
        self.original, self._example = Graph(timed), example
        canonical = self.original
        if not is_canonical:  # A piece of a partition is.
            probes = [self.feeds(length) for length in probed_lengths(self.original)]
            canonical = canonicalise(flattened(timed), probes).graph
        self._tables = PositionTables(canonical, self.symbol, self.feeds)
        self.graph = self._tables.graph
        receptive_field = reach_of(self.graph, self.symbol)
        self.receptive_field = None if self._tables else receptive_field
        self.stride = stride_of(self.graph, self.symbol)
        if self.receptive_field and self.stride > 1:
            self.notes.append(f"A window must begin on a multiple of {self.stride} {self.symbol}.")

    def feeds(self, length: int) -> Feeds:
        return feeds_at(self.original, {self.symbol: length}, self._example, seed=length)

    def make(self, size: int, multiple: int = FOLDS_WELL, plan: Plan = PLAIN) -> Lowered:
        """Static, masked and repaired, but not checked."""
        bucket = Bucket(self.symbol, size, multiple, self._tables.at(size), plan != AS_A_FILE)
        return lower(self.graph, plan, bucket=bucket)
