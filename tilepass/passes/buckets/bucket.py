"""A static model that stays right when its inputs are padded."""

from collections.abc import Mapping

import numpy as np
from onnx import helper

from tilepass.model.builder import Builder, remove_named
from tilepass.model.dims import pin, required_inputs, resolve
from tilepass.model.graph import Graph
from tilepass.model.load import Model
from tilepass.model.padding import Padding
from tilepass.model.runtime import Array
from tilepass.model.types import TensorType
from tilepass.passes.analysis.flops import count_flops
from tilepass.passes.analysis.timeline import Timeline, follow
from tilepass.passes.buckets.masking import Masking, is_strided
from tilepass.passes.buckets.masks import Masks
from tilepass.support.errors import BadInput
from tilepass.support.limits import MAX_SIZE

FOLDS_WELL = 32  # Hexagon's memory blocks are 8 rows of 4 columns.


def check_size(size: int, multiple: int) -> None:
    if size < 1 or multiple < 1:
        raise BadInput(f"A bucket's size must be at least 1, not {min(size, multiple)}.")
    if size > MAX_SIZE:
        raise BadInput(f"A bucket holds at most {MAX_SIZE:,}, not {size:,}. Lower --size.")


def masked(
    graph: Graph,
    symbol: str,
    size: int,
    multiple: int,
    tables: Mapping[str, Array],
    streamlined: bool,
) -> Model:
    """The bucket of a graph that the op table can follow from end to end.

    Every time axis is padded to a multiple of ``multiple``. The result has a mask input for each
    length that needs one, and its metadata says how to feed it: see ``Padding``. The inputs
    in ``tables`` become those constants.
    """
    check_size(size, multiple)
    line = follow(graph, symbol).require_whole()
    whole = _whole_frames(line, size, multiple) if streamlined else 0
    masks = Masks(Builder(graph), line.times, symbol, size, multiple, whole)
    Masking(line, masks, tables, streamlined).emit_all()
    model = masks.builder.finish()
    remove_named(model.proto.graph.input, set(tables))
    return _declare(model, masks)


def _whole_frames(line: Timeline, size: int, multiple: int) -> int:
    """A stack of unpadded strided Convs, as wav2vec2 has, loses samples at each layer, and so none
    would fold. Padded for so many frames, the rates stay in step. 0 for any other graph.
    """
    strided = (node for node in line.steps if is_strided(node))
    lengths = [line.times[node.output].length for node in strided]
    if sum(length.offset < 0 for length in lengths) < 2:
        return 0
    unit = multiple * max(length.divisor for length in lengths)
    return -(-size // unit) * unit


def _declare(model: Model, masks: Masks) -> Model:
    """Give the model its static inputs, its masks, and the description of both."""
    source, graph = masks.builder.graph.model, model.proto.graph
    declared = required_inputs(model.proto)
    inputs = {name: masks.padded(name) for name in declared if name in masks.times}
    outputs = {v.name: masks.padded(v.name) for v in graph.output if v.name in masks.times}
    name, first = next(iter(inputs.items()))
    full = [dim if isinstance(dim, int) else 1 for dim in declared[name].shape or ()]
    for one in first.axes:
        full[one.axis] = one.valid.at(masks.size)
    unpadded = resolve(source.proto, {name: full}, free=(1, 1))
    shapes = {name: list(shape) for name, shape in unpadded.items() if name in declared}
    for value in graph.input:
        if value.name not in inputs:
            continue
        for padded in inputs[value.name].axes:
            shapes[value.name][padded.axis] = padded.size
            value.type.tensor_type.shape.dim[padded.axis].Clear()
    for padded, mask in masks.inputs.items():
        shape = tuple(padded.size if a == padded.axis else 1 for a in range(padded.rank))
        dtype = helper.np_dtype_to_tensor_dtype(np.dtype(padded.dtype))
        graph.input.append(TensorType(dtype, shape).declare(mask))
    del graph.value_info[:]
    by_name = {mask: padded for padded, mask in masks.inputs.items()}
    flops = count_flops(Graph(source, unpadded))
    padding = Padding(masks.symbol, masks.size, inputs, by_name, outputs, flops)
    model.proto.metadata_props.add(key=Padding.FORMAT, value=padding.to_json())
    return pin(model, shapes, in_place=True)
