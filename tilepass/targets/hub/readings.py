"""A profile from AI Hub, as a Measurement."""

from typing import Any

from tilepass.model.graph import Graph
from tilepass.passes.analysis.attribution import region_finder
from tilepass.targets.hub.request import Request
from tilepass.targets.measurement import Layer, Measurement, Runs

_SLOWEST = 10


def measurement_of(profile: dict[str, Any], request: Request) -> Measurement | None:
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
