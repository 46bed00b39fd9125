"""What ``build`` and ``run`` show."""

from collections.abc import Iterator
from dataclasses import dataclass
from io import BytesIO
from pathlib import Path
from typing import Any, Self

import numpy as np

from tilepass.build.drop_in.manifest import DropIn
from tilepass.build.reporting.outcome import Build, StepOutcome
from tilepass.build.reporting.verdict import Verdict
from tilepass.build.running import RunSummary
from tilepass.checks.points import describe
from tilepass.reports import blocks
from tilepass.reports.blocks import Block, Cell, Facts, Fold, Grid, Heading, Text
from tilepass.reports.fields import field_blocks
from tilepass.reports.figures import NOTHING_RAN, SOURCE_NOTES, counted, decibels, number, percent
from tilepass.reports.loading import loading_blocks, package_code_blocks
from tilepass.reports.performance import detail_blocks, results_blocks, setup_text
from tilepass.reports.verdict import verdict_blocks
from tilepass.runner import package as manifest
from tilepass.runner.decoding import decode
from tilepass.runner.package import Package
from tilepass.speech.audio import encode_wav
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


def summary_blocks(build: Build) -> Iterator[Block]:
    """What ``build`` prints. A drop-in has no page, so the code that loads it is here."""
    yield from verdict_blocks(build)
    if build.drop_in_options:
        yield from loading_blocks(build.output, build.drop_in_options)


def build_blocks(build: Build) -> Iterator[Block]:
    yield from summary_blocks(build)
    if build.verdict and build.verdict.recordings:
        yield _players(build, build.verdict)
    if not build.drop_in_options:
        yield from package_code_blocks(build)
    if build.verdict and build.verdict.npu_ms is not None:
        yield Fold("Where the time goes", list(_time_blocks(build, build.verdict)))
    yield Fold("What runs where, and why", list(_step_blocks(build)))
    yield Fold("What was checked, and what was not", list(_check_blocks(build)))
    if build.estimates.tables:
        yield Fold("The NPU's graphs", list(_estimate_blocks(build)))


def _players(build: Build, verdict: Verdict) -> blocks.Players:
    wavs = {}
    for name, samples in verdict.recordings.items():
        encode_wav(file := BytesIO(), [np.frombuffer(samples, "<f4")], verdict.sample_rate or 1)
        wavs[name] = file.getvalue()
    graphs = ": it imitates the NPU's integers, but not its fp16" if build.chips else ""
    return blocks.Players(
        wavs, f"Both say {verdict.input}, with the same noise, on this CPU{graphs}."
    )


def _time_blocks(build: Build, verdict: Verdict) -> Iterator[Block]:
    spans, rows = [], list[list[Cell]]()
    for step in verdict.steps:
        title = build.title(step.name)
        own = [
            blocks.Span("" if step.npu_ms else title, step.host_ms, "cpu"),
            blocks.Span(title, step.transfer_ms, "transfer"),
            blocks.Span(title, step.npu_ms or 0.0, "npu"),
        ]
        spans += [span for span in own if span.ms]
        rows.append([title, *(number(span.ms, " ms") if span.ms else NOTHING_RAN for span in own)])
    whole = [blocks.Span("the whole model", verdict.original_ms, "cpu")]
    yield blocks.TimeLine({"Original": whole, build.kind.capitalize(): spans})
    yield Grid(["Step", "CPU (cpu)", "Transfers (assumed)", "NPU (estimate)"], rows)
    yield Text("For a step on the NPU, the CPU pads, trims and watches the range.")


def _step_blocks(build: Build) -> Iterator[Block]:
    place = "NPU" if build.chips else "CPU, in buckets"
    rows = [
        [
            build.title(step.name),
            place if step.on_npu else "CPU",
            _frames(step) or NOTHING_RAN,
            step.name,
            f"{step.nodes:,}",
            percent(step.work_share),
        ]
        for step in build.steps
    ]
    yield Grid(["Step", "On", "Frames", "Name in files", "Nodes", "Arithmetic"], rows)
    reasons = {
        build.title(step.name): [*step.why, *(f"{g.size} frames: {g.why}" for g in step.graphs)]
        for step in build.steps
    }
    facts = {
        **reasons,
        "Streams": "yes, window by window" if build.streams else "no",
        "The build took": number(build.seconds, " s"),
    }
    yield Facts.known(facts)


def _check_blocks(build: Build) -> Iterator[Block]:
    """The emulator's first, since only they show the NPU's arithmetic."""
    rows: list[list[Cell]] = [
        [
            f"emulator, {check.chip}" if check.chip else "CPU",
            "the whole model" if check.scope == "model" else build.title(check.scope),
            check.input,
            ", ".join(f"{frames:,}" for frames in check.frames.values()),
            str(check.windows) + f" ({check.float_windows} in float)" * bool(check.float_windows),
            [decibels(check.snr_db), *map(describe, check.figures)],
        ]
        for check in sorted(build.checks, key=lambda check: check.on != "emulator")
    ]
    rule = f"Each run is compared with the original, and must keep {build.min_snr_db:g} dB."
    if build.most_mel_db:
        rule += f" The whole may keep less, within a log-mel distance of {build.most_mel_db:g} dB."
    yield Text(rule)
    yield Grid(["On", "What ran", "Input", "Frames", "Windows", "SNR"], rows)
    if build.not_checked:
        yield Facts({"Not checked": build.not_checked})


def _estimate_blocks(build: Build) -> Iterator[Block]:
    """The graphs alone. They are graded only where that agrees with the whole model's verdict."""
    tables = build.estimates.tables
    grades = {grade(row).rating for table in tables for row in table.rows}
    if build.verdict and build.verdict.pays and "faster" in grades and "slower" not in grades:
        yield from results_blocks(build.estimates)
        return
    for table in tables:
        yield Heading(f"The NPU's graphs alone, on the {table.title}")
        yield from detail_blocks(table.rows)
        yield from map(Text, [SOURCE_NOTES["estimate"], *table.notes])
    if build.estimates.setup:
        yield setup_text(build.estimates.setup)


def _frames(step: StepOutcome) -> list[str]:
    frames = [f"{graph.size} in {graph.precision}" for graph in step.graphs]
    if step.overlap:
        overlap = step.overlap.left + step.overlap.right
        share = percent(overlap / step.graphs[-1].size)
        frames.append(f"any length, in windows that overlap by {overlap} ({share})")
    elif step.graphs:
        frames.append(f"at most {step.graphs[-1].size}")
    return frames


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
    yield Facts.known(facts | {"Wrote": run.output})
