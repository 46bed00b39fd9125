"""The calls into Qualcomm's compiler. These run in a child process."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from tilepass.chips import Chip
from tilepass.model.runtime import Feeds, LaidOut, run
from tilepass.support.children import give_memory_back

PROVIDER = "QNNExecutionProvider"
PROFILE_FILE = "profile.csv"
_VERBOSE = 0
Options = Mapping[str, str]


def provider_options(chip: Chip) -> dict[str, str]:
    return {
        "soc_model": chip.soc_model,
        "offload_graph_io_quantization": "0",
        "htp_arch": str(chip.arch),
        "vtcm_mb": str(chip.vtcm_mb),
        "enable_htp_fp16_precision": "1",
        "htp_graph_finalization_optimization_mode": "3",
    }


def timing_options(chip: Chip) -> dict[str, str]:
    """For the chip that stands in for the time of ``chip``. A profile goes into the folder."""
    return provider_options(chip) | {
        "soc_model": chip.timed_soc_model,
        "htp_arch": str(chip.timed_arch),
        "profiling_level": "detailed",
        "profiling_file_path": PROFILE_FILE,
    }


def compile_graphs(graphs: Sequence[LaidOut], options: Options, out: Path) -> None:
    """Leaves one binary in ``out``, and for each graph a model of its name that loads it."""
    for graph in graphs:
        entries = {"ep.context_enable": "1", "ep.context_file_path": str(out / graph.path.name)}
        if len(graphs) > 1:
            entries["ep.share_ep_contexts"] = "1"
            entries["ep.stop_share_ep_contexts"] = str(int(graph is graphs[-1]))
        open_session(graph, options, entries)  # The provider keeps what is shared.
        give_memory_back()


def emulate_each(model: LaidOut, feeds: Sequence[Feeds], options: Options) -> list[dict[str, Any]]:
    session = open_session(model, options, {})
    return [run(session, one) for one in feeds]


def open_session(model: LaidOut, settings: Options, entries: Options) -> Any:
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
    options.add_provider_for_devices(devices, {"backend_path": qnn.get_qnn_htp_path(), **settings})
    return model.open(options, enable_fallback=False)
