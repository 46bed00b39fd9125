"""The points at which a model rounds durations or integrates a pitch, and the figures there.

A last bit before either moves every later sample, though nobody can hear it. So a package is
compared with the original at each point, and goes on from the original's value.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from onnx import TensorProto

from tilepass.checks.compare import snr_db
from tilepass.checks.execute import Outputs
from tilepass.model.graph import RANDOM_OPS, Graph, Node
from tilepass.model.runtime import Array
from tilepass.model.types import FLOATS
from tilepass.passes.ops.table import rule_of
from tilepass.runner.package import StageFigure

MOST_DIFFERING = 0.01
MOST_CENTS = 2.0
# Within this drift, luck alone can keep all the durations of one input.
_MOST_DRIFT = 0.03
# A share or a median cannot see a few values that are very wrong.
_LEAST_SNR_DB = 30.0
_VOICED_FROM = 0.1  # Of the highest pitch.
_MOST_FORMS = 3

_ROUNDINGS: dict[str, Callable[[Array], Array]] = {
    "Round": np.round,
    "Ceil": np.ceil,
    "Floor": np.floor,
    "Cast": np.trunc,
}
_DECISIONS = {"Equal", "Less", "LessOrEqual", "Greater", "GreaterOrEqual", "ArgMax", "ArgMin"}
# For each op, the inputs whose values decide the length of its result.
_LENGTH_INPUTS = {
    **dict.fromkeys(("Range", "ConstantOfShape", "NonZero"), slice(0, None)),
    **dict.fromkeys(("Expand", "Reshape", "Tile", "Pad", "Compress"), slice(1, 2)),
    **dict.fromkeys(("Slice", "Resize", "Split", "SplitToSequence"), slice(1, None)),
    "Loop": slice(0, 1),
}
# Between a pitch and its sine, these change the value by more than a factor.
_ON_A_PHASE = {"Add", "Sub", "Mod", "CumSum", "ScatterND"}


@dataclass(frozen=True)
class Point:
    """A place where a model rounds durations with the op ``rounding``, or else sums a pitch.

    ``values`` name what is rounded or summed. A pitch has several forms that differ by a factor
    or in their layout, since a package may keep the first inside an NPU graph.
    """

    values: tuple[str, ...]
    rounding: str | None = None


def find_points(graph: Graph) -> list[Point]:
    """In the order of the graph. Only what a layer has computed can differ in a package."""
    predicted = _predicted(graph)
    sizes = (name for n in graph.nodes for name in n.inputs[_LENGTH_INPUTS.get(n.op, slice(0))])
    decides_length = graph.upstream(sizes, _read_without_a_layer)
    points = []
    for node in graph.nodes:
        if node.input(0) not in predicted:
            continue
        if _rounds(node) and node.output in decides_length:
            points.append(Point((node.input(0),), node.op))
        elif rule_of(node.op).values.periodic and (forms := _pitch_of(node, graph, predicted)):
            points.append(Point(forms))
    return list(dict.fromkeys(points))


def pinned_values(points: Iterable[Point]) -> list[str]:
    return [name for point in points for name in point.values]


def _predicted(graph: Graph) -> set[str]:
    """The values that move when a layer's result does: not shapes, and not what is decided."""
    found: set[str] = set()
    for node in graph.nodes:
        rule = rule_of(node.op)
        if _rounds(node) or node.op in _DECISIONS or rule.reads_only_shape:
            continue
        if (rule.is_layer and node.output not in graph.weights) or found.intersection(node.reads):
            found.update(() if node.op in RANDOM_OPS else node.outputs)
    return found


def _rounds(node: Node) -> bool:
    if node.op == "Cast":
        return node.attribute("to") not in (*FLOATS, TensorProto.BOOL)
    return node.op in _ROUNDINGS


def _read_without_a_layer(node: Node) -> Iterable[str]:
    rule = rule_of(node.op)
    return () if rule.is_layer or rule.reads_only_shape else node.reads


def _pitch_of(sine: Node, graph: Graph, predicted: set[str]) -> tuple[str, ...]:
    """Walks back from a sine, through a running sum, to the values that are pitch times a factor.

    The earliest comes first. There are none if the sine takes no running sum.
    """
    frontier, forms, is_summed = {sine.input(0)}, list[str](), False
    while True:
        node = max((graph.producer[name] for name in frontier), key=lambda one: one.index)
        sources = predicted.intersection(node.reads)
        # A constant that is added to a pitch is a part of it, such as its mean.
        adds_constant = node.op in ("Add", "Sub") and not graph.weights.isdisjoint(node.reads)
        if not _is_linear(node, sources) or (adds_constant and is_summed and len(frontier) == 1):
            return tuple(forms[:_MOST_FORMS])
        frontier = (frontier - set(node.outputs)) | sources
        is_summed |= node.op == "CumSum"
        if node.op in _ON_A_PHASE:
            forms.clear()
        if is_summed and len(frontier) == 1:
            forms.insert(0, *frontier)


def _is_linear(node: Node, sources: set[str]) -> bool:
    """Whether it only moves, scales, adds or wraps its ``sources``."""
    if node.op in ("Mul", "Div"):
        return len(sources) == 1 and (node.op == "Mul" or node.input(0) in sources)
    return node.op in (*_ON_A_PHASE, "Cast", "Resize") or rule_of(node.op).moves is not None


def figures(
    points: Sequence[Point], expected: Sequence[Outputs], actual: Sequence[Outputs]
) -> list[StageFigure]:
    """For each point that the package's runs ``actual`` show, its figure over all of them."""
    found = []
    for point in points:
        forms = [name for name in point.values if all(name in run for run in actual)]
        each = [_figure(point, n, _joined(n, expected), _joined(n, actual)) for n in forms]
        found += sorted(each, key=lambda figure: figure.snr_db)[:1]
    return found


def _joined(name: str, runs: Sequence[Outputs]) -> Array:
    return np.concatenate([np.ravel(run[name]) for run in runs])


def _figure(point: Point, name: str, expected: Array, actual: Array) -> StageFigure:
    snr = round(snr_db(expected, actual), 2)
    if point.rounding:
        rounded = _ROUNDINGS[point.rounding]
        return StageFigure(
            kind="durations",
            value=name,
            count=expected.size,
            error=float(np.mean(rounded(expected) != rounded(actual))),
            drift=float(np.fmin(np.abs(expected - actual), 1).mean()),
            snr_db=snr,
        )
    voiced = np.abs(expected) >= _VOICED_FROM * np.abs(expected).max()
    with np.errstate(all="ignore"):
        cents = 1200 * np.abs(np.log2(actual[voiced].astype(float) / expected[voiced]))
    # A NaN or a change of sign counts as an octave.
    cents = np.where(actual[voiced] == expected[voiced], 0, np.fmin(cents, 1200))
    error = float(np.median(cents)) if cents.size else 0.0
    return StageFigure(kind="pitch", value=name, count=cents.size, error=error, snr_db=snr)


def holds(figure: StageFigure) -> bool:
    """Whether nobody would hear the difference.

    Of a few durations, one that rounds the other way is more than 1%. Their drift is the share
    to expect of many, so a small one passes whatever the luck of this input.
    """
    if figure.snr_db < _LEAST_SNR_DB:
        return False
    if figure.drift is None:
        return figure.error <= MOST_CENTS
    return figure.drift <= (_MOST_DRIFT if figure.error <= MOST_DIFFERING else MOST_DIFFERING)


def describe(figure: StageFigure) -> str:
    if figure.kind == "pitch":
        return f"the pitch is off by {figure.error:.2f} cents"
    return f"{round(figure.error * figure.count)} of {figure.count} durations differ"
