"""``tilepass profile``."""

import logging
from collections.abc import Sequence
from dataclasses import replace

from tilepass.checks.execute import CannotLoad, CannotRun, Outputs, run_on_cpu
from tilepass.checks.feeds import FeedSource, read_feeds, shapes_of
from tilepass.checks.judge import Blind, Gate, judge, recorded
from tilepass.chips import DEFAULT_CHIP, ChipSource, find_chip
from tilepass.model.dims import Shapes
from tilepass.model.runtime import Array
from tilepass.support.errors import BadInput
from tilepass.support.limits import HUB_SECONDS, check_seconds
from tilepass.targets.hub.device import DeviceRun, run_on_device
from tilepass.targets.hub.request import DryRun, Request, dry_run
from tilepass.targets.measurement import Measurement
from tilepass.targets.results import CheckOutcome, Results
from tilepass.verbs.workloads import Entrant, Models, candidates, load_all, tabulate

log = logging.getLogger(__name__)


def profile(
    models: Models,
    *,
    device: str | None = None,
    shapes: Shapes | None = None,
    inputs: FeedSource | None = None,
    timeout: float = HUB_SECONDS,
    fresh: bool = False,
    check: CheckOutcome | None = None,
    chip: ChipSource = DEFAULT_CHIP,
    qairt_version: str | None = None,
) -> Results:
    """Upload ``models`` to AI Hub and time them on ``device``, or else on the chip's own.

    Of the models that take the same inputs, the last is graded against the others, and ``check``
    says how it compared with them. A job that fails or times out is a row, not an error.
    """
    check_seconds("--timeout", timeout)
    chip = find_chip(chip)
    found, requests = _requests(models, shapes, inputs)
    expected = [_on_cpu(request) for request in requests]
    runs, setup = run_on_device(requests, device, timeout, fresh, chip, qairt_version)
    measured = map(with_snr, runs, expected)
    return Results([tabulate(list(zip(found, measured, strict=True)), check)], setup)


def preview_profile(
    models: Models,
    *,
    device: str | None = None,
    shapes: Shapes | None = None,
    inputs: FeedSource | None = None,
    chip: ChipSource = DEFAULT_CHIP,
    qairt_version: str | None = None,
) -> DryRun:
    """What ``profile`` would send. It needs no account, and connects to nothing."""
    return dry_run(_requests(models, shapes, inputs)[1], device, find_chip(chip), qairt_version)


def _requests(
    sources: Models, shapes: Shapes | None, inputs: FeedSource | None
) -> tuple[list[Entrant], list[Request]]:
    models = load_all(sources)
    samples = [[] if inputs is None else [read_feeds(inputs, model)] for model in models]
    found = candidates(models, shapes_of(samples[0][0] if samples[0] else None, shapes))
    requests = [Request(c.name, c.model, own) for c, own in zip(found, samples, strict=True)]
    return found, requests


def _on_cpu(request: Request) -> Sequence[Outputs]:
    try:
        return run_on_cpu(request.model, request.samples) if request.samples else []
    except CannotLoad as error:
        raise BadInput(f"{request.name} gives no CPU result to compare with: {error}.") from error
    except CannotRun as error:
        raise BadInput(f"{request.name} does not run on --inputs: {error}.") from error


def with_snr(run: DeviceRun, expected: Sequence[Outputs]) -> Measurement:
    if not run.outputs:
        return run.measurement
    actual = {name: _like(value, run.outputs[0][name]) for name, value in expected[0].items()}
    try:
        judgement = judge(recorded(expected[:1]), recorded([actual]), [run], Gate())
    except Blind as blind:
        judgement = blind.judgement
    snr = judgement.snr_by_value
    for name in judgement.blind:
        log.warning("Output %r is NaN, empty or constant on --inputs, so it proves nothing.", name)
        if name not in judgement.failing:
            del snr[name]
    return replace(run.measurement, snr_db=snr)


def _like(expected: Array, actual: Array) -> Array:
    """A device's output may come back in another shape, and with 32 bits for 64."""
    if actual.size != expected.size:
        return actual
    return actual.reshape(expected.shape).astype(expected.dtype)
