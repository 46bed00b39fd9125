"""What ``inspect`` concludes: where the work goes, and which command comes next."""

from collections import defaultdict
from shlex import quote

from tilepass.checks.lengths import batch_symbols, open_symbols
from tilepass.chips import DEFAULT_CHIP, Chip
from tilepass.model.dims import required_inputs
from tilepass.model.graph import Graph, Node
from tilepass.model.observed import from_shapes_alone
from tilepass.model.types import known_size
from tilepass.passes.analysis.rates import rates_of
from tilepass.passes.analysis.sizes import NOMINAL_SIZE
from tilepass.passes.marks import role_of
from tilepass.passes.ops.table import rule_of
from tilepass.pipeline.inspection import NextStep, Work
from tilepass.targets.htp.precision import is_quantised


def work_by_layer(graph: Graph) -> list[Work]:
    rates = rates_of(graph)
    groups: dict[tuple[str, int], list[tuple[float, Node]]] = defaultdict(list)
    for node in (node for node in graph.nodes if node.input(0) in rates):
        kernel = graph.shape(node.input(1)) if node.input(1) in graph.weights else ()
        if node.op in ("Conv", "ConvTranspose", "MatMul") and len(kernel) > 1:
            width = kernel[{"Conv": 0, "ConvTranspose": 1, "MatMul": -1}[node.op]]
            work = known_size(kernel) * min(rates[node.input(0)], rates[node.output])
            groups[node.op, known_size([width])].append((work, node))
    total = sum(work for group in groups.values() for work, _ in group)
    found = (
        Work(op, channels, len(group), sum(work for work, _ in group) / total, group[0][1].label)
        for (op, channels), group in groups.items()
    )
    return sorted(found, key=lambda work: -work.share) if total else []


def next_steps(graph: Graph, chip: Chip) -> list[NextStep]:
    model = graph.model
    file = quote(str(model.path)) if model.path else "MODEL"
    for_chip = "" if chip == DEFAULT_CHIP else f" --chip {chip.name}"
    build = NextStep(
        f"tilepass build {file} --inputs FEEDS.npz -o package{for_chip}",
        "every step at once, to a checked package that an app loads",
    )
    symbols, batches = open_symbols(model), batch_symbols(model, unless_alone=False)
    dims = (dim for kind in required_inputs(model.proto).values() for dim in kind.shape or [None])
    if None not in dims and set(symbols) <= set(batches):
        shape = " --shape NAME=SIZE,..." if symbols else ""
        if is_quantised(model) or any(map(role_of, graph.nodes)):
            why = "it is rewritten or quantised already, so check it on real inputs"
            return [NextStep(f"tilepass emulate {file} --inputs FEEDS.npz{for_chip}", why)]
        integers = "" if chip.fp16 else " --precision int16 --inputs FEEDS"
        why = "its length is fixed, so it can be repaired and tuned as it is"
        return [build, NextStep(f"tilepass tune {file}{shape}{integers}{for_chip}", why)]
    of_shapes = from_shapes_alone(graph)
    opaque = [
        n.op
        for n in graph.nodes
        if rule_of(n.op).time.kind == "opaque" and n.output not in of_shapes
    ]
    # An export spells these with ops that have a row, once its shapes are known.
    host = [
        op
        for op in dict.fromkeys(opaque)
        if op not in ("If", "Dropout", "Flatten", "GroupNormalization")
    ]
    if host:
        why = f"{', '.join(host[:4])} must stay on the host"
        step = NextStep(f"tilepass cut {file} -o pieces", why)
    else:
        why = "the NPU needs a fixed length"
        step = NextStep(f"tilepass bucket {file} --size {NOMINAL_SIZE}", why)
    return [build, step]
