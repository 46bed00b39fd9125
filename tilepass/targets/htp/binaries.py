"""Context binaries: for one chip, an EPContext model for each graph, and what it loads."""

from collections.abc import Mapping
from dataclasses import dataclass

from onnx import ModelProto, helper

from tilepass.chips import Chip
from tilepass.model.load import Model
from tilepass.support.errors import OutsideFailure
from tilepass.support.limits import COMPILE_SECONDS
from tilepass.targets.htp.compiler import compiled
from tilepass.targets.htp.precision import check_precision
from tilepass.targets.htp.session import provider_options as provider_options

BINARY = "context.bin"
SPILL_BYTES = "tilepass.spill_bytes"  # In an EPContext model's metadata: the buffer that it needs.
_IR_VERSION = 8  # The compiler stamps its own, which an app's older onnxruntime would refuse.


@dataclass(frozen=True)
class Context:
    """Compiled graphs. ``models`` are by file name, and each expects ``binary`` beside it.

    ``sdk`` is the version of the compiler.
    """

    models: dict[str, ModelProto]
    binary: bytes
    sdk: str


def compile_context(graphs: Mapping[str, Model], chip: Chip, file: str) -> Context:
    """Static ``graphs``, keyed by plain file names, in one binary that will be named ``file``."""
    for model in graphs.values():
        check_precision(model, chip)
    # The compiler keeps each graph. The last are the largest, and need most room to compile.
    graphs = dict(reversed([*graphs.items()]))
    seconds = COMPILE_SECONDS * len(graphs)
    result = compiled([*graphs.values()], provider_options(chip), seconds, f"for the {chip}")
    if result.status != "ok":
        name = [*graphs][min(len(result.models), len(graphs) - 1)]
        raise OutsideFailure(f"{name} does not compile for the {chip}: {result.reason}.")
    if not result.binary:
        raise OutsideFailure("The compiler did not write exactly one binary.")
    models = dict(zip(graphs, result.models, strict=True))
    # A binary with shared weights cannot be loaded on x86, so at least look for each in it.
    for name, proto in models.items():
        if any(node.name.encode() not in result.binary for node in proto.graph.node):
            raise OutsideFailure(f"The compiler left {name} out of its binary.")
        if spill := result.figures.get("spill_buffer"):
            proto.metadata_props.add(key=SPILL_BYTES, value=str(spill))
    sdks = [point_at(file, model) for model in models.values()]
    return Context(models, result.binary, sdks[0])


def point_at(file: str, model: ModelProto) -> str:
    """Make the model load ``file``, and give the SDK's version."""
    sdk = ""
    for attribute in (one for node in model.graph.node for one in node.attribute):
        if attribute.name == "ep_cache_context":
            attribute.s = file.encode()
        elif attribute.name == "ep_sdk_version":
            sdk = ".".join(attribute.s.decode().removeprefix("v").split(".")[:3])
    if all(node.op_type == "EPContext" for node in model.graph.node):
        context_model(model)
    return sdk


def context_model(model: ModelProto) -> ModelProto:
    """Gives a model of EPContext nodes the oldest versions that will do."""
    model.ir_version = _IR_VERSION
    del model.opset_import[:]
    model.opset_import.extend(map(helper.make_opsetid, ("", "com.microsoft"), (17, 1)))
    return model
