"""``tilepass cut``: the partition stage, checked and written."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from tilepass.checks.chained import snr_of_pieces
from tilepass.checks.execute import CannotRun
from tilepass.checks.feeds import FeedSource, read_feeds
from tilepass.checks.verification import MIN_SNR_DB
from tilepass.model.graph import Graph
from tilepass.model.load import Model, ModelSource, load
from tilepass.model.runtime import Feeds
from tilepass.model.save import check_output, save
from tilepass.pipeline.inspection import Finding
from tilepass.pipeline.partition import Border, partition
from tilepass.support.documents import Document
from tilepass.support.errors import BadInput, CheckFailed
from tilepass.support.files import StrPath, check_folder, check_ours, write_failure

PIECES = ("before", "npu", "after")
_CHECKED_LENGTHS, _ROUND_LENGTH = (1, 2, 8, 21), 32


@dataclass(frozen=True)
class PieceReport:
    """One piece of a cut, and the file that holds it."""

    name: str
    nodes: int
    inputs: list[str]
    outputs: list[str]
    file: str | None = None


@dataclass(frozen=True, kw_only=True)
class Cutting(Document):
    """The summary of a cut. ``snr_db`` is the worst of ``runs``; ``Placement`` has the rest."""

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
    """A cut model. ``pieces`` are in running order, under the names before, npu and after."""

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
    if output is not None:
        check_folder(output)
        for name in PIECES if Path(output).exists() else ():
            path = Path(output) / f"{name}.onnx"
            check_output(path, source, [inputs] if isinstance(inputs, str | Path) else [])
            check_ours(path, partial(_is_piece, name))
    example = None if inputs is None else read_feeds(inputs, source)
    done = partition(source, start, end, example)
    whole, pieces, placement = done.whole, done.pieces, done.placement
    feeds = [*whole.feeds(_CHECKED_LENGTHS), example or whole.feeds([_ROUND_LENGTH])[0]]
    snr = _check(whole.graph, pieces, feeds)
    summary = Cutting(
        model=source.name,
        pieces=[_report(name, piece) for name, piece in pieces.items()],
        borders=placement.borders,
        symbol=placement.symbol,
        work_share=placement.work_share,
        snr_db=min(snr),
        runs=len(snr),
        overruled=placement.overruled,
    )
    return Cut(pieces, summary) if output is None else _saved(pieces, summary, Path(output))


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


def _is_piece(name: str, path: Path) -> bool:
    try:
        return bool(load(path).proto.graph.name == name)
    except BadInput:
        return False


def _saved(pieces: dict[str, Model], summary: Cutting, folder: Path) -> Cut:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise write_failure(folder, error) from error
    saved = {name: save(piece, folder / f"{name}.onnx") for name, piece in pieces.items()}
    for name in set(PIECES) - pieces.keys():  # An earlier cut's would pass for one of this cut.
        (folder / f"{name}.onnx").unlink(missing_ok=True)
    reports = [replace(one, file=str(saved[one.name].path)) for one in summary.pieces]
    return Cut(saved, replace(summary, pieces=reports))
