"""The points at which a model is judged by a measure of their own, and the figures there.

A last bit before a duration or a pitch moves every later sample, though nobody can hear it. So a
package is compared with the original at such a point, and goes on from the original's value.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from onnx import TensorProto

from tilepass.checks.compare import compare
from tilepass.checks.execute import Outputs
from tilepass.checks.spectrum import MOST_MEL_DB, log_mel_distance, waveforms
from tilepass.model.graph import RANDOM_OPS, Graph, Node
from tilepass.model.runtime import Array
from tilepass.model.types import FLOATS
from tilepass.passes.ops.table import rule_of, values_read_outside_layers
from tilepass.runner.package import PointFigure

MOST_DIFFERING = 0.01
MOST_CENTS = 2.0
# Within this drift, luck alone can keep all the durations of one input.
_MOST_DRIFT = 0.03
# A share or a median cannot see a few values that are very wrong.
_LEAST_SNR_DB = 30.0
# What each value must still keep where a choice decides. A bad layer keeps less.
CHOICE_SNR_DB = 25.0
_NEAR_TIE = 0.5  # Between two logits: odds of 5 to 3.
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
_ON_LOGITS = {"Add", "Mul", "Div", "Cast", "Identity", "LogSoftmax", "Squeeze", "Unsqueeze"}


@dataclass(frozen=True)
class Point:
    """A place in a model, of one of ``KINDS``. ``op`` is what rounds or chooses there, if any.

    ``values`` name what is measured. A pitch has several forms that differ by a factor or in
    their layout, since a package may keep the first inside an NPU graph.
    """

    kind: str
    values: tuple[str, ...]
    op: str = ""


class Measured(NamedTuple):
    """The fields of a ``PointFigure`` that depend on its kind."""

    size: int
    error: float
    drift: float | None = None


@dataclass(frozen=True)
class Kind:
    """One row of ``KINDS``.

    ``find`` gets the values that a layer's result moves, since only those can differ in a package.
    ``measure`` gets a value from each run of the original and of the package. ``holds`` is the
    limit. If it ``is_held``, a package goes on from the original's value there.
    """

    find: Callable[[Graph, set[str]], Iterable[Point]]
    measure: Callable[[Point, Sequence[Array], Sequence[Array]], Measured]
    holds: Callable[[PointFigure], bool]
    describe: Callable[[PointFigure], str]
    is_held: bool = True


def find_points(graph: Graph) -> list[Point]:
    """In the order of the graph."""
    predicted = _predicted(graph)
    points = dict.fromkeys(one for kind in KINDS.values() for one in kind.find(graph, predicted))
    return sorted(points, key=lambda point: graph.producer[point.values[-1]].index)


def held_points(points: Iterable[Point]) -> list[Point]:
    return [point for point in points if KINDS[point.kind].is_held]


def held_values(points: Iterable[Point]) -> list[str]:
    return [name for point in held_points(points) for name in point.values]


def judged_by_spectrum(points: Iterable[Point]) -> list[str]:
    return [point.values[0] for point in points if point.kind == "spectrum"]


def choices(points: Iterable[Point]) -> list[Point]:
    return [point for point in points if point.kind == "choice"]


def figures(
    points: Sequence[Point], expected: Sequence[Outputs], actual: Sequence[Outputs]
) -> list[PointFigure]:
    """For each point that the package's runs ``actual`` show, its figure over all of them."""

    def figure(point: Point, name: str) -> PointFigure:
        wanted, made = ([run[name] for run in runs] for runs in (expected, actual))
        count, error, drift = KINDS[point.kind].measure(point, wanted, made)
        snr = round(compare(_joined(wanted), _joined(made)).snr_db, 2)
        return PointFigure(
            kind=point.kind, value=name, count=count, error=error, drift=drift, snr_db=snr
        )

    found = []
    for point in points:
        each = [figure(point, n) for n in point.values if all(n in run for run in actual)]
        found += sorted(each, key=lambda one: one.snr_db)[:1]
    return found


def holds(figure: PointFigure) -> bool:
    """Whether nobody would notice the difference."""
    return KINDS[figure.kind].holds(figure)


def describe(figure: PointFigure) -> str:
    """A stored figure may be of a kind that a later release added."""
    kind = KINDS.get(figure.kind)
    return kind.describe(figure) if kind else f"{figure.kind}: {figure.error:.3g}"


def _joined(arrays: Sequence[Array]) -> Array:
    return np.concatenate([np.ravel(array) for array in arrays])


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


def _find_durations(graph: Graph, predicted: set[str]) -> Iterator[Point]:
    sizes = (name for n in graph.nodes for name in n.inputs[_LENGTH_INPUTS.get(n.op, slice(0))])
    decides_length = graph.upstream(sizes, values_read_outside_layers)
    for node in graph.nodes:
        if node.input(0) in predicted and _rounds(node) and node.output in decides_length:
            yield Point("durations", (node.input(0),), node.op)


def _measure_durations(point: Point, wanted: Sequence[Array], made: Sequence[Array]) -> Measured:
    expected, actual, rounded = _joined(wanted), _joined(made), _ROUNDINGS[point.op]
    differing = float(np.mean(rounded(expected) != rounded(actual)))
    return Measured(expected.size, differing, float(np.fmin(np.abs(expected - actual), 1).mean()))


def _durations_hold(figure: PointFigure) -> bool:
    """Of a few durations, one that rounds the other way is more than 1%.

    Their drift is the share to expect of many, so a small one passes whatever this input's luck.
    """
    most_drift = _MOST_DRIFT if figure.error <= MOST_DIFFERING else MOST_DIFFERING
    return figure.snr_db >= _LEAST_SNR_DB and (figure.drift or 0) <= most_drift


def _find_pitch(graph: Graph, predicted: set[str]) -> Iterator[Point]:
    for node in graph.nodes:
        is_sine = node.input(0) in predicted and rule_of(node.op).values.periodic
        if is_sine and (forms := _pitch_of(node, graph, predicted)):
            yield Point("pitch", forms)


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


def _measure_pitch(point: Point, wanted: Sequence[Array], made: Sequence[Array]) -> Measured:
    expected, actual = _joined(wanted), _joined(made)
    voiced = np.abs(expected) >= _VOICED_FROM * np.abs(expected).max()
    with np.errstate(all="ignore"):
        cents = 1200 * np.abs(np.log2(actual[voiced].astype(float) / expected[voiced]))
    # A NaN or a change of sign counts as an octave.
    cents = np.where(actual[voiced] == expected[voiced], 0, np.fmin(cents, 1200))
    return Measured(cents.size, float(np.median(cents)) if cents.size else 0.0)


def _find_spectrum(graph: Graph, predicted: set[str]) -> Iterator[Point]:
    """With noise or a pitch behind it, a last bit changes a waveform's phase and not its sound."""
    causes = {node.output for node in graph.nodes if node.op in RANDOM_OPS}
    causes.update(held_values(_find_pitch(graph, predicted)))
    if causes:
        yield from (Point("spectrum", (n,)) for n, sources in waveforms(graph) if causes & sources)


def _measure_spectrum(point: Point, wanted: Sequence[Array], made: Sequence[Array]) -> Measured:
    """The worst run."""
    return Measured(len(wanted), max(map(log_mel_distance, wanted, made)))


def _find_choices(graph: Graph, predicted: set[str]) -> Iterator[Point]:
    """Outputs that are called logits, and that a linear layer makes along their last axis."""
    branched = {name for name in graph.outputs if graph.made_by(name, "If")}  # A merged decoder's.
    for name in sorted(graph.outputs & predicted | branched):
        head = graph.upstream([name], lambda node: node.reads if node.op in _ON_LOGITS else ())
        is_linear = any(graph.made_by(one, op) for one in head for op in ("MatMul", "Gemm"))
        if (is_linear or name in branched) and (
            "logit" in name.lower() or graph.made_by(name, "LogSoftmax")
        ):
            yield Point("choice", (name,))


def _rows(arrays: Sequence[Array]) -> Array:
    logits = np.concatenate([array.reshape(-1, array.shape[-1]) for array in arrays])
    return logits if logits.shape[1] > 1 else np.pad(logits, [(0, 0), (1, 0)])  # Yes or no.


def spare_db_of_choice(wanted: Array, made: Array) -> float:
    """By how much the error could grow before a winner's lead moves by more than a near tie."""
    expected, actual = _rows([wanted]), _rows([made])
    best_two = np.argpartition(expected, -2)[:, -2:]
    moved = np.abs(np.diff(np.take_along_axis(actual - expected, best_two, 1))).max(initial=0)
    return float(20 * np.log10(_NEAR_TIE / moved)) if moved > 0 else np.inf


def _measure_choices(point: Point, wanted: Sequence[Array], made: Sequence[Array]) -> Measured:
    """The share of clear winners that lose, and as ``drift`` that of near ties that turn."""
    expected, actual = _rows(wanted), _rows(made)
    if expected.shape != actual.shape or not expected.size:
        return Measured(len(expected), float(expected.shape != actual.shape), 0.0)
    lost = expected.max(1) - expected[np.arange(len(actual)), actual.argmax(1)]
    clear = float(np.mean(lost > _NEAR_TIE))
    return Measured(len(lost), clear, float(np.mean(lost > 0)) - clear)


def _describe_choices(figure: PointFigure) -> str:
    clear, near = (round((share or 0) * figure.count) for share in (figure.error, figure.drift))
    return f"{clear + near} of {figure.count} choices differ, {near} of them at a near tie"


KINDS = {
    "durations": Kind(
        _find_durations,
        _measure_durations,
        _durations_hold,
        lambda one: f"{round(one.error * one.count)} of {one.count} durations differ",
    ),
    "pitch": Kind(
        _find_pitch,
        _measure_pitch,
        lambda one: one.snr_db >= _LEAST_SNR_DB and one.error <= MOST_CENTS,
        lambda one: f"the pitch is off by {one.error:.2f} cents",
    ),
    "spectrum": Kind(
        _find_spectrum,
        _measure_spectrum,
        lambda one: one.error <= MOST_MEL_DB,
        lambda one: f"the log-mel distance is {one.error:.2f} dB",
        is_held=False,
    ),
    "choice": Kind(
        _find_choices, _measure_choices, lambda one: not one.error, _describe_choices, False
    ),
}
