"""``tilepass cut``: the partition stage, checked and written."""

import logging
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from tilepass.checks.execute import CannotRun, Outputs, gave_outputs, run_on_cpu, try_on_cpu
from tilepass.checks.feeds import FeedSource, read_feeds
from tilepass.checks.judge import Gate, judge, on_cpu, recorded
from tilepass.checks.verification import MIN_SNR_DB
from tilepass.model.dims import required_inputs
from tilepass.model.findings import Finding
from tilepass.model.graph import Graph
from tilepass.model.load import Model, ModelSource, load
from tilepass.model.runtime import Feeds
from tilepass.model.save import check_output, save
from tilepass.partition.cutting.stretch import Stretch
from tilepass.partition.partition import partition
from tilepass.partition.piece import Border, Piece
from tilepass.support.documents import Document
from tilepass.support.errors import BadInput, CheckFailed
from tilepass.support.files import StrPath, check_folder, check_ours, write_failure
from tilepass.support.limits import MIN_PACKAGE_SNR_DB

_MAIN = "npu"
_USUAL_PIECES = ("before", _MAIN, "after")
_PIECE_NAMES = r"before|after|(before_)?npu(_\d+)?"
_CHECKED_LENGTHS, _ROUND_LENGTH = (1, 2, 8, 21), 32

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class PieceReport:
    """One piece of a cut, and the file that holds it. Only one for the NPU has ``borders``."""

    name: str
    nodes: int
    inputs: list[str]
    outputs: list[str]
    file: str | None = None
    work_share: float | None = None
    why: str | None = None
    borders: list[Border] = field(default_factory=list)


@dataclass(frozen=True, kw_only=True)
class Cutting(Document):
    """The summary of a cut. ``work_share`` is the part of the FLOPs that all NPU pieces hold.

    ``borders``, ``symbol`` and ``overruled`` are the ``Placement`` of the piece named npu.
    ``snr_db`` is the worst of ``runs``.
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
    """A cut model. ``pieces`` are in running order; the costliest for the NPU is named npu."""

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
    """Split ``model`` round its NPU pieces, check the pieces, and write them into ``output``.

    With ``start`` or ``end``, there is one such piece, which begins or ends at those values.
    """
    source = load(model)
    start, end = ([names] if isinstance(names, str) else names for names in (start, end))
    example = None if inputs is None else read_feeds(inputs, source)
    if output is not None:
        check_folder(output)
        _check_files(Path(output), _USUAL_PIECES, source, inputs)
    whole, parts = partition(
        source, [Stretch(_MAIN, start, end)], [example] if example else [], MIN_PACKAGE_SNR_DB
    )
    if output is not None:
        _check_files(Path(output), parts, source, inputs)
    pieces = {name: Model(part.proto, source.path) for name, part in parts.items()}
    feeds = [*whole.feeds(_CHECKED_LENGTHS), example or whole.feeds([_ROUND_LENGTH])[0]]
    snr = _check(whole.graph, pieces.values(), feeds)
    placement = parts[_MAIN].placement
    assert placement is not None
    summary = Cutting(
        model=source.name,
        pieces=[_report(name, part) for name, part in parts.items()],
        borders=placement.borders,
        symbol=placement.symbol,
        work_share=sum(part.work_share for part in parts.values() if part.placement),
        snr_db=min(snr),
        runs=len(snr),
        overruled=placement.overruled,
    )
    return Cut(pieces, summary) if output is None else _saved(pieces, summary, Path(output), source)


def _check_files(
    folder: Path, names: Iterable[str], source: Model, inputs: FeedSource | None
) -> None:
    if not folder.exists():
        return
    for name in names:
        path = folder / f"{name}.onnx"
        check_output(path, source, [inputs] if isinstance(inputs, str | Path) else [])
        check_ours(path, _is_piece)


def _report(name: str, part: Piece) -> PieceReport:
    graph = part.model.proto.graph
    return PieceReport(
        name=name,
        nodes=len(graph.node),
        inputs=[value.name for value in graph.input],
        outputs=[value.name for value in graph.output],
        work_share=part.work_share,
        why=part.why,
        borders=part.placement.borders if part.placement else [],
    )


def _is_piece(path: Path) -> bool:
    """Whether a cut wrote it: the graph of a piece has the name of its file."""
    try:
        return bool(load(path).proto.graph.name == path.stem)
    except BadInput:
        return False


def _saved(pieces: dict[str, Model], summary: Cutting, folder: Path, source: Model) -> Cut:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise write_failure(folder, error) from error
    saved = {name: save(piece, folder / f"{name}.onnx") for name, piece in pieces.items()}
    for path in folder.glob("*.onnx"):  # An earlier cut's piece would pass for one of this cut.
        is_stale = re.fullmatch(_PIECE_NAMES, path.stem) and path.stem not in pieces
        if is_stale and not (source.path and path.samefile(source.path)) and _is_piece(path):
            path.unlink()
    reports = [replace(one, file=str(saved[one.name].path)) for one in summary.pieces]
    return Cut(saved, replace(summary, pieces=reports))


def _check(whole: Graph, pieces: Iterable[Model], feeds: Sequence[Feeds]) -> list[float]:
    """The SNR of the pieces, run in turn, for each of ``feeds`` that the whole model takes."""
    log.info("Checking the pieces against %s", whole.model.name)
    try:
        results = try_on_cpu(whole.model, feeds)
        taken = [one for one, result in zip(feeds, results, strict=True) if gave_outputs(result)]
        if not taken:
            raise next(
                (one for one in results if isinstance(one, CannotRun)), CannotRun("no output")
            )
        # A run that failed has drawn random numbers too, so the others are then made again.
        reference = on_cpu(whole.model)
        if len(taken) == len(feeds):
            reference = recorded(filter(gave_outputs, results))
        gate = Gate(MIN_SNR_DB, may_be_blind=whole.weights)
        if not (found := judge(reference, partial(_run_in_turn, pieces), taken, gate)).passed:
            raise CannotRun(
                f"they keep {found.snr_db:.1f} dB; move the borders with --from and --to"
            )
    except CannotRun as error:
        raise CheckFailed(
            f"The pieces of {whole.model.name} fail their check, so nothing was written: {error}."
        ) from error
    return found.snr_by_sample


def _run_in_turn(pieces: Iterable[Model], feeds: Sequence[Feeds]) -> list[Outputs]:
    values = [dict(one) for one in feeds]
    for piece in pieces:
        own = [{name: known[name] for name in required_inputs(piece.proto)} for known in values]
        for known, outputs in zip(values, run_on_cpu(piece, own), strict=True):
            known.update(outputs)
    return values
