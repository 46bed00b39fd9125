"""The verbs that need only onnxruntime: rewrite, inspect, verify and report."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

import tilepass
from tilepass.chips import DEFAULT_CHIP, find_chip
from tilepass.cli import gates, options, paths
from tilepass.cli.output import present, progress
from tilepass.support.errors import BadInput
from tilepass.support.limits import HUB_SECONDS


def rewrite(
    model: options.Model,
    tile: options.Tile = None,
    fold: options.Fold = False,
    rows: options.Rows = None,
    conv_tiles: Annotated[
        bool, Option("--conv-tiles", help="Each Conv writes tiles, so no Split is needed.")
    ] = False,
    algebra: Annotated[
        list[str] | None,
        Option(
            metavar="NAME",
            help="square or reorder (bit-exact); merge-scales, absorb-snake or native-norm "
            "(these change bits, and must keep 100 dB). Repeat it for more.",
        ),
    ] = None,
    plan: Annotated[Path | None, Option(metavar="PLAN.json", help="Replay a tuned plan.")] = None,
    output: options.Output = None,
    only: Annotated[
        str | None,
        Option(metavar="REGEX", help="Only regions with a node or value of such a name."),
    ] = None,
    min_bytes: Annotated[int, Option(metavar="B", help="Skip chains on smaller tensors.")] = 0,
    shape: options.Shape = None,
    pin: Annotated[
        bool, Option("--pin", help="Keep --shape in the result, as folding may need.")
    ] = False,
    inputs: options.Inputs = None,
    no_verify: Annotated[bool, Option("--no-verify", help="Write without the check.")] = False,
    profile: options.Profile = False,
    device: options.Device = None,
    fail_below: options.FailBelow = None,
    dry_run: options.DryRun = False,
    fresh: options.Fresh = False,
    timeout: options.Timeout = HUB_SECONDS,
    json: options.Json = False,
    repair: Annotated[
        bool, Option("--repair", help="Replace what the NPU's compiler gets wrong.")
    ] = False,
    chip: options.Chip = DEFAULT_CHIP.name,
    qairt_version: options.QairtVersion = None,
    fold_convs: Annotated[
        bool,
        Option("--fold-convs", help="Stay folded through the Convs. Changes bits; keeps 100 dB."),
    ] = False,
) -> None:
    """Tile and fold a model's per-channel chains, and prove that no bit changed."""
    if not profile and (fail_below is not None or dry_run or fresh):
        raise BadInput("--fail-below, --dry-run and --fresh are about a device. Add --profile.")
    gates.check_ratio(fail_below)
    shapes = options.parse_shapes(shape)
    with progress():
        from tilepass.passes.plan import asked_by

        asked = asked_by(
            tile, fold, rows, conv_tiles, algebra or (), repair=repair, fold_convs=fold_convs
        )
        first = [name for name, on in (("repaired", repair), ("fold-convs", fold_convs)) if on]
        suffix = "tuned" if plan else ".".join(filter(None, [*first, asked.choice.suffix]))
        output = output or paths.beside(model, suffix)
        if profile:  # Whatever would stop the profile should do so before the long check.
            tilepass.preview_profile(model, shapes=shapes, inputs=inputs, chip=chip)
        if profile and not dry_run:
            from tilepass.targets.hub.device import check_target

            check_target(device, find_chip(chip), qairt_version)
        summary = tilepass.rewrite(
            model,
            tile,
            fold=fold,
            rows=rows,
            conv_tiles=conv_tiles,
            algebra=algebra or (),
            plan=plan,
            output=output,
            only=only,
            min_bytes=min_bytes,
            shapes=shapes,
            pin=pin,
            inputs=inputs,
            verify=not no_verify,
            repair=repair,
            fold_convs=fold_convs,
            chip=chip,
        ).summary
        if dry_run:
            preview = tilepass.preview_profile(
                [model, output],
                device=device,
                shapes=shapes,
                inputs=inputs,
                chip=chip,
                qairt_version=qairt_version,
            )
            summary = replace(summary, dry_run=preview)
        elif profile:
            results = tilepass.profile(
                [model, output],
                device=device,
                shapes=shapes,
                inputs=inputs,
                timeout=timeout,
                fresh=fresh,
                chip=chip,
                qairt_version=qairt_version,
                check="passed" if summary.verification else "skipped",
            )
            summary = replace(summary, profile=results)
    present(summary, json)
    if summary.profile:
        gates.require_success(summary.profile, fail_below)


def inspect(
    model: Annotated[Path, Argument(metavar="MODEL", help="An ONNX file, a package or a drop-in.")],
    tile: options.Tile = None,
    fold: options.Fold = False,
    rows: options.Rows = None,
    shape: options.Shape = None,
    json: options.Json = False,
    chip: options.Chip = DEFAULT_CHIP.name,
    everything: Annotated[
        bool, Option("--all", help="List every region, and every node that stays whole.")
    ] = False,
) -> None:
    """Show where the work and the memory go, the hazards, and the next command."""
    if paths.is_package(model) or paths.is_drop_in(model):
        from tilepass.reports.render import read

        present(read(model), json)
        return
    shapes = options.parse_shapes(shape)
    with progress():
        found = tilepass.inspect(model, tile, fold=fold, rows=rows, shapes=shapes, chip=chip)
    present(replace(found, brief=not everything), json)


def verify(
    a: Annotated[Path, Argument(help="The original.", callback=paths.a_model)],
    b: Annotated[Path, Argument(help="The model to compare with it.", callback=paths.a_model)],
    shape: options.Shape = None,
    inputs: options.Inputs = None,
    min_snr: Annotated[
        float | None, Option(metavar="DB", help="Also pass at this SNR or more.")
    ] = None,
    json: options.Json = False,
) -> None:
    """Compare two models byte for byte, and name the first tensor that differs."""
    shapes = options.parse_shapes(shape)
    with progress():
        result = tilepass.verify(a, b, shapes=shapes, inputs=inputs, min_snr=min_snr)
    present(result, json)
    raise Exit(0 if result.passed else 1)


def report(
    results: Annotated[
        list[Path],
        Argument(metavar="RESULTS.json...", help="What --json printed, a plan, or a package."),
    ],
    output: Annotated[
        Path | None, Option("--output", "-o", help="FILE.md, FILE.html or FILE.svg.")
    ] = None,
) -> None:
    """Show saved results or a package, or write them as Markdown or HTML."""
    from tilepass.reports.render import show

    if output is None:
        show(*results)
        return
    with progress():
        tilepass.report(results, output)
    print(f"Wrote {output}")
