"""A model as it was exported, brought to the canonical form that the op table reads."""

import logging
from collections.abc import Collection, Sequence
from typing import NamedTuple

from onnx import inliner

from tilepass.checks.execute import CannotLoad, CannotRun
from tilepass.importing.exports.attention import with_guards_on_given_masks
from tilepass.importing.exports.canonicalise import canonicalised, without_settled_branches
from tilepass.importing.exports.fused import spelled_out
from tilepass.importing.exports.loops import unrolled
from tilepass.importing.exports.relative import without_skews
from tilepass.importing.exports.whole_frames import with_constant_pads
from tilepass.importing.observed import Observed
from tilepass.importing.probe import observe
from tilepass.model.graph import Graph
from tilepass.model.load import Model
from tilepass.model.runtime import Feeds
from tilepass.model.types import TensorType
from tilepass.passes.analysis.members import OLDEST_OPSET
from tilepass.passes.opsets import lifted
from tilepass.passes.repairs.repair import repair
from tilepass.support.errors import BadInput

log = logging.getLogger(__name__)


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
    return with_guards_on_given_masks(spelled_out(unrolled(graph)))


def canonicalise(graph: Graph, feeds: Sequence[Feeds], keep: Collection[str] = ()) -> Canonical:
    """The values in ``keep`` stay, even if the nodes that make them change nothing."""
    seen = observed(graph, feeds)
    while settled := without_settled_branches(graph, seen):
        graph = Graph(settled)
        seen = observed(graph, feeds)
    exported = seen
    for respell in (with_constant_pads, without_skews):
        if model := respell(graph, seen):
            graph = Graph(model)
            seen = observed(graph, feeds)
    plain = _with_typed_scores(Graph(canonicalised(graph, seen, keep)), seen)
    # Time cannot be followed through a mask of -inf.
    clamped = repair(plain, only={"deep-mask", "attention-mask"})
    return Canonical(Graph(clamped.model), exported, None if seen is exported else (graph, seen))


def _with_typed_scores(graph: Graph, seen: Observed) -> Graph:
    """A floor under them needs their type, which inference loses behind a custom op."""
    for node in graph.nodes:
        if node.op == "Softmax" and not graph.type(node.input(0)).dtype:
            kind = TensorType(seen.facts.dtypes[node.output])
            graph.model.proto.graph.value_info.append(kind.declare(node.input(0)))
    return Graph(graph.model)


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
