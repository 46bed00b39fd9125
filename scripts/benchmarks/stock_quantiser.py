"""onnxruntime's own quantiser for QNN, with 8-bit weights and 16-bit activations."""

from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

import onnxruntime
from onnxruntime.quantization import CalibrationDataReader, QuantType, quantize
from onnxruntime.quantization.execution_providers.qnn import (
    get_qnn_qdq_config,
    qnn_preprocess_model,
)

from tilepass.model.load import Model, load
from tilepass.model.runtime import Feeds
from tilepass.model.save import save


class _Reader(CalibrationDataReader):
    def __init__(self, feeds: Sequence[Feeds]) -> None:
        self._feeds = iter(feeds)

    def get_next(self) -> Feeds | None:
        return next(self._feeds, None)


def stock_w8a16(model: Model, feeds: Sequence[Feeds]) -> Model:
    onnxruntime.disable_telemetry_events()
    with TemporaryDirectory() as folder:
        given, prepared, result = (Path(folder, f"{n}.onnx") for n in ("given", "prepared", "qdq"))
        save(model, given)
        source = prepared if qnn_preprocess_model(given, prepared) else given
        types = {"activation_type": QuantType.QUInt16, "weight_type": QuantType.QUInt8}
        quantize(source, result, get_qnn_qdq_config(source, _Reader(feeds), **types))
        return Model(load(result).proto)
