"""Runs windows of a static graph on the CPU, exactly and with the NPU's rounding imitated.

The emulator can take minutes for one window. The imitation lacks only the error of its tables.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from math import inf
from typing import NamedTuple

import numpy as np

from tilepass.build.guard.readings import READINGS, Readings
from tilepass.build.guard.sensors import Scale, Sensor, params_of, unrounded
from tilepass.build.guard.taps import REDUCTIONS, Tap
from tilepass.build.writing.framing import padding_of
from tilepass.checks.compare import SNR_LIMIT_DB, snr_db
from tilepass.checks.execute import CannotRun, run_on_cpu
from tilepass.model.builder import Builder
from tilepass.model.graph import Graph
from tilepass.model.laying_out import lay_out
from tilepass.model.load import Model
from tilepass.model.runtime import Array, Feeds, cpu_session, run
from tilepass.partition.piece import Piece
from tilepass.passes.rounding import rounding_to_fp16
from tilepass.runner.executors import Run
from tilepass.runner.package import WINDOW_INPUT
from tilepass.support import children
from tilepass.support.interruption import check_interrupted

_PARTS = 16
_ROOM_OF_A_CHANNEL = 16.0


@dataclass(frozen=True)
class Window:
    """So many ``frames`` of a graph's inputs, unpadded and under their window names.

    If it is the whole of an input, ``values`` has what the later pieces read beside its results.
    """

    kind: str
    feeds: Feeds
    frames: int
    values: Feeds | None = field(default=None, repr=False)


class Powers(NamedTuple):
    """Of one output. ``noise`` is the error in the parts that have least of it."""

    signal: float
    error: float
    noise: float


@dataclass(frozen=True)
class Outcome:
    """What a window keeps at the step's outputs and, if that was run, at the model's."""

    window: Window
    fills: dict[Sensor, float]
    powers: dict[str, Powers]
    snr_db: float
    later_snr_db: float | None


class Trial:
    """``graph`` is what ships, before its taps, and ``exact`` has the same ports in float.

    ``names`` are the step's own for the outputs, which the ``later`` pieces read. ``ordinary``
    windows show how loud each channel usually is.
    """

    def __init__(
        self,
        graph: Graph,
        exact: Model,
        sensors: Mapping[Sensor, Scale],
        names: Mapping[str, str],
        later: Sequence[Piece],
        ordinary: Sequence[Window],
    ) -> None:
        self._sensors, self._names, self._later = sensors, names, later
        self._padding, self._outputs = padding_of(graph.model), sorted(graph.outputs)
        self.peaks: dict[str, Array] = {}
        host = partial(Readings, graph.model, {}, self.peaks)
        for name in (one.value for one in sensors if one.statistic == "channel"):
            self.peaks[name] = _peaks([one.feeds[name] for one in ordinary], host().time_axis(name))
        self._on_inputs = [one for one in sensors if one.value in graph.inputs]
        self._on_outputs = [one for one in sensors if one.value in graph.outputs]
        self._read_inputs, self._read_outputs = (
            _opened(Model(host().of_all([Tap(*one) for one in own]))) if own else None
            for own in (self._on_inputs, self._on_outputs)
        )
        imitation, self._reduced = _imitating(graph, sensors)
        self._exact, self._imitated = _opened(exact), _opened(imitation)

    def of_inputs(self, window: Window) -> dict[Sensor, float]:
        """The fills that need no run of the graph."""
        return self._fills(self._read_inputs, self._on_inputs, self.padded(window), window)

    def padded(self, window: Window) -> dict[str, Array]:
        return self._padding.feeds(window.feeds, window.frames)

    def run(self, window: Window) -> Outcome:
        check_interrupted()
        feeds = self.padded(window)
        made = self._imitated(feeds)
        exact, imitated = self.trimmed(self._exact(feeds), window), self.trimmed(made, window)
        fills = self.of_inputs(window)
        fills |= self._fills(self._read_outputs, self._on_outputs, imitated, window)
        for sensor, names in self._reduced.items():
            readings = [_reading(sensor, float(made[name])) for name in names]
            fills[sensor] = _fill(self._sensors[sensor], float(np.max(readings)))
        later = self._later_snr_db(window, exact, imitated)
        return Outcome(window, fills, self.powers(exact, imitated), _least(exact, imitated), later)

    def exactly(self, window: Window) -> dict[str, Array]:
        return self.trimmed(self._exact(self.padded(window)), window)

    def trimmed(self, made: Feeds, window: Window) -> dict[str, Array]:
        return self._padding.trim({name: made[name] for name in self._outputs}, window.frames)

    def powers(self, exact: Feeds, actual: Feeds) -> dict[str, Powers]:
        found = {}
        for name in (name for name, one in exact.items() if one.dtype.kind == "f" and one.size):
            with np.errstate(all="ignore"):
                errors = (exact[name].astype(float) - actual[name]) ** 2
                padded = self._padding.outputs.get(name)
                steps = np.moveaxis(errors, padded.axis, 0) if padded else errors[None]
                parts = [part.mean() for part in np.array_split(steps, min(_PARTS, len(steps)))]
                signal = np.mean(exact[name].astype(float) ** 2)
                found[name] = Powers(*map(float, (signal, errors.mean(), np.quantile(parts, 0.25))))
        return found

    def _fills(
        self, read: Run | None, sensors: Sequence[Sensor], values: Feeds, window: Window
    ) -> dict[Sensor, float]:
        if read is None:
            return {}
        frames = window.frames
        given = {one.value: values[one.value] for one in sensors}
        readings = read({**given, WINDOW_INPUT: np.array([0, frames, 0, frames, frames], np.int64)})
        pairs = zip(sensors, readings[READINGS].tolist(), strict=True)
        return {sensor: _fill(self._sensors[sensor], reading) for sensor, reading in pairs}

    def _later_snr_db(self, window: Window, exact: Feeds, imitated: Feeds) -> float | None:
        """A norm further on brings a pause, and the noise in it, up to full level."""
        if window.values is None or not self._later:
            return None
        runs = [
            {**window.values, **{self._names[name]: array for name, array in one.items()}}
            for one in (exact, imitated)
        ]
        try:
            for piece in self._later:
                made = run_on_cpu(piece.model, [piece.read(one) for one in runs])
                runs = [one | more for one, more in zip(runs, made, strict=True)]
        except CannotRun:
            return None
        return _least(*made)


def _least(exact: Feeds, actual: Feeds) -> float:
    """The NPU gives a finite number for a NaN, so it is wrong wherever the exact result has one."""
    floats = [name for name, array in exact.items() if array.dtype.kind == "f"]
    if any(np.isnan(exact[n]).any() or exact[n].shape != actual[n].shape for n in floats):
        return -SNR_LIMIT_DB
    return min((snr_db(exact[name], actual[name]) for name in floats), default=SNR_LIMIT_DB)


def _fill(scale: Scale, reading: float) -> float:
    return inf if np.isnan(reading) else scale.fill(reading)


def _reading(sensor: Sensor, reduced: float) -> float:
    if sensor.statistic == "nearness":
        return 1 / reduced if reduced else inf
    return reduced if sensor.statistic == "high" else -reduced


def _imitating(
    graph: Graph, sensors: Mapping[Sensor, Scale]
) -> tuple[Model, dict[Sensor, list[str]]]:
    """The imitation, and its further outputs: the extreme of each value that needs a tap."""
    is_integer = any(params_of(name, graph) for name in graph.producer)
    if not is_integer:
        graph = Graph(rounding_to_fp16(graph, set(graph.nodes), weights=False))
    builder, wanted = Builder(graph), dict[str, list[Sensor]]()
    for sensor, scale in sensors.items():
        for value in scale.values:
            if value in graph.producer and (is_integer or value not in graph.outputs):
                source = unrounded(value, graph) if params_of(value, graph) else value
                wanted.setdefault(source, []).extend([sensor] * (scale.end is not None))
    reduced: dict[Sensor, list[str]] = {}
    for node in graph.nodes:  # Each value is reduced where it is made, so that it can be freed.
        builder.keep(node)
        for value in node.outputs:
            for sensor in wanted.get(value, ()):
                data = builder.op("Abs", [value], "size") if sensor[1] == "nearness" else value
                extreme = builder.op(REDUCTIONS[sensor.statistic], [data], "extreme", keepdims=0)
                reduced.setdefault(sensor, []).append(extreme)
    model = graph.model.copy()
    del model.proto.graph.node[:]
    model.proto.graph.node.extend(builder.nodes)
    for name in (name for names in reduced.values() for name in names):
        model.proto.graph.output.add(name=name)
    return model, reduced


def _peaks(arrays: Sequence[Array], axis: int) -> Array:
    """What counts as full in each channel. The weights on a quiet one may be as much larger."""
    rows = [np.moveaxis(np.atleast_1d(one), axis, -1) for one in arrays]
    peaks = np.max([np.abs(one).max(axis=-1).reshape(-1, 1) for one in rows], axis=0)
    highest = peaks.max() or 1
    return np.minimum(np.where(peaks, _ROOM_OF_A_CHANNEL * peaks, highest), highest)


def _opened(model: Model) -> Run:
    """``model`` in a session of its own, which rewrites nothing."""
    with children.workspace() as folder:
        return partial(run, cpu_session(lay_out(model, folder / "model.onnx")))
