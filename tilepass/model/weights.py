"""The values of tensors, wherever they are stored, and a model's fingerprint."""

import hashlib

from onnx import ModelProto, TensorProto, numpy_helper

from tilepass.model.external import embed, is_external, locate
from tilepass.model.load import Model
from tilepass.model.runtime import Array
from tilepass.model.walk import all_tensors
from tilepass.support.errors import BadInput


def in_memory(tensor: TensorProto, model: Model) -> TensorProto:
    if not is_external(tensor):
        return tensor
    loaded = TensorProto()
    loaded.CopyFrom(tensor)
    embed(loaded, locate(tensor, model.path).read())
    return loaded


def self_contained(model: Model) -> ModelProto:
    """A copy that holds its external weights, for where no path goes with it."""
    proto = model.copy().proto
    for tensor in filter(is_external, all_tensors(proto)):
        embed(tensor, locate(tensor, model.path).read())
    return proto


def to_array(tensor: TensorProto, model: Model) -> Array:
    try:
        return numpy_helper.to_array(in_memory(tensor, model))
    except (ValueError, TypeError, KeyError) as error:
        raise BadInput(
            f"Tensor {tensor.name!r} of {model.name} does not match its declared shape and type. "
            "Export the model again."
        ) from error


def fingerprint(model: Model) -> str:
    """SHA-256 of what the model computes. Its file name, producer and metadata do not count."""
    digest = hashlib.sha256()
    proto, graph = model.proto, model.proto.graph
    for part in (*proto.opset_import, *proto.functions, *graph.input, *graph.output, *graph.node):
        data = part.SerializeToString(deterministic=True)
        digest.update(len(data).to_bytes(8, "little") + data)
    for tensor in all_tensors(proto):
        digest.update(repr((tensor.name, tensor.data_type, list(tensor.dims))).encode())
        if is_external(tensor):
            for chunk in locate(tensor, model.path).chunks():
                digest.update(chunk)
        else:
            digest.update(tensor.raw_data or tensor.SerializeToString(deterministic=True))
    return digest.hexdigest()
