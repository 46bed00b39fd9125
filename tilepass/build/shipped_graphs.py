"""The compiled graphs of a package or a drop-in, as requests that send their own bytes."""

from functools import lru_cache
from pathlib import Path

from onnx import NodeProto, helper

from tilepass.build.drop_in.manifest import Embedded, binary_of
from tilepass.build.drop_in.runner import DropInRunner
from tilepass.build.writing.scope import RENAMED_PORTS
from tilepass.model.builder import remove_named, set_attribute
from tilepass.model.load import Model, load
from tilepass.runner import Runner
from tilepass.runner.package import NpuStep, StaticGraph
from tilepass.runner.results import Feeds
from tilepass.support.errors import BadInput
from tilepass.support.files import read_bytes
from tilepass.targets.htp.binaries import BINARY, context_model
from tilepass.targets.hub.request import Binary, Request


def of_package(runner: Runner, step: NpuStep, graph: StaticGraph, samples: list[Feeds]) -> Request:
    assert runner.chip is not None
    if not (path := runner.file(graph.compiled[runner.chip])).is_file():
        raise BadInput(f"{runner.folder} was copied without {runner.chip}/. Copy that folder too.")
    model = load(path, compiled=True)
    (node,) = (node for node in model.proto.graph.node if node.op_type == "EPContext")
    file = f"{runner.chip}/{binary_of(node).s.decode()}"
    binary = _read(runner.file(file), runner.package.files[file].sha256)
    return Request(f"{step.name}, {graph.size} frames", model, samples, binary)


def of_drop_in(runner: DropInRunner, graph: Embedded, values: Feeds) -> Request:
    """``values`` are those of a run, if there was one in which the graph's input fitted."""
    whole, node, own = runner.model.proto, NodeProto(), graph.value("")
    node.CopyFrom(graph.nodes_in(whole)[0])
    binary = Binary(BINARY, binary_of(node).s)
    types = {value.name: value.type for value in whole.graph.value_info}
    samples = [{name.removeprefix(own): values[name] for name in node.input}] if values else []
    reads, makes = (
        [helper.make_value_info(name.removeprefix(own), types[name]) for name in names]
        for names in (node.input, node.output)
    )
    node.input[:], node.output[:] = ([value.name for value in side] for side in (reads, makes))
    binary_of(node).s = BINARY.encode()
    set_attribute(node, "embed_mode", 0)
    remove_named(node.attribute, {RENAMED_PORTS})
    model = context_model(helper.make_model(helper.make_graph([node], graph.step, reads, makes)))
    return Request(f"{graph.step}, {graph.window} frames", Model(model), samples, binary)


@lru_cache(1)
def _read(path: Path, _sha256: str) -> Binary:
    """The graphs of a chip mostly share one."""
    return Binary(path.name, read_bytes(path))
