"""``tilepass tune``."""

import time
from dataclasses import replace
from math import isfinite
from pathlib import Path
from typing import get_args

from tilepass.checks.feeds import read_feeds, shapes_of
from tilepass.checks.sources import Inputs, sources_of
from tilepass.chips import DEFAULT_CHIP, Chip, ChipSource, find_chip
from tilepass.model.dims import Shapes, pin, required_inputs
from tilepass.model.load import Model, ModelSource, load
from tilepass.model.padding import Padding
from tilepass.model.save import check_output, save
from tilepass.support.errors import BadInput
from tilepass.support.extras import require
from tilepass.support.files import StrPath
from tilepass.support.limits import MIN_EMULATED_SNR_DB, TUNE_SECONDS, check_seconds
from tilepass.targets.htp.precision import check_precision, is_quantised
from tilepass.targets.hub.device import check_target
from tilepass.tuning.floats import tune_floats
from tilepass.tuning.integers.contest import tune_integers
from tilepass.tuning.integers.samples import read_samples, split
from tilepass.tuning.job import Job, OnDevice, Tuned
from tilepass.tuning.outcome import Precision

__all__ = ["Tuned", "plan_path", "tune"]
_INTEGER_SNR_DB = 40.0  # The search spends whatever accuracy it is allowed to.


def plan_path(output: StrPath) -> Path:
    return Path(output).with_suffix(".plan.json")


def tune(
    model: ModelSource,
    *,
    output: StrPath | None = None,
    budget: float = TUNE_SECONDS,
    shapes: Shapes | None = None,
    inputs: Inputs | None = None,
    inexact: bool = False,
    device: str | None = None,
    fresh: bool = False,
    chip: ChipSource = DEFAULT_CHIP,
    min_snr: float | None = None,
    emulate: bool = True,
    qairt_version: str | None = None,
    precision: Precision | None = None,
) -> Tuned:
    """Search for the fastest plan. With ``output``, write the model there and its plan beside it.

    The model is repaired first, and the result must keep ``min_snr`` in the emulator.
    ``inexact`` admits the rewrites that change bits. With ``device``, the finalists are uploaded
    to AI Hub, and that device makes the final choice; ``fresh`` has it measure them again.

    ``precision`` is "fp16" unless the chip has none. "int16" calibrates on some of ``inputs`` and
    is checked on the others; if integers do not win, the result is fp16, and its summary says so.
    ``min_snr`` defaults to 30 dB in fp16, and to 40 in integers.
    """
    start = time.monotonic()
    check_seconds("--budget", budget)
    if fresh and device is None:
        raise BadInput("--fresh is about a device. Add --profile.")
    chip = find_chip(chip)
    require("qnn")
    source = load(model)
    in_integers = _wants_integers(precision, source, chip, inputs, emulate)
    if min_snr is None:
        min_snr = _INTEGER_SNR_DB if in_integers else MIN_EMULATED_SNR_DB
    if not isfinite(min_snr):
        raise BadInput(f"--min-snr must be a number of decibels, not {min_snr}.")
    sources = [] if inputs is None else sources_of(inputs)
    for path in (output, plan_path(output)) if output is not None else ():
        check_output(path, source, [one for one in sources if isinstance(one, str | Path)])
    # A bucket's inputs may come unpadded, and integers fit theirs to the shapes that are given.
    fitted = bool(sources) and (Padding.of(source) is not None or in_integers)
    is_open = not all(kind.is_static for kind in required_inputs(source.proto).values())
    feeds = None
    if sources and (not fitted or (is_open and not shapes)):
        feeds = read_feeds(sources[0], source)
    shapes = shapes_of(feeds, shapes)
    static = pin(source, shapes)
    samples = read_samples(sources, static, halve=in_integers) if fitted else []
    if device is not None:
        check_target(device, chip, qairt_version)  # Better refused now than after the search.
    pinned = {} if static is source else {name: list(shape) for name, shape in shapes.items()}
    on_device = None if device is None else OnDevice(device, fresh, qairt_version)
    job = Job(source, static, pinned, chip, min_snr, start + budget, on_device)
    if in_integers:
        tuned = tune_integers(job, split(samples))
    else:
        tuned = tune_floats(job, samples[0].feeds if samples else feeds, inexact, emulate)
    result, seconds = tuned.result, round(time.monotonic() - start, 1)
    summary = replace(tuned.summary, seconds=seconds)
    if output is not None:
        result = save(result, output)
        tuned.plan.save(plan_path(output))
        summary = replace(summary, output=str(output), plan=str(plan_path(output)))
    return Tuned(result, tuned.plan, summary)


def _wants_integers(
    precision: Precision | None, model: Model, chip: Chip, inputs: Inputs | None, emulate: bool
) -> bool:
    if precision not in (None, *get_args(Precision)):
        raise BadInput(f"--precision is fp16 or int16, not {precision!r}.")
    needs_them = not chip.fp16 and not is_quantised(model)
    if precision != "int16" and not (precision is None and needs_them and inputs is not None):
        check_precision(model, chip)
        return False
    if is_quantised(model):
        raise BadInput(f"{model.name} is quantised already. Give the float model.")
    if inputs is None:
        raise BadInput(
            "Integers are calibrated on real inputs. Give --inputs a folder of .npz files, "
            "ten or more if you can."
        )
    if not emulate:
        raise BadInput("Integers are chosen by their SNR in the emulator. Leave out --no-emulator.")
    return True
