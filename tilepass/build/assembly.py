"""Writes the folders of a package, and says in a ``Package`` what they hold."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from importlib.metadata import version
from pathlib import Path

from onnx import ModelProto, ValueInfoProto

from tilepass import __version__
from tilepass.build.defaults import defaults_model
from tilepass.build.framing import pad_model, trim_model, with_window_names
from tilepass.build.graphs import Shipped
from tilepass.build.guard.guard import guard_model, tapped
from tilepass.build.parts import NpuPart
from tilepass.build.pieces import Piece
from tilepass.build.request import Extras
from tilepass.build.weights import save_sharing
from tilepass.chips import Chip
from tilepass.model.dims import required_inputs
from tilepass.model.encoding import encode
from tilepass.model.load import Model
from tilepass.model.runtime import Feeds
from tilepass.model.types import TensorType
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
from tilepass.targets.htp.binaries import BINARY, compile_binaries, provider_options

_WEIGHTS, ORIGINAL = "npu/weights.data", "npu/original.model.onnx"


@dataclass(frozen=True, kw_only=True)
class Contents:
    """What goes into a package, whichever way its graphs were tuned."""

    original: Piece
    pieces: list[Piece]
    stream: Stream | None
    chips: list[Chip]
    extras: Extras | None
    min_snr: float = 40.0
    emulate: bool = False
    longest: Mapping[str, int] = field(default_factory=dict)  # Of a drop-in: frames by step.
    stream_trim: ModelProto | None = None  # See ``Stream.trim``.
    pinned: Pinned | None = None
    defaults: Feeds = field(default_factory=dict)


def assemble(folder: Path, contents: Contents, graphs: Sequence[Shipped]) -> Package:
    """Everything but the checks, the estimates and the report. ``folder`` is empty."""
    renamed = {
        graph.stem: tapped(graph) if contents.chips else with_window_names(graph.model)
        for graph in graphs
    }
    sdks = [_write_chip(folder, renamed, chip, bool(contents.longest)) for chip in contents.chips]
    _write_portable(folder, graphs, renamed, contents)
    steps = [
        _npu_step(folder, [g for g in graphs if g.part.piece is piece], contents)
        if piece.on_npu
        else HostStep(name=piece.name, model=_write(folder, f"host/{piece.name}.onnx", piece.proto))
        for piece in contents.pieces
    ]
    extras, stream = contents.extras, contents.stream
    if stream and contents.stream_trim:
        stream = replace(stream, trim=_write(folder, "host/stream.last.onnx", contents.stream_trim))
    for name, source in extras.files.items() if extras else ():
        write_bytes(
            folder / "data" / name, source if isinstance(source, bytes) else read_bytes(source)
        )
    proto, defaults = contents.original.proto, None
    if contents.defaults:
        defaults = _write(folder, "host/input.defaults.onnx", defaults_model(contents.defaults))
    files = sorted(path for path in folder.rglob("*") if path.is_file())
    return Package(
        model=contents.original.name,
        model_fingerprint=contents.original.key,
        inputs={name: _tensor(kind) for name, kind in required_inputs(proto).items()},
        outputs={value.name: _tensor(TensorType.of(value)) for value in proto.graph.output},
        steps=steps,
        stream=stream,
        pinned=contents.pinned,
        defaults=defaults,
        weights=_WEIGHTS,
        chips={
            chip.name: _target(chip, len(graphs), bool(contents.longest)) for chip in contents.chips
        },
        versions={
            "tilepass": __version__,
            "onnxruntime": version("onnxruntime"),
            **({"onnxruntime-qnn": version("onnxruntime-qnn"), "qairt": sdks[0]} if sdks else {}),
        },
        recipe=Recipe(extras.name, dict(extras.data)) if extras else None,
        files={
            path.relative_to(folder).as_posix(): File(path.stat().st_size, sha256_file(path))
            for path in files
        },
    )


def write_manifest(folder: Path, package: Package) -> None:
    write_bytes(folder / MANIFEST, package.to_json().encode())


def _write(folder: Path, name: str, proto: ModelProto) -> str:
    write_pieces(folder / name, encode(Model(proto)))
    return name


def _write_chip(folder: Path, graphs: Mapping[str, Model], chip: Chip, apart: bool) -> str:
    named = {f"{stem}.onnx": model for stem, model in graphs.items()}
    compiled = compile_binaries(named, chip, apart)
    for name, binary in compiled.binaries.items():
        write_bytes(folder / chip.name / name, binary)
    for name, proto in compiled.models.items():
        _write(folder, f"{chip.name}/{name}", proto)
    return compiled.sdk


def _write_portable(
    folder: Path, graphs: Sequence[Shipped], renamed: Mapping[str, Model], contents: Contents
) -> None:
    models = {folder / ORIGINAL: contents.original.model} if contents.pinned else {}
    for graph in graphs:
        floats, integers = _portable_names(graph)
        models[folder / (integers or floats)] = renamed[graph.stem]
        if integers:
            models[folder / floats] = with_window_names(graph.float_model)
        if name := _host_model_name(graph.part):
            models[folder / name] = graph.part.piece.original.model
        if graph.untiled is not None:
            models[folder / _untiled_name(graph)] = with_window_names(graph.untiled)
        if graph.plan:
            write_bytes(folder / f"npu/{graph.stem}.plan.json", graph.plan.encode())
    save_sharing(models, folder / _WEIGHTS)


def _portable_names(graph: Shipped) -> tuple[str, str | None]:
    return f"npu/{graph.stem}.onnx", f"npu/{graph.stem}.int16.onnx" if graph.is_integer else None


def _host_model_name(part: NpuPart) -> str | None:
    """Only a step that some length does not fit needs its own nodes."""
    takes_any = part.sizing.overlap is not None and part.timing.shortest <= 1
    return f"npu/{part.name}.onnx" if part.lengths and not takes_any else None


def _untiled_name(graph: Shipped) -> str:
    return f"npu/{graph.stem}.untiled.onnx"


def _write_guard(
    folder: Path, graph: Shipped, step: Sequence[Shipped], contents: Contents
) -> str | None:
    if not contents.chips:
        return None
    guard = guard_model(
        graph, step, contents.min_snr, contents.chips[0] if contents.emulate else None
    )
    return _write(folder, f"host/{graph.stem}.guard.onnx", guard)


def _npu_step(folder: Path, graphs: Sequence[Shipped], contents: Contents) -> NpuStep:
    part, chips = graphs[0].part, contents.chips
    pads = [pad_model(graph.float_model) for graph in graphs]
    trim = trim_model(graphs[0].float_model)
    return NpuStep(
        name=part.name,
        inputs=_tensors(pads[0].graph.input[:-1], part.lengths),
        outputs=_tensors(trim.graph.output, part.lengths),
        shortest=part.timing.shortest,
        overlap=part.sizing.overlap,
        graphs=[
            StaticGraph(
                size=graph.size,
                pad=_write(folder, f"host/{graph.stem}.pad.onnx", pad),
                float_model=_portable_names(graph)[0],
                integer_model=_portable_names(graph)[1],
                untiled_model=None if graph.untiled is None else _untiled_name(graph),
                guard=_write_guard(folder, graph, graphs, contents),
                compiled={chip.name: f"{chip.name}/{graph.stem}.onnx" for chip in chips},
            )
            for graph, pad in zip(graphs, pads, strict=True)
        ],
        trim=_write(folder, f"host/{part.name}.trim.onnx", trim),
        host_model=_host_model_name(part),
    )


def _tensors(values: Iterable[ValueInfoProto], lengths: Mapping[str, Time]) -> dict[str, Tensor]:
    return {one.name: _tensor(TensorType.of(one), lengths.get(one.name)) for one in values}


def _tensor(kind: TensorType, length: Time | None = None) -> Tensor:
    dims = [dim if isinstance(dim, int) else None for dim in kind.shape or ()]
    return Tensor(kind.numpy_dtype.name, None if kind.shape is None else dims, length)


def _target(chip: Chip, graphs: int, apart: bool) -> Target:
    return Target(
        title=str(chip),
        binary=f"{chip.name}/{BINARY}",
        options=provider_options(chip),
        timed_on=chip.whose_time,
        binary_each=graphs > 1 and (apart or not chip.shares_weights(graphs)),
    )
