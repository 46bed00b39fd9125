"""The calls into Qualcomm's compiler. These run in a child process."""

from pathlib import Path
from typing import Any

from tilepass.model.runtime import Feeds, Staged, run

PROVIDER = "QNNExecutionProvider"
SM8550 = "43"  # The Galaxy S23's chip. It has no cycle model.
SIMULATED_V73 = "52"  # Another V73, which has one.
OPTIONS = {
    "htp_arch": "73",
    "vtcm_mb": "8",
    "enable_htp_fp16_precision": "1",
    "htp_graph_finalization_optimization_mode": "3",
}
PROFILE_FILE = "profile.csv"
CONTEXT_STEM = "context"
_VERBOSE = 0


def compile_model(model: Staged, soc: str, folder: Path) -> None:
    """Leave the profile and the context binary in ``folder``."""
    profiling = {"profiling_level": "detailed", "profiling_file_path": str(folder / PROFILE_FILE)}
    entries = {
        "ep.context_enable": "1",
        "ep.context_file_path": str(folder / f"{CONTEXT_STEM}.onnx"),
    }
    _open(model, soc, profiling if soc == SIMULATED_V73 else {}, entries)


def emulate_model(model: Staged, feeds: Feeds) -> dict[str, Any]:
    return run(_open(model, SM8550, {}, {}), feeds)


def _open(model: Staged, soc: str, extra: dict[str, str], entries: dict[str, str]) -> Any:
    import onnxruntime as ort
    import onnxruntime_qnn as qnn

    # Only the verbose log has byte counts that do not wrap, and the cause of a failure.
    ort.set_default_logger_severity(_VERBOSE)
    ort.register_execution_provider_library(PROVIDER, qnn.get_library_path())
    options = ort.SessionOptions()
    options.log_severity_level = _VERBOSE
    # A node that moved to the CPU would drop out of every figure.
    for key, value in {"session.disable_cpu_ep_fallback": "1", **entries}.items():
        options.add_session_config_entry(key, value)
    devices = [device for device in ort.get_ep_devices() if device.ep_name == PROVIDER]
    settings = {"backend_path": qnn.get_qnn_htp_path(), "soc_model": soc, **OPTIONS, **extra}
    options.add_provider_for_devices(devices, settings)
    return model.open(options, enable_fallback=False)
