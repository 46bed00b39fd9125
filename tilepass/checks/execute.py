"""Running a model on the CPU, in a child process whose time and memory are bounded."""

import re
from collections.abc import Callable, Sequence
from typing import Any, TypeGuard, TypeVar
from zlib import crc32

import numpy as np
from onnx import NodeProto, helper

from tilepass.model.builder import set_attribute
from tilepass.model.graph import RANDOM_OPS, STANDARD_DOMAINS
from tilepass.model.laying_out import lay_out
from tilepass.model.load import Model
from tilepass.model.runtime import LOAD_FAILED, Feeds, profile_nodes, run_each
from tilepass.model.versions import too_new
from tilepass.model.walk import all_nodes
from tilepass.support import children
from tilepass.support.errors import shortened
from tilepass.support.limits import CHECK_SECONDS

Outputs = dict[str, Any]
T = TypeVar("T")
OWN, HELD = "{}/own", "{}/held"  # The output and the input that ``opened_at`` adds.


class CannotRun(Exception):
    """onnxruntime does not load the model, or the run failed or passed a limit."""


class CannotLoad(CannotRun):
    """onnxruntime does not load the model, so no other feeds can help."""


def try_on_cpu(
    model: Model, feeds: Sequence[Feeds], also: Sequence[str] = (), enough: int | None = None
) -> list[Outputs | CannotRun]:
    """The outputs, and the inner values in ``also``, for each of ``feeds`` until ``enough`` ran."""
    results = _in_child(run_each, model, also, feeds, enough)
    return [CannotRun(_brief(result)) if isinstance(result, str) else result for result in results]


def gave_outputs(result: Outputs | CannotRun) -> TypeGuard[Outputs]:
    """An input that is too short for a model makes it fail, or leaves an output empty."""
    return not isinstance(result, CannotRun) and all(map(np.size, result.values()))


def nodes_run(model: Model, feeds: Sequence[Feeds]) -> set[str]:
    """For each node that ran, in any body, a text that holds its name."""
    return _in_child(profile_nodes, model, (), feeds)


def _in_child(function: Callable[..., T], model: Model, also: Sequence[str], *arguments: Any) -> T:
    """Copies of the model end before the child loads it."""
    with children.workspace() as folder:
        laid_out = lay_out(repeatable(exposing(model, also)), folder / "model.onnx")
        try:
            return children.call(
                function, laid_out, *arguments, folder=folder, seconds=CHECK_SECONDS
            )
        except children.ChildFailed as error:
            said = str(error).replace(str(laid_out.path), model.name)
            if said.startswith(LOAD_FAILED):
                raise CannotLoad(too_new(said) or _brief(said)) from error
            raise CannotRun(_brief(said)) from error


def run_on_cpu(model: Model, feeds: Sequence[Feeds], also: Sequence[str] = ()) -> list[Outputs]:
    outputs = []
    for result in try_on_cpu(model, feeds, also):
        if isinstance(result, CannotRun):
            raise result
        outputs.append(result)
    return outputs


def exposing(model: Model, names: Sequence[str]) -> Model:
    """``model`` with the inner values ``names`` as further outputs."""
    outputs = {value.name for value in model.proto.graph.output}
    if outputs.issuperset(names):
        return model
    exposed = model.copy()
    for name in dict.fromkeys(names):
        if name not in outputs:
            exposed.proto.graph.output.add(name=name)
    return exposed


def opened_at(model: Model, examples: Feeds) -> Model:
    """Each value leaves as an output where it is made, and its readers get an input instead."""
    result = model.copy()
    graph = result.proto.graph
    for node in graph.node:
        node.output[:] = [OWN.format(n) if n in examples else n for n in node.output]
    for name, example in examples.items():
        dtype, held = helper.np_dtype_to_tensor_dtype(example.dtype), HELD.format(name)
        graph.input.append(helper.make_tensor_value_info(held, dtype, [None] * example.ndim))
        graph.node.insert(0, helper.make_node("Identity", [held], [name]))
        graph.output.add(name=OWN.format(name))
    return result


def repeatable(model: Model) -> Model:
    """Seeds each random op by its output's name, so that two models draw the same numbers."""
    if not any(map(_lacks_seed, all_nodes(model.proto))):
        return model
    seeded = model.copy()
    for node in filter(_lacks_seed, all_nodes(seeded.proto)):
        seed = crc32(node.output[0].encode()) % 2**20
        set_attribute(node, "seed", seed if node.op_type == "Dropout" else float(seed))
    return seeded


def _lacks_seed(node: NodeProto) -> bool:
    if node.op_type not in RANDOM_OPS or (node.op_type == "Dropout" and len(node.input) < 3):
        return False
    return node.domain in STANDARD_DOMAINS and all(a.name != "seed" for a in node.attribute)


def _brief(message: str) -> str:
    """onnxruntime's message on one line, without its error codes and C++ source positions."""
    message = re.sub(r"\[ONNXRuntimeError\] : \d+ : \w+ : ", "", message)
    message = re.sub(r"/\S+\.(cc|h):\d+ [^(]*\(.*?\)( const)?( \[with .*?\])? ", "", message)
    return shortened(message).rstrip(".")
