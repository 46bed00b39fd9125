"""One NPU step of a drop-in.

The provider takes no compiled graph inside an If or a Loop. So each window runs in every call, on
zeros if the input does not reach it, and an If then takes the result or runs the original's nodes.
"""

import hashlib
from collections.abc import Container, Iterable
from pathlib import Path

import numpy as np

from tilepass.build.drop_in.manifest import Embedded, binary_of, value_of
from tilepass.build.writing.scope import Scope, Values
from tilepass.model.builder import set_attribute
from tilepass.model.load import Model, load
from tilepass.model.types import TensorType, known_size
from tilepass.partition.piece import Piece
from tilepass.runner.lengths import Length
from tilepass.runner.package import SPARE_OUTPUT, WINDOW_INPUT, NpuStep, Overlap, Tensor
from tilepass.targets.htp.binaries import SPILL_BYTES

_TO_THE_END = np.iinfo(np.int64).max


class NpuCalls:
    """Adds the nodes of ``step``, which reads ``values``, to ``scope``.

    The file declares the whole shape of the ``fixed`` ones, so no If need copy them.
    """

    def __init__(
        self, scope: Scope, folder: Path, step: NpuStep, values: Values, fixed: Container[str]
    ) -> None:
        self._scope, self._step, self._values = scope, step, values
        (self._graph,), self._own = step.graphs, value_of(step.name, "")
        ((self._chip, file),) = self._graph.compiled.items()
        self._compiled, self._binary = _embedded(folder / file)
        assert self._graph.guard is not None
        names = (self._graph.pad, step.trim, self._graph.guard)
        self._pad, self._trim, self._guard = (load(folder / name) for name in names)
        read = {f"window_in{n}": values[name] for n, name in enumerate(step.inputs)}
        self._direct = {port: value for port, value in read.items() if value in fixed}
        self._overlap = step.overlap or Overlap(0, 0)
        self._hop = self._graph.size - self._overlap.left - self._overlap.right

    def link(self, piece: Piece, longest: int, matches: str) -> tuple[dict[str, str], Embedded]:
        """The step's outputs. ``matches`` is a flag that must hold too, if there is one."""
        scope, step, graph = self._scope, self._step, self._graph
        frames, fits = _measure(scope, step, self._values, longest, matches)
        starts = range(0, longest - graph.size + self._hop, self._hop)
        parts, spares = zip(*(self._window(start, frames, fits) for start in starts), strict=True)
        joined = {}
        for number, (name, output) in enumerate(step.outputs.items()):
            own, axis = [part[name] for part in parts], output.length and output.length.axis
            joined[name] = scope.op("Identity", own[0], stem=f"{self._own}part{number}")
            if len(own) > 1:
                joined[name] = scope.op("Concat", *own, axis=axis)
        spare = scope.op("Sum", *spares)
        in_range = scope.all_of(scope.op("GreaterOrEqual", spare, scope.constant(0, np.float32)))
        made = scope.choose(
            scope.op("And", fits, in_range, stem=f"{self._own}kept"),
            {name: name for name in step.outputs},
            lambda _: joined,
            lambda inner: inner.inline(piece.original.model, self._values, f"{self._own}float/"),
        )
        each_ms = graph.estimated_ms.get(self._chip)
        noted = {one.key: one.value for one in self._compiled.proto.metadata_props}
        return made, Embedded(
            step=step.name,
            size=longest,
            window=graph.size,
            windows=len(starts),
            precision="int16" if graph.integer_model else "fp16",
            estimated_ms=each_ms and round(each_ms * len(starts), 3),
            spill_bytes=int(noted.get(SPILL_BYTES, 0)) * len(starts),
            sha256=hashlib.sha256(self._binary).hexdigest(),
            outputs=list(made.values()),
        )

    def _window(self, start: int, frames: str, fits: str) -> tuple[Values, str]:
        """What is kept of the window at ``start``, and the energy that it has above the noise."""
        scope, own, is_used = self._scope, self._own, fits
        if start:
            end_of_previous = scope.constant(start - self._hop + self._graph.size)
            is_used = scope.op(
                "And", fits, scope.all_of(scope.op("Greater", frames, end_of_previous))
            )
        window = {WINDOW_INPUT: self._bounds(start, frames, is_used)}
        static = {value.name: TensorType.of(value) for value in self._pad.proto.graph.output}
        padded = {name: self._as_it_is(name, static[name], is_used) for name in self._direct}
        if others := {name: kind for name, kind in static.items() if name not in padded}:
            padded |= scope.choose(
                is_used,
                {name: own + name for name in others},
                lambda inner: inner.inline(self._pad, {**self._values, **window}, f"{own}pad/"),
                lambda inner: {
                    name: inner.zeros([known_size([n]) for n in kind.shape or ()], kind.numpy_dtype)
                    for name, kind in others.items()
                },
            )
        computed, ports = scope.inline(self._compiled, padded, own), self._compiled.proto.graph
        scope.declare(padded | computed, [*ports.input, *ports.output])
        part = scope.inline(self._trim, computed | window, f"{own}trim/")
        spare = scope.inline(self._guard, padded | computed | part | window, f"{own}guard/")
        if not start:
            return part, spare[SPARE_OUTPUT]
        ends = (
            scope.constant([0]),
            scope.op("Where", is_used, *map(scope.constant, ([_TO_THE_END], [0]))),
        )
        kept = {
            name: scope.op("Slice", part[name], *ends, scope.constant([output.length.axis]))
            for name, output in self._step.outputs.items()
            if output.length
        }
        return kept, scope.op("Where", is_used, spare[SPARE_OUTPUT], scope.constant(0, np.float32))

    def _as_it_is(self, port: str, kind: TensorType, is_used: str) -> str:
        """Under the graph's own name, by a Reshape that onnxruntime cannot take out."""
        shape = self._scope.constant(kind.shape)
        unknown = self._scope.op("Where", is_used, shape, shape)
        return self._scope.op("Reshape", self._direct[port], unknown, stem=self._own + port)

    def _bounds(self, start: int, frames: str, is_used: str) -> str:
        """As ``runner.windows`` has them. A window that is not used is full, and the last."""
        scope, overlap = self._scope, self._overlap
        end = scope.constant([start + self._graph.size])
        frames = scope.op("Where", is_used, frames, end)
        stop = scope.op("Min", end, frames)
        inner = scope.op("Sub", stop, scope.constant(overlap.right))
        last = scope.op("Where", scope.op("Equal", stop, frames), frames, inner)
        first = scope.constant([start and start + overlap.left])
        return scope.op("Concat", scope.constant([start]), stop, first, last, frames, axis=0)


def _embedded(path: Path) -> tuple[Model, bytes]:
    """An EPContext model, with the binary that lay beside it."""
    model = load(path, compiled=True)
    (node,) = (node for node in model.proto.graph.node if node.op_type == "EPContext")
    binary = (path.parent / binary_of(node).s.decode()).read_bytes()
    binary_of(node).s = binary
    set_attribute(node, "embed_mode", 1)
    return model, binary


def _measure(
    scope: Scope, step: NpuStep, values: Values, longest: int, matches: str
) -> tuple[str, str]:
    """The frames of a step's inputs, and whether its graph takes them, in every dimension."""
    counts = [scope.constant([1])]
    for name, tensor in step.inputs.items():
        if not tensor.length:
            continue
        for one in tensor.length.axes:
            samples = scope.op("Shape", values[name], start=one.axis, end=one.axis + 1)
            counts.append(scope.samples(samples, one.length.inverse))
    frames = scope.op("Max", *counts, stem=value_of(step.name, "frames"))
    lengths = [length for tensor in step.inputs.values() for length in _lengths(tensor)]
    wanted = scope.op("Concat", *(scope.samples(frames, length) for length in lengths), axis=0)
    flags = [
        scope.op("Equal", _shapes(scope, [values[name] for name in step.inputs]), wanted),
        scope.op("GreaterOrEqual", frames, scope.constant(step.shortest)),
        scope.op("LessOrEqual", frames, scope.constant(longest)),
        *([scope.op("Reshape", matches, scope.constant([1]))] if matches else []),
    ]
    if len(counts) == 1:
        # onnxruntime would fold a flag of fixed shapes, and then rename the compiled graph's
        # inputs, which the provider binds by name. So it must read a number too.
        for name in step.inputs:
            flat = scope.op("Reshape", values[name], scope.constant([-1]))
            first = scope.op("Slice", flat, scope.constant([0]), scope.constant([1]))
            flags.append(scope.op("Equal", first, first))
    return frames, scope.all_of(scope.op("Concat", *flags, axis=0), value_of(step.name, "fits"))


def _lengths(tensor: Tensor) -> list[Length]:
    """The size of each axis, from the frames."""
    axes = tensor.time_axes
    timed = {one.axis: one.length for one in axes}
    return [timed.get(axis, Length(0, size or 0)) for axis, size in enumerate(tensor.shape or ())]


def _shapes(scope: Scope, names: Iterable[str]) -> str:
    return scope.op("Concat", *(scope.op("Shape", name) for name in names), axis=0)
