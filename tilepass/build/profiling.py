"""``tilepass profile`` of a package or a drop-in."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np

from tilepass.build import shipped_graphs
from tilepass.build.drop_in.runner import DropInRunner
from tilepass.build.running import open_runner
from tilepass.checks.feeds import FeedSource, read_npz
from tilepass.chips import ChipSource, find_chip
from tilepass.runner import Runner
from tilepass.runner.executors import Executor, ModelFile, Run, in_process
from tilepass.runner.package import WINDOW_INPUT
from tilepass.runner.results import Array, Feeds
from tilepass.support.errors import BadInput
from tilepass.support.files import StrPath
from tilepass.support.limits import HUB_SECONDS, MIN_EMULATED_SNR_DB, check_seconds
from tilepass.targets.hub.device import DeviceRun, check_target, run_on_device
from tilepass.targets.hub.request import DryRun, Request, dry_run
from tilepass.targets.measurement import Measurement
from tilepass.targets.results import Results, Row, Table
from tilepass.verbs.profile import with_snr

_Windows = dict[str, tuple[Feeds, dict[str, Array]]]


@dataclass(frozen=True)
class _Job:
    """``expected`` is what the CPU gives for the request's sample, without the padding."""

    request: Request
    expected: dict[str, Array]
    precision: str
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
    """Run the shipped binary of a package or a drop-in on a device of AI Hub, graph by graph.

    ``inputs`` are the whole model's. Each graph that they reach is compared with the CPU.
    """
    check_seconds("--timeout", timeout)
    jobs, runner = _jobs(package, inputs, chip)
    built, target = runner.package, find_chip(runner.chip or "")
    version = check_target(device, target, qairt_version, built.versions["qairt"])
    requests = [job.request for job in jobs]
    runs, setup = run_on_device(requests, device, timeout, fresh, target, version)
    binaries = dict.fromkeys(one.binary.sha256[:12] for one in requests if one.binary)
    setup |= {
        "chip": built.chips[target.name].title,
        "simulated": built.chips[target.name].timed_on,
        "built with": ", ".join(f"{name} {number}" for name, number in built.versions.items()),
        "SHA-256 of each binary": ", ".join(binaries),
    }
    rows = [_row(job, run) for job, run in zip(jobs, runs, strict=True)]
    notes = ["The device ran the shipped binary."]
    if inputs is None:
        notes.append("It ran on random data. Give --inputs to compare its results with the CPU's.")
    return Results([Table(built.model, rows, notes)], setup)


def preview_package(
    package: StrPath,
    *,
    device: str | None = None,
    inputs: FeedSource | None = None,
    chip: ChipSource | None = None,
    qairt_version: str | None = None,
) -> DryRun:
    """What ``profile_package`` would send. It needs no account, and connects to nothing."""
    jobs, runner = _jobs(package, inputs, chip)
    version = qairt_version or runner.package.versions["qairt"]
    return dry_run([job.request for job in jobs], device, find_chip(runner.chip or ""), version)


def _jobs(
    package: StrPath, inputs: FeedSource | None, chip: ChipSource | None
) -> tuple[list[_Job], Runner]:
    first: _Windows = {}
    name = None if chip is None else find_chip(chip).name
    with open_runner(package, "cpu", name, executor=_recording(first)) as runner:
        if runner.chip is None:
            raise BadInput(f"{package} was built with --chip none. Build it for the device's chip.")
        feeds = inputs if inputs is None or isinstance(inputs, Mapping) else read_npz(inputs)
        if isinstance(runner, DropInRunner):
            return list(_of_drop_in(runner, runner.values(feeds) if feeds else {})), runner
        if feeds:
            runner.run(feeds)
        return list(_of_package(runner, first)), runner


def _recording(first: _Windows) -> Executor:
    """Keeps the first window that each graph gets, and the valid part of what the CPU makes."""

    def execute(model: ModelFile) -> Run:
        run = in_process(model)

        def recorded(feeds: Feeds) -> dict[str, Array]:
            outputs = run(feeds)
            if model.graph and model.step and model.graph.shipped not in first:
                start, stop = bounds[-1][:2]
                valid = {}
                for number, tensor in enumerate(model.step.outputs.values()):
                    array = outputs[name := f"window_out{number}"]
                    axes = tensor.time_axes
                    for time in axes:
                        array = array.take(np.arange(time.length.at(stop - start)), time.axis)
                    valid[name] = array
                first[model.graph.shipped] = feeds, valid
            elif WINDOW_INPUT in feeds:
                bounds[:] = [feeds[WINDOW_INPUT]]
            return outputs

        return recorded

    bounds: list[Array] = []  # Of the window that was padded last.
    return execute


def _of_package(runner: Runner, first: _Windows) -> Iterator[_Job]:
    for step in runner.package.npu_steps:
        for graph in step.graphs:
            feeds, expected = first.get(graph.shipped, ({}, {}))
            request = shipped_graphs.of_package(runner, step, graph, [feeds] if feeds else [])
            precision = "int16" if graph.integer_model else "fp16"
            yield _Job(request, expected, precision, graph.estimated_ms.get(runner.chip or ""))


def _of_drop_in(runner: DropInRunner, values: Feeds) -> Iterator[_Job]:
    for graph in runner.manifest.graphs:
        seen = values if values.get(graph.value("fits")) else {}
        expected = {
            f"window_out{number}": _unpadded(seen[name], seen[graph.value(f"part{number}")])
            for number, name in enumerate(graph.outputs)
            if seen
        }
        each_ms = graph.estimated_ms and graph.estimated_ms / graph.windows
        request = shipped_graphs.of_drop_in(runner, graph, seen)
        yield _Job(request, expected, graph.precision, each_ms)


def _row(job: _Job, run: DeviceRun) -> Row:
    valid = [
        {name: _unpadded(outputs[name], wanted) for name, wanted in job.expected.items()}
        for outputs in run.outputs
    ]
    measured = with_snr(replace(run, outputs=valid), [job.expected])
    snr = min(measured.snr_db.values(), default=None)
    return Row(
        workload=job.request.name,
        ours=replace(measured, name=f"the binary, in {job.precision}"),
        alternatives=[Measurement(name="the simulator", source="estimate", ms=job.estimated_ms)],
        check=None if snr is None else "passed" if snr >= MIN_EMULATED_SNR_DB else "failed",
    )


def _unpadded(padded: Array, like: Array) -> Array:
    return padded[tuple(map(slice, like.shape))] if padded.ndim == like.ndim else padded
