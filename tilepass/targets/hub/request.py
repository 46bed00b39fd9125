"""What is sent for one model. Option strings are constants: no user's text enters them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from onnx import TensorProto

from tilepass.model.dims import required_inputs
from tilepass.model.graph import Graph
from tilepass.model.load import Model
from tilepass.model.runtime import Array, Feeds
from tilepass.model.types import known_size
from tilepass.support.documents import Document

_QNN = "--qnn_options default_graph_htp_precision=FLOAT16;default_graph_htp_vtcm_size=8"
LINK_OPTIONS = f"{_QNN};default_graph_htp_optimizations=O=3"
PROFILE_OPTIONS = "--compute_unit npu --max_profiler_iterations 100"


@dataclass(frozen=True)
class Request:
    """A static model, and the samples whose outputs are wanted."""

    name: str
    model: Model
    samples: Sequence[Feeds] = ()

    @cached_property
    def input_specs(self) -> dict[str, tuple[tuple[int, ...], str]]:
        return {
            name: (tuple(known_size([dim]) for dim in kind.shape or ()), kind.numpy_dtype.name)
            for name, kind in required_inputs(self.model.proto).items()
        }

    @property
    def dataset(self) -> dict[str, list[Array]]:
        """In input order. The compile step narrows int64 inputs, so their data is narrowed too."""
        return {
            name: [s[name].astype(np.int32 if dtype == "int64" else dtype) for s in self.samples]
            for name, (_, dtype) in self.input_specs.items()
        }


def compile_options(requests: Sequence[Request]) -> str:
    """One string for all the models of a call, so that they are compared alike."""
    ports = inner = False
    for graph in (Graph(request.model) for request in requests):
        wide = {n for n, t in graph.types.items() if t.dtype == TensorProto.INT64} - graph.weights
        ports |= not wide.isdisjoint(graph.inputs | graph.outputs)
        inner |= bool(wide)
    flags = ["--truncate_64bit_io"] * ports + ["--truncate_64bit_tensors"] * inner
    return " ".join(["--target_runtime qnn_dlc", *flags, _QNN])


@dataclass(frozen=True)
class Upload:
    name: str
    model_bytes: int
    external_bytes: int
    input_bytes: int
    inputs: dict[str, str]


@dataclass(frozen=True)
class DryRun(Document):
    FORMAT = "tilepass.dry-run"

    device: str
    options: dict[str, str]
    uploads: list[Upload]


def job_options(requests: Sequence[Request]) -> dict[str, str]:
    return {"compile": compile_options(requests), "link": LINK_OPTIONS, "profile": PROFILE_OPTIONS}


def dry_run(requests: Sequence[Request], device: str) -> DryRun:
    uploads = [
        Upload(
            request.name,
            request.model.proto.ByteSize(),
            sum(file.stat().st_size for file in request.model.side_files()),
            sum(array.nbytes for arrays in request.dataset.values() for array in arrays),
            {name: str(kind) for name, kind in required_inputs(request.model.proto).items()},
        )
        for request in requests
    ]
    return DryRun(device, job_options(requests), uploads)
