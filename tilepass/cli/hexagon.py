"""The verbs that need Qualcomm's compiler or AI Hub: estimate, emulate, tune and profile."""

from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Exit, Option

import tilepass
from tilepass.chips import DEFAULT_CHIP, find_chip
from tilepass.cli import gates, options, paths
from tilepass.cli.output import present, present_for_pasting, progress
from tilepass.support import limits
from tilepass.support.errors import BadInput


def estimate(
    models: options.Models,
    shape: options.Shape = None,
    timeout: options.Timeout = limits.COMPILE_SECONDS,
    json: options.Json = False,
    chip: options.Chip = DEFAULT_CHIP.name,
) -> None:
    """Simulate time and memory traffic with Qualcomm's compiler, on this computer."""
    shapes = options.parse_shapes(shape)
    with progress():
        results = tilepass.estimate(models, shapes=shapes, timeout=timeout, chip=chip)
    present(results, json)
    gates.require_success(results)


def emulate(
    model: options.Model,
    inputs: options.Inputs = None,
    shape: options.Shape = None,
    min_snr: Annotated[
        float, Option(metavar="DB", help="Exit 1 below this SNR.")
    ] = limits.MIN_EMULATED_SNR_DB,
    timeout: options.Timeout = limits.EMULATE_SECONDS,
    json: options.Json = False,
    chip: options.Chip = DEFAULT_CHIP.name,
) -> None:
    """Run a model in the emulator, compare it with fp32, and locate a loss."""
    shapes = options.parse_shapes(shape)
    with progress():
        result = tilepass.emulate(
            model, inputs=inputs, shapes=shapes, min_snr=min_snr, timeout=timeout, chip=chip
        )
    present(result, json)
    raise Exit(0 if result.passed else 1)


def tune(
    model: options.Model,
    output: options.Output = None,
    budget: Annotated[
        float, Option(metavar="SECONDS", help="Time for compiling and emulating.")
    ] = limits.TUNE_SECONDS,
    shape: options.Shape = None,
    inputs: Annotated[
        Path | None,
        Option(metavar="FEEDS", help="An .npz file of real inputs, or a folder of them."),
    ] = None,
    inexact: Annotated[
        bool, Option("--inexact", help="Admit rewrites that change bits but keep 100 dB.")
    ] = False,
    profile: Annotated[
        bool, Option("--profile", help="Upload the finalists to AI Hub, and let a device choose.")
    ] = False,
    device: options.Device = None,
    fresh: options.Fresh = False,
    json: options.Json = False,
    chip: options.Chip = DEFAULT_CHIP.name,
    min_snr: Annotated[
        float | None,
        Option(metavar="DB", help="What the result must keep in the emulator: 30, or 40 in int16."),
    ] = None,
    no_emulator: Annotated[
        bool, Option("--no-emulator", help="Skip the last run, in the emulator.")
    ] = False,
    qairt_version: options.QairtVersion = None,
    precision: Annotated[
        Literal["fp16", "int16"] | None,
        Option(help="fp16, unless the chip has none. int16 is calibrated on --inputs."),
    ] = None,
) -> None:
    """Search for the plan that simulates fastest, and write the model and its plan."""
    shapes = options.parse_shapes(shape)
    with progress():
        tuned = tilepass.tune(
            model,
            output=output or paths.beside(model, "tuned"),
            budget=budget,
            shapes=shapes,
            inputs=inputs,
            inexact=inexact,
            device=(device or find_chip(chip).device) if profile else None,
            fresh=fresh,
            chip=chip,
            min_snr=min_snr,
            emulate=not no_emulator,
            precision=precision,
            qairt_version=qairt_version,
        )
    present(tuned.summary, json)


def profile(
    models: Annotated[
        list[Path],
        Argument(
            metavar="MODEL...",
            help="ONNX files, the last graded against the others; or a package or a drop-in.",
        ),
    ],
    device: options.Device = None,
    shape: options.Shape = None,
    inputs: options.Inputs = None,
    fail_below: options.FailBelow = None,
    dry_run: options.DryRun = False,
    fresh: options.Fresh = False,
    timeout: options.Timeout = limits.HUB_SECONDS,
    json: options.Json = False,
    chip: Annotated[
        str | None, Option(metavar="NAME", help="By default sm8550, or a package's first.")
    ] = None,
    qairt_version: options.QairtVersion = None,
) -> None:
    """Upload models or a package to Qualcomm AI Hub, and time them on a real device."""
    gates.check_ratio(fail_below)
    shapes = options.parse_shapes(shape)
    shared: dict[str, Any] = {"device": device, "inputs": inputs, "qairt_version": qairt_version}
    if any(
        model.is_dir() or paths.is_package(model) or paths.is_drop_in(model) for model in models
    ):
        from tilepass.build.profiling import preview_package, profile_package

        if len(models) > 1 or shapes or fail_below:
            raise BadInput("A package is profiled alone, without --shape or --fail-below.")
        package = paths.a_package(models[0])
        preview = partial(preview_package, package, chip=chip)
        measure, is_built = partial(profile_package, package, chip=chip), True
    else:
        shared |= {"shapes": shapes, "chip": DEFAULT_CHIP if chip is None else chip}
        preview = partial(tilepass.preview_profile, models)
        measure, is_built = partial(tilepass.profile, models), False
    if dry_run:
        present(preview(**shared), json)
        return
    with progress():
        results = measure(timeout=timeout, fresh=fresh, **shared)
    (present_for_pasting if is_built else present)(results, json)
    gates.require_success(results, fail_below)
