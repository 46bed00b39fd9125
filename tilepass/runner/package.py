"""package.json, as plain values. docs/packages.md describes each field."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Literal

from numpy.typing import NDArray

from tilepass.runner.lengths import Time

FORMAT = "tilepass.package"
VERSION = 4  # The newest that is read. A package is written in the oldest that can say it.
MANIFEST = "package.json"
WINDOW_INPUT = "tilepass_window"
SPARE_OUTPUT = "tilepass_spare"


@dataclass(frozen=True)
class Tensor:
    """A dimension that is not fixed is None, and so is a shape whose rank is not known."""

    dtype: str
    shape: list[int | None] | None
    length: Time | None = None

    @property
    def time_axes(self) -> list[Time]:
        return self.length.axes if self.length else []


@dataclass(frozen=True)
class Overlap:
    """The frames at a window's inner edges that are computed only as context."""

    left: int
    right: int


@dataclass(frozen=True, kw_only=True)
class StaticGraph:
    """One size of an NPU step. ``compiled`` and ``estimated_ms`` are by chip.

    ``untiled_model`` is ``float_model`` before it was tiled, where the two should agree to the bit.
    ``guard`` tells whether the NPU's result for a window can be kept.
    """

    size: int
    pad: str
    float_model: str
    integer_model: str | None = None
    untiled_model: str | None = None
    guard: str | None = None
    compiled: dict[str, str]
    estimated_ms: dict[str, float] = field(default_factory=dict)

    @property
    def shipped(self) -> str:
        """The portable form of what was compiled."""
        return self.integer_model or self.float_model


@dataclass(frozen=True, kw_only=True)
class HostStep:
    kind: Literal["host"] = "host"
    name: str
    model: str
    optimize: bool = True


@dataclass(frozen=True, kw_only=True)
class NpuStep:
    """A step for the NPU. Without ``overlap``, an input must fit the largest of ``graphs``.

    ``host_model`` is the step in the model's own nodes, for a length that no graph takes.
    """

    kind: Literal["npu"] = "npu"
    name: str
    inputs: dict[str, Tensor]
    outputs: dict[str, Tensor]
    shortest: int
    overlap: Overlap | None
    graphs: list[StaticGraph]
    trim: str
    host_model: str | None = None


@dataclass(frozen=True)
class Stream:
    """From ``step`` on, each window can go straight through. ``axes`` join the outputs' parts.

    With ``trim``, the later steps need a window's overlap too, and that model cuts it off last.
    """

    step: str
    axes: dict[str, int]
    trim: str | None = None


@dataclass(frozen=True)
class Limit:
    """The steps take from ``least`` to ``size`` along that axis of that input."""

    input: str
    axis: int
    size: int
    least: int = 0

    def holds(self, shapes: Mapping[str, Sequence[int]]) -> bool:
        return self.least <= shapes[self.input][self.axis] <= self.size


@dataclass(frozen=True)
class Pinned:
    """The steps take only these ``shapes`` and ``switches``, within ``limits``. Otherwise
    ``original`` runs.
    """

    shapes: dict[str, list[int]]
    original: str
    limits: list[Limit] = field(default_factory=list)
    switches: dict[str, bool] = field(default_factory=dict)

    def takes(self, values: Mapping[str, NDArray[Any]]) -> bool:
        shapes = {name: array.shape for name, array in values.items()}
        is_same = all(list(shapes[name]) == shape for name, shape in self.shapes.items())
        is_set = all(values[name].item(0) == flag for name, flag in self.switches.items())
        return is_same and is_set and all(one.holds(shapes) for one in self.limits)


@dataclass(frozen=True, kw_only=True)
class Target:
    """One chip's folder. ``options`` are the QNN provider's, and ``timed_on`` the simulated chip.

    ``binary`` is the first graph's. A step's graphs share one, unless ``binary_each`` is set.
    """

    title: str
    binary: str
    options: dict[str, str]
    timed_on: str
    binary_each: bool = False


@dataclass(frozen=True, kw_only=True)
class PointFigure:
    """How a package differs from the original at ``value``, by the measure of its ``kind``.

    ``error`` is the share of ``count`` durations that differ, or the median error in cents of so
    many voiced pitches. ``drift`` is the mean distance of the durations before they are rounded.
    """

    kind: str
    value: str
    count: int
    error: float
    drift: float | None = None
    snr_db: float


@dataclass(frozen=True, kw_only=True)
class Check:
    """``scope`` is "model", or the NPU step that was checked alone. ``frames`` is by step.

    Earlier releases refuse any kind but durations and pitch in ``stages``, so ``measures`` has
    the others.
    """

    on: Literal["cpu", "emulator"]
    chip: str | None = None
    scope: str
    input: str
    frames: dict[str, int]
    windows: int
    float_windows: int = 0
    snr_db: float
    stages: list[PointFigure] = field(default_factory=list)
    measures: list[PointFigure] = field(default_factory=list)

    @property
    def figures(self) -> list[PointFigure]:
        return [*self.stages, *self.measures]

    def with_figures(self, figures: Sequence[PointFigure]) -> "Check":
        stages = [one for one in figures if one.kind in ("durations", "pitch")]
        return replace(self, stages=stages, measures=[one for one in figures if one not in stages])


@dataclass(frozen=True)
class Recipe:
    name: str
    data: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class File:
    bytes: int
    sha256: str


@dataclass(frozen=True, kw_only=True)
class Package:
    model: str
    model_fingerprint: str
    inputs: dict[str, Tensor]
    outputs: dict[str, Tensor]
    steps: list[HostStep | NpuStep]
    stream: Stream | None
    pinned: Pinned | None = None
    defaults: str | None = None  # A model that gives the inputs that a caller may leave out.
    weights: str
    chips: dict[str, Target]
    versions: dict[str, str]
    checks: list[Check] = field(default_factory=list)
    not_checked: list[str] = field(default_factory=list)
    recipe: Recipe | None = None
    files: dict[str, File]

    @property
    def npu_steps(self) -> list[NpuStep]:
        return [step for step in self.steps if isinstance(step, NpuStep)]

    def has_shared_binary(self, chip: str) -> bool:
        graphs = sum(len(step.graphs) for step in self.npu_steps)
        return graphs > 1 and not self.chips[chip].binary_each

    @property
    def version(self) -> int:
        """The oldest whose runners would miss nothing in it."""
        limits, switches = (self.pinned.limits, self.pinned.switches) if self.pinned else ([], {})
        if self.defaults or switches or any(one.least > 1 for one in limits):
            return 4
        if limits:
            return 3
        windowed = [step for step in self.npu_steps if step.overlap]
        from_last = any(not one.length for step in windowed for one in step.outputs.values())
        return 2 if from_last or (self.stream and self.stream.trim) else 1

    def paths(self) -> Iterator[str]:
        """The files that the steps and the chips name."""
        yield self.weights
        yield from filter(None, [self.stream and self.stream.trim, self.defaults])
        yield from [self.pinned.original] if self.pinned else []
        yield from (step.model for step in self.steps if isinstance(step, HostStep))
        yield from (target.binary for target in self.chips.values())
        for step in self.npu_steps:
            yield from filter(None, [step.trim, step.host_model])
            for graph in step.graphs:
                yield from (graph.pad, graph.float_model, graph.shipped, *graph.compiled.values())
                yield from filter(None, [graph.untiled_model, graph.guard])

    def to_json(self) -> str:
        fields = {"format": FORMAT, "version": self.version, **asdict(self, dict_factory=_stored)}
        return json.dumps(fields, indent=1, allow_nan=False) + "\n"


def _stored(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """In the file, a length's numbers lie beside its axis."""
    fields = dict(pairs)
    if fields.keys() == {"axis", "length", "also"}:
        return {"axis": fields["axis"], **fields["length"], "also": fields["also"]}
    return fields
