"""A stand-in for AI Hub on the loopback interface. Its times are made up, and mean nothing."""

import io
import itertools
import re
import threading
import time
import zipfile
from email.parser import BytesParser
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import parse_qs, urlparse

import h5py
import numpy as np
import onnx
from qai_hub import public_api_pb2 as pb
from qai_hub.util.dataset_entries_converters import dataset_entries_to_h5, h5_to_dataset_entries

from tests.helpers import oracle
from tilepass.chips import CHIPS, DEFAULT_CHIP
from tilepass.runner.reading import read_package
from tilepass.runner.sessions import on_hexagon
from tilepass.targets.htp.binaries import provider_options

try:
    from onnxruntime_qnn.build_and_package_info import qnn_version
except ImportError:  # No package can be built here, so any version will do.
    qnn_version = "2.51.0"

QAIRT = ".".join(qnn_version.split(".")[:2])  # The version that packages built here ask for.
TOKEN = "s3cr3t-t0ken-for-tests"
CONTEXT_BYTES = 4321
DEVICES = [
    pb.Device(name=name, os="13", attributes=["framework:qnn", "framework:onnx", f"hexagon:{core}"])
    for name, core in {chip.device: f"v{chip.arch}" for chip in CHIPS.values()}.items()
]


class Hub:
    """Tests change the attributes to cause faults, and read ``jobs`` and ``files``."""

    def __init__(self):
        self.jobs, self.models, self.files = {}, {}, {}
        self.requests = []
        self.errors = {}  # A pattern of "METHOD path", and the status to answer it with.
        self.failing, self.stalled = set(), set()  # Kinds of job; or, to fail, (kind, name).
        self.times = lambda model: [9000, 2000, 2100, 1900, 2000, 2500]
        self.versions = {"2.9": [], "2.50": ["default"], QAIRT: ["latest"]}  # Of QAIRT.
        self.sources = {}  # For each built model, the upload behind it.
        self.package = None  # Its portable graphs stand for a binary that the emulator cannot load.
        self.unit = pb.COMPUTE_UNIT_NPU
        self._ids = itertools.count(1)
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.hub = self
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()

    def close(self):
        self._server.shutdown()
        self._server.server_close()

    def submitted(self, kind):
        return [getattr(job, kind) for job in self.jobs.values() if job.HasField(kind)]

    def archive(self, model_id):
        with zipfile.ZipFile(io.BytesIO(self.files[model_id])) as archive:
            names = (name for name in archive.namelist() if not name.endswith("/"))
            return {Path(name).name: archive.read(name) for name in names}

    def uploaded(self, model_id):
        data = self.files[self.sources.get(model_id, model_id)]
        if not data.startswith(b"PK"):
            return onnx.load_from_string(data)
        with zipfile.ZipFile(io.BytesIO(data)) as archive, TemporaryDirectory() as folder:
            archive.extractall(folder)
            (name,) = (name for name in archive.namelist() if name.endswith("model.onnx"))
            return onnx.load(f"{folder}/{name}")

    def answer(self, method, parts, query, body):
        match method, *parts:
            case "GET", "devices":
                name, wanted = query.get("name", [""])[0], set(query.get("attributes", ()))
                found = [d for d in DEVICES if name in ("", d.name) and wanted <= set(d.attributes)]
                return pb.DeviceList(devices=found)
            case "GET", "frameworks":
                listed = [
                    {"name": "QAIRT", "api_version": v, "full_version": f"{v}.0.1", "api_tags": t}
                    for v, t in self.versions.items()
                ]
                return pb.FrameworkList(
                    frameworks=[*listed, {"name": "LiteRT", "api_version": "9"}]
                )
            case "POST", "models":
                return self._created(self._new_model(pb.Model.FromString(body)).model_id)
            case "GET", "models", id_, "multipart_upload":
                urls = {
                    "urls": [f"{self.url}/files/{id_}"],
                    "upload_id": "u",
                    "max_part_size": 2**30,
                }
                return pb.FileUploadResponse(multipart_url=urls)
            case ("POST", "models", id_, "multipart_upload") | ("PATCH", "datasets", id_):
                return self._created(id_)
            case "GET", "models", id_:
                return self.models[id_]
            case "GET", "models" | "datasets", id_, "download" | "download_data":
                name = "context.bin" if parts[0] == "models" else "data.h5"
                return pb.FileDownloadResponse(
                    url={"url": f"{self.url}/files/{id_}", "filename": name}
                )
            case "POST", "datasets":
                return self._created(f"d{next(self._ids)}")
            case "GET", "datasets", id_, "upload_url":
                return pb.FileUploadResponse(
                    url={"url": f"{self.url}/files/{id_}", "file_field_name": "file"}
                )
            case "GET", "datasets", id_:
                return pb.Dataset(
                    dataset_id=id_, expiration_time={"seconds": int(time.time()) + 9999}
                )
            case "POST", "jobs":
                return self._new_job(pb.Job.FromString(body))
            case "GET", "jobs", id_:
                return self._job(id_)
            case "GET", "jobs", id_, "result":
                return self._result(self.jobs[id_].inference_job)
            case "GET", "jobs", id_, "device_runs", "latest", "artifact_list", _:
                self.files["log"] = f"auth {TOKEN}\nop Mystery is not supported\n".encode()
                artifact = {"url": f"{self.url}/files/log", "filename": f"{id_}.log"}
                return pb.NamedArtifactDownloadURLList(artifacts=[artifact])
        raise KeyError(parts)

    def _created(self, id_):
        return pb.CreateUpdateResponse(id=id_, expiration_time={"seconds": int(time.time()) + 9999})

    def _new_model(self, model):
        model.model_id = f"m{next(self._ids)}"
        self.models[model.model_id] = model
        return model

    def _new_job(self, job):
        kind, id_ = job.WhichOneof("job"), f"j{next(self._ids)}"
        inner = getattr(job, kind)
        setattr(inner, f"{kind}_id", id_)
        if option(inner, "--qairt_version") not in (None, *self.versions):
            raise ValueError("no such version of QAIRT")
        sources = inner.models.models if kind == "link_job" else [inner.model]
        (source,) = sources
        source.CopyFrom(self.models[source.model_id])
        if kind == "compile_job":
            inner.device.CopyFrom(inner.devices.devices[0])
        if kind != "inference_job":
            made = (
                pb.MODEL_TYPE_QNN_DLC if kind == "compile_job" else pb.MODEL_TYPE_QNN_CONTEXT_BINARY
            )
            target = self._new_model(pb.Model(model_type=made, name="built", producer_id=id_))
            target.metadata.entries[pb.MODEL_METADATA_KEY_QNN_CONTEXT_BIN_VTCM] = "8"
            self.sources[target.model_id] = self.sources.get(source.model_id, source.model_id)
            self.files[target.model_id] = bytes(CONTEXT_BYTES)
            inner.target_model.CopyFrom(target)
        self.jobs[id_] = job
        return self._created(id_)

    def _job(self, id_):
        job = self.jobs[id_]
        kind = job.WhichOneof("job")
        inner = getattr(job, kind)
        reason = kind == "compile_job" and _repeated_ports(self.uploaded(inner.model.model_id))
        if kind in self.failing or (kind, inner.name) in self.failing:
            reason = "the graph is too large"
        if reason:
            inner.job_state, inner.failure_reason = pb.JOB_STATE_FAILED, reason
            job.available_artifacts[:] = [pb.JOB_ARTIFACT_TYPE_HUB_LOG]
        elif inner.job_state != pb.JOB_STATE_FAILED:
            inner.job_state = pb.JOB_STATE_CREATED if kind in self.stalled else pb.JOB_STATE_DONE
        return job

    def _result(self, job):
        model = self.uploaded(job.model.model_id)
        samples = _samples(self.files[job.dataset.dataset_id]) if job.dataset.dataset_id else []
        # As the client documents, the iterations are divided among the samples.
        iterations = int(option(job, "--max_profiler_iterations") or 100) // max(len(samples), 1)
        result = pb.InferenceJobResult()
        if times := self.times(model)[: max(iterations, 1)]:
            layers = [
                {
                    "name": f"{n.name}_token_1",
                    "layer_type_name": n.op_type,
                    "compute_unit": self.unit,
                    "execution_time": 500 if n.op_type == "Sin" else 10,
                }
                for n in model.graph.node
            ]
            detail = pb.ProfileDetail(major_version=1, minor_version=5, layer_details=layers)
            detail.all_execution_times[:], detail.execution_time = times, min(times)
            detail.cold_load_time, detail.execution_memory.peak.upper = 70_000, 5_000_000
            result.detail.CopyFrom(detail)
        if job.dataset.dataset_id:
            result.output_dataset_id = f"out{job.inference_job_id}"
            if result.output_dataset_id not in self.files:
                self.files[result.output_dataset_id] = _as_dataset(
                    self._infer(job.model.model_id, model, samples)
                )
        return pb.JobResult(inference_job_result=result)

    def _infer(self, model_id, model, samples):
        """The CPU's outputs, rounded to fp16; or for a binary, the emulator's."""
        is_compiled = model.graph.node[0].op_type == "EPContext"
        if is_compiled and not self.package:
            with TemporaryDirectory() as folder:
                for name, data in self.archive(model_id).items():
                    Path(folder, name).write_bytes(data)
                options = provider_options(DEFAULT_CHIP)
                run = on_hexagon(Path(folder, "model.onnx"), options, real=False)
                return [list(run(sample).values()) for sample in samples]
        if is_compiled:
            (portable,) = (
                graph.shipped
                for step in read_package(self.package).npu_steps
                for graph in step.graphs
                if onnx.load(self.package / graph.compiled["sm8550"]) == model
            )
            model = onnx.load(self.package / portable)
        runs = (oracle.outputs(model, sample) for sample in samples)
        return [[array.astype(np.float16).astype(np.float32) for array in run] for run in runs]


def option(job, name):
    found = re.search(rf"{name}[ =]([^ ;]+)", job.options)
    return found and found[1]


def _repeated_ports(model):
    """The reason for which the service fails the compile of such a model."""
    ports = {value.name for value in (*model.graph.input, *model.graph.output)}
    repeated = sorted(ports.intersection(value.name for value in model.graph.value_info))
    return repeated and f"{repeated} are in value_info and among the inputs or outputs"


def _samples(dataset):
    with h5py.File(io.BytesIO(dataset)) as file:
        inputs = h5_to_dataset_entries(file)
    return [dict(zip(inputs, s, strict=True)) for s in zip(*inputs.values(), strict=True)]


def _as_dataset(runs):
    outputs = {f"output_{n}": list(arrays) for n, arrays in enumerate(zip(*runs, strict=True))}
    buffer = io.BytesIO()
    with h5py.File(buffer, "w") as file:
        dataset_entries_to_h5(outputs, file)
    return buffer.getvalue()


class _Handler(BaseHTTPRequestHandler):
    def respond(self):
        hub, url = self.server.hub, urlparse(self.path)
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        hub.requests.append(line := f"{self.command} {url.path}")
        parts = url.path.strip("/").split("/")
        status = next(
            (code for pattern, code in hub.errors.items() if re.search(pattern, line)), None
        )
        if status == "drop":
            return None
        if status:
            return self.send(status, f"fault for {self.headers['Authorization']}".encode())
        if parts[0] == "files":
            return self.transfer(hub.files, parts[1], body)
        if self.headers["Authorization"] != f"token {TOKEN}":
            return self.send(401, b"no such token")
        try:
            reply = hub.answer(self.command, parts[2:], parse_qs(url.query), body)
        except KeyError:
            return self.send(404, b"not found")
        except ValueError as error:
            return self.send(400, str(error).encode())
        return self.send(200, reply.SerializeToString(), "application/x-protobuf")

    do_GET = do_POST = do_PUT = do_PATCH = respond

    def transfer(self, files, name, body):
        if self.command == "GET":
            return self.send(200, files[name], "application/octet-stream")
        if self.command == "POST":
            form = f"Content-Type: {self.headers['Content-Type']}\r\n\r\n".encode() + body
            body = BytesParser().parsebytes(form).get_payload()[-1].get_payload(decode=True)
        files[name] = body
        return self.send(200, b"")

    def send(self, status, body, kind="text/plain"):
        self.send_response(status)
        for header in (("Content-Type", kind), ("Content-Length", len(body)), ("ETag", '"1"')):
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass
