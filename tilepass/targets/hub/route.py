"""One model's way through AI Hub: upload, compile, link, profile."""

import logging
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from msgspec import UNSET, UnsetType

from tilepass.model.load import Model
from tilepass.model.runtime import digests
from tilepass.model.save import save
from tilepass.model.weights import fingerprint
from tilepass.support import children
from tilepass.support.cache import cache_root, key_of, locked
from tilepass.support.documents import Document, NewerVersion
from tilepass.support.errors import BadInput
from tilepass.support.files import safe_name, write_bytes
from tilepass.targets.hub.account import Account, Gone
from tilepass.targets.hub.request import (
    ITERATIONS,
    Request,
    as_uploaded,
    profile_options,
    repeated_ports,
    with_version,
)

log = logging.getLogger(__name__)
_LOG_TAIL = 300


@dataclass
class JobRecord(Document):
    """What was submitted for one model.

    ``ids`` is by step: "upload", "compile", "link", and "profile ..." for each set of feeds.
    """

    FORMAT = "tilepass.hub-jobs"

    ids: dict[str, str] = field(default_factory=dict)
    context_bytes: int | None = None
    qairt_version: str | UnsetType = UNSET  # The first release named none.


def read_record(path: Path) -> JobRecord:
    try:
        return JobRecord.load(path) if path.exists() else JobRecord()
    except NewerVersion:
        raise
    except BadInput:
        log.warning("The job record %s is damaged, so its jobs are submitted again.", path)
        return JobRecord()


class Route:
    """The jobs of one model. ``advance`` never waits, so several routes run side by side."""

    JOBS: tuple[str, ...] = ("compile", "link", "profile")

    def __init__(
        self, request: Request, account: Account, device: Any, options: dict[str, str]
    ) -> None:
        self.request, self.account = request, account
        self._device, self._options = (
            device,
            {**options, "profile": profile_options(request.iterations)},
        )
        digest = fingerprint(request.model)
        binary = [request.binary.sha256] if request.binary else []
        # The record of an upload that still had these must not be picked up.
        removed = repeated_ports(request.model)
        key = key_of(account.url, device.name, device.os, options, digest, *binary, *removed)
        self.path = cache_root() / "hub" / f"{key}.json"
        self._profile_key = f"profile {key_of([digests(sample) for sample in request.samples])}"
        if request.iterations != ITERATIONS:
            self._profile_key += f" x{request.iterations}"
        self._steps = {step: step for step in ("upload", *self.JOBS)}
        self._steps["profile"] = self._profile_key
        self.jobs: dict[str, Any] = {}
        self.failure: str | None = None
        self.waiting_for = ""
        self._may_restart = True

    @property
    def is_submitted(self) -> bool:
        """Whether its last job exists already."""
        return any(key.startswith(self._profile_key) for key in read_record(self.path).ids)

    def use(self, version: str, adopt: bool = False) -> None:
        """Name ``version`` in every job. Jobs of another version stay in a record of their own.

        ``adopt`` goes on with jobs that named no version.
        """
        self._options = with_version(self._options, version)
        with locked(self.path):
            record = read_record(self.path)
            if "compile" not in record.ids:
                replace(record, qairt_version=version).save(self.path)
            elif not adopt and record.qairt_version != version:
                self.path = self.path.with_name(f"{key_of(self.path.stem, version)}.json")

    def advance(self) -> bool:
        """Submit whatever can be submitted now. True once there is nothing left to wait for."""
        try:
            with locked(self.path), self.account.talking():
                return self._advance()
        except Gone:  # The record is another account's, or its jobs were deleted.
            if not (self._may_restart and read_record(self.path).ids):
                raise
            self._may_restart = False
            self.jobs.clear()
            self.forget("upload")
            return False

    def forget(self, step: str) -> None:
        """Drop ``step`` and what was built on it, so that the next run submits them again."""
        record, order = read_record(self.path), list(self._steps)
        stale = tuple(order[order.index(step) :]) if step != "profile" else self._profile_key
        record.ids = {key: id_ for key, id_ in record.ids.items() if not key.startswith(stale)}
        record.context_bytes = record.context_bytes if step == "profile" else None
        record.save(self.path)

    def _advance(self) -> bool:
        for step in self.JOBS:
            job = self.jobs[step] = self.jobs.get(step) or self.account.client.get_job(
                self._id(step)
            )
            status = job.get_status()
            if status.failure:
                self.fail(step, status.message or "no reason given")
                return True
            if not status.success:
                self.waiting_for = f"{step} job {job.job_id} ({status.code.lower()})"
                return False
        return True

    def _id(self, step: str) -> str:
        key = self._steps[step]
        if known := read_record(self.path).ids.get(key):
            return known

        def remember(new: str) -> None:
            record = read_record(self.path)
            if new not in record.ids.values():
                record.ids[key] = new
                record.save(self.path)

        source = self._source(step)
        log.info("AI Hub: %s %s", step, self.request.name)
        with self.account.submitting(remember):
            new = self._upload() if step == "upload" else self._submit(step, source)
        remember(new)
        return new

    def _source(self, step: str) -> Any:
        """The service's model that ``step`` works on."""
        if step == "compile":
            return self.account.client.get_model(self._id("upload"))
        earlier = self.jobs.get({"link": "compile", "profile": "link"}.get(step, ""))
        return earlier and earlier.get_target_model()

    def _submit(self, step: str, source: Any) -> str:
        client, request = self.account.client, self.request
        common = {"device": self._device, "name": request.name, "options": self._options[step]}
        if step == "compile":
            job = client.submit_compile_job(source, input_specs=request.input_specs, **common)
        elif step == "link":
            job = client.submit_link_job(source, **common)
        else:
            inputs = request.dataset if request.samples else None
            job = client.submit_inference_job(
                source, inputs=inputs, profile=True, retry=False, **common
            )
        return str(job.job_id)

    def _upload(self) -> str:
        with children.workspace() as folder:
            path = folder / f"{safe_name(Path(self.request.name).stem)}.onnx"
            self._lay_out(as_uploaded(self.request.model), path)
            with self.account.talking():
                return str(self.account.client.upload_model(str(path), self.request.name).model_id)

    def _lay_out(self, model: Model, path: Path) -> None:
        """Given only the .onnx file, the client would silently leave external weights behind."""
        save(model, path / "model.onnx" if model.side_files() else path)

    def built_with(self) -> dict[str, str]:
        """What the context binary says of its options."""
        built = self.jobs["link"].get_target_model().metadata
        return {key.name.lower(): value for key, value in built.items()}

    def fail(self, step: str, reason: str) -> None:
        job = self.jobs[step]
        said = f"the {step} job {job.job_id} failed: {reason.rstrip('.')}. {self._save_logs(job)}"
        self.failure = self.account.redact(f"{said} See {job.url}")
        self.forget(step)

    def _save_logs(self, job: Any) -> str:
        with children.workspace() as folder:
            try:
                files = job.download_job_logs(str(folder))
            except Exception:  # The job's own reason matters more than its logs.
                return "Its logs could not be fetched."
            text = "\n".join(Path(file).read_text(errors="replace") for file in files)
        if not text.strip():
            return "It left no logs."
        path, text = self.path.with_name(f"{safe_name(job.job_id)}.log"), self.account.redact(text)
        write_bytes(path, text.encode())
        return f"Its logs are in {path}, and end: {' '.join(text.split())[-_LOG_TAIL:]}"

    def context_bytes(self) -> int | None:
        """The size of the context binary, which only a download tells."""
        with locked(self.path):
            record = read_record(self.path)
            if record.context_bytes is None:
                with children.workspace() as folder, self.account.talking():
                    binary = (
                        self.jobs["link"].get_target_model().download(str(folder / "context.bin"))
                    )
                    record.context_bytes = Path(binary).stat().st_size
                record.save(self.path)
            return record.context_bytes


class ShippedRoute(Route):
    """A compiled graph's binary is uploaded and run as it is. One upload serves every QAIRT."""

    JOBS = ("profile",)

    def use(self, version: str, adopt: bool = False) -> None:
        self._options = with_version(self._options, version)
        self._steps["profile"] = self._profile_key = f"{self._profile_key} with {version}"
        with locked(self.path):
            replace(read_record(self.path), qairt_version=version).save(self.path)

    def _source(self, step: str) -> Any:
        return None if step == "upload" else self.account.client.get_model(self._id("upload"))

    def _lay_out(self, model: Model, path: Path) -> None:
        """A folder of an EPContext model and the file that it names."""
        assert self.request.binary is not None
        write_bytes(path / "model.onnx", model.proto.SerializeToString())
        write_bytes(path / self.request.binary.name, self.request.binary.data)

    def context_bytes(self) -> int | None:
        return len(self.request.binary.data) if self.request.binary else None

    def built_with(self) -> dict[str, str]:
        return {}
