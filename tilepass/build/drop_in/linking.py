"""Joins the models of a package that has one graph for each step."""

import hashlib
from pathlib import Path

from onnx import ModelProto, helper

from tilepass.build.assembly import Contents
from tilepass.build.drop_in.calls import NpuCalls
from tilepass.build.drop_in.manifest import DropIn, Embedded, store_files, value_of
from tilepass.build.scope import Scope, Values
from tilepass.model.graph import Graph
from tilepass.passes.ops.rule import Refusal
from tilepass.pipeline.canonical import flattened
from tilepass.runner.package import NpuStep, Package, Pinned
from tilepass.support.errors import BadInput

_OLDEST_OPSET = 17  # That of the small models round each graph.


def link(folder: Path, package: Package, contents: Contents) -> tuple[ModelProto, DropIn]:
    """The drop-in of the package in ``folder``. Its manifest has the package's checks."""
    pieces, original = contents.pieces, contents.original
    beside = contents.extras.beside if contents.extras else {}
    ((chip, target),), proto = package.chips.items(), original.proto
    scope = Scope(max(_OLDEST_OPSET, *(Graph(one.model).opset for one in pieces)), package.inputs)
    try:
        made, graphs = _steps(scope, folder, package, contents)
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
    scope: Scope, folder: Path, package: Package, contents: Contents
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
    for step, piece in zip(package.steps, contents.pieces, strict=True):
        if isinstance(step, NpuStep):
            longest = contents.longest[step.name]
            made, graph = NpuCalls(scope, folder, step, values).link(piece, longest, matches)
            graphs.append(graph)
        else:
            made = scope.inline(piece.model, values)
        values |= made
    if package.pinned:
        whole = flattened(contents.original.model).model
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


def _give_name(scope: Scope, value: str, name: str) -> None:
    """A later value takes the name of an output, which an earlier one had got."""
    scope.rename(name, scope.fresh(name))
    scope.nodes.append(helper.make_node("Identity", [value], [name]))
