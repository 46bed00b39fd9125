"""Runs models on one real device, side by side."""

import logging
import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from statistics import mode
from typing import Any

from tilepass.checks.execute import Outputs
from tilepass.chips import Chip
from tilepass.model.graph import Graph
from tilepass.passes.analysis.attribution import region_finder
from tilepass.targets.htp.precision import check_precision
from tilepass.targets.hub.account import Account, Offer
from tilepass.targets.hub.request import Request, job_options, with_version
from tilepass.targets.hub.route import Route, ShippedRoute, read_record
from tilepass.targets.measurement import Layer, Measurement, Runs, Status

log = logging.getLogger(__name__)
_FIRST_PAUSE, _LONGEST_PAUSE = 0.05, 10.0

_SLOWEST = 10


@dataclass(frozen=True)
class DeviceRun:
    """A model's measurement on a device, and its outputs for each of the request's samples."""

    measurement: Measurement
    outputs: list[Outputs] = field(default_factory=list)


def run_on_device(
    requests: Sequence[Request],
    device_name: str | None,
    seconds: float,
    fresh: bool,
    chip: Chip,
    qairt_version: str | None = None,
) -> tuple[list[DeviceRun], dict[str, str]]:
    """The runs, and the set-up that they share. ``fresh`` measures again what has been measured.

    Either all requests have a binary, or none has.
    """
    deadline, pause = time.monotonic() + seconds, _FIRST_PAUSE
    for request in (request for request in requests if not request.binary):
        check_precision(request.model, chip)
    account = Account()
    device, options = account.device(device_name, chip), job_options(requests, chip)
    routes = [
        (ShippedRoute if one.binary else Route)(one, account, device, options) for one in requests
    ]
    version = _agree_on_version(routes, Offer(account), qairt_version, fresh)
    if fresh:
        for route in routes:
            route.forget("profile")
    waiting = routes
    while (
        waiting := [route for route in waiting if not route.advance()]
    ) and time.monotonic() < deadline:
        log.info("AI Hub: waiting for %s", ", ".join(route.waiting_for for route in waiting))
        time.sleep(min(pause, max(deadline - time.monotonic(), 0)))
        pause = min(pause * 1.5, _LONGEST_PAUSE)
    runs = [
        _late(route, seconds, fresh) if route in waiting else _collect(route) for route in routes
    ]
    setup = {"device": f"{device.name}, OS {device.os}", "QAIRT": version}
    if any("--qairt_version" not in job.options for r in routes for job in r.jobs.values()):
        setup["QAIRT"] += ", except in jobs of an earlier release, which named no version"
    named = with_version(options, version)
    return runs, setup | {f"{step} options": text for step, text in named.items()}


def check_target(
    device_name: str | None, chip: Chip, qairt_version: str | None, built_with: str | None = None
) -> str | None:
    """Refuse now, and not after long work, what ``run_on_device`` would refuse.

    Gives the version to ask it for, which loads a binary of the QAIRT ``built_with``.
    """
    account = Account()
    account.device(device_name, chip)
    if built_with:
        return Offer(account).loading(built_with, qairt_version)
    return None if qairt_version is None else Offer(account).named(qairt_version)


def _agree_on_version(routes: list[Route], offer: Offer, wanted: str | None, fresh: bool) -> str:
    """The one asked for; else that of the jobs to be picked up; else AI Hub's default."""
    records = [read_record(route.path) for route in routes]
    begun = [record.qairt_version or None for record in records if "compile" in record.ids]
    # A version that was withdrawn still serves where no job remains to be submitted.
    is_whole = len(set(begun)) == 1 and not fresh and all(route.is_submitted for route in routes)
    usable = [one for one in begun if one and (is_whole or one in offer.versions)]
    if wanted is not None:
        version = wanted if wanted in usable else offer.named(wanted)
    else:
        version = mode(usable) if usable else offer.default
    for route in routes:
        route.use(version, adopt=wanted is None and begun == [None] * len(routes))
    return version


def _without_figures(route: Route, status: Status, reason: str | None) -> DeviceRun:
    name = route.request.name
    return DeviceRun(Measurement(name=name, source="device", status=status, reason=reason))


def _late(route: Route, seconds: float, fresh: bool) -> DeviceRun:
    reason = (
        f"the {route.waiting_for} is still running after {seconds:.0f} s. "
        f"Run the same command{', without --fresh,' if fresh else ' again'} to pick it up"
    )
    return _without_figures(route, "timeout", reason)


def _collect(route: Route) -> DeviceRun:
    if route.failure:
        return _without_figures(route, "failed", route.failure)
    job, request = route.jobs["profile"], route.request
    with route.account.talking():
        measurement = _measurement_of(job.download_profile(), request)
        outputs = _outputs(job.download_output_data() or {}, request) if request.samples else []
        if measurement is None or outputs is None:
            route.fail(
                "profile", "its outputs are missing" if measurement else "its profile is empty"
            )
            return _without_figures(route, "failed", route.failure)
        built = route.built_with()
    details = {f"{step} job": str(one.url) for step, one in route.jobs.items()}
    details |= built
    if measurement.off_npu_layers:
        log.warning(
            "%s: %d LAYERS LEFT THE NPU, such as %r. Its time is not that of the NPU alone.",
            request.name,
            len(measurement.off_npu_layers),
            measurement.off_npu_layers[0].name,
        )
    return DeviceRun(
        replace(measurement, context_bytes=route.context_bytes(), details=details), outputs
    )


def _outputs(data: Outputs, request: Request) -> list[Outputs] | None:
    """The service renames outputs to output_0, output_1 and so on."""
    names = [value.name for value in request.model.proto.graph.output]
    keys = names if data.keys() == set(names) else [f"output_{i}" for i in range(len(names))]
    if any(len(data.get(key, ())) != len(request.samples) for key in keys):
        return None
    return [
        {name: data[key][sample] for name, key in zip(names, keys, strict=True)}
        for sample in range(len(request.samples))
    ]


# A profile from AI Hub, as a Measurement.


def _measurement_of(profile: dict[str, Any], request: Request) -> Measurement | None:
    """None if the profile has no times. Its own "estimated" time is only the fastest run."""
    summary = profile.get("execution_summary") or {}
    times = summary.get("all_inference_times")
    if not times:
        return None
    runs = Runs.of([microseconds / 1000 for microseconds in times])
    region_of = region_finder(Graph(request.model))
    layers = [
        Layer(
            layer["name"],
            layer["type"],
            layer["compute_unit"],
            layer["execution_time"] / 1000 if "execution_time" in layer else None,
            region_of(layer["name"]),
        )
        for layer in profile.get("execution_detail") or ()
    ]
    timed = sorted((layer for layer in layers if layer.ms), key=lambda layer: -(layer.ms or 0))
    peak = summary.get("inference_memory_peak_range") or (0, 0)
    return Measurement(
        name=request.name,
        source="device",
        reason=runs.doubt,
        ms=runs.ms,
        runs=runs,
        # The service sends 0 for what it did not record.
        peak_memory_bytes=peak[1] or summary.get("estimated_inference_peak_memory") or None,
        load_ms=(summary.get("first_load_time") or 0) / 1000 or None,
        slowest_layers=timed[:_SLOWEST],
        off_npu_layers=[layer for layer in layers if layer.unit in ("CPU", "GPU")],
    )
