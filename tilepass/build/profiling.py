"""``tilepass profile PACKAGE``."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from tilepass.build.framing import padding_of
from tilepass.checks.feeds import FeedSource, read_npz
from tilepass.chips import Chip, ChipSource, find_chip
from tilepass.model.load import load
from tilepass.pipeline.profile import with_snr
from tilepass.runner import Runner
from tilepass.runner.executors import ModelFile, Run, in_process
from tilepass.runner.results import Array, Feeds
from tilepass.support.errors import BadInput
from tilepass.support.files import StrPath
from tilepass.support.limits import HUB_SECONDS, check_seconds
from tilepass.targets.hub.device import run_on_device
from tilepass.targets.hub.request import DryRun, Request, dry_run
from tilepass.targets.measurement import Measurement
from tilepass.targets.results import Results, Row, Table


@dataclass(frozen=True)
class _Job:
    """``expected`` is what the float graph gives for the request's samples."""

    request: Request
    expected: list[dict[str, Array]]
    estimated_ms: float | None


def profile_package(
    package: StrPath,
    *,
    device: str | None = None,
    inputs: FeedSource | None = None,
    timeout: float = HUB_SECONDS,
    fresh: bool = False,
    chip: ChipSource | None = None,
    qairt_version: str | None = None,
) -> Results:
    """Time a package's graphs on a device of AI Hub, linked into one binary as they are shipped.

    ``inputs`` are the whole model's. Each graph that they reach is compared with the CPU.
    """
    check_seconds("--timeout", timeout)
    jobs, target = _prepare(package, inputs, chip)
    requests = [job.request for job in jobs]
    runs, setup = run_on_device(requests, device, timeout, fresh, target, qairt_version, True)
    rows = [_row(job, with_snr(run, job.expected)) for job, run in zip(jobs, runs, strict=True)]
    note = "AI Hub compiled the portable graphs itself. The package's own binary was not uploaded."
    return Results([Table(str(package), rows, [note])], setup)


def preview_package(
    package: StrPath,
    *,
    device: str | None = None,
    inputs: FeedSource | None = None,
    chip: ChipSource | None = None,
    qairt_version: str | None = None,
) -> DryRun:
    """What ``profile_package`` would send. It needs no account, and connects to nothing."""
    jobs, target = _prepare(package, inputs, chip)
    return dry_run([job.request for job in jobs], device, target, qairt_version)


def _prepare(
    package: StrPath, inputs: FeedSource | None, chip: ChipSource | None
) -> tuple[list[_Job], Chip]:
    first: dict[str, tuple[Feeds, dict[str, Array]]] = {}

    def recording(model: ModelFile) -> Run:
        """Keeps the first window that each graph gets, and what the CPU makes of it."""
        run = in_process(model)

        def recorded(feeds: Feeds) -> dict[str, Array]:
            outputs = run(feeds)
            if model.graph:
                results = {n: a for n, a in outputs.items() if n.startswith("window_out")}
                first.setdefault(model.graph.shipped, (feeds, results))
            return outputs

        return recorded

    runner = Runner(
        package, "cpu", None if chip is None else find_chip(chip).name, executor=recording
    )
    if runner.chip is None:
        raise BadInput(f"{package} was built with --chip none. Build it for the device's chip.")
    if inputs is not None:
        runner.run(inputs if isinstance(inputs, Mapping) else read_npz(inputs))
    jobs = []
    for step in runner.package.npu_steps:
        for graph in step.graphs:
            seen = [first[graph.shipped]] if graph.shipped in first else []
            model, samples = load(runner.file(graph.shipped)), [feeds for feeds, _ in seen]
            request = Request(f"{step.name}, {graph.size} frames", model, samples)
            expected = [outputs for _, outputs in seen]
            jobs.append(_Job(request, expected, graph.estimated_ms.get(runner.chip)))
    return jobs, find_chip(runner.chip)


def _row(job: _Job, measured: Measurement) -> Row:
    estimate = Measurement(name="the simulator", source="estimate", ms=job.estimated_ms)
    return Row(
        workload=job.request.name,
        ours=replace(measured, name=job.request.model.name),
        alternatives=[estimate],
        flops=padding_of(job.request.model).flops,
    )
