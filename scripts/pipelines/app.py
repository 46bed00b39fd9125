"""What the four pipelines share. Like an app, they need onnxruntime and NumPy, and no tilepass."""

import json
import wave
from pathlib import Path

import numpy as np
import onnx
import onnxruntime as ort

PROVIDER = "QNNExecutionProvider"


def open_model(path: Path) -> ort.InferenceSession:
    """A drop-in gets the provider, which is the emulator on a computer without an NPU."""
    options = ort.SessionOptions()
    options.intra_op_num_threads = 1
    stated = {one.key: one.value for one in onnx.load(path).metadata_props}
    if drop_in := stated.get("tilepass.drop-in"):
        import onnxruntime_qnn as qnn

        if all(device.ep_name != PROVIDER for device in ort.get_ep_devices()):
            ort.register_execution_provider_library(PROVIDER, qnn.get_library_path())
        devices = [device for device in ort.get_ep_devices() if device.ep_name == PROVIDER]
        settings = json.loads(drop_in)["target"]["options"]
        options.add_provider_for_devices(
            devices, {"backend_path": qnn.get_qnn_htp_path(), **settings}
        )
    return ort.InferenceSession(str(path), options)


def read_clip(path: str, rate: int = 16_000) -> np.ndarray:
    with wave.open(path) as clip:
        samples = np.frombuffer(clip.readframes(clip.getnframes()), "<i2") / 32768
        count = round(len(samples) * rate / clip.getframerate())
    return (np.fft.irfft(np.fft.rfft(samples), count) * count / len(samples)).astype(np.float32)
