"""What ``build`` and ``run`` show."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from tilepass.build.drop_in.manifest import DropIn
from tilepass.build.outcome import Build, StepOutcome
from tilepass.build.running import RunSummary
from tilepass.build.verdict import Verdict
from tilepass.checks.points import describe
from tilepass.reports.blocks import (
    NOTHING_RAN,
    Block,
    Cell,
    Facts,
    Grid,
    Heading,
    Span,
    Text,
    TimeLine,
)
from tilepass.reports.details import detail_blocks
from tilepass.reports.fields import field_blocks
from tilepass.reports.figures import SOURCE_NOTES, counted, decibels, number, percent, size
from tilepass.reports.loading import loading_blocks
from tilepass.reports.performance import results_blocks, setup_text
from tilepass.reports.verdict import runtime_facts, verdict_blocks
from tilepass.runner import package as manifest
from tilepass.runner.decoding import decode
from tilepass.runner.package import Check, Package
from tilepass.support.documents import Document
from tilepass.support.errors import BadInput
from tilepass.targets.grading import grade

_PLACES = {"cpu": "on the CPU, in fp32", "emulator": "in the emulator", "npu": "on the NPU"}


@dataclass(frozen=True, kw_only=True)
class PackageManifest(Package, Document):
    """package.json as a document. The runner, which depends on next to nothing, decodes it."""

    FORMAT = manifest.FORMAT
    VERSION = manifest.VERSION

    @classmethod
    def convert(cls, fields: dict[str, Any], origin: str) -> Self:
        try:
            return cls(**vars(decode(fields, Package)))
        except ValueError as error:
            raise BadInput(f"{origin} is damaged: {error}. Build the package again.") from error


def drop_in_blocks(drop_in: DropIn, file: Path | None) -> Iterator[Block]:
    yield from field_blocks(drop_in)
    name = str(file) if file and file.suffix == ".onnx" else drop_in.model
    yield from loading_blocks(name, drop_in.target.options)


def build_blocks(build: Build) -> Iterator[Block]:
    yield from verdict_blocks(build)
    yield Heading("What runs where")
    yield _step_grid(build)
    if build.verdict and build.verdict.npu_ms is not None:
        yield from _time_line_blocks(build.verdict)
    for step in build.steps:
        yield from (Text(f"{step.name}: {why}") for why in step.why)
        yield from (Text(f"{step.name}, {one.size} frames: {one.why}") for one in step.graphs)
    yield from _estimate_blocks(build)
    yield Heading(f"Against the original: at least {build.min_snr_db:g} dB")
    yield from check_blocks(build.checks, build.not_checked)
    yield Heading("The drop-in" if build.drop_in_options else "The package")
    slash = "" if build.drop_in_options else "/"
    facts = {
        "On disk": ", ".join(f"{name}{slash} {size(count)}" for name, count in build.bytes.items()),
        "Streams": "yes, window by window" if build.streams else "no",
        **runtime_facts(build.versions),
        "Took": number(build.seconds, " s"),
    }
    yield Facts(facts)


def check_blocks(checks: list[Check], not_checked: list[str]) -> Iterator[Block]:
    columns = ["On", "What ran", "Input", "Frames", "Windows", "SNR"]
    yield Grid(columns, list(map(_check_row, checks)), range(3, 6))
    if not_checked:
        yield Heading("Not checked")
        yield from map(Text, not_checked)


def _estimate_blocks(build: Build) -> Iterator[Block]:
    """The graphs alone. They are graded only where that agrees with the whole model's verdict."""
    tables = build.estimates.tables
    grades = {grade(row).verdict for table in tables for row in table.rows}
    if build.verdict and build.verdict.pays and "faster" in grades and "slower" not in grades:
        yield from results_blocks(build.estimates)
        return
    for table in tables:
        yield Heading(f"The NPU's graphs alone, on the {table.title}")
        yield from detail_blocks(table.rows)
        yield from map(Text, [SOURCE_NOTES["estimate"], *table.notes])
    if build.estimates.setup:
        yield setup_text(build.estimates.setup)


def _step_grid(build: Build) -> Grid:
    place = "NPU" if build.chips else "CPU, in buckets"
    rows: list[list[Cell]] = [
        [
            step.name,
            place if step.on_npu else "host",
            f"{step.nodes:,}",
            percent(step.work_share),
            _frames(step) or NOTHING_RAN,
        ]
        for step in build.steps
    ]
    return Grid(["Step", "On", "Nodes", "Arithmetic", "Frames"], rows, range(2, 4))


def _time_line_blocks(verdict: Verdict) -> Iterator[Block]:
    before = [Span(name, ms, False) for name, ms in verdict.original_by_step().items()]
    after = []
    for step in verdict.steps:
        if step.npu_ms:
            after.append(Span(step.name, step.npu_ms, True))
        after.append(Span(step.name, step.host_ms, False))
    yield Heading(f"Where the time goes, for {verdict.input}")
    yield TimeLine({"Original": before, "Package": after})
    rows: list[list[Cell]] = [
        [
            step.name,
            number(span.ms, " ms"),
            number(step.host_ms, " ms"),
            number(step.npu_ms, " ms") if step.npu_ms else NOTHING_RAN,
        ]
        for step, span in zip(verdict.steps, before, strict=True)
    ]
    columns = ["Step", "Original (cpu)", "Package, host (cpu)", "Package, NPU (estimate)"]
    yield Grid(columns, rows, range(1, 4))
    yield Text(
        "The original was timed whole, and its time is divided in the proportion in which the "
        "steps run on this CPU. "
        "An NPU step's time on the host is padding and trimming."
    )


def _frames(step: StepOutcome) -> list[str]:
    frames = [f"{graph.size} in {graph.precision}" for graph in step.graphs]
    if step.overlap:
        overlap = step.overlap.left + step.overlap.right
        share = percent(overlap / step.graphs[-1].size)
        frames.append(f"any length, in windows that overlap by {overlap} ({share})")
    elif step.graphs:
        frames.append(f"at most {step.graphs[-1].size}")
    return frames


def _check_row(check: Check) -> list[Cell]:
    return [
        f"emulator, {check.chip}" if check.chip else "CPU",
        "the whole model" if check.scope == "model" else f"step {check.scope}",
        check.input,
        ", ".join(f"{frames:,}" for frames in check.frames.values()),
        str(check.windows) + (f" ({check.float_windows} in float)" if check.float_windows else ""),
        [decibels(check.snr_db), *map(describe, check.stages)],
    ]


def run_blocks(run: RunSummary) -> Iterator[Block]:
    windows = counted(sum(call.on_npu for call in run.calls), "window")
    facts = {
        "Outputs": ", ".join(f"{name} {shape}" for name, shape in run.shapes.items()),
        "Host steps": f"{number(run.host_seconds * 1000, ' ms')} on this computer's CPU",
        "NPU steps": f"{windows} {_PLACES[run.on]}"
        + ("" if run.on == "emulator" else f", in {number(run.npu_seconds * 1000, ' ms')}"),
    }
    fallbacks = [call for call in run.calls if call.fallback]
    if whole := [call.step for call in fallbacks if call.size is None]:
        facts["On the host"] = f"{', '.join(whole)}: no graph for the NPU fits this input's size"
    if clipped := [call for call in fallbacks if call.size is not None]:
        facts["In float"] = f"{counted(len(clipped), 'window')} left the NPU's range"
    if run.chip:
        facts["Estimate"] = (
            f"{number(run.estimated_npu_ms, ' ms')} for the NPU's steps on the {run.chip.upper()}. "
            f"The simulator's time is {run.timed_on}"
        )
    yield Heading(run.package)
    yield Facts(facts | ({"Wrote": run.output} if run.output else {}))
