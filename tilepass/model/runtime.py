"""onnxruntime sessions. Child processes import this, so it stays clear of onnx."""

import ctypes
import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import numpy.typing as npt

Array = npt.NDArray[Any]
Feeds = Mapping[str, Array]
LOAD_FAILED = "onnxruntime does not load it: "
_ALIGNMENT = 64
_BFLOAT16 = 16


@dataclass(frozen=True)
class LaidOut:
    """A model file, and the folder of its external data if that lies elsewhere."""

    path: Path
    weights_folder: Path | None = None

    def open(self, options: Any, **arguments: Any) -> Any:
        import onnxruntime as ort

        ort.disable_telemetry_events()
        if self.weights_folder is None:
            return ort.InferenceSession(str(self.path), options, **arguments)
        key = "session.model_external_initializers_file_folder_path"
        options.add_session_config_entry(key, str(self.weights_folder))
        return ort.InferenceSession(self.path.read_bytes(), options, **arguments)


def cpu_session(model: LaidOut, profiled: bool = False) -> Any:
    """The session that defines bit-exact: CPU provider, no optimisation, one thread."""
    import onnxruntime as ort

    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    # Shape nodes then run first. Otherwise each keeps its tensor alive to the end.
    options.execution_order = ort.ExecutionOrder.PRIORITY_BASED
    options.log_severity_level = 4
    options.enable_profiling = profiled
    return model.open(options, providers=["CPUExecutionProvider"])


def aligned(array: Array) -> Array:
    """A copy on a 64-byte boundary: some kernels round differently at other addresses."""
    if array.dtype.kind in "OSU":
        return array
    buffer = np.empty(array.nbytes + _ALIGNMENT, np.uint8)
    start = -buffer.ctypes.data % _ALIGNMENT
    copy = buffer[start : start + array.nbytes].view(array.dtype).reshape(array.shape)
    copy[...] = array
    return copy


def digests(feeds: Feeds) -> dict[str, str]:
    return {name: hashlib.sha256(array.tobytes()).hexdigest() for name, array in feeds.items()}


def run(session: Any, feeds: Feeds) -> dict[str, Any]:
    """Every output by name: an array, or a list or dict for sequences and maps."""
    outputs = session.get_outputs()
    names = [output.name for output in outputs]
    buffers = {name: aligned(array) for name, array in feeds.items()}
    if any(value.type == "tensor(bfloat16)" for value in (*session.get_inputs(), *outputs)):
        return dict(zip(names, _run_with_bfloat16(session, names, buffers), strict=True))
    return dict(zip(names, session.run(names, buffers), strict=True))


def run_each(
    model: LaidOut, feeds: Sequence[Feeds], enough: int | None = None
) -> list[dict[str, Any] | str]:
    """The outputs or the error for each of ``feeds``, until ``enough`` of them have run."""
    try:
        session = cpu_session(model)
    except Exception as error:
        raise RuntimeError(f"{LOAD_FAILED}{error}") from error
    results: list[dict[str, Any] | str] = []
    for one in feeds:
        try:
            results.append(run(session, one))
        except Exception as error:  # onnxruntime's own errors share no other base.
            results.append(str(error))
        if sum(isinstance(result, dict) for result in results) == enough:
            break
    return results


def profile_nodes(model: LaidOut, feeds: Sequence[Feeds]) -> set[str]:
    """What the profile of the runs names. It is left in the current folder."""
    session = cpu_session(model, profiled=True)
    for one in feeds:
        run(session, one)
    return {event["name"] for event in json.loads(Path(session.end_profiling()).read_bytes())}


def _run_with_bfloat16(session: Any, names: list[str], feeds: Feeds) -> list[Array]:
    """onnxruntime does not convert bfloat16 to or from NumPy, so pass it as raw bits."""
    import ml_dtypes
    from onnxruntime import OrtValue

    def wrap(array: Array) -> Any:
        if array.dtype == ml_dtypes.bfloat16:
            return OrtValue.ortvalue_from_numpy_with_onnx_type(array.view(np.uint16), _BFLOAT16)
        return OrtValue.ortvalue_from_numpy(array)

    def unwrap(value: Any) -> Any:
        if value.element_type() != _BFLOAT16:
            return value.numpy()
        data = ctypes.string_at(value.data_ptr(), value.tensor_size_in_bytes())
        return np.frombuffer(data, ml_dtypes.bfloat16).reshape(value.shape())

    values = session.run_with_ort_values(names, {name: wrap(a) for name, a in feeds.items()})
    return [unwrap(value) for value in values]
