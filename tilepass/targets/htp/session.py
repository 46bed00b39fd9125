"""The calls into Qualcomm's compiler. These run in a child process."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from tilepass.chips import Chip
from tilepass.model.runtime import Feeds, Staged, run

PROVIDER = "QNNExecutionProvider"
PROFILE_FILE = "profile.csv"
CONTEXT_STEM = "context"
_VERBOSE = 0


def options_for(chip: Chip, timed: bool = False) -> dict[str, str]:
    """The compiler's settings for ``chip``, or for the chip that stands in for its time."""
    return {
        "htp_arch": str(chip.timed_arch if timed else chip.arch),
        "vtcm_mb": str(chip.vtcm_mb),
        "enable_htp_fp16_precision": "1",
        "htp_graph_finalization_optimization_mode": "3",
    }


def compile_model(model: Staged, soc: str, folder: Path, chip: Chip) -> None:
    """Leave the context binary in ``folder``, and the profile if ``soc`` has a cycle model."""
    timed = soc == chip.timed_soc_model
    settings = {"soc_model": soc, **options_for(chip, timed)}
    if timed:
        settings["profiling_level"] = "detailed"
        settings["profiling_file_path"] = str(folder / PROFILE_FILE)
    entries = {
        "ep.context_enable": "1",
        "ep.context_file_path": str(folder / f"{CONTEXT_STEM}.onnx"),
    }
    open_session(model, settings, entries)


def emulate_each(model: Staged, feeds: Sequence[Feeds], chip: Chip) -> list[dict[str, Any]]:
    session = open_session(model, {"soc_model": chip.soc_model, **options_for(chip)}, {})
    return [run(session, one) for one in feeds]


def open_session(model: Staged, settings: Mapping[str, str], entries: Mapping[str, str]) -> Any:
    """``settings`` are the provider's options, and ``entries`` the session's."""
    import onnxruntime as ort
    import onnxruntime_qnn as qnn

    # Only the verbose log has byte counts that do not wrap, and the cause of a failure.
    ort.set_default_logger_severity(_VERBOSE)
    if all(device.ep_name != PROVIDER for device in ort.get_ep_devices()):
        ort.register_execution_provider_library(PROVIDER, qnn.get_library_path())
    options = ort.SessionOptions()
    options.log_severity_level = _VERBOSE
    # A node that moved to the CPU would drop out of every figure.
    for key, value in {"session.disable_cpu_ep_fallback": "1", **entries}.items():
        options.add_session_config_entry(key, value)
    devices = [device for device in ort.get_ep_devices() if device.ep_name == PROVIDER]
    always = {"backend_path": qnn.get_qnn_htp_path(), "offload_graph_io_quantization": "0"}
    options.add_provider_for_devices(devices, {**always, **settings})
    return model.open(options, enable_fallback=False)
