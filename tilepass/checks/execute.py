"""Running a model on the CPU, in a child process whose time and memory are bounded."""

import re
from collections.abc import Sequence
from typing import Any
from zlib import crc32

from onnx import NodeProto

from tilepass.model.builder import set_attribute
from tilepass.model.graph import RANDOM_OPS
from tilepass.model.load import Model
from tilepass.model.runtime import Feeds, run_each
from tilepass.model.staging import stage
from tilepass.model.walk import all_nodes
from tilepass.support import children
from tilepass.support.limits import CHECK_SECONDS

Outputs = dict[str, Any]


class CannotRun(Exception):
    """onnxruntime does not load the model, or the run failed or passed a limit."""


def try_on_cpu(
    model: Model, feeds: Sequence[Feeds], also: Sequence[str] = (), enough: int | None = None
) -> list[Outputs | CannotRun]:
    """The outputs, and the inner values in ``also``, for each of ``feeds`` until ``enough`` ran."""
    with children.workspace() as folder:
        staged = stage(_repeatable(exposing(model, also)), folder / "model.onnx")
        try:
            results = children.call(
                run_each, staged, feeds, enough, folder=folder, seconds=CHECK_SECONDS
            )
        except children.ChildFailed as error:
            raise CannotRun(_brief(str(error), str(staged.path), model)) from error
    return [
        CannotRun(_brief(result, str(staged.path), model)) if isinstance(result, str) else result
        for result in results
    ]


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


def _repeatable(model: Model) -> Model:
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
    return not node.domain and all(attribute.name != "seed" for attribute in node.attribute)


def _brief(message: str, staged_path: str, model: Model) -> str:
    """onnxruntime's message on one line, without its error codes and C++ source positions."""
    message = re.sub(r"\[ONNXRuntimeError\] : \d+ : \w+ : ", "", message)
    message = re.sub(r"/\S+\.(cc|h):\d+ [^(]*\(.*?\)( const)?( \[with .*?\])? ", "", message)
    return " ".join(message.replace(staged_path, model.name).split())[:400].rstrip(".")
