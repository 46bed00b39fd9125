"""The first lines of a build's report: whether the package pays, and what to do next."""

from collections.abc import Iterator
from pathlib import Path
from shlex import quote

from tilepass.build.destination import REPORT
from tilepass.build.outcome import Build, GraphOutcome
from tilepass.build.verdict import LEAST_GAIN, Verdict
from tilepass.checks.points import describe
from tilepass.reports.blocks import Block, Facts, Heading, Text
from tilepass.reports.figures import counted, decibels, number, percent, ratio
from tilepass.reports.loading import loading_blocks
from tilepass.targets.measurement import Runs

_LEVEL_FROM = 0.95
_TINY_MS = 1.0
_WORTH_EXPLAINING = 0.05
_LEAST_FILL = 0.6


def verdict_blocks(build: Build) -> Iterator[Block]:
    verdict = build.verdict
    facts = _times(build, verdict) if verdict else {}
    if build.chips and (placement := _placement(build)):
        facts["On the NPU"] = placement
    facts |= _accuracy(build)
    if verdict and verdict.chip and verdict.gain and not verdict.pays:
        facts["Why"], facts["Try"] = _cause_and_remedy(build, verdict)
    if cut_short := [str(graph.size) for graph in _graphs(build) if graph.out_of_time]:
        facts["Search"] = (
            f"ran out of time at {', '.join(cut_short)} frames, so a better plan may exist. "
            "Build again with a larger --budget; finished work is reused"
        )
    if build.drop_in_options:
        sizes = ", ".join(f"{s.longest or 1} in {s.name}" for s in build.steps if s.graphs)
        facts["Frames"] = f"{sizes}. A longer input runs on the CPU"
        facts |= runtime_facts(build.versions) | {"Wrote": build.output}
    else:
        facts["Wrote"] = f"{build.output}, with the details in {Path(build.output) / REPORT}"
    facts["Next"] = _next_command(build)
    yield _headline(build.model, verdict, _kind(build))
    yield Facts(facts)
    yield from (Text(note, warning=True) for note in build.notes)
    if build.drop_in_options:
        yield from loading_blocks(build.output, build.drop_in_options)


def runtime_facts(versions: dict[str, str]) -> dict[str, str]:
    if "qairt" not in versions:
        return {}
    provider = f"onnxruntime's QNN provider {versions['onnxruntime-qnn']}"
    return {"An app needs": f"QNN runtime {versions['qairt']}, and {provider}"}


def _kind(build: Build) -> str:
    return "drop-in" if build.drop_in_options else "package"


def _headline(model: str, verdict: Verdict | None, kind: str) -> Heading:
    if verdict is None or verdict.gain is None:
        return Heading(f"{model}: built and checked; the whole model's time is not known")
    gain = verdict.gain
    if verdict.chip and verdict.pays:
        return Heading(f"{model}: ▲ {ratio(gain)} faster as a {kind} (projection)", "faster")
    is_slower = gain < _LEVEL_FROM
    if not verdict.chip:
        share = f"{1 / gain:.2f}× the original's time"
        return Heading(f"{model}: a package for the CPU alone, which takes {share}")
    if is_slower:
        outcome = f"it is {ratio(1 / gain)} slower than the original on this CPU"
    else:
        outcome = f"it takes {percent(1 / gain)} of the original's time on this CPU"
    return Heading(
        f"{model}: this {kind} does not pay: {outcome} (projection)",
        "slower" if is_slower else "level",
    )


def _times(build: Build, verdict: Verdict) -> dict[str, str]:
    original = (
        f"{number(verdict.original_ms, ' ms')} on this CPU{_doubt(verdict.original)}, "
        f"for {verdict.input}, on {counted(verdict.threads, 'thread')}"
    )
    host = f"{number(verdict.host_ms, ' ms')} on this CPU{_doubt(verdict.host)}"
    if not verdict.chip:
        return {"Original": original, "Package": host}
    kind = _kind(build).capitalize()
    precisions = " and ".join(dict.fromkeys(graph.precision for graph in _graphs(build)))
    npu = f"on the {verdict.chip.upper()}'s NPU, in {precisions}"
    if verdict.npu_ms is None:
        return {"Original": original, kind: f"{host}; the simulator gave no time {npu}"}
    whole, estimate = number(verdict.package_ms, " ms"), number(verdict.npu_ms, " ms")
    return {
        "Original": original,
        kind: f"{whole}, a projection: {host} + {estimate} estimated {npu}",
    }


def _placement(build: Build) -> str | None:
    shares = [step.work_share for step in build.steps if step.on_npu]
    if None in shares:
        return None
    share, pieces = percent(sum(filter(None, shares))), counted(len(shares), "piece")
    text = f"{share} of the arithmetic, in {pieces}"
    on_host = [step for step in build.steps if not step.on_npu and step.why]
    largest = max(on_host, key=lambda step: step.work_share or 0, default=None)
    if largest is None or (largest.work_share or 0) < _WORTH_EXPLAINING:
        return text
    return f"{text}. {percent(largest.work_share)} stays in step {largest.name}. {largest.why[0]}"


def _doubt(runs: Runs) -> str:
    return " (a rough figure)" if runs.doubt else ""


def _accuracy(build: Build) -> dict[str, str]:
    """In the emulator if it ran, and otherwise on the CPU."""
    emulated = [check for check in build.checks if check.on == "emulator"]
    checks = emulated or build.checks
    worst = min((check.snr_db for check in checks), default=None)
    text = f"{decibels(worst)} at worst against the original"
    figures = sorted((one for check in checks for one in check.stages), key=lambda one: one.error)
    worst_of_kind = {figure.kind: figure for figure in figures}
    if worst_of_kind:
        text += f", given the same {' and '.join(sorted(worst_of_kind))}"
    if emulated:
        text += f", in the NPU's emulator ({build.min_snr_db:g} dB needed)"
    else:
        text += ", on the CPU" + ("; the NPU's arithmetic is not checked" if build.chips else "")
    stages = {kind.capitalize(): describe(worst_of_kind[kind]) for kind in sorted(worst_of_kind)}
    return stages | {"Accuracy": text}


def _cause_and_remedy(build: Build, verdict: Verdict) -> tuple[str, str]:
    on_npu = sum(step.nodes for step in build.steps if step.on_npu)
    nodes = sum(step.nodes for step in build.steps)
    placed = f"The NPU gets {on_npu:,} of {counted(nodes, 'node')}"
    as_it_is = "running the original on the CPU"
    host_decides = verdict.host_ms * LEAST_GAIN > verdict.original_ms
    is_tiny = verdict.original_ms < _TINY_MS
    if host_decides and on_npu < (nodes / 2 if is_tiny else nodes):
        share = percent(verdict.host_ms / verdict.original_ms)
        return (
            f"{placed}, and what stays on the host takes {share} of the original's time",
            "moving the borders with --from and --to (the report says what set them); "
            f"or {as_it_is}",
        )
    if host_decides or is_tiny:
        return (
            f"{placed}, and they do too little work to repay handing it over",
            f"longer inputs, if real ones are longer; or {as_it_is}",
        )
    cause = f"{placed}, and needs {number(verdict.npu_ms, ' ms')} for them"
    remedies = []
    if verdict.kept_frames < _LEAST_FILL * verdict.frames:
        cause += f"; {percent(1 - verdict.kept_frames / verdict.frames)} of that goes on padding"
        remedies.append(f"--sizes that fit {counted(verdict.kept_frames, 'frame')} better")
    if any(graph.precision != "int16" for graph in _graphs(build)):
        remedies.append("--precision int16, with ten or more varied inputs")
    else:
        remedies.append("a lower --min-snr, which admits more 8-bit weights")
    return cause, "; ".join([*remedies, f"or {as_it_is}"])


def _next_command(build: Build) -> str:
    package = quote(f"./{build.output}" if build.output.startswith("-") else build.output)
    if build.speaks:
        return f'tilepass speak {package} "Good morning." -o hello.wav'
    return f"tilepass run {package} --inputs {quote(build.example or 'FEEDS.npz')} -o out.npz"


def _graphs(build: Build) -> list[GraphOutcome]:
    return [graph for step in build.steps for graph in step.graphs]
