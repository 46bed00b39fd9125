"""The verbs that look at one model, or take it through one stage."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from typer import Exit

import tilepass
from tilepass.chips import DEFAULT_CHIP, find_chip
from tilepass.cli import options, paths
from tilepass.cli.commands import shown, verb
from tilepass.cli.options import CHIP, DEVICE, INPUTS, MODEL, OUTPUT, SHAPE, min_snr, timeout
from tilepass.cli.output import present, progress
from tilepass.recipes import Flag
from tilepass.support import limits
from tilepass.support.errors import BadInput, CheckFailed, OutsideFailure
from tilepass.targets.grading import grade
from tilepass.targets.results import Results

_OF_PACKAGES = "tilepass.build.profiling"
_TILES = (
    Flag("tile", "--tile N", int, "Channels in a tile. 16 if nothing is asked."),
    Flag("fold", "--fold", bool, "Run chains on a [N,C,rows,T/rows] view."),
    Flag("rows", "--rows N", int, "Fold to this many rows. 1 gives plain tiles."),
)
_PROFILING = (
    *DEVICE,
    Flag("fail_below", "--fail-below RATIO", float, "Exit 1 below this speed-up on the device."),
    Flag("dry_run", "--dry-run", bool, "Show what would be uploaded, and upload nothing."),
    timeout(limits.HUB_SECONDS),
)


@verb(
    Flag("model", "MODEL", Path, "An ONNX file, a package or a drop-in."),
    *_TILES,
    SHAPE,
    CHIP,
    Flag("everything", "--all", bool, "List every region, and every node that stays whole."),
)
def inspect(model: Path, everything: bool, json: bool, **given: Any) -> None:
    """Show where the work and the memory go, the hazards, and the next command."""
    if paths.is_built(model):
        shown("tilepass.reports.render:read", json, source=model)
    else:
        shown(lambda: replace(tilepass.inspect(model, **given), brief=not everything), json)


@verb(
    Flag("results", "RESULTS.json...", list[Path], "What --json printed, a plan, or a package."),
    replace(OUTPUT, help="FILE.md, FILE.html or FILE.svg."),
    has_json=False,
)
def report(results: list[Path], output: Path | None = None) -> None:
    """Show saved results or a package, or write them as Markdown or HTML."""
    from tilepass.reports.render import show

    if output is None:
        show(*results)
        return
    with progress():
        tilepass.report(results, output)
    print(f"Wrote {output}")


@verb(
    MODEL,
    Flag("output", "--output -o DIR", Path, "For before.onnx, npu.onnx and after.onnx."),
    *options.BORDERS,
    INPUTS,
)
def cut(model: Path, output: Path | None = None, **given: Any) -> None:
    """Split a whole model into the piece for the NPU and what the host runs round it."""
    folder = output or model.parent / f"{model.stem}.pieces"
    shown("tilepass:cut", model=model, output=folder, **given)


@verb(
    MODEL,
    options.needed(Flag("size", "--size N", int, "The longest input that it takes.")),
    Flag("dim", "--dim NAME", str, "Which dimension is time, if several could be."),
    SHAPE,
    INPUTS,
    OUTPUT,
    min_snr("What it must keep of the original, on the CPU.", limits.MIN_BUCKET_SNR_DB),
)
def bucket(output: Path | None = None, **given: Any) -> None:
    """Make a model static, masked and repaired, for every length up to a size."""
    output = output or paths.beside(given["model"], f"c{given['size']}")
    shown("tilepass:make_bucket", output=output, **given)


@verb(
    MODEL,
    *_TILES,
    Flag("conv_tiles", "--conv-tiles", bool, "Each Conv writes tiles, so no Split is needed."),
    Flag(
        "fold_convs",
        "--fold-convs",
        bool,
        "Stay folded through the Convs. Changes bits; keeps 100 dB.",
    ),
    Flag("repair", "--repair", bool, "Replace what the NPU's compiler gets wrong."),
    Flag(
        "algebra",
        "--algebra NAME",
        list[str],
        "square or reorder (bit-exact); merge-scales, absorb-snake or native-norm "
        "(these change bits, and must keep 100 dB). Repeat it for more.",
    ),
    Flag("plan", "--plan PLAN.json", Path, "Replay a tuned plan."),
    OUTPUT,
    Flag("only", "--only REGEX", str, "Only regions with a node or value of such a name."),
    Flag("min_bytes", "--min-bytes B", int, "Skip chains on smaller tensors.", 0),
    SHAPE,
    Flag("pin", "--pin", bool, "Keep --shape in the result, as folding may need."),
    INPUTS,
    Flag("verify", "--no-verify", bool, "Write without the check."),
    CHIP,
    Flag("profile", "--profile", bool, "Upload to AI Hub, and time it on a device."),
    *_PROFILING,
)
def rewrite(
    json: bool, profile: bool, dry_run: bool, fail_below: float | None = None, **given: Any
) -> None:
    """Tile and fold a model's per-channel chains, and prove that no bit changed."""
    waiting = {name: given.pop(name) for name in ("timeout", "fresh")}
    target = {name: given.pop(name, None) for name in ("device", "qairt_version")}
    target |= {name: given.get(name) for name in ("shapes", "inputs", "chip")}
    if not profile and (fail_below is not None or dry_run or waiting["fresh"]):
        raise BadInput("--fail-below, --dry-run and --fresh are about a device. Add --profile.")
    _check_ratio(fail_below)
    with progress():
        given["output"] = given.get("output") or paths.beside(given["model"], _suffix(given))
        if profile:  # Whatever would stop the profile should do so before the long check.
            tilepass.preview_profile(given["model"], **target)
        if profile and not dry_run:
            from tilepass.targets.hub.device import check_target

            check_target(target["device"], find_chip(given["chip"]), target["qairt_version"])
        summary, both = tilepass.rewrite(**given).summary, [given["model"], given["output"]]
        if dry_run:
            summary = replace(summary, dry_run=tilepass.preview_profile(both, **target))
        elif profile:
            target["check"] = "passed" if summary.verification else "skipped"
            summary = replace(summary, profile=tilepass.profile(both, **target, **waiting))
    present(summary, json)
    if summary.profile:
        _require_success(summary.profile, fail_below)


def _suffix(given: dict[str, Any]) -> str:
    from tilepass.passes.plan import asked_by

    if "plan" in given:
        return "tuned"
    choices = ("tile", "fold", "rows", "conv_tiles", "algebra", "repair", "fold_convs")
    asked = asked_by(**{name: given[name] for name in choices if name in given})
    parts = ("repaired" * given["repair"], "fold-convs" * given["fold_convs"], asked.choice.suffix)
    return ".".join(filter(None, parts))


@verb(
    MODEL,
    OUTPUT,
    SHAPE,
    Flag("inputs", "--inputs FEEDS", Path, "An .npz file of real inputs, or a folder of them."),
    Flag(
        "precision",
        "--precision",
        options.Precision,
        "fp16, unless the chip has none. int16 is calibrated on --inputs.",
    ),
    Flag("inexact", "--inexact", bool, "Admit rewrites that change bits but keep 100 dB."),
    min_snr("What the result must keep in the emulator: 30, or 40 in int16."),
    *options.SEARCH,
    CHIP,
    Flag("profile", "--profile", bool, "Upload the finalists to AI Hub, and let a device choose."),
    *DEVICE,
)
def tune(
    profile: bool, device: str | None = None, output: Path | None = None, **given: Any
) -> None:
    """Search for the plan that simulates fastest, and write the model and its plan."""
    output = output or paths.beside(given["model"], "tuned")
    device = (device or find_chip(given["chip"]).device) if profile else None
    shown("tilepass:tune", output=output, device=device, **given)


@verb(
    Flag("a", "A", options.Model, "The original."),
    Flag("b", "B", options.Model, "The model to compare with it."),
    SHAPE,
    INPUTS,
    min_snr("Also pass at this SNR or more."),
)
def verify(**given: Any) -> None:
    """Compare two models byte for byte, and name the first tensor that differs."""
    raise Exit(0 if shown("tilepass:verify", **given).passed else 1)


@verb(
    MODEL,
    INPUTS,
    SHAPE,
    min_snr("Exit 1 below this SNR.", limits.MIN_EMULATED_SNR_DB),
    timeout(limits.EMULATE_SECONDS),
    CHIP,
)
def emulate(**given: Any) -> None:
    """Run a model in the emulator, compare it with fp32, and locate a loss."""
    raise Exit(0 if shown("tilepass:emulate", **given).passed else 1)


_MODELS = "ONNX files, the last graded against the others"


@verb(
    Flag("models", "MODEL...", list[options.Model], f"{_MODELS}."),
    SHAPE,
    timeout(limits.COMPILE_SECONDS),
    CHIP,
)
def estimate(**given: Any) -> None:
    """Simulate time and memory traffic with Qualcomm's compiler, on this computer."""
    _require_success(shown("tilepass:estimate", **given))


@verb(
    Flag("models", "MODEL...", list[Path], f"{_MODELS}; or a package or a drop-in."),
    SHAPE,
    INPUTS,
    Flag("chip", "--chip NAME", str, f"By default {DEFAULT_CHIP.name}, or a package's first."),
    *_PROFILING,
)
def profile(
    models: list[Path], json: bool, dry_run: bool, fail_below: float | None = None, **given: Any
) -> None:
    """Upload models or a package to Qualcomm AI Hub, and time them on a real device."""
    _check_ratio(fail_below)
    waiting = {name: given.pop(name) for name in ("timeout", "fresh")}
    is_built = any(model.is_dir() or paths.is_built(model) for model in models)
    if is_built and (len(models) > 1 or "shapes" in given or fail_below):
        raise BadInput("A package is profiled alone, without --shape or --fail-below.")
    if is_built:
        preview, measure = f"{_OF_PACKAGES}:preview_package", f"{_OF_PACKAGES}:profile_package"
        given["package"] = paths.a_package(models[0])
    else:
        preview, measure, given["models"] = "tilepass:preview_profile", "tilepass:profile", models
    if dry_run:
        shown(preview, json, **given)
    else:
        _require_success(shown(measure, json, for_pasting=is_built, **given, **waiting), fail_below)


# Results that end a command with a status other than 0, once they have been printed.


def _check_ratio(ratio: float | None) -> None:
    if ratio is not None and not 0 < ratio < float("inf"):
        raise BadInput(f"--fail-below must be above 0, not {ratio}.")


def _require_success(results: Results, fail_below: float | None = None) -> None:
    for one in results.measurements:
        if one.status != "ok":
            way_out = (
                " Raise --timeout." if (one.status, one.source) == ("timeout", "estimate") else ""
            )
            raise OutsideFailure(f"{one.name}: {one.reason}.{way_out}")
    rows = [row for table in results.tables for row in table.rows]
    for row in rows:
        if row.check == "failed":
            raise CheckFailed(f"{row.workload}: the result is too far from the CPU's.")
    if fail_below is None:
        return
    for row in rows:
        rating, ratio, _ = grade(row)
        if ratio is None:
            raise CheckFailed(f"--fail-below has no ratio to judge for {row.ours.name}: {rating}.")
        if ratio < fail_below:
            raise CheckFailed(f"The ratio of {row.ours.name} is {ratio:.3f}, below {fail_below:g}.")
