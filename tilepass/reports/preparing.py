"""The accounts that cut and bucket give."""

from collections.abc import Iterator
from shlex import quote

from tilepass.model.dims import formula
from tilepass.model.padding import Length, Padding
from tilepass.pipeline.bucket import Bucketing
from tilepass.pipeline.cut import Cutting
from tilepass.reports.blocks import Block, Cell, Facts, Grid, Heading, Text
from tilepass.reports.figures import counted, decibels
from tilepass.reports.regions import finding_blocks


def cut_blocks(done: Cutting) -> Iterator[Block]:
    yield Heading(f"{done.model}: {done.work_share:.0%} of the FLOPs go to the NPU")
    rows: list[list[Cell]] = [[b.side, [b.value, b.type], b.why] for b in done.borders]
    yield Grid(["Border", "Value", "Why here"], rows)
    yield from finding_blocks("On the NPU only because you asked", done.overruled)
    facts = {
        piece.name: counted(piece.nodes, "node") + (f", in {piece.file}" if piece.file else "")
        for piece in done.pieces
    }
    facts["Check"] = f"{_closeness(done.snr_db)} the whole model, over {counted(done.runs, 'run')}"
    npu = next(piece.file for piece in done.pieces if piece.name == "npu")
    if npu and not done.overruled:
        step = "bucket {} --size 64" if done.symbol else "tune {}"
        facts["Next"] = "tilepass " + step.format(quote(npu))
    yield Facts(facts)


def bucket_blocks(done: Bucketing) -> Iterator[Block]:
    padding = done.padding
    yield Heading(f"{done.model} as a bucket for up to {padding.size} {padding.symbol}")
    yield padding_grid(padding)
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


def padding_grid(padding: Padding) -> Grid:
    groups = {"input": padding.inputs, "mask": padding.masks, "output": padding.outputs}
    rows: list[list[Cell]] = [
        [name, role, _valid(padded.valid, padding.symbol), str(padded.axis), f"{padded.size:,}"]
        for role, tensors in groups.items()
        for name, padded in tensors.items()
    ]
    return Grid(["Tensor", "Role", "Valid samples", "Axis", "Padded to"], rows, range(3, 5))


def _closeness(snr_db: float) -> str:
    return "no difference from" if snr_db >= 300 else f"{decibels(snr_db)} or more against"


def _valid(length: Length, symbol: str) -> str:
    text = formula(length.scale, length.offset, symbol)
    return text if length.divisor == 1 else f"({text}) // {length.divisor}"
