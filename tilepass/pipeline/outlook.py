"""Whether the tiles of a rewrite will pay, and what to type next. No compiler is asked."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from shlex import join

from tilepass.chips import DEFAULT_CHIP, Chip
from tilepass.model.dims import NOMINAL_SIZE, Shapes, required_inputs, resolve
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
    is_long_enough,
    lies_between_convs,
    passes,
)
from tilepass.passes.views.tile import DEFAULT_TILE, tile_sizes
from tilepass.pipeline.inspection import NextStep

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


def shapes_to_try(model: Model, shapes: Shapes, ran: Sequence[Shapes]) -> Shapes:
    """For the open inputs. A model that ``ran`` at only one size may take no other."""
    inputs = required_inputs(model.proto)
    has_one_size = bool(ran) and all(run == ran[0] for run in ran)
    tried = ran[0] if has_one_size else {}
    resolved = resolve(model.proto, {**tried, **shapes}, (1, NOMINAL_SIZE))
    return {name: resolved[name] for name, kind in inputs.items() if not kind.is_static}


@dataclass(frozen=True)
class Commands:
    """Whole commands about the file ``model``. ``shapes`` are for its open inputs."""

    model: Path
    shapes: Shapes
    inputs: Path | None
    chip: Chip

    def after(
        self, outlook: Outlook, result: Path, analysis: Analysis, tile: int, sizes: Sizes
    ) -> Outlook:
        """``outlook`` with its next steps. The last is the one to take."""
        steps = [] if outlook.why == _NO_TILES else [self._estimate(result)]
        if not outlook.pays:
            is_open = not all(analysis.graph.type(name).is_static for name in self.shapes)
            if is_open and _pays_if_pinned(analysis, tile, self.shapes, sizes):
                steps.append(self._pin(tile))
            steps.append(self._build())
        return replace(outlook, next_steps=steps)

    def _estimate(self, result: Path) -> NextStep:
        words = [_word(self.model), _word(result), *self._shape_flags()]
        return NextStep(self._line("estimate", words), "To compare the two in the simulator")

    def _pin(self, tile: int) -> NextStep:
        words = [_word(self.model), "--tile", str(tile), *self._shape_flags(), "--pin"]
        return NextStep(self._line("rewrite", words), "For tiles that should pay, at one size")

    def _build(self) -> NextStep:
        inputs = ["--inputs", _word(self.inputs)] if self.inputs else []
        package = self.model.with_name(f"{self.model.stem}-package")
        words = [_word(self.model), *inputs, "-o", _word(package)]
        return NextStep(self._line("build", words), "For a fast, checked package instead")

    def _shape_flags(self) -> Iterator[str]:
        for name, shape in self.shapes.items():
            yield from ("--shape", f"{name}={','.join(map(str, shape))}")

    def _line(self, verb: str, words: list[str]) -> str:
        chip = [] if self.chip == DEFAULT_CHIP else ["--chip", self.chip.name]
        return join(["tilepass", verb, *words, *chip])


def _word(path: Path) -> str:
    return f"./{path}" if str(path).startswith("-") else str(path)
