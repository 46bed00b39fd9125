"""onnxruntime sessions on the CPU, in Qualcomm's emulator, and on a real NPU."""

import platform
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

from tilepass.runner.results import Array, Feeds
from tilepass.support.errors import BadInput, OutsideFailure
from tilepass.support.extras import require

_PROVIDER = "QNNExecutionProvider"
SEEDS: list[int] = []  # Those that were set, for a child process to follow.
_FATAL_ONLY = 4  # Errors come back as exceptions.
_CLOCKS = "ep.dynamic.qnn_htp_performance_mode"
_RESTARTED = "NPU crashed"
# By folder, the session that loaded a shared binary. The later ones cannot set the clocks.
_LOADERS: WeakValueDictionary[Path, Any] = WeakValueDictionary()


class Session:
    """A model that takes the values that it needs, by name, from those that it is given."""

    def __init__(self, session: Any, name: str) -> None:
        self._session, self._name = session, name
        taken = (*session.get_inputs(), *session.get_overridable_initializers())
        self._inputs = [value.name for value in taken]
        self._outputs = [value.name for value in session.get_outputs()]

    def ops_of(self, provider: str) -> set[str]:
        parts = self._session.get_provider_graph_assignment_info()
        return {n.op_type for part in parts if part.ep_name == provider for n in part.get_nodes()}

    def __call__(self, values: Feeds) -> dict[str, Array]:
        feeds = {name: values[name] for name in self._inputs if name in values}
        try:
            return dict(zip(self._outputs, self._run(feeds), strict=True))
        except Exception as error:  # onnxruntime's own errors share no other base.
            raise BadInput(f"{self._name} does not run on these inputs: {error}") from error

    def _run(self, feeds: Feeds) -> Any:
        return self._session.run(None, feeds)


class HexagonSession(Session):
    """The clocks are at their highest only during a run. ``shared`` is as for ``on_hexagon``."""

    def __init__(self, open_it: Callable[[], Any], path: Path, shared: bool) -> None:
        super().__init__(open_it(), path.name)
        self._open = open_it
        self._loader = _LOADERS.setdefault(path.parent, self._session) if shared else None

    def _run(self, feeds: Feeds) -> Any:
        try:
            return self._at_speed(feeds)
        except Exception as error:
            # After the NPU restarts, the provider reloads only a binary that is a file of its own.
            if _RESTARTED not in str(error) or self._loader:
                raise
        self._session = self._open()
        return self._at_speed(feeds)

    def _at_speed(self, feeds: Feeds) -> Any:
        voter = self._loader or self._session
        voter.set_ep_dynamic_options({_CLOCKS: "burst"})
        try:
            return self._session.run(None, feeds)
        finally:
            voter.set_ep_dynamic_options({_CLOCKS: "low_power_saver"})


def on_cpu(path: Path, threads: int | None = None, optimize: bool = True) -> Session:
    import onnxruntime as ort

    options = ort.SessionOptions()
    options.intra_op_num_threads = threads or 0
    # Sessions take turns, and one that spins after its run holds up the next.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    if not optimize:
        options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    return Session(_open(path, options, providers=["CPUExecutionProvider"]), path.name)


def set_seed(seed: int) -> None:
    """For the random ops of every model that this process opens from now on."""
    import onnxruntime as ort

    if not 0 <= seed < 2**31:
        raise BadInput(f"--seed must be from 0 to {2**31 - 1}, not {seed}.")
    ort.set_seed(seed)
    SEEDS.append(seed)


def check_place(real: bool, way_out: str = "Use --on cpu, or --on npu on a Snapdragon.") -> None:
    """The provider runs the NPU on arm64 and the emulator on x86, and does not say which."""
    is_arm = platform.machine().lower() in ("arm64", "aarch64")
    if real and (not is_arm or platform.system() == "Darwin"):
        raise OutsideFailure(
            "This computer has no Hexagon NPU: that takes Windows or Linux on a Snapdragon. "
            "Use --on emulator, or --on cpu."
        )
    if not real and (is_arm or platform.system() != "Linux"):
        raise OutsideFailure(
            f"tilepass runs Qualcomm's emulator only on Linux on x86-64. {way_out}"
        )
    require("qnn")


def on_hexagon(
    path: Path,
    settings: Mapping[str, str],
    real: bool,
    shared: bool = False,
    with_host: bool = False,
    threads: int | None = None,
) -> Session:
    """``shared`` is for a model whose binary holds other graphs too.

    One ``with_host`` nodes, as a drop-in is, must leave the provider only its compiled graphs.
    """
    import onnxruntime as ort
    import onnxruntime_qnn as qnn

    try:
        ort.register_execution_provider_library(_PROVIDER, qnn.get_library_path())
    except Exception as error:  # Nothing else tells, where the provider has found no device.
        if "already registered" not in str(error):
            raise
    devices = [device for device in ort.get_ep_devices() if device.ep_name == _PROVIDER]
    if real:
        devices = [one for one in devices if one.device.type == ort.OrtHardwareDeviceType.NPU]
    if not devices:
        raise OutsideFailure("onnxruntime finds no Hexagon NPU. Check its driver, or use --on cpu.")
    options = ort.SessionOptions()
    options.intra_op_num_threads = threads or 0
    options.add_session_config_entry("session.disable_cpu_ep_fallback", str(int(not with_host)))
    options.add_session_config_entry("session.record_ep_graph_assignment_info", "1")
    options.add_session_config_entry("ep.share_ep_contexts", str(int(shared)))
    options.add_provider_for_devices(devices, {"backend_path": qnn.get_qnn_htp_path(), **settings})
    session = HexagonSession(lambda: _open(path, options), path, shared)
    if with_host and (taken := session.ops_of(_PROVIDER) - {"EPContext"}):
        raise OutsideFailure(
            f"The QNN provider took nodes of {path.name} that must stay in fp32, such as "
            f"{min(taken)}. Use the provider's version that its metadata names."
        )
    return session


def _open(path: Path, options: Any, **arguments: Any) -> Any:
    import onnxruntime as ort

    ort.disable_telemetry_events()
    options.log_severity_level = _FATAL_ONLY
    try:
        return ort.InferenceSession(str(path), options, enable_fallback=False, **arguments)
    except Exception as error:
        raise OutsideFailure(
            f"onnxruntime {ort.__version__} cannot load {path}: {error}. "
            "Use the versions that package.json names, and the chip that it was built for."
        ) from error
