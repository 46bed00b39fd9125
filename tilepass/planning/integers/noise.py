"""What each layer's rounding alone does to the output, measured on the CPU."""

from collections import defaultdict
from collections.abc import Mapping

import numpy as np
from onnx import helper

from tilepass.checks.execute import run_on_cpu
from tilepass.model.builder import Builder
from tilepass.model.graph import Node
from tilepass.model.load import Model
from tilepass.model.runtime import Array
from tilepass.passes.lower import Lowered
from tilepass.passes.ops.table import rule_of
from tilepass.passes.quantise.kernels import plane
from tilepass.passes.quantise.parameters import QuantParams, Range
from tilepass.passes.through.convs import unchunked
from tilepass.planning.integers.scoring import Scorer

Changes = Mapping[str, Mapping[str, Array]]
_NO_ROUNDING = np.float32(2.0**-60)


def one_plane_snr(arranged: Lowered, layers: list[Node], scorer: Scorer) -> dict[str, float]:
    """For each layer's output, the SNR with 8-bit weights there."""
    graph = arranged.graph
    changes: dict[str, dict[str, Array]] = {layer.output: {} for layer in layers}
    builder = Builder(graph)
    for node in graph.nodes:
        layer = arranged.origin(node.output)
        kernel = (
            graph.array(node.input(1)) if layer in changes and rule_of(node.op).is_layer else None
        )
        if kernel is None:
            builder.keep(node)
            continue
        own = builder.constant(kernel, f"{node.output}/kernel")
        builder.clone(node, [node.input(0), own, *node.inputs[2:]], node.output)
        changes[layer][own] = plane(kernel, 8, np.array(1e-30), node.op == "Conv").values()
    return _with_each(builder.finish(), changes, scorer)


def activation_snr(
    arranged: Lowered, layers: list[Node], ranges: Mapping[str, Range], scorer: Scorer
) -> dict[str, float]:
    """For each layer's output, the SNR with 16 bits in the values that lead up to it."""
    graph, builder = arranged.graph, Builder(arranged.graph)
    owners = _owners(arranged, {layer.output for layer in layers})
    changes: dict[str, dict[str, Array]] = defaultdict(dict)
    for node in graph.nodes:
        name = node.output
        if unchunked(name) not in ranges:
            builder.keep(node)
            continue
        step = builder.constant(np.array(_NO_ROUNDING), f"{name}/step")
        changes[owners[name]][step] = np.array(
            QuantParams.over(*ranges[unchunked(name)]).scale, np.float32
        )
        value = builder.clone(node, node.inputs, builder.fresh(f"{name}/real")).output[0]
        levels = builder.op("Round", [builder.op("Div", [value, step], name)], name)
        builder.op("Mul", [levels, step], name, name)
    return _with_each(builder.finish(), changes, scorer)


def _owners(arranged: Lowered, layers: set[str]) -> dict[str, str]:
    """Each value belongs to the first layer that it reaches, or else to the last layer of all."""
    graph, current = arranged.graph, {}
    owners: dict[str, str] = {}
    for node in graph.nodes:
        if (layer := arranged.origin(node.output)) in layers:
            current[node] = layer
    last = next(reversed(current.values()), "")
    for node in reversed(graph.nodes):
        readers = (owners[reader.output] for reader in graph.readers(node.output))
        owners[node.output] = current.get(node) or next(readers, last)
    return owners


def _with_each(model: Model, changes: Changes, scorer: Scorer) -> dict[str, float]:
    """One run for each set of changed constants, all in one session."""
    for name, array in (pair for change in changes.values() for pair in change.items()):
        dtype = helper.np_dtype_to_tensor_dtype(array.dtype)
        model.proto.graph.input.append(helper.make_tensor_value_info(name, dtype, array.shape))
    feeds = [{**scorer.samples[0].feeds, **change} for change in changes.values()]
    return dict(zip(changes, map(scorer.snr_db, run_on_cpu(model, feeds)), strict=True))
