"""Small models from ONNX's text format, with weights as keywords."""

import numpy as np
import onnx
from onnx import numpy_helper


def parsed(text, opset=18, **weights):
    header = f'<ir_version: 10, opset_import: ["": {opset}, "com.microsoft": 1]> g '
    model = onnx.parser.parse_model(header + text)
    read = {name for node in model.graph.node for name in node.input}
    for name, value in weights.items():
        array = np.asarray(value)
        array = array.astype("f4") if array.dtype.kind == "f" else array
        if name in read or "Loop" in text:
            model.graph.initializer.append(numpy_helper.from_array(array, name))
    return model


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).normal(size=shape).astype("f4")


def matrix(*shape, seed=0):
    return normal(*shape, seed=seed) / np.float32(np.sqrt(max(shape)))
