"""Simulated time and memory traffic on a chip, cached by model, options and compiler version."""

import logging
import time
from dataclasses import dataclass, field, replace
from importlib.metadata import version

from tilepass.chips import Chip
from tilepass.model.load import Model
from tilepass.model.staging import stage
from tilepass.model.weights import fingerprint
from tilepass.stages import Slot
from tilepass.support import children
from tilepass.support.extras import require
from tilepass.targets.htp import session
from tilepass.targets.htp.failures import explain
from tilepass.targets.htp.logs import read_byte_counts, read_profile
from tilepass.targets.htp.precision import check_precision
from tilepass.targets.measurement import Measurement, Status

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Compiled:
    """The outcome of one compile, and the figures from its log and its profile."""

    status: Status
    seconds: float
    reason: str | None = None
    figures: dict[str, int] = field(default_factory=dict)
    repeatable: bool = True  # Not so where the cause may have been a full disk or a kill.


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
    digest = fingerprint(model)
    timed = _compile(model, digest, chip, True, name, seconds)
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
    sized = _compile(model, digest, chip, False, name, seconds) if both_chips else timed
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


def _compile(
    model: Model, digest: str, chip: Chip, timed: bool, name: str, seconds: float
) -> Compiled:
    soc = chip.timed_soc_model if timed else chip.soc_model
    options = session.options_for(chip, timed)
    slot = Slot("compile", Compiled, digest, soc, options, compiler_version())
    with slot.locked():
        compiled = slot.read()
        # A time-out answers only for a limit that is no longer.
        if compiled is None or (compiled.status == "timeout" and compiled.seconds < seconds):
            log.info("Compiling %s for %s", name, "time" if timed else "traffic")
            compiled = _run_compiler(model, soc, chip, seconds)
            if compiled.repeatable:
                slot.write(compiled)
        return compiled


def _run_compiler(model: Model, soc: str, chip: Chip, seconds: float) -> Compiled:
    with children.workspace() as folder:
        staged = stage(model, folder / "model.onnx")
        start = time.monotonic()
        try:
            children.call_alone(
                session.compile_model, staged, soc, folder, chip, folder=folder, seconds=seconds
            )
        except children.ChildTimedOut:
            return Compiled("timeout", seconds, f"the compile passed its limit of {seconds:.0f} s")
        except children.ChildFailed as error:
            cause = explain(folder / children.LOG, model)
            elapsed = time.monotonic() - start
            return Compiled("failed", elapsed, cause or str(error), repeatable=cause is not None)
        elapsed = time.monotonic() - start
        figures = read_byte_counts(folder / children.LOG)
        figures |= read_profile(folder / session.PROFILE_FILE)
        if binaries := list(folder.glob(f"{session.CONTEXT_STEM}*.bin")):
            figures["context"] = sum(binary.stat().st_size for binary in binaries)
        return Compiled("ok", elapsed, figures=figures)
