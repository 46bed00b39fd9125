"""Judges a rewrite with onnx and onnxruntime alone, so that no fault in tilepass can hide one."""

from collections import Counter

import numpy as np
import onnx
import onnxruntime as ort


def session(model):
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    source = model.SerializeToString() if isinstance(model, onnx.ModelProto) else str(model)
    return ort.InferenceSession(source, options, providers=["CPUExecutionProvider"])


def on_boundary(array):
    if not isinstance(array, np.ndarray) or array.dtype.kind in "OSU":
        return array
    room = np.zeros(array.nbytes + 64, np.uint8)
    skip = -room.ctypes.data % 64
    room[skip : skip + array.nbytes] = np.frombuffer(array.tobytes(), np.uint8)
    return room[skip : skip + array.nbytes].view(array.dtype).reshape(array.shape)


def outputs(model, feeds):
    return session(model).run(None, {name: on_boundary(array) for name, array in feeds.items()})


def assert_same_bytes(original, rewritten, feeds):
    for one, other in zip(outputs(original, feeds), outputs(rewritten, feeds), strict=True):
        assert (one.shape, one.dtype) == (other.shape, other.dtype)
        assert one.tobytes() == other.tobytes(), np.abs(one - other).max()


def assert_well_formed(model):
    """Valid, in order, uniquely named, and with no Concat that is only split again."""
    onnx.checker.check_model(model, full_check=True)
    names = [node.name for node in model.graph.node if node.name]
    assert len(names) == len(set(names))
    ours = [node for node in model.graph.node if "/tp." in node.name]
    joined = {(n.output[0], n.attribute[0].i) for n in ours if n.op_type == "Concat"}
    assert not joined & {(n.input[0], n.attribute[0].i) for n in ours if n.op_type == "Split"}


def ops(model):
    return Counter(node.op_type for node in model.graph.node)


def nodes_of(model, *op_types):
    return sorted(n.SerializeToString() for n in model.graph.node if n.op_type in op_types)


def snr(reference, actual):
    reference = reference.astype(np.float64)
    return 10 * np.log10((reference**2).sum() / max(((reference - actual) ** 2).sum(), 1e-300))
