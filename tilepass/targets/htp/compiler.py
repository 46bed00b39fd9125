"""Compiles, and the time and memory traffic that they give.

Graphs are compiled once for a set of options and a version of the compiler. That one compile gives
their traffic, the binary that ships, and the binary that the emulator loads.
"""

import csv
import logging
import re
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from importlib.metadata import version
from pathlib import Path

from onnx import ModelProto

from tilepass.chips import Chip
from tilepass.model.laying_out import lay_out
from tilepass.model.load import Model
from tilepass.model.weights import fingerprint, self_contained
from tilepass.stages import Slot
from tilepass.support import children
from tilepass.support.extras import require
from tilepass.targets.htp import session
from tilepass.targets.htp.failures import explain
from tilepass.targets.htp.precision import check_precision
from tilepass.targets.htp.session import Options, provider_options, timing_options
from tilepass.targets.measurement import Measurement, Status

log = logging.getLogger(__name__)

_BYTES = re.compile(r"\b(spill|fill|read_total|write_total)_bytes=(\d+)")
_SPILL_BUFFER = re.compile(r"\btotalSpillFillBufferSize=(\d+)")
_PROFILE_EVENTS = {
    "Simulated (Accelerator exec time us)": "us",
    "Simulated (Accelerator exec time us (lower estimate))": "low_us",
    "Simulated (Accelerator exec time us (upper estimate))": "high_us",
    "Missing Ops (Number of Ops with no Costs associated)": "unpriced_ops",
}


@dataclass(frozen=True)
class Compiled:
    """The outcome of one compile, and the figures from its log and its profile.

    Unless it was for time, it has a ``binary``, and for each graph one of ``models`` that loads it.
    Those that were done before a failure are there too.
    """

    status: Status
    seconds: float
    reason: str | None = None
    figures: dict[str, int] = field(default_factory=dict)
    repeatable: bool = True  # Not so where the cause may have been a full disk or a kill.
    models: list[ModelProto] = field(default_factory=list)
    binary: bytes = b""


def compiler_version() -> str:
    require("qnn")
    return f"onnxruntime-qnn {version('onnxruntime-qnn')}, onnxruntime {version('onnxruntime')}"


def compiler_setup(chip: Chip) -> dict[str, str]:
    arithmetic = "fp16" if chip.fp16 else "no fp16"
    return {
        "compiler": compiler_version(),
        "target": f"Hexagon V{chip.arch}, {chip.vtcm_mb} MB of VTCM, {arithmetic}",
        "chip": chip.name,
    }


def estimate_setup(chip: Chip) -> dict[str, str]:
    return {**compiler_setup(chip), "time": chip.whose_time}


def simulate(model: Model, name: str, seconds: float, both_chips: bool, chip: Chip) -> Measurement:
    """Estimate a static model, with ``seconds`` allowed for each compile.

    Time comes from a chip that has a cycle model. Traffic and context size come from a second
    compile, for ``chip`` itself, or from the first if ``both_chips`` is off.
    """
    check_precision(model, chip)
    timed = compiled([model], timing_options(chip), seconds, f"{name} for time")
    result = Measurement(
        name=name,
        source="estimate",
        status=timed.status,
        reason=timed.reason,
        compile_seconds=round(timed.seconds, 1),
    )
    if timed.status != "ok":
        return result
    if not timed.figures.get("us"):
        return replace(result, status="failed", reason="the simulator reported no time")
    sized = timed
    if both_chips:
        sized = compiled([model], provider_options(chip), seconds, f"{name} for traffic")
    if sized.status == "failed":
        return replace(
            result, status="failed", reason=f"for the {chip.name.upper()}, {sized.reason}"
        )
    counts = sized.figures
    traffic = [counts[key] for key in ("read_total", "write_total") if key in counts]
    return replace(
        result,
        reason=sized.reason and f"no traffic figures: for the {chip.name.upper()}, {sized.reason}",
        ms=timed.figures["us"] / 1000,
        low_ms=timed.figures["low_us"] / 1000,
        high_ms=timed.figures["high_us"] / 1000,
        unpriced_ops=timed.figures.get("unpriced_ops"),
        ddr_bytes=sum(traffic) if traffic else None,
        spill_bytes=counts.get("spill"),
        fill_bytes=counts.get("fill"),
        context_bytes=counts.get("context"),
    )


def simulate_many(models: Sequence[Model], seconds: float, chip: Chip) -> list[float | None]:
    """Milliseconds, within ``seconds`` in all. None if there is no time, or an op has no price."""
    deadline, times = time.monotonic() + seconds, list[float | None]()
    for model in models:
        figures = compiled([model], timing_options(chip), deadline - time.monotonic()).figures
        times.append(figures["us"] / 1000 if figures.get("unpriced_ops") == 0 else None)
    return times


def compiled(graphs: Sequence[Model], options: Options, seconds: float, what: str = "") -> Compiled:
    """Static ``graphs`` in one binary. With no ``seconds``, only the cache can answer."""
    key = list(map(fingerprint, graphs)), sorted(options.items()), compiler_version()
    slot = Slot("compile", Compiled, *key)
    with slot.locked():
        result = slot.read() or Compiled("timeout", 0, "no time was left for the compile")
        # A time-out answers only for a limit that is no longer.
        if result.status == "timeout" and result.seconds < seconds:
            log.log(logging.INFO if what else logging.DEBUG, "Compiling %s", what)
            result = _run_compiler(graphs, options, seconds)
            if result.repeatable:
                slot.write(result)
        return result


def _run_compiler(graphs: Sequence[Model], options: Options, seconds: float) -> Compiled:
    with children.workspace() as folder:
        # The provider fails to put graphs with side files into one binary.
        whole = (Model(self_contained(one)) if len(graphs) > 1 else one for one in graphs)
        laid_out = [lay_out(model, folder / f"{number}.onnx") for number, model in enumerate(whole)]
        (out := folder / "out").mkdir()
        # The provider keeps graphs that share a binary in one list for the whole process.
        call = children.call if len(graphs) == 1 else children.call_alone
        start, failure = time.monotonic(), None
        try:
            call(session.compile_graphs, laid_out, options, out, folder=folder, seconds=seconds)
        except children.ChildTimedOut:
            return Compiled("timeout", seconds, f"the compile passed its limit of {seconds:.0f} s")
        except children.ChildFailed as error:
            failure = str(error)
        elapsed = time.monotonic() - start
        done = [out / one.path.name for one in laid_out if (out / one.path.name).exists()]
        models = [ModelProto.FromString(path.read_bytes()) for path in done]
        if failure:
            cause = explain(folder / children.LOG, graphs[min(len(done), len(graphs) - 1)])
            return Compiled("failed", elapsed, cause or failure, {}, cause is not None, models)
        figures = read_byte_counts(folder / children.LOG)
        figures |= _read_profile(folder / session.PROFILE_FILE)
        if binaries := list(out.glob("*.bin")):
            figures["context"] = sum(binary.stat().st_size for binary in binaries)
        if "profiling_level" in options or len(binaries) != 1:
            return Compiled("ok", elapsed, figures=figures)
        return Compiled("ok", elapsed, None, figures, True, models, binaries[0].read_bytes())


# Reading the compiler's log and profile.


def read_byte_counts(log: Path) -> dict[str, int]:
    """Spill, fill, read and write totals. The profile has them too, but wrapped at 32 bits."""
    counts: Counter[str] = Counter()
    with log.open(errors="replace") as lines:
        for line in lines:
            if "_bytes=" in line and (match := _BYTES.search(line)):
                counts[match[1]] += int(match[2])
            elif "BufferSize=" in line and (match := _SPILL_BUFFER.search(line)):
                counts["spill_buffer"] = max(counts["spill_buffer"], int(match[1]))
    return dict(counts)


def _read_profile(profile: Path) -> dict[str, int]:
    figures: Counter[str] = Counter()
    if profile.exists():
        with profile.open(errors="replace", newline="") as file:
            for row in csv.reader(file, quoting=csv.QUOTE_NONE):
                if row and row[-1] in _PROFILE_EVENTS:
                    figures[_PROFILE_EVENTS[row[-1]]] += int(row[2])
    return dict(figures)
