"""The generators that a tuned bucket is compared with, each built from the real weights."""

import onnxslim

from tilepass.kokoro.pieces import make_bucket, squares_as_products
from tilepass.model.builder import Builder
from tilepass.model.dims import pin
from tilepass.model.graph import Graph
from tilepass.model.load import Model
from tilepass.model.padding import Padding
from tilepass.passes.algebra.operands import data_and_small
from tilepass.passes.analysis.layout import is_bulk
from tilepass.passes.lower import lower
from tilepass.passes.plan import Choice, Plan


def pinned(generator: Model, frames: int) -> Model:
    return pin(squares_as_products(generator), {"features": (1, 512, 2 * frames)})


def slimmed(generator: Model, frames: int) -> Model:
    return Model(onnxslim.slim(pinned(generator, frames).copy().proto))


def hand_edit_apart(generator: Model, frames: int) -> Model:
    """Native InstanceNormalization, lengths padded to a multiple of 8, and no masks."""
    unmasked = _without_masks(make_bucket(generator, frames, multiple=8))
    return lower(Graph(unmasked), Plan(default=Choice(rewrites=("native-norm",)))).model


def hand_edit(generator: Model, frames: int) -> Model:
    """The same, with gamma and beta as the norm's own scale and bias."""
    graph = Graph(hand_edit_apart(generator, frames))
    builder = Builder(graph)
    for node in graph.nodes:
        product = graph.made_by(node.input(0), "Mul") if node.op == "Add" else None
        pair = data_and_small(product, graph)
        norm = pair and graph.made_by(pair[0], "InstanceNormalization")
        if not (pair and norm):
            builder.keep(node)
            continue
        affine = [
            builder.op("Reshape", [v, builder.ints([-1])], "flat") for v in (pair[1], node.input(1))
        ]
        builder.clone(norm, [norm.input(0), *affine], node.output, builder.fresh("in"))
    return builder.finish()


def convolutions_only(generator: Model, frames: int) -> Model:
    """The floor: each convolution reads the latest tensor of the shape that it needs."""
    graph = Graph(_without_masks(make_bucket(generator, frames)))
    builder = Builder(graph)
    latest = {graph.shape(name): name for name in graph.inputs}
    for node in graph.nodes:
        fits_length = node.op in ("Slice", "Pad") and is_bulk(graph.shape(node.output))
        if node.op.startswith("Conv") or fits_length:
            builder.clone(node, [latest[graph.shape(node.input(0))], *node.inputs[1:]], node.output)
            latest[graph.shape(node.output)] = node.output
    read = {name for node in builder.nodes for name in node.input}
    ends = [node.output[0] for node in builder.nodes if node.output[0] not in read]
    graph.outputs.update(ends)
    floor = builder.finish()
    del floor.proto.graph.output[:]
    floor.proto.graph.output.extend(graph.type(name).declare(name) for name in ends)
    (unused,) = (value for value in floor.proto.graph.input if value.name not in read)
    floor.proto.graph.input.remove(unused)
    return floor


def _without_masks(bucket: Model) -> Model:
    graph = Graph(bucket)
    padding = Padding.of(bucket)
    assert padding is not None
    masks = set(padding.masks)
    factors = masks | {node.output for mask in masks for node in graph.readers(mask)}
    factors -= {name for name in factors if is_bulk(graph.shape(name))}
    builder, instead = Builder(graph), {}
    for node in graph.nodes:
        sources = [instead.get(name, name) for name in node.inputs]
        if node.input(1) in factors:
            instead[node.output] = sources[0]
        else:
            builder.clone(node, sources, node.output)
    model = builder.finish()
    del model.proto.graph.input[-len(masks) :]
    del model.proto.metadata_props[:]
    return model
