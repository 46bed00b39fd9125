"""Joins the models of a package that has one graph for each step."""

import hashlib
from collections import defaultdict
from collections.abc import Mapping, Sequence
from copy import deepcopy
from pathlib import Path

from onnx import ModelProto, TensorProto, helper, numpy_helper

from tilepass.build.drop_in.calls import NpuCalls
from tilepass.build.drop_in.manifest import DropIn, Embedded, store_files, value_of
from tilepass.build.writing.assembly import Contents
from tilepass.build.writing.lean import lean
from tilepass.build.writing.scope import Scope, Values
from tilepass.importing.canonical import flattened
from tilepass.model.builder import remove_named
from tilepass.model.graph import Graph
from tilepass.model.load import Model
from tilepass.model.runtime import Feeds
from tilepass.model.walk import all_graphs
from tilepass.model.weights import self_contained
from tilepass.passes.ops.rule import Refusal
from tilepass.runner.package import Limit, NpuStep, Package
from tilepass.support.errors import BadInput

_OLDEST_OPSET = 17  # That of the small models round each graph.
_SHARED_FROM = 1024  # Bytes.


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
    model = self_contained(Model(model))
    _store_weights_once(model)
    model.graph.initializer.extend(
        numpy_helper.from_array(a, n) for n, a in contents.defaults.items()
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
        inputs={name: one for name, one in package.inputs.items() if name not in contents.defaults},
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
    fixed = [name for name, one in package.inputs.items() if one.shape and None not in one.shape]
    values, graphs, matches = dict(given), [], ""
    if pinned := package.pinned:
        shapes = ((name, *one) for name, shape in pinned.shapes.items() for one in enumerate(shape))
        limits = [*pinned.limits, *(Limit(name, axis, n, n) for name, axis, n in shapes)]
        matches = _is_taken(scope, limits, pinned.switches)
        # For any other shape the steps run on inputs made to fit, and the original after them.
        exact = [one for one in limits if one.least == one.size]
        if pinned.switches:  # The other branch's inputs need not even agree in their lengths.
            exact = [
                Limit(name, axis, size, size)
                for name, array in contents.example.items()
                for axis, size in enumerate(array.shape)
                if (package.inputs[name].shape or [None] * array.ndim)[axis] is None
            ]
        if exact:
            values |= scope.choose(
                matches,
                {one.input: f"tilepass/{one.input}" for one in exact},
                lambda _: given,
                lambda inner: _fitted(inner, exact, contents.example),
            )
    for step, piece in zip(package.steps, contents.pieces, strict=True):
        if isinstance(step, NpuStep):
            longest = contents.longest[step.name]
            made, graph = NpuCalls(scope, folder, step, values, fixed).link(piece, longest, matches)
            graphs.append(graph)
        else:
            made = scope.inline(lean(piece.model), values)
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


def _length(scope: Scope, limit: Limit) -> str:
    return scope.op("Shape", limit.input, start=limit.axis, end=limit.axis + 1)


def _is_taken(scope: Scope, limits: Sequence[Limit], switches: Mapping[str, bool]) -> str:
    bounds = {_length(scope, one): (one.least, one.size) for one in limits}
    for name, flag in switches.items():
        number = scope.op("Cast", name, to=TensorProto.INT64)
        bounds[scope.op("Reshape", number, scope.constant([1]))] = (int(flag), int(flag))
    numbers, (least, most) = scope.op("Concat", *bounds, axis=0), zip(*bounds.values(), strict=True)
    flags = [
        scope.op("GreaterOrEqual", numbers, scope.constant(list(least))),
        scope.op("LessOrEqual", numbers, scope.constant(list(most))),
    ]
    return scope.all_of(scope.op("And", *flags), value_of("", "pinned"))


def _fitted(scope: Scope, limits: Sequence[Limit], example: Feeds) -> Values:
    """Each input cut short, or with its end repeated. Zeros might be no valid input."""
    values: dict[str, str] = {}
    for one in limits:
        last = scope.op("Sub", _length(scope, one), scope.constant(1))
        indices = scope.op("Min", scope.constant(range(one.size)), last)
        data, usual = values.get(one.input, one.input), example[one.input]
        if usual.dtype.kind == "f":  # An empty cache has no end, so its index, -1, takes a zero.
            pads = [int(n == usual.ndim + one.axis) for n in range(2 * usual.ndim)]
            data = scope.op("Pad", data, scope.constant(pads))
        values[one.input] = scope.op("Gather", data, indices, axis=one.axis)
    return values


def _store_weights_once(model: ModelProto) -> None:
    """A weight that several branches hold moves to the main graph, where each can read it."""
    graphs, alike = list(all_graphs(model)), defaultdict[object, list[TensorProto]](list)
    for one in (tensor for graph in graphs for tensor in graph.initializer):
        if len(data := one.raw_data) >= _SHARED_FROM:
            alike[one.data_type, *one.dims, hashlib.sha256(data).digest()].append(one)
    shared = [copies for copies in alike.values() if len(copies) > 1]
    names = {one.name: copies[0].name for copies in shared for one in copies}
    kept = [deepcopy(copies[0]) for copies in shared]
    for graph in graphs:
        remove_named(graph.initializer, set(names))
        for node in graph.node:
            node.input[:] = [names.get(name, name) for name in node.input]
    model.graph.initializer.extend(kept)


def _give_name(scope: Scope, value: str, name: str) -> None:
    """A later value takes the name of an output, which an earlier one had got."""
    scope.rename(name, scope.fresh(name))
    scope.nodes.append(helper.make_node("Identity", [value], [name]))
