"""Writes the folders of a package, and says in a ``Package`` what they hold."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from importlib.metadata import version
from pathlib import Path

from onnx import ModelProto, ValueInfoProto

from tilepass import __version__
from tilepass.build.choosing.graphs import SizedGraph, lowered
from tilepass.build.defaults import defaults_model
from tilepass.build.request import Extras, Settings
from tilepass.build.steps import Step
from tilepass.build.trace import Trace
from tilepass.build.writing.framing import HostNodes, pad_model, trim_model, with_window_names
from tilepass.build.writing.lean import lean
from tilepass.build.writing.weights import save_sharing
from tilepass.chips import Chip
from tilepass.model.dims import required_inputs
from tilepass.model.encoding import encode
from tilepass.model.load import Model
from tilepass.model.runtime import Feeds
from tilepass.model.types import TensorType
from tilepass.model.weights import fingerprint, self_contained
from tilepass.partition.piece import Piece
from tilepass.passes.plan import PLAIN
from tilepass.runner.lengths import Time
from tilepass.runner.package import (
    MANIFEST,
    File,
    HostStep,
    NpuStep,
    Package,
    Pinned,
    Recipe,
    StaticGraph,
    Stream,
    Target,
    Tensor,
)
from tilepass.support.files import read_bytes, sha256_file, write_bytes, write_pieces
from tilepass.targets.htp.binaries import BINARY, compile_context, provider_options

_WEIGHTS, ORIGINAL = "npu/weights.data", "npu/original.model.onnx"
_CompiledName = Callable[[Chip, SizedGraph], str]


@dataclass(frozen=True, kw_only=True)
class Contents:
    """What goes into a package. ``graphs`` are by the name of their step.

    ``example`` is an input that the steps take.
    """

    original: Piece
    pieces: list[Piece]
    steps: list[Step]
    graphs: Mapping[str, Sequence[SizedGraph]]
    settings: Settings
    extras: Extras | None = None
    pinned: Pinned | None = None
    example: Feeds = field(default_factory=dict)
    defaults: Feeds = field(default_factory=dict)

    @property
    def longest(self) -> dict[str, int]:
        """Of a drop-in: the frames that each step takes."""
        return {step.name: step.sizing.longest or 1 for step in self.steps}


def assemble(folder: Path, contents: Contents) -> Package:
    """Everything but the checks and the report. ``folder`` is empty."""
    chips, extras = contents.settings.chips, contents.extras
    binaries = {chip: _binaries(contents, chip) for chip in chips}
    sdks = [_write_context(folder, chip, *one) for chip in chips for one in binaries[chip].items()]
    last, defaults = contents.steps[-1], None
    if (stream := _stream_of(last)) and (trim := _stream_trim(last, contents.original)):
        stream = replace(stream, trim=_write(folder, "host/stream.last.onnx", trim))
    if extras:
        for name, source in extras.files.items():
            data = source if isinstance(source, bytes) else read_bytes(source)
            write_bytes(folder / "data" / name, data)
    if contents.defaults:
        defaults = _write(folder, "host/input.defaults.onnx", defaults_model(contents.defaults))
    return replace(
        _write_steps(folder, contents, lambda chip, graph: f"{chip.name}/{graph.stem}.onnx"),
        model_fingerprint=fingerprint(contents.original.model),
        stream=stream,
        defaults=defaults,
        chips={chip.name: _target(chip, _one_each(binaries[chip])) for chip in chips},
        versions={
            "tilepass": __version__,
            "onnxruntime": version("onnxruntime"),
            **({"onnxruntime-qnn": version("onnxruntime-qnn"), "qairt": sdks[0]} if sdks else {}),
        },
        recipe=Recipe(extras.name, dict(extras.data)) if extras else None,
    )


def write_draft(
    folder: Path, step: Step, graphs: Sequence[SizedGraph], trace: Trace, settings: Settings
) -> None:
    """A package of one step and the host's behind it, whose portable graphs stand for binaries."""
    contents = Contents(
        original=trace.model,
        pieces=[step.piece, *(trace.host_after(step.piece) or ())],
        steps=[step],
        graphs={step.name: graphs},
        settings=settings,
    )
    package = _write_steps(folder, contents, lambda _, graph: _portable_name(graph))
    chips = {one.name: replace(_target(one, True), binary=_WEIGHTS) for one in settings.chips}
    steps = [replace(s, optimize=False) if isinstance(s, HostStep) else s for s in package.steps]
    write_manifest(folder, replace(package, chips=chips, steps=steps))


def write_manifest(folder: Path, package: Package) -> None:
    write_bytes(folder / MANIFEST, package.to_json().encode())


def _write(folder: Path, name: str, proto: ModelProto) -> str:
    write_pieces(folder / name, encode(Model(self_contained(Model(proto)))))
    return name


def _binaries(contents: Contents, chip: Chip) -> dict[str, Sequence[SizedGraph]]:
    """The graphs of each file. Only a step's sizes have weights to share."""
    groups = {step.name: contents.graphs[step.name] for step in contents.steps}
    if not chip.shares_weights:
        groups = {graph.stem: [graph] for own in groups.values() for graph in own}
    return {f"context.{name}.bin" if n else BINARY: groups[name] for n, name in enumerate(groups)}


def _one_each(binaries: Mapping[str, Sequence[SizedGraph]]) -> bool:
    return len(binaries) > 1 and all(len(graphs) == 1 for graphs in binaries.values())


def _write_context(folder: Path, chip: Chip, file: str, graphs: Sequence[SizedGraph]) -> str:
    compiled = compile_context({f"{one.stem}.onnx": one.model for one in graphs}, chip, file)
    write_bytes(folder / chip.name / file, compiled.binary)
    for name, proto in compiled.models.items():
        _write(folder, f"{chip.name}/{name}", proto)
    return compiled.sdk


def _write_steps(folder: Path, contents: Contents, compiled: _CompiledName) -> Package:
    """The manifest lists these files, and those that were in ``folder`` before."""
    save_sharing(((folder / name, one) for name, one in _portable(contents)), folder / _WEIGHTS)
    by_name, proto = {step.name: step for step in contents.steps}, contents.original.proto
    steps = [
        _npu_step(folder, by_name[piece.name], contents, compiled)
        if piece.on_npu
        else _host_step(folder, piece)
        for piece in contents.pieces
    ]
    files = sorted(path for path in folder.rglob("*") if path.is_file())
    return Package(
        model=contents.original.name,
        model_fingerprint="",
        inputs={name: _tensor(kind) for name, kind in required_inputs(proto).items()},
        outputs={value.name: _tensor(TensorType.of(value)) for value in proto.graph.output},
        steps=steps,
        stream=None,
        pinned=contents.pinned,
        weights=_WEIGHTS,
        chips={},
        versions={},
        files={
            path.relative_to(folder).as_posix(): File(path.stat().st_size, sha256_file(path))
            for path in files
        },
    )


def _portable(contents: Contents) -> Iterator[tuple[str, Model]]:
    """The models of npu/, one at a time, since together they can take gigabytes."""
    if contents.pinned:
        yield ORIGINAL, contents.original.model
    for step in contents.steps:
        if name := _host_model_name(step):
            yield name, step.piece.original.model
        for graph in contents.graphs[step.name]:
            yield _portable_name(graph), graph.model
            if graph.is_integer:
                yield f"npu/{graph.stem}.onnx", with_window_names(step.bucket(graph.size))
            if contents.settings.tile:
                yield _untiled_name(graph), with_window_names(lowered(step, graph.size, PLAIN))


def _portable_name(graph: SizedGraph) -> str:
    return f"npu/{graph.stem}{'.int16' if graph.is_integer else ''}.onnx"


def _host_model_name(step: Step) -> str | None:
    """Only a step that some length does not fit needs its own nodes."""
    takes_any = step.sizing.overlap is not None and step.timing.shortest <= 1
    return f"npu/{step.name}.onnx" if step.lengths and not takes_any else None


def _untiled_name(graph: SizedGraph) -> str:
    return f"npu/{graph.stem}.untiled.onnx"


def _host_step(folder: Path, piece: Piece) -> HostStep:
    model = _write(folder, f"host/{piece.name}.onnx", lean(piece.model).proto)
    return HostStep(name=piece.name, model=model)


def _npu_step(folder: Path, step: Step, contents: Contents, compiled: _CompiledName) -> NpuStep:
    graphs = []
    for graph in contents.graphs[step.name]:
        pad, stem = pad_model(step.bucket(graph.size)), graph.stem
        write_bytes(folder / f"npu/{stem}.plan.json", graph.candidate.plan.to_json().encode())
        graphs.append(
            StaticGraph(
                size=graph.size,
                pad=_write(folder, f"host/{stem}.pad.onnx", pad),
                float_model=f"npu/{stem}.onnx",
                integer_model=_portable_name(graph) if graph.is_integer else None,
                untiled_model=_untiled_name(graph) if contents.settings.tile else None,
                guard=_write(folder, f"host/{stem}.guard.onnx", graph.guard)
                if graph.guard
                else None,
                compiled={chip.name: compiled(chip, graph) for chip in contents.settings.chips},
                estimated_ms={chip: one.ms for chip, one in graph.estimates.items() if one.ms},
            )
        )
    trim = trim_model(step.bucket(step.sizes[-1]))
    return NpuStep(
        name=step.name,
        inputs=_tensors(pad.graph.input[:-1], step.lengths),
        outputs=_tensors(trim.graph.output, step.lengths),
        shortest=step.timing.shortest,
        overlap=step.sizing.overlap,
        graphs=graphs,
        trim=_write(folder, f"host/{step.name}.trim.onnx", trim),
        host_model=_host_model_name(step),
    )


def _tensors(values: Iterable[ValueInfoProto], lengths: Mapping[str, Time]) -> dict[str, Tensor]:
    return {one.name: _tensor(TensorType.of(one), lengths.get(one.name)) for one in values}


def _tensor(kind: TensorType, length: Time | None = None) -> Tensor:
    dims = [dim if isinstance(dim, int) else None for dim in kind.shape or ()]
    return Tensor(kind.numpy_dtype.name, None if kind.shape is None else dims, length)


def _target(chip: Chip, binary_each: bool) -> Target:
    return Target(
        title=str(chip),
        binary=f"{chip.name}/{BINARY}",
        options=provider_options(chip),
        timed_on=chip.whose_time,
        binary_each=binary_each,
    )


# How each window of the last NPU step goes straight on to the package's outputs.


def _stream_of(last: Step) -> Stream | None:
    found = last.piece.streaming
    return Stream(last.name, found.axes) if found and last.sizing.overlap else None


def _stream_trim(last: Step, original: Piece) -> ModelProto | None:
    """Drops the overlap from the host's results, if the host needed it: see ``Stream.trim``."""
    found = last.piece.streaming
    if not (found and found.host_looks_around):
        return None
    dtypes = {value.name: TensorType.of(value).dtype for value in original.proto.graph.output}
    nodes, inputs, outputs = HostNodes(), [], []
    for number, (name, axis) in enumerate(found.axes.items()):
        kind, whole = TensorType(dtypes[name], None), f"window_out{number}"
        inputs.append(kind.declare(whole))
        outputs.append(kind.declare(nodes.kept(whole, found.lengths[name], axis, name)))
    return nodes.model("stream", inputs, outputs)
