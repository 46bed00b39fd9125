"""What can be checked in a package that was built without guards: the range of each input."""

import json
import logging
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tilepass.runner.package import NpuStep, StaticGraph
    from tilepass.runner.results import Feeds

log = logging.getLogger(__name__)
_FP16_RANGE = (-65504.0, 65504.0)


def inputs_in_range(
    folder: Path, step: "NpuStep", graph: "StaticGraph"
) -> Callable[["Feeds"], bool]:
    """Stands in for the guard of ``graph``. An integer graph's ranges are in its plan."""
    plan = (folder / graph.float_model).with_suffix(".plan.json")
    ranges = {}
    if graph.integer_model:
        log.warning(
            "%s has no range guard, so its integers can clip unnoticed. Build the package again.",
            folder / graph.integer_model,
        )
        if plan.is_file():
            ranges = json.loads(plan.read_bytes())["integers"]["ranges"]
    allowed = {
        f"window_in{number}": ranges.get(name, _FP16_RANGE)
        for number, (name, tensor) in enumerate(step.inputs.items())
        if tensor.dtype.startswith("float")
    }

    return lambda values: all(
        low <= values[name].min() and values[name].max() <= high
        for name, (low, high) in allowed.items()
    )
