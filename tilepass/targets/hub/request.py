"""What is sent for one model. A user's text enters an option string only as a plain word."""

import hashlib
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from onnx import TensorProto

from tilepass.chips import Chip
from tilepass.model.dims import required_inputs
from tilepass.model.graph import Graph
from tilepass.model.load import Model
from tilepass.model.runtime import Array, Feeds
from tilepass.model.types import known_size
from tilepass.support.documents import Document
from tilepass.support.errors import BadInput

PLAIN_WORD = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]*")
ITERATIONS = 100
_LEAST_FOR_A_SAMPLE = 20


def profile_options(iterations: int) -> str:
    return f"--compute_unit npu --max_profiler_iterations {iterations}"


@dataclass(frozen=True)
class Binary:
    """A context binary, under the name by which an EPContext model finds it."""

    name: str
    data: bytes

    @cached_property
    def sha256(self) -> str:
        return hashlib.sha256(self.data).hexdigest()


@dataclass(frozen=True)
class Request:
    """A static model, and the samples whose outputs are wanted.

    With a ``binary``, the model is an EPContext model, and AI Hub compiles nothing.
    """

    name: str
    model: Model
    samples: Sequence[Feeds] = ()
    binary: Binary | None = None

    @cached_property
    def input_specs(self) -> dict[str, tuple[tuple[int, ...], str]]:
        return {
            name: (tuple(known_size([dim]) for dim in kind.shape or ()), kind.numpy_dtype.name)
            for name, kind in required_inputs(self.model.proto).items()
        }

    @property
    def iterations(self) -> int:
        """AI Hub divides a job's iterations among its samples."""
        return max(ITERATIONS, _LEAST_FOR_A_SAMPLE * len(self.samples))

    @property
    def dataset(self) -> dict[str, list[Array]]:
        """In input order. The compile step narrows int64 inputs, so their data is narrowed too."""
        narrowed = {} if self.binary else {"int64": np.int32}
        return {
            name: [s[name].astype(narrowed.get(dtype, dtype)) for s in self.samples]
            for name, (_, dtype) in self.input_specs.items()
        }


def repeated_ports(model: Model) -> list[str]:
    """The inputs and outputs that ``value_info`` declares again. AI Hub compiles no such model."""
    graph = model.proto.graph
    ports = {value.name for value in (*graph.input, *graph.output)}
    return [value.name for value in graph.value_info if value.name in ports]


def as_uploaded(model: Model) -> Model:
    if not (repeated := repeated_ports(model)):
        return model
    copy = model.copy()
    del copy.proto.graph.value_info[:]
    inner = (value for value in model.proto.graph.value_info if value.name not in repeated)
    copy.proto.graph.value_info.extend(inner)
    return copy


@dataclass(frozen=True)
class Upload:
    """The sizes and inputs of one model that a dry run would upload."""

    name: str
    model_bytes: int
    external_bytes: int
    input_bytes: int
    inputs: dict[str, str]


@dataclass(frozen=True)
class DryRun(Document):
    """What a call would send to AI Hub."""

    FORMAT = "tilepass.dry-run"

    device: str
    options: dict[str, str]
    uploads: list[Upload]


def job_options(requests: Sequence[Request], chip: Chip) -> dict[str, str]:
    """By job. All the models of a call share them, so that they are compared alike."""
    if any(request.binary for request in requests):
        return {"profile": profile_options(ITERATIONS)}
    ports = inner = False
    for graph in (Graph(request.model) for request in requests):
        wide = {n for n, t in graph.types.items() if t.dtype == TensorProto.INT64} - graph.weights
        ports |= not wide.isdisjoint(graph.inputs | graph.outputs)
        inner |= bool(wide)
    flags = ["--truncate_64bit_io"] * ports + ["--truncate_64bit_tensors"] * inner
    precision = "default_graph_htp_precision=FLOAT16;" if chip.fp16 else ""
    qnn = f"--qnn_options {precision}default_graph_htp_vtcm_size={chip.vtcm_mb}"
    return {
        "compile": " ".join(["--target_runtime qnn_dlc", *flags, qnn]),
        "link": f"{qnn};default_graph_htp_optimizations=O=3",
        "profile": profile_options(ITERATIONS),
    }


def checked_version(version: str) -> str:
    if not PLAIN_WORD.fullmatch(version := version.strip()):
        raise BadInput(f"--qairt-version {version!r} is no version. Write it like 2.51.")
    return version


def with_version(options: dict[str, str], version: str) -> dict[str, str]:
    return {step: f"{text} --qairt_version {version}" for step, text in options.items()}


def dry_run(
    requests: Sequence[Request], device: str | None, chip: Chip, qairt_version: str | None
) -> DryRun:
    uploads = [
        Upload(
            request.name,
            as_uploaded(request.model).proto.ByteSize(),
            len(request.binary.data)
            if request.binary
            else sum(file.stat().st_size for file in request.model.side_files()),
            sum(array.nbytes for arrays in request.dataset.values() for array in arrays),
            {name: str(kind) for name, kind in required_inputs(request.model.proto).items()},
        )
        for request in requests
    ]
    options = job_options(requests, chip)
    if qairt_version is not None:
        options = with_version(options, checked_version(qairt_version))
    return DryRun(device or chip.device or "none: give --device", options, uploads)
