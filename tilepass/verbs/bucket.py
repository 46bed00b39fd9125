"""``tilepass bucket``: the bucketing stage, checked and written."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from math import inf
from pathlib import Path

from onnx import ModelProto

from tilepass.checks.execute import CannotRun, Outputs, gave_outputs, run_on_cpu, try_on_cpu
from tilepass.checks.feeds import FeedSource, read_feeds
from tilepass.checks.judge import Gate, judge, recorded
from tilepass.importing.canonical import flattened
from tilepass.model.dims import Shapes, required_inputs, symbols_in
from tilepass.model.findings import Finding, findings
from tilepass.model.graph import Graph
from tilepass.model.load import Model, ModelSource, load
from tilepass.model.padding import Padding
from tilepass.model.runtime import Feeds
from tilepass.model.save import check_output
from tilepass.model.weights import self_contained
from tilepass.partition.bucketing import AS_A_FILE, BucketMaker
from tilepass.passes.analysis.reach import Reach
from tilepass.passes.analysis.timeline import follow
from tilepass.passes.buckets.bucket import FOLDS_WELL, check_size
from tilepass.passes.lower import Bucket, lower
from tilepass.passes.plan import Plan
from tilepass.support.documents import Document
from tilepass.support.errors import CheckFailed
from tilepass.support.files import StrPath
from tilepass.support.limits import MIN_BUCKET_SNR_DB
from tilepass.verbs.made import Made

log = logging.getLogger(__name__)
# A norm over so few samples magnifies rounding, in the original too.
_TINY_NORM, _OF_A_TINY_NORM_DB = 3, 40.0
_SHORTEST_TRIED_UP_TO = 64
_ANY_LIKENESS_DB = 0.0  # The caller has a gate for each length.


@dataclass(frozen=True, kw_only=True)
class Bucketing(Document):
    """The summary of a bucket.

    ``snr_db`` is against the original, by length. ``reach`` is the receptive field, and None if
    that has no bound.
    """

    FORMAT = "tilepass.bucketing"

    model: str
    output: str | None = None
    padding: Padding
    reach: Reach | None
    snr_db: dict[int, float]
    repairs: list[Finding]
    unrepaired: list[Finding]
    notes: list[str] = field(default_factory=list)


def make_bucket(
    model: ModelSource,
    size: int,
    *,
    dim: str | None = None,
    shapes: Shapes | None = None,
    inputs: FeedSource | None = None,
    min_snr: float = MIN_BUCKET_SNR_DB,
    output: StrPath | None = None,
) -> Made[Bucketing]:
    """A static model for any length up to ``size``, checked, and written if ``output`` is given.

    ``dim`` names time where several dimensions could be it. ``shapes`` or ``inputs`` give the
    other open dimensions their sizes, and the check runs on ``inputs``, cut or repeated.
    """
    check_size(size, FOLDS_WELL)
    source = load(model)
    if output is not None:
        check_output(output, source, [inputs] if isinstance(inputs, str | Path) else [])
    example = None if inputs is None else read_feeds(inputs, source)
    done = _checked_bucket(BucketMaker(source, dim, shapes, example), size, FOLDS_WELL, min_snr)
    return done if output is None else done.save(output)


def bucket(model: ModelSource, symbol: str, size: int, multiple: int = FOLDS_WELL) -> ModelProto:
    """``model`` for any length up to ``size`` of the input dimension named ``symbol``.

    A graph that is canonical already only gets its masks, so that plans made for it go on fitting.
    Any other goes the way of ``make_bucket``.
    """
    check_size(size, multiple)
    source = load(model)
    graph = Graph(source)
    if flattened(source).model is not source or follow(graph, symbol).refusals:
        maker = BucketMaker(source, symbol)
        return self_contained(_checked_bucket(maker, size, multiple, MIN_BUCKET_SNR_DB).result)
    _warn_of_other_dimensions(source, symbol)
    return self_contained(lower(graph, Plan(), bucket=Bucket(symbol, size, multiple)).model)


def _warn_of_other_dimensions(model: Model, symbol: str) -> None:
    for name, kind in required_inputs(model.proto).items():
        open_dims = (dim for dim in kind.shape or () if not isinstance(dim, int))
        if any(symbol not in symbols_in(dim) for dim in open_dims):
            log.warning(
                "Input %r is %s, and its other open dimensions become 1. "
                "tilepass bucket takes other sizes with --shape.",
                name,
                kind,
            )


def _checked_bucket(
    maker: BucketMaker, size: int, multiple: int, min_snr: float
) -> Made[Bucketing]:
    made = maker.make(size, multiple, AS_A_FILE)
    padding = Padding.of(made.model)
    assert padding is not None
    try:
        snr = _snr_by_length(maker.original, made.model, padding, maker.feeds)
        below = {length: db for length, db in snr.items() if not db >= min_snr}
        excuses = [_excuse(maker, padding, length, db, min_snr) for length, db in below.items()]
    except CannotRun as error:
        raise CheckFailed(
            f"The bucket of {made.model.name} fails its check, so nothing was written: {error}."
        ) from error
    summary = Bucketing(
        model=maker.original.model.name,
        padding=padding,
        reach=maker.receptive_field,
        snr_db=snr,
        repairs=findings(made.repaired),
        unrepaired=findings(made.unrepaired),
        notes=[*maker.notes, *excuses],
    )
    return Made(made.model, summary)


def _excuse(maker: BucketMaker, padding: Padding, length: int, db: float, min_snr: float) -> str:
    """Why the bucket may keep only ``db`` at that length. Raises CannotRun if it may not."""
    fewest = min((mask.valid.at(length) for mask in padding.masks.values()), default=inf)
    has_tiny_norm = maker.receptive_field is None and fewest <= _TINY_NORM
    if not (has_tiny_norm and db >= _OF_A_TINY_NORM_DB):
        raise CannotRun(
            f"at {length} {maker.symbol} it keeps {db:.1f} dB of the original, "
            f"below --min-snr {min_snr:g}. Give real inputs with --inputs, or leave "
            "what depends on the length on the host with tilepass cut --from or --to"
        )
    return (
        f"At {length} {maker.symbol} a norm sees so few samples that it magnifies "
        f"rounding. The bucket keeps {db:.0f} dB there."
    )


# Compares a bucket with the model that it was made from, at several lengths.


def _snr_by_length(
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
