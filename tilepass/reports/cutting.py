"""The accounts that cut and bucket give."""

from collections.abc import Iterator
from shlex import quote

from tilepass.checks.compare import SNR_LIMIT_DB
from tilepass.model.padding import Padding
from tilepass.reports.blocks import Block, Cell, Facts, Grid, Heading, Text
from tilepass.reports.figures import counted, decibels
from tilepass.reports.inspection import finding_blocks
from tilepass.verbs.bucket import Bucketing
from tilepass.verbs.cut import Cutting, PieceReport


def cut_blocks(done: Cutting) -> Iterator[Block]:
    yield Heading(f"{done.model}: {done.work_share:.0%} of the FLOPs go to the NPU")
    placed = [piece for piece in done.pieces if piece.borders]
    # An earlier release had one piece for the NPU, and stored its borders apart.
    borders = {piece.name: piece.borders for piece in placed} or {"npu": done.borders}
    rows: list[list[Cell]] = [
        [name, one.side, [one.value, one.type], one.why]
        for name in borders
        for one in borders[name]
    ]
    yield Grid(["Piece", "Border", "Value", "Why here"], rows)
    yield from finding_blocks("On the NPU only because you asked", done.overruled)
    facts = {piece.name: _piece_line(piece) for piece in done.pieces}
    facts["Check"] = f"{_closeness(done.snr_db)} the whole model, over {counted(done.runs, 'run')}"
    npu = next(piece.file for piece in done.pieces if piece.name == "npu")
    if npu and not done.overruled:
        step = "bucket {} --size 64" if done.symbol else "tune {}"
        facts["Next"] = "tilepass " + step.format(quote(npu))
    yield Facts(facts)


def _piece_line(piece: PieceReport) -> str:
    line = counted(piece.nodes, "node")
    if piece.work_share is not None:
        line += f", {piece.work_share:.1%} of the FLOPs"
    if piece.file:
        line += f", in {piece.file}"
    return f"{line}. {piece.why}" if piece.why else line


def bucket_blocks(done: Bucketing) -> Iterator[Block]:
    padding = done.padding
    yield Heading(f"{done.model} as a bucket for up to {padding.size} {padding.symbol}")
    yield _padding_grid(padding)
    yield from finding_blocks("Repaired", done.repairs)
    yield from finding_blocks("Not repaired", done.unrepaired)
    facts = {"Reach": "not bounded, so longer inputs cannot run in windows"}
    if done.reach:
        facts["Reach"] = f"{done.reach.left} back and {done.reach.right} ahead"
    if done.snr_db:
        lengths = ", ".join(map(str, done.snr_db))
        facts["Check"] = f"{_closeness(min(done.snr_db.values()))} the original, at {lengths}"
    if done.output:
        facts |= {"Wrote": done.output, "Next": f"tilepass tune {quote(done.output)}"}
    yield Facts(facts)
    yield from map(Text, done.notes)


def _padding_grid(padding: Padding) -> Grid:
    groups = {"input": padding.inputs, "mask": padding.masks, "output": padding.outputs}
    rows = [
        [name, role, padded.valid.formula(padding.symbol), str(padded.axis), f"{padded.size:,}"]
        for role, tensors in groups.items()
        for name, padded in tensors.items()
    ]
    return Grid(["Tensor", "Role", "Valid samples", "Axis", "Padded to"], rows)


def _closeness(snr_db: float) -> str:
    return "no difference from" if snr_db >= SNR_LIMIT_DB else f"{decibels(snr_db)} or more against"
