"""How a build's report opens: time, accuracy, limits, and what the package takes in an app."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from shlex import quote

from tilepass.build.destination import REPORT
from tilepass.build.reporting.fallbacks import LengthLimit
from tilepass.build.reporting.outcome import Build
from tilepass.build.reporting.verdict import LEAST_GAIN, Verdict
from tilepass.checks.points import describe
from tilepass.reports.blocks import Block, Facts, Figure, Heading, Text, Value
from tilepass.reports.figures import counted, decibels, number, percent, ratio, size
from tilepass.targets.measurement import Runs

_LEVEL_FROM = 0.95
_TINY_MS = 1.0
_WORTH_EXPLAINING = 0.05
_LEAST_FILL = 0.6
_PINNED = ("durations", "pitch")
_BEYOND = {"most": "Past", "least": "Below", "only": "At any size but"}
_Pairs = Iterator[tuple[str, Value]]


def verdict_blocks(build: Build) -> Iterator[Block]:
    yield _headline(build)
    yield Facts(dict(_facts(build)))
    yield from (Text(note, warning=True) for note in build.notes)


def _headline(build: Build) -> Heading:
    model, verdict = build.model, build.verdict
    if verdict is None or (gain := verdict.gain) is None:
        return Heading(f"{model}: built and checked; the whole model's time is not known")
    if not verdict.chip:
        share = f"{1 / gain:.2f}× the original's time"
        return Heading(f"{model}: a package for the CPU alone, which takes {share}")
    if verdict.pays:
        return Heading(f"{model}: ▲ {ratio(gain)} faster as a {build.kind} (projection)", "faster")
    if is_slower := gain < _LEVEL_FROM:
        outcome = f"it is {ratio(1 / gain)} slower than the original on this CPU"
    else:
        outcome = f"it takes {percent(1 / gain)} of the original's time on this CPU"
    return Heading(
        f"{model}: this {build.kind} does not pay: {outcome} (projection)",
        "slower" if is_slower else "level",
    )


def _facts(build: Build) -> _Pairs:
    if verdict := build.verdict:
        yield from _times(build, verdict)
        if verdict.chip and verdict.gain and not verdict.pays:
            yield from zip(("Why", "Try"), _cause_and_remedy(build, verdict), strict=True)
    yield from _accuracy(build)
    if build.chips:
        yield from _placement(build)
    if verdict and verdict.chip and verdict.transfer_rate:  # An earlier release stored no limits.
        yield "Limits", list(_limits(build, verdict))
    yield from _in_the_app(build)
    if cut_short := [str(graph.size) for graph in build.graphs if graph.out_of_time]:
        yield (
            "Search",
            (
                f"ran out of time at {', '.join(cut_short)} frames, so a better plan may exist. "
                "Build again with a larger --budget; finished work is reused"
            ),
        )
    details = "" if build.drop_in_options else f", with the details in {Path(build.output, REPORT)}"
    yield "Wrote", build.output + details
    yield "Next", _next_command(build)


def _times(build: Build, verdict: Verdict) -> _Pairs:
    audio = f" ({number(verdict.audio_seconds, ' s')} of audio)" if verdict.audio_seconds else ""
    where = f"on this CPU{_doubt(verdict.original)}, for {verdict.input}{audio}"
    yield (
        "Original",
        Figure(_ms(verdict.original_ms), f" {where}, on {counted(verdict.threads, 'thread')}"),
    )
    kind, host = build.kind.capitalize(), f" on this CPU{_doubt(verdict.host)}"
    precisions = " and ".join(dict.fromkeys(graph.precision for graph in build.graphs))
    npu = f"on the {str(verdict.chip).upper()}'s NPU, in {precisions}"
    if verdict.package_ms is None:
        yield kind, f"{_ms(verdict.host_ms)}{host}; the simulator gave no time {npu}"
        return
    parts = f"{_ms(verdict.host_ms)}{host} + {_ms(verdict.npu_ms)} estimated {npu}"
    if verdict.transfer_rate:
        parts += (
            f" + {_ms(verdict.transfer_ms)} of transfers, at {verdict.transfer_rate} "
            "(assumed by tilepass, and measured on no device)"
        )
    else:
        parts += ". Transfers are not counted"
    yield (
        kind,
        Figure(_ms(verdict.package_ms), f", a projection: {parts}" if verdict.chip else host),
    )
    if verdict.audio_seconds:
        source = "projection" if verdict.chip else "cpu"
        ours, theirs = (
            f"{ms / 1000 / verdict.audio_seconds:.3f}"
            for ms in (verdict.package_ms, verdict.original_ms)
        )
        yield "RTF", Figure(ours, f" ({source}), against the original's {theirs} (cpu)")
        if build.speaks:
            first = _ms(verdict.first_ms or verdict.package_ms)
            yield "First audio", Figure(first, f" ({source}), from the phonemes on")


def _accuracy(build: Build) -> _Pairs:
    """In the emulator if it ran, and otherwise on the CPU."""
    emulated = [check for check in build.checks if check.on == "emulator"]
    checks = emulated or build.checks
    figures = sorted((one for check in checks for one in check.figures), key=lambda one: one.error)
    worst_of_kind = dict(sorted({figure.kind: figure for figure in figures}.items()))
    text, pinned = " at worst against the original", [k for k in worst_of_kind if k in _PINNED]
    if emulated and build.most_mel_db:
        checks = [check for check in checks if check.scope != "model"]
        text += " in each step, given its values"
    elif pinned:
        text += f", given the same {' and '.join(pinned)}"
    if emulated:
        text += f", in the NPU's emulator ({build.min_snr_db:g} dB needed)"
    else:
        text += ", on the CPU" + ("; the NPU's arithmetic is not checked" if build.chips else "")
    yield "Accuracy", Figure(decibels(min((c.snr_db for c in checks), default=None)), text)
    for kind, figure in worst_of_kind.items():
        text = describe(figure)
        if kind == "spectrum" and emulated and build.most_mel_db:
            text += f" ({build.most_mel_db:g} allowed); the SNR is {decibels(figure.snr_db)}"
        yield kind.capitalize(), text


def _placement(build: Build) -> _Pairs:
    on_npu = [step for step in build.steps if step.on_npu]
    if any(step.work_share is None for step in on_npu):
        return
    share = percent(sum(step.work_share or 0 for step in on_npu))
    text = f"{share} of the arithmetic: {'; '.join(build.title(step.name) for step in on_npu)}"
    on_host = [step for step in build.steps if not step.on_npu and step.why]
    largest = max(on_host, key=lambda step: step.work_share or 0, default=None)
    if largest and (largest.work_share or 0) >= _WORTH_EXPLAINING:
        text += f". {percent(largest.work_share)} stays on the CPU: {build.title(largest.name)}"
    yield "On the NPU", text


def _limits(build: Build, verdict: Verdict) -> Iterator[str]:
    """Each case in which the NPU's work goes back to the CPU."""
    alike = defaultdict[LengthLimit, list[LengthLimit]](list)
    for limit in verdict.limits:  # A decoder has the same one on each layer's cache.
        alike[replace(limit, input=None)].append(limit)
    for limit, *others in alike.values():
        rest = [f"{len(others)} other inputs"] if len(others) > 2 else [n.input for n in others]
        more = "".join(f" or of {name}" for name in rest)
        work = f"step “{build.title(limit.step)}”" if limit.step else "the whole model"
        yield f"{_BEYOND[limit.bound]} {_length(limit)}{more}, {work} runs on the CPU."
    is_unbounded = all(limit.bound != "most" for limit in verdict.limits)
    if pinned := {**verdict.pinned, **verdict.switches}:
        wanted = " and ".join(f"{name} is {value}" for name, value in pinned.items())
        yield f"Unless {wanted}, the whole model runs on the CPU."
    elif is_unbounded and any(step.overlap for step in build.steps):
        yield "The NPU takes any length, in windows."
    yield "A window whose values leave the NPU's range runs again on the CPU."


def _length(limit: LengthLimit) -> str:
    """The exact measure first, and the others in brackets."""
    about = "about " if limit.approximate else ""
    on_input = limit.size and f"{about}{limit.size:,} along axis {limit.axis} of {limit.input}"
    seconds = limit.seconds and f"{'' if about else 'about '}{number(limit.seconds, ' s')} of audio"
    frames = limit.frames != limit.size and limit.frames and counted(limit.frames, "frame")
    order = (seconds, frames, on_input) if about else (on_input, seconds, frames)
    first, *others = (measure for measure in order if isinstance(measure, str))
    return f"{first} ({'; '.join(others)})" if others else first


def _in_the_app(build: Build) -> _Pairs:
    files = {name: count for name, count in build.bytes.items() if name not in build.chips[1:]}
    parts = ", ".join(f"{name}/ {size(count)}" for name, count in files.items())
    yield "Size", Figure(size(sum(files.values())), "" if build.drop_in_options else f": {parts}")
    if build.chips and not build.drop_in_options:
        measured = build.verdict.host_memory_bytes if build.verdict else None
        host, binary = measured or files.get("host", 0), files.get(build.chips[0], 0)
        source = "measured here" if measured else "their files"
        text = f" or more: {size(host)} for the CPU's steps ({source}), and the NPU's binary"
        yield (
            "Memory",
            Figure(size(host + binary), f"{text}. Its buffers and the runtime are extra"),
        )
    if "qairt" in build.versions:
        provider = f"onnxruntime's QNN provider {build.versions['onnxruntime-qnn']}"
        yield "An app needs", f"QNN runtime {build.versions['qairt']}, and {provider}"


def _cause_and_remedy(build: Build, verdict: Verdict) -> tuple[str, str]:
    on_npu = sum(step.nodes for step in build.steps if step.on_npu)
    nodes = sum(step.nodes for step in build.steps)
    placed = f"The NPU gets {on_npu:,} of {counted(nodes, 'node')}"
    as_it_is = "running the original on the CPU"
    if not verdict.windows:
        return f"{verdict.input} is past a limit, so the NPU does none of it", "larger --sizes"
    host_decides = verdict.host_ms * LEAST_GAIN > verdict.original_ms
    is_tiny = verdict.original_ms < _TINY_MS
    if host_decides and on_npu < (nodes / 2 if is_tiny else nodes):
        share = percent(verdict.host_ms / verdict.original_ms)
        return (
            f"{placed}, and what stays on the host takes {share} of the original's time",
            "moving the borders with --from and --to (the report says what set them); "
            f"or {as_it_is}",
        )
    if host_decides or is_tiny or verdict.transfer_ms > (verdict.npu_ms or 0):
        return (
            f"{placed}, and they do too little work to repay handing it over",
            f"longer inputs, if real ones are longer; or {as_it_is}",
        )
    cause = f"{placed}, and needs {_ms(verdict.npu_ms)} for them"
    remedies = []
    if verdict.kept_frames < _LEAST_FILL * verdict.frames:
        cause += f"; {percent(1 - verdict.kept_frames / verdict.frames)} of that goes on padding"
        remedies.append(f"--sizes that fit {counted(verdict.kept_frames, 'frame')} better")
    if any(graph.precision != "int16" for graph in build.graphs):
        remedies.append("--precision int16, with ten or more varied inputs")
    else:
        remedies.append("a lower --min-snr, which admits more 8-bit weights")
    return cause, "; ".join([*remedies, f"or {as_it_is}"])


def _next_command(build: Build) -> str:
    package = quote(f"./{build.output}" if build.output.startswith("-") else build.output)
    if build.speaks:
        return f'tilepass speak {package} "Good morning." -o hello.wav'
    if build.example is None:
        return f"tilepass report {package}"
    return f"tilepass run {package} --inputs {quote(build.example)} -o out.npz"


def _ms(ms: float | None) -> str:
    return number(ms, " ms")


def _doubt(runs: Runs) -> str:
    return " (a rough figure)" if runs.doubt else ""
