"""Whether the tiles of a rewrite will pay, and what to type next. No compiler is asked."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from shlex import quote
from typing import NamedTuple

from tilepass.chips import DEFAULT_CHIP, Chip
from tilepass.model.dims import NOMINAL_SIZE, Shapes, resolve, shape_options
from tilepass.model.graph import Graph
from tilepass.model.load import Model
from tilepass.passes.analysis.layout import is_bulk
from tilepass.passes.analysis.regions import Analysis, Region
from tilepass.passes.analysis.sizes import Sizes
from tilepass.passes.decide import Decision, as_asked
from tilepass.passes.plan import Choice, asked_by
from tilepass.passes.views.costs import (
    GOOD_ROWS,
    does_much,
    fusable,
    is_long_enough,
    lies_between_convs,
    passes,
)
from tilepass.passes.views.tile import DEFAULT_TILE, tile_sizes
from tilepass.verbs.inspect import NextStep

# What a region may lose, where the same work in a region that pays gains 1.
_SLIGHT_LOSS, _HEAVY_LOSS = 0.5, 4.0
_COST_OF_A_NODE = 10_000  # In elements.
_BLOCK_CHANNELS = 32
_NO_TILES = "there are none"


@dataclass(frozen=True)
class Outlook:
    """``pays`` is a forecast from shapes, which errs towards no. ``why`` is the main reason."""

    pays: bool
    why: str
    next_steps: list[NextStep] = field(default_factory=list)


class Done(NamedTuple):
    """A rewrite from file to file, with its arguments and the shapes at which its check ``ran``."""

    source: Model
    result: Path
    tile: int
    shapes: Shapes
    inputs: Path | None
    chip: Chip
    ran: Sequence[Shapes]


def forecast(decisions: Mapping[Region, Decision], graph: Graph, sizes: Sizes) -> Outlook:
    gain, losses = 0.0, Counter[str]()
    for region, decision in decisions.items():
        if not (decision.choice.tile or decision.choice.rows):
            continue
        elements = max(sizes.elements(member.node.output) for member in region.members)
        work = elements * passes(region.members, graph)
        if loss := _loss(region, decision.choice, graph):
            why, rate = loss
            tiles = len(tile_sizes(region.chain, decision.choice.tile or region.chain.channels))
            losses[why] += round(work * rate) + _COST_OF_A_NODE * tiles * len(region.members)
        else:  # Few channels take as much room as a block of them.
            gain += work * max(_BLOCK_CHANNELS / region.chain.channels, 1)
    if gain > losses.total():
        return Outlook(True, "most of their work is in long chains, folded to fill the NPU's rows")
    return Outlook(False, losses.most_common(1)[0][0] if losses else _NO_TILES)


def _loss(region: Region, choice: Choice, graph: Graph) -> tuple[str, float] | None:
    shape = region.largest(graph).shape or ()
    if choice.tile and choice.tile < DEFAULT_TILE:
        return (
            f"a tile of {choice.tile} channels leaves most of each memory block empty",
            _HEAVY_LOSS,
        )
    if choice.padded:
        return (
            "8 does not divide the length, and padding costs about what folding saves",
            _SLIGHT_LOSS,
        )
    if choice.rows and choice.rows not in GOOD_ROWS:
        return f"{choice.rows} rows do not fit the NPU's blocks of 8", _HEAVY_LOSS
    if choice.rows and not is_long_enough(region, graph):
        return "their data is too short to earn back the copies in and out", _SLIGHT_LOSS
    if choice.rows and not does_much(region, graph) and fusable(region, graph):
        return "the compiler can no longer merge their scales into the Convs", _HEAVY_LOSS
    if choice.rows and not (does_much(region, graph) or lies_between_convs(region, graph)):
        return "their chains do too little to earn back the copies in and out", _SLIGHT_LOSS
    if choice.rows:
        return None
    if len(shape) > 3:
        return "their data has rows already, so tiles only add copies", _HEAVY_LOSS
    if any(m.axis != 1 and is_bulk(graph.shape(m.node.output)) for m in region.members):
        return "their channels are last, so tiles only add copies", _HEAVY_LOSS
    if not all(isinstance(dim, int) for dim in shape[1:]):
        return "the length is open, so they cannot be folded", _HEAVY_LOSS
    return "they are not folded, and tiles on one row can be ten times slower", _HEAVY_LOSS


def _pays_if_pinned(analysis: Analysis, tile: int, shapes: Shapes, sizes: Sizes) -> bool:
    sized = analysis.graph.with_shapes(shapes)
    decisions = as_asked(Analysis(sized, analysis.regions, {}), asked_by(tile))
    return forecast(decisions, sized, sizes).pays


def next_steps(outlook: Outlook, done: Done, analysis: Analysis, sizes: Sizes) -> list[NextStep]:
    """Whole commands. The last is the one to take."""
    proto, model = done.source.proto, _word(done.source.path)
    # A model that the check could run at only one size may take no other.
    has_one_size = bool(done.ran) and all(run == done.ran[0] for run in done.ran)
    shapes = {**done.ran[0], **done.shapes} if has_one_size else done.shapes
    shapes = resolve(proto, shapes, (1, NOMINAL_SIZE))
    shape = shape_options(proto, shapes)
    chip = "" if done.chip == DEFAULT_CHIP else f" --chip {done.chip.name}"
    steps = []
    if done.chip.fp16 and outlook.why != _NO_TILES:
        command = f"tilepass estimate {model} {_word(done.result)}{shape}{chip}"
        steps.append(NextStep(command, "To compare the two in the simulator"))
    if outlook.pays:
        return steps
    is_open = not all(analysis.graph.type(name).is_static for name in shapes)
    if done.chip.fp16 and is_open and _pays_if_pinned(analysis, done.tile, shapes, sizes):
        command = f"tilepass rewrite {model} --tile {done.tile}{shape}{chip} --pin"
        steps.append(NextStep(command, "For tiles that should pay, at one size"))
    if not (done.chip.fp16 or done.inputs):
        return [NextStep("tilepass build --help", "A build in int16 needs real inputs")]
    inputs = f" --inputs {_word(done.inputs)}" if done.inputs else ""
    package = _word(done.result.with_name(f"{Path(done.source.name).stem}-package"))
    command = f"tilepass build {model}{inputs} -o {package}{chip}"
    return [*steps, NextStep(command, "For a fast, checked package instead")]


def _word(path: Path | None) -> str:
    return quote(f"./{path}" if str(path).startswith("-") else str(path))
