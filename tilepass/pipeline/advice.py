"""What ``inspect`` concludes: which command comes next."""

from contextlib import suppress

from tilepass.checks.lengths import batch_symbols, open_symbols
from tilepass.chips import DEFAULT_CHIP, Chip
from tilepass.model.dims import NOMINAL_SIZE, Shapes, required_inputs, shape_options
from tilepass.model.graph import Graph
from tilepass.passes.analysis.timeline import follow
from tilepass.passes.marks import role_of
from tilepass.pipeline.inspection import NextStep
from tilepass.support.errors import BadInput
from tilepass.targets.htp.precision import is_quantised


def next_steps(graph: Graph, chip: Chip, shapes: Shapes) -> list[NextStep]:
    """Each runs as it is printed. A model that has no file has none."""
    model = graph.model
    if model.path is None:
        return []
    file, for_chip = model.argument, "" if chip == DEFAULT_CHIP else f" --chip {chip.name}"
    symbols, batches = open_symbols(model), batch_symbols(model, unless_alone=False)
    dims = (dim for kind in required_inputs(model.proto).values() for dim in kind.shape or [None])
    is_named, times = None not in dims, [symbol for symbol in symbols if symbol not in batches]
    is_fixed, shape = is_named and not times, shape_options(model.proto, shapes)
    if is_quantised(model) or (is_fixed and chip.fp16 and any(map(role_of, graph.nodes))):
        why = "it is rewritten or quantised already, so check it; --inputs takes real inputs"
        return [NextStep(f"tilepass emulate {file}{shape}{for_chip}", why)]
    if not chip.fp16:
        why = f"the {chip} has no fp16, and a build in int16 needs real inputs, with --inputs"
        return [NextStep("tilepass build --help", why)]
    why = "every step at once, to a checked package; --inputs takes real inputs"
    build = NextStep(f"tilepass build {file} -o package{for_chip}", why)
    if is_fixed:
        why = "its length is fixed, so it can be repaired and tuned as it is"
        return [build, NextStep(f"tilepass tune {file}{shape}{for_chip}", why)]
    if is_named and len(times) == 1 and _can_be_masked(graph, times[0]):
        why = "the NPU needs a fixed length"
        return [build, NextStep(f"tilepass bucket {file} --size {NOMINAL_SIZE}", why)]
    return [build, NextStep(f"tilepass cut {file} -o pieces", "it finds what the NPU can run")]


def _can_be_masked(graph: Graph, symbol: str) -> bool:
    """As it stands, with no tensor left empty."""
    with suppress(BadInput):
        times = follow(graph, symbol).require_whole().times.values()
        return all(time.length.at(NOMINAL_SIZE) > 0 for time in times)
    return False
