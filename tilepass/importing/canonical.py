"""A model as it was exported, brought to the canonical form that the op table reads.

What weights and shapes decide is folded, and nodes that change nothing are dropped. A node is
changed only where that is proved right at every length.
"""

import logging
from collections.abc import Collection, Sequence
from typing import NamedTuple

from onnx import inliner, numpy_helper

from tilepass.checks.execute import CannotLoad, CannotRun
from tilepass.importing.exports import attention, counts, inverse_stft, lengths, spread, upsampling
from tilepass.importing.exports.fused import spelled_out
from tilepass.importing.exports.loops import settled_branch, unrolled
from tilepass.importing.exports.relative import without_skews
from tilepass.importing.exports.reserved import hands_over
from tilepass.importing.exports.spelling import respelled, same, spells
from tilepass.importing.exports.whole_frames import with_widest_pad
from tilepass.importing.observed import Observed
from tilepass.importing.probe import observe
from tilepass.model.builder import Builder
from tilepass.model.cut import model_of, nodes_between
from tilepass.model.dims import required_inputs
from tilepass.model.graph import Graph, Node
from tilepass.model.load import Model
from tilepass.model.runtime import Feeds
from tilepass.model.types import TensorType
from tilepass.passes.analysis.members import OLDEST_OPSET
from tilepass.passes.opsets import lifted
from tilepass.passes.repairs.repair import repair
from tilepass.support.errors import BadInput

log = logging.getLogger(__name__)

_AT_ANY_LENGTHS = {
    "Where": attention.nan_guard,
    "Reshape": attention.reshape,
    "Expand": attention.expand,
    "Einsum": attention.einsum,
}
_AT_ONE_LENGTH = {
    "Reshape": lengths.reshape,
    "Flatten": lengths.reshape,
    "Squeeze": lengths.squeeze,
    "Slice": lengths.slice_,
    "Split": lengths.split,
    "Pad": lengths.pad,
    "Concat": lengths.concat,
    "Resize": lengths.resize,
    "GroupNormalization": lengths.group_norm,
    "ScatterND": lengths.first_samples,
    "Expand": spread.expand,
    "Tile": spread.expand,
    "Gather": upsampling.nearest,
    "Transpose": upsampling.nearest,
    "Add": upsampling.linear,
    "Div": counts.division,
    "DFT": inverse_stft.inverse_dft,
    "Col2Im": inverse_stft.overlap_add,
}


class Canonical(NamedTuple):
    """A canonical graph, and what was ``seen`` of the export, whose names it keeps.

    If layers were first ``respelled``, as with tables of their own, that graph and what was seen.
    """

    graph: Graph
    seen: Observed
    respelled: tuple[Graph, Observed] | None


def flattened(model: Model) -> Graph:
    """``model`` in a recent opset, with no functions, fused ops or Loops of a fixed count."""
    if model.proto.functions:
        model = Model(inliner.inline_local_functions(model.proto), model.path)
    graph = lifted(Graph(model), at_any_scale=True)
    if graph.opset < OLDEST_OPSET:
        raise BadInput(f"Opset {graph.opset} is too old. Export with {OLDEST_OPSET} or later.")
    return respelled(spelled_out(unrolled(graph)), attention.guard_of_given_mask)


def canonicalise(graph: Graph, feeds: Sequence[Feeds], keep: Collection[str] = ()) -> Canonical:
    """The values in ``keep`` stay, even if the nodes that make them change nothing."""

    def again(graph: Graph, seen: Observed) -> Observed:
        return seen if graph is seen.graph else observed(graph, feeds)

    exported = observed(graph, feeds)
    while (graph := respelled(exported.graph, settled_branch, exported)) is not exported.graph:
        exported = observed(graph, feeds)
    seen = again(respelled(graph, with_widest_pad, exported), exported)
    seen = again(without_skews(seen.graph, seen), seen)
    folded = respelled(seen.graph, _fold, seen)
    plain = _swept(folded.model.copy() if folded is seen.graph else folded.model, keep)
    # Time cannot be followed through a mask of -inf.
    clamped = repair(_with_typed_scores(plain, seen), only={"deep-mask", "attention-mask"})
    return Canonical(
        Graph(clamped.model), exported, None if seen is exported else (seen.graph, seen)
    )


def observed(graph: Graph, feeds: Sequence[Feeds], sized: Sequence[str] = ()) -> Observed:
    log.info("Running %s at several lengths", graph.model.name)
    try:
        return observe(graph, feeds, sized)
    except CannotLoad as error:
        raise BadInput(f"onnxruntime does not load {graph.model.name}: {error}.") from error
    except CannotRun as error:
        raise BadInput(
            f"{graph.model.name} does not run at other lengths: {error}. If its inputs must agree "
            "in length, give one set of them with --inputs. If the export fixed the length, "
            "export it again with a dynamic time axis."
        ) from error


def _fold(node: Node, builder: Builder, seen: Observed) -> None:
    if any(name in seen.values for name in node.outputs):
        _emit_known(node, builder, seen)
    elif _changes_nothing(node, seen.graph):
        same(node, builder)
    elif node.op in _AT_ANY_LENGTHS and spells(_AT_ANY_LENGTHS[node.op], node, builder, seen):
        return
    elif node.op in _AT_ONE_LENGTH and seen.follow_one_length([*node.reads, *node.outputs]):
        _AT_ONE_LENGTH[node.op](node, builder, seen)


def _emit_known(node: Node, builder: Builder, seen: Observed) -> None:
    names = [name for name in node.outputs if name in seen.values]
    is_whole = all(name in names or not seen.graph.readers(name) for name in node.outputs)
    if is_whole and all(map(seen.is_constant, names)):
        for name in names:
            value = numpy_helper.from_array(seen.values[name][0])
            builder.op("Constant", [], "constant", name, value=value)
    elif len(node.outputs) == 1:
        spread.uniform(node, builder, seen)


def _changes_nothing(node: Node, graph: Graph) -> bool:
    if node.op == "Dropout":
        training = graph.scalar(node.input(2)) if node.input(2) else 0
        return training == 0 and not any(map(graph.readers, node.outputs[1:]))
    return node.op == "Cast" and node.attribute("to") == graph.type(node.input(0)).dtype


def _swept(model: Model, keep: Collection[str]) -> Model:
    """Without Identity, Constant and unused nodes."""
    graph, proto = Graph(model), model.proto.graph
    captured = {name for node in graph.nodes for name in node.reads if name not in node.inputs}
    kept = {*graph.outputs, *captured, *keep}
    same: dict[str, str] = {}
    for node in graph.nodes:
        node.proto.input[:] = [same.get(name, name) for name in node.inputs]
        if node.op == "Identity" and node.output not in kept and not hands_over(node):
            same[node.output] = node.proto.input[0]
        elif node.op == "Constant" and (tensor := graph.constant(node.output)) is not None:
            proto.initializer.add().CopyFrom(tensor)
            proto.initializer[-1].name = node.output
            del node.proto.output[:]
    graph = Graph(model)
    outputs = {value.name: TensorType.of(value) for value in proto.output}
    nodes = nodes_between(graph, (), outputs)
    return model_of(graph, nodes, required_inputs(model.proto), outputs, proto.name)


def _with_typed_scores(model: Model, seen: Observed) -> Graph:
    """A floor under them needs their type, which inference loses behind a custom op."""
    graph, declared = Graph(model), model.proto.graph.value_info
    for node in graph.nodes:
        if node.op == "Softmax" and not graph.type(node.input(0)).dtype:
            declared.append(TensorType(seen.dtypes[node.output]).declare(node.input(0)))
    return Graph(model) if declared else graph
