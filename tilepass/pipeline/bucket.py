"""``tilepass bucket``."""

from dataclasses import dataclass, field, replace
from math import inf
from pathlib import Path

from onnx import ModelProto

from tilepass.checks.execute import CannotRun
from tilepass.checks.feeds import FeedSource, read_feeds
from tilepass.checks.lengths import PROBED_LENGTHS, feeds_at
from tilepass.checks.padded import snr_by_length
from tilepass.checks.time_dimension import with_time
from tilepass.model.dims import Shapes
from tilepass.model.graph import Graph
from tilepass.model.load import Model, ModelSource, load
from tilepass.model.padding import Padding
from tilepass.model.runtime import Feeds
from tilepass.model.save import check_output, save
from tilepass.model.weights import self_contained
from tilepass.passes.analysis.reach import Reach, reach_of
from tilepass.passes.analysis.timeline import follow
from tilepass.passes.buckets import bucket as buckets
from tilepass.passes.buckets.bucket import FOLDS_WELL, check_size, masked
from tilepass.passes.repairs.repair import repair
from tilepass.pipeline.exported import flattened, plain
from tilepass.pipeline.inspection import Finding, findings
from tilepass.support.documents import Document
from tilepass.support.errors import BadInput, CheckFailed
from tilepass.support.files import StrPath
from tilepass.support.limits import MIN_BUCKET_SNR_DB

# A norm over so few samples magnifies rounding, in the original too.
_TINY_NORM, _OF_A_TINY_NORM_DB = 3, 40.0


@dataclass(frozen=True, kw_only=True)
class Bucketing(Document):
    """``snr_db`` is against the original, by length. ``reach`` is None if it has no bound."""

    FORMAT = "tilepass.bucketing"

    model: str
    output: str | None = None
    padding: Padding
    reach: Reach | None
    snr_db: dict[int, float]
    repairs: list[Finding]
    unrepaired: list[Finding]
    notes: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Bucketed:
    result: Model
    summary: Bucketing

    @property
    def model(self) -> ModelProto:
        return self.result.proto


class BucketMaker:
    """Reads an export once, and makes buckets of it at any size.

    Raises BadInput, naming the node, if the model cannot be made exact under padding.
    """

    def __init__(
        self,
        model: Model,
        dim: str | None = None,
        shapes: Shapes | None = None,
        example: Feeds | None = None,
    ) -> None:
        if Padding.of(model):
            raise BadInput(f"{model.name} is a bucket already. Start from the dynamic model.")
        timed, self.symbol, self.notes = with_time(model, dim, shapes or {}, example)
        self._original, self._example = Graph(timed), example
        probes = [self.feeds(length) for length in PROBED_LENGTHS]
        self.graph = plain(flattened(timed), probes).graph
        self.reach = reach_of(self.graph, self.symbol)

    def feeds(self, length: int) -> Feeds:
        return feeds_at(self._original, {self.symbol: length}, self._example, seed=length)

    def make(
        self, size: int, min_snr: float | None = MIN_BUCKET_SNR_DB, multiple: int = FOLDS_WELL
    ) -> Bucketed:
        """Static, masked and repaired. It is checked unless ``min_snr`` is None."""
        check_size(size, multiple)
        repaired = repair(Graph(masked(self.graph, self.symbol, size, multiple)))
        padding = Padding.of(repaired.model)
        assert padding is not None
        summary = Bucketing(
            model=self._original.model.name,
            padding=padding,
            reach=self.reach,
            snr_db={},
            repairs=findings(repaired.cured),
            unrepaired=findings(repaired.left),
            notes=self.notes,
        )
        if min_snr is not None:
            summary = self._checked(repaired.model, summary, min_snr)
        return Bucketed(repaired.model, summary)

    def _checked(self, result: Model, summary: Bucketing, min_snr: float) -> Bucketing:
        notes = list(summary.notes)
        try:
            snr = snr_by_length(self._original, result, summary.padding, self.feeds)
            for length in (length for length in snr if not snr[length] >= min_snr):
                lengths = (mask.valid.at(length) for mask in summary.padding.masks.values())
                has_tiny_norm = self.reach is None and min(lengths, default=inf) <= _TINY_NORM
                if not (has_tiny_norm and snr[length] >= _OF_A_TINY_NORM_DB):
                    raise CannotRun(
                        f"at {length} {self.symbol} it keeps {snr[length]:.1f} dB of the original, "
                        f"below --min-snr {min_snr:g}. Give real inputs with --inputs, or leave "
                        "what depends on the length on the host with tilepass cut --from or --to"
                    )
                notes.append(
                    f"At {length} {self.symbol} a norm sees so few samples that it magnifies "
                    f"rounding. The bucket keeps {snr[length]:.0f} dB there."
                )
        except CannotRun as error:
            raise CheckFailed(
                f"The bucket of {result.name} fails its check, so nothing was written: {error}."
            ) from error
        return replace(summary, snr_db=snr, notes=notes)


def make_bucket(
    model: ModelSource,
    size: int,
    *,
    dim: str | None = None,
    shapes: Shapes | None = None,
    inputs: FeedSource | None = None,
    min_snr: float = MIN_BUCKET_SNR_DB,
    output: StrPath | None = None,
) -> Bucketed:
    """A static model for any length up to ``size``, checked, and written if ``output`` is given.

    ``dim`` names time where several dimensions could be it. ``shapes`` or ``inputs`` give the
    other open dimensions their sizes, and the check runs on ``inputs``, cut or repeated.
    """
    check_size(size, FOLDS_WELL)
    source = load(model)
    if output is not None:
        check_output(output, source, [inputs] if isinstance(inputs, str | Path) else [])
    example = None if inputs is None else read_feeds(inputs, source)
    done = BucketMaker(source, dim, shapes, example).make(size, min_snr)
    if output is None:
        return done
    return Bucketed(save(done.result, output), replace(done.summary, output=str(output)))


def bucket(model: ModelSource, symbol: str, size: int, multiple: int = FOLDS_WELL) -> ModelProto:
    """``model`` for any length up to ``size`` of the input dimension named ``symbol``.

    A graph that is plain already only gets its masks, so that plans made for it go on fitting.
    Any other goes the way of ``make_bucket``.
    """
    source = load(model)
    graph = Graph(source)
    if flattened(source).model is source and not follow(graph, symbol).refusals:
        return buckets.bucket(source, symbol, size, multiple)
    return self_contained(BucketMaker(source, symbol).make(size, multiple=multiple).result)
