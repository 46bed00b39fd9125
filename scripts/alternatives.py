"""The generators that a tuned bucket is compared with, each built from the real weights."""

from collections.abc import Callable

import onnxslim

from tilepass.kokoro.pieces import make_bucket, squares_as_products
from tilepass.model.builder import Builder
from tilepass.model.dims import pin
from tilepass.model.graph import Graph, Node
from tilepass.model.load import Model
from tilepass.model.padding import Padding
from tilepass.passes.apply import apply_everywhere
from tilepass.passes.layout import is_bulk
from tilepass.passes.plan import Choice
from tilepass.passes.regions import analyse


def pinned(generator: Model, frames: int) -> Model:
    return pin(squares_as_products(generator), {"features": (1, 512, 2 * frames)})


def slimmed(generator: Model, frames: int) -> Model:
    return Model(onnxslim.slim(pinned(generator, frames).copy().proto))


def tiled(generator: Model, frames: int, tile: int) -> Model:
    return apply_everywhere(pinned(generator, frames), Choice(tile=tile))


def hand_edit(generator: Model, frames: int) -> Model:
    """Native InstanceNormalization, lengths padded to a multiple of 8, and no masks."""
    unmasked = _without_masks(make_bucket(generator, frames, multiple=8))
    return apply_everywhere(unmasked, Choice(rewrites=("native-norm",)))


def convolutions_only(generator: Model, frames: int) -> Model:
    """The floor: every chain is gone but for its residual adds, which keep each Conv in use."""
    model = _without_masks(make_bucket(generator, frames))
    graph = Graph(model)
    members = {m.node for region in analyse(graph).regions for m in region.members}

    def passes_on(node: Node, sources: list[str]) -> str | None:
        bulk = list(dict.fromkeys(name for name in sources if is_bulk(graph.shape(name))))
        is_data = node in members and is_bulk(graph.shape(node.output))
        return bulk[0] if is_data and len(bulk) == 1 else None

    return _bypass(graph, passes_on)


def _without_masks(bucket: Model) -> Model:
    graph = Graph(bucket)
    padding = Padding.of(bucket)
    assert padding is not None
    masks = set(padding.masks)
    factors = masks | {node.output for mask in masks for node in graph.readers(mask)}
    factors -= {name for name in factors if is_bulk(graph.shape(name))}
    model = _bypass(graph, lambda node, sources: sources[0] if node.input(1) in factors else None)
    del model.proto.graph.input[-len(masks) :]
    del model.proto.metadata_props[:]
    return model


def _bypass(graph: Graph, passes_on: Callable[[Node, list[str]], str | None]) -> Model:
    """``graph`` without each node for which ``passes_on`` names the value to use instead."""
    builder = Builder(graph)
    instead: dict[str, str] = {}
    for node in graph.nodes:
        sources = [instead.get(name, name) for name in node.inputs]
        if source := passes_on(node, sources):
            instead[node.output] = source
        else:
            builder.clone(node, sources, node.output)
    return builder.finish()
