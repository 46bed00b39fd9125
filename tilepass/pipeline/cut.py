"""``tilepass cut``."""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from pathlib import Path
from typing import Literal

from tilepass.checks.chained import snr_of_pieces
from tilepass.checks.execute import CannotRun
from tilepass.checks.feeds import FeedSource, read_feeds
from tilepass.checks.lengths import PROBED_LENGTHS, feeds_at, open_symbols
from tilepass.checks.time_dimension import any_length
from tilepass.checks.verification import MIN_SNR_DB
from tilepass.model.graph import Graph
from tilepass.model.load import Model, ModelSource, load
from tilepass.model.runtime import Feeds
from tilepass.model.save import check_output, save
from tilepass.model.types import TensorType
from tilepass.passes.cutting.barriers import barriers, phases
from tilepass.passes.cutting.pieces import pieces_of
from tilepass.passes.cutting.reasons import why_not_earlier, why_not_later
from tilepass.passes.cutting.selection import Selection, Selector
from tilepass.pipeline.exported import flattened, observed, plain
from tilepass.pipeline.inspection import Finding, findings
from tilepass.support.documents import Document
from tilepass.support.errors import BadInput, CheckFailed
from tilepass.support.files import StrPath, write_failure

log = logging.getLogger(__name__)
PIECES = ("before", "npu", "after")
_CHECKED_LENGTHS, _ROUND_LENGTH = (1, 2, 8, 21), 32


@dataclass(frozen=True)
class Border:
    value: str
    side: Literal["in", "out"]
    type: str
    why: str


@dataclass(frozen=True)
class PieceReport:
    name: str
    nodes: int
    inputs: list[str]
    outputs: list[str]
    file: str | None = None


@dataclass(frozen=True, kw_only=True)
class Cutting(Document):
    """``work_share`` is the NPU's part of the FLOPs, and ``symbol`` its time dimension.

    ``snr_db`` is the worst of ``runs``. ``overruled`` are nodes that --from and --to put on the
    NPU although they cannot run there.
    """

    FORMAT = "tilepass.cut"

    model: str
    pieces: list[PieceReport]
    borders: list[Border]
    symbol: str | None
    work_share: float
    snr_db: float
    runs: int
    overruled: list[Finding] = field(default_factory=list)


@dataclass(frozen=True)
class Cut:
    """``pieces`` are in running order, under the names before, npu and after."""

    pieces: dict[str, Model]
    summary: Cutting


def cut(
    model: ModelSource,
    *,
    start: Sequence[str] = (),
    end: Sequence[str] = (),
    inputs: FeedSource | None = None,
    output: StrPath | None = None,
) -> Cut:
    """Split ``model`` round its NPU piece, check the pieces, and write them into ``output``.

    ``start`` and ``end`` name the values at which that piece begins and ends.
    """
    source = load(model)
    start, end = ([names] if isinstance(names, str) else names for names in (start, end))
    if output is not None and Path(output).exists():
        for name in PIECES:
            others = [inputs] if isinstance(inputs, str | Path) else []
            check_output(Path(output) / f"{name}.onnx", source, others)
    example = None if inputs is None else read_feeds(inputs, source)
    timed = Graph(any_length(source, example))
    graph = flattened(timed.model)
    _check_names((*start, *end), graph)
    symbols = open_symbols(timed.model)

    def feeds(lengths: Sequence[int]) -> list[Feeds]:
        sizes = lengths if symbols else lengths[:1]
        return [feeds_at(timed, dict.fromkeys(symbols, n), example, seed=n) for n in sizes]

    selector, chosen = _select(graph, feeds(PROBED_LENGTHS), start, end)
    pieces = pieces_of(graph, selector, chosen)
    snr = _check(timed, pieces, [*feeds(_CHECKED_LENGTHS), example or feeds([_ROUND_LENGTH])[0]])
    summary = Cutting(
        model=source.name,
        pieces=[_report(name, piece) for name, piece in pieces.items()],
        borders=list(_borders(pieces["npu"], selector.graph, chosen, start, end)),
        symbol=chosen.clock.symbol if chosen.clock else None,
        work_share=chosen.work_share,
        snr_db=min(snr),
        runs=len(snr),
        overruled=findings(pair for pair in chosen.barriers.items() if pair[0] in chosen.nodes),
    )
    return Cut(pieces, summary) if output is None else _saved(pieces, summary, Path(output))


def _check_names(names: Sequence[str], graph: Graph) -> None:
    values = (graph.inputs | graph.producer.keys()) - graph.weights
    for name in names:
        if name not in values:
            near = [node.output for node in graph.nodes if node.label == name]
            near += get_close_matches(name, values, n=1)
            hint = f"Did you mean {near[0]!r}?" if near else "Name a node's output."
            raise BadInput(f"{graph.model.name} computes no value {name!r} to cut at. {hint}")


def _select(
    graph: Graph, probes: list[Feeds], start: Sequence[str], end: Sequence[str]
) -> tuple[Selector, Selection]:
    tidy, earlier = plain(graph, probes, keep={*start, *end})
    seen = observed(tidy, probes, phases(tidy))
    values = graph.inputs | graph.producer.keys()
    shared = {name for name in values if seen.shapes.get(name, ()) == earlier.shapes.get(name)}
    typed = seen.typed(tidy)
    log.info("Looking for the NPU's piece")
    found = barriers(typed, seen)
    selector = Selector(typed, seen, shared)
    return selector, selector.select(found, start, end)


def _check(whole: Graph, pieces: dict[str, Model], feeds: list[Feeds]) -> list[float]:
    try:
        snr = snr_of_pieces(whole, pieces.values(), feeds)
        if not min(snr) >= MIN_SNR_DB:
            raise CannotRun(f"they keep {min(snr):.1f} dB; move the borders with --from and --to")
    except CannotRun as error:
        raise CheckFailed(
            f"The pieces of {whole.model.name} fail their check, so nothing was written: {error}."
        ) from error
    return snr


def _report(name: str, piece: Model) -> PieceReport:
    graph = piece.proto.graph
    inputs, outputs = ([value.name for value in side] for side in (graph.input, graph.output))
    return PieceReport(name, len(graph.node), inputs, outputs)


def _borders(
    npu: Model, graph: Graph, chosen: Selection, start: Sequence[str], end: Sequence[str]
) -> Iterator[Border]:
    def why(name: str, asked: Sequence[str], flag: str, explain: Callable[..., str]) -> str:
        return f"{flag} names it" if name in asked else explain(name, graph, chosen.barriers)

    for value in npu.proto.graph.input:
        reason = why(value.name, start, "--from", why_not_earlier)
        yield Border(value.name, "in", str(TensorType.of(value)), reason)
    for value in npu.proto.graph.output:
        reason = why(value.name, end, "--to", why_not_later)
        yield Border(value.name, "out", str(TensorType.of(value)), reason)


def _saved(pieces: dict[str, Model], summary: Cutting, folder: Path) -> Cut:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise write_failure(folder, error) from error
    saved = {name: save(piece, folder / f"{name}.onnx") for name, piece in pieces.items()}
    for name in set(PIECES) - pieces.keys():
        with suppress(BadInput):  # An earlier cut's piece would pass for one of this cut.
            if load(folder / f"{name}.onnx").proto.graph.name == name:
                (folder / f"{name}.onnx").unlink()
    reports = [replace(one, file=str(saved[one.name].path)) for one in summary.pieces]
    return Cut(saved, replace(summary, pieces=reports))
