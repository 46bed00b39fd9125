"""Joins the models of a package that has one graph for each step.

The provider takes no compiled graph inside an If or a Loop. So each runs once in every call, on
zeros if the input does not fit it, and an If then takes its result or runs the original's nodes.
"""

import hashlib
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import numpy as np
from onnx import ModelProto, helper

from tilepass.build.drop_in.inlining import Scope, Values
from tilepass.build.drop_in.manifest import DropIn, Embedded, binary_of, store_files, value_of
from tilepass.build.pieces import Piece
from tilepass.model.builder import set_attribute
from tilepass.model.graph import Graph
from tilepass.model.load import Model, load
from tilepass.model.types import TensorType, known_size
from tilepass.passes.ops.rule import Refusal
from tilepass.pipeline.canonical import flattened
from tilepass.runner.package import SPARE_OUTPUT, WINDOW_INPUT, NpuStep, Package, Pinned, Tensor
from tilepass.support.errors import BadInput

_OLDEST_OPSET = 17  # That of the small models round each graph.


def link(
    folder: Path,
    package: Package,
    pieces: Sequence[Piece],
    original: Piece,
    beside: Mapping[str, bytes],
) -> tuple[ModelProto, DropIn]:
    """The drop-in of the package in ``folder``. Its manifest has the package's checks."""
    ((chip, target),), proto = package.chips.items(), original.proto
    scope = Scope(max(_OLDEST_OPSET, *(Graph(one.model).opset for one in pieces)), package.inputs)
    try:
        made, graphs = _steps(scope, folder, package, pieces, original)
    except Refusal as refusal:
        raise BadInput(f"{original.name} has no drop-in: {refusal}, or build a package.") from None
    for name in package.outputs:
        if made[name] != name:
            _give_name(scope, made[name], name)
    inputs = [value for value in proto.graph.input if value.name in package.inputs]
    opsets = [helper.make_opsetid(*one) for one in {**scope.domains, "": scope.opset}.items()]
    model = helper.make_model(
        scope.graph(proto.graph.name or "drop_in", inputs, proto.graph.output),
        opset_imports=opsets,
        ir_version=max(proto.ir_version, helper.find_min_ir_version_for(opsets, True)),
    )
    for field in ("producer_name", "producer_version", "domain", "model_version", "doc_string"):
        setattr(model, field, getattr(proto, field))
    model.graph.doc_string = proto.graph.doc_string
    model.metadata_props.extend(proto.metadata_props)
    data = [name.removeprefix("data/") for name in package.files if name.startswith("data/")]
    store_files(model, {name: (folder / "data" / name).read_bytes() for name in data})
    manifest = DropIn(
        model=package.model,
        model_fingerprint=package.model_fingerprint,
        chip=chip,
        target=target,
        versions=package.versions,
        inputs=package.inputs,
        outputs=package.outputs,
        graphs=graphs,
        checks=package.checks,
        not_checked=package.not_checked,
        recipe=package.recipe,
        beside={suffix: hashlib.sha256(content).hexdigest() for suffix, content in beside.items()},
    )
    manifest.write_into(model)
    return model, manifest


def _steps(
    scope: Scope, folder: Path, package: Package, pieces: Sequence[Piece], original: Piece
) -> tuple[Values, list[Embedded]]:
    given = {name: name for name in package.inputs}
    values, graphs, matches = dict(given), [], ""
    if package.pinned:
        matches = _is_taken(scope, package.pinned)
    # For any other shape the steps run on zeros, and the original after them.
    if shapes := package.pinned.shapes if package.pinned else {}:
        values |= scope.choose(
            matches,
            {name: f"tilepass/{name}" for name in shapes},
            lambda _: given,
            lambda inner: {n: inner.zeros(s, package.inputs[n].dtype) for n, s in shapes.items()},
        )
    for step, piece in zip(package.steps, pieces, strict=True):
        if isinstance(step, NpuStep):
            made, graph = _npu_step(scope, folder, step, piece, values, matches)
            graphs.append(graph)
        else:
            made = scope.inline(piece.model, values)
        values |= made
    if package.pinned:
        whole = flattened(original.model).model
        values |= scope.choose(
            matches,
            {name: name for name in package.outputs},
            lambda _: values,
            lambda inner: inner.inline(whole, given, "tilepass/original/"),
        )
    return values, graphs


def _is_taken(scope: Scope, pinned: Pinned) -> str:
    flags = [
        scope.op("Equal", scope.op("Shape", name), scope.constant(shape))
        for name, shape in pinned.shapes.items()
    ]
    for one in pinned.limits:
        length = scope.op("Shape", one.input, start=one.axis, end=one.axis + 1)
        flags.append(scope.op("LessOrEqual", length, scope.constant(one.size)))
    return scope.all_of(scope.op("Concat", *flags, axis=0), value_of("", "pinned"))


def _npu_step(
    scope: Scope, folder: Path, step: NpuStep, piece: Piece, values: Values, matches: str
) -> tuple[dict[str, str], Embedded]:
    (graph,) = step.graphs
    ((chip, file),), own = graph.compiled.items(), value_of(step.name, "")
    compiled, binary = _embedded(folder / file)
    frames, fits = _measure(scope, step, values, matches)
    count = scope.op("Where", fits, frames, scope.constant([graph.size]))
    window = {WINDOW_INPUT: scope.op("Mul", count, scope.constant([0, 1, 0, 1, 1]))}
    pad = load(folder / graph.pad)
    static = {value.name: TensorType.of(value) for value in pad.proto.graph.output}
    padded = scope.choose(
        fits,
        {name: own + name for name in static},
        lambda inner: inner.inline(pad, {**values, **window}, f"{own}pad/"),
        lambda inner: {
            name: inner.zeros([known_size([dim]) for dim in kind.shape or ()], kind.numpy_dtype)
            for name, kind in static.items()
        },
    )
    computed = scope.inline(compiled, padded, own)
    scope.declare(padded | computed, [*compiled.proto.graph.input, *compiled.proto.graph.output])
    trimmed = scope.inline(load(folder / step.trim), computed | window, f"{own}trim/")
    assert graph.guard is not None
    seen = padded | computed | trimmed | window
    spare = scope.inline(load(folder / graph.guard), seen, f"{own}guard/")[SPARE_OUTPUT]
    in_range = scope.all_of(scope.op("GreaterOrEqual", spare, scope.constant(0, np.float32)))
    made = scope.choose(
        scope.op("And", fits, in_range, stem=f"{own}kept"),
        {name: name for name in step.outputs},
        lambda _: trimmed,
        lambda inner: inner.inline(piece.original.model, values, f"{own}float/"),
    )
    return made, Embedded(
        step=step.name,
        size=graph.size,
        precision="int16" if graph.integer_model else "fp16",
        estimated_ms=graph.estimated_ms.get(chip),
        sha256=hashlib.sha256(binary).hexdigest(),
        outputs=list(made.values()),
    )


def _embedded(path: Path) -> tuple[Model, bytes]:
    """An EPContext model, with the binary that lay beside it."""
    model = load(path, compiled=True)
    (node,) = (node for node in model.proto.graph.node if node.op_type == "EPContext")
    binary = (path.parent / binary_of(node).s.decode()).read_bytes()
    binary_of(node).s = binary
    set_attribute(node, "embed_mode", 1)
    return model, binary


def _measure(scope: Scope, step: NpuStep, values: Values, matches: str) -> tuple[str, str]:
    """The frames of a step's inputs, and whether its graph takes them, in every dimension."""
    counts = [scope.constant([1])]
    for name, tensor in step.inputs.items():
        for length in tensor.length.axes if tensor.length else ():
            samples = scope.op("Shape", values[name], start=length.axis, end=length.axis + 1)
            spread = scope.op("Mul", samples, scope.constant(length.divisor))
            rounded_up = scope.op("Add", spread, scope.constant(length.scale - 1 - length.offset))
            counts.append(scope.op("Div", rounded_up, scope.constant(length.scale)))
    frames = scope.op("Max", *counts, stem=value_of(step.name, "frames"))
    scale, offset, divisor = np.reshape(
        [row for tensor in step.inputs.values() for row in _sizes(tensor)], (-1, 3)
    ).T
    scaled = scope.op("Add", scope.op("Mul", frames, scope.constant(scale)), scope.constant(offset))
    wanted = scope.op("Div", scaled, scope.constant(divisor))
    flags = [
        scope.op("Equal", _shapes(scope, [values[name] for name in step.inputs]), wanted),
        scope.op("GreaterOrEqual", frames, scope.constant(step.shortest)),
        scope.op("LessOrEqual", frames, scope.constant(step.graphs[0].size)),
        *([scope.op("Reshape", matches, scope.constant([1]))] if matches else []),
    ]
    return frames, scope.all_of(scope.op("Concat", *flags, axis=0), value_of(step.name, "fits"))


def _sizes(tensor: Tensor) -> list[tuple[int, int, int]]:
    """Of each axis, the scale, the offset and the divisor that give its size from the frames."""
    timed = {one.axis: one for one in (tensor.length.axes if tensor.length else ())}
    return [
        (timed[axis].scale, timed[axis].offset, timed[axis].divisor)
        if axis in timed
        else (0, size or 0, 1)
        for axis, size in enumerate(tensor.shape or ())
    ]


def _shapes(scope: Scope, names: Iterable[str]) -> str:
    return scope.op("Concat", *(scope.op("Shape", name) for name in names), axis=0)


def _give_name(scope: Scope, value: str, name: str) -> None:
    """A later value takes the name of an output, which an earlier one had got."""
    scope.rename(name, scope.fresh(name))
    scope.nodes.append(helper.make_node("Identity", [value], [name]))
