"""Context binaries: for one chip, an EPContext model for each graph, and what it loads."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from onnx import ModelProto, helper

from tilepass.chips import Chip
from tilepass.model.load import Model
from tilepass.model.runtime import Staged
from tilepass.model.staging import stage
from tilepass.model.weights import fingerprint
from tilepass.stages import Slot
from tilepass.support import children
from tilepass.support.errors import OutsideFailure
from tilepass.support.limits import COMPILE_SECONDS
from tilepass.targets.htp import session
from tilepass.targets.htp.compiler import compiler_version
from tilepass.targets.htp.failures import explain
from tilepass.targets.htp.precision import check_precision

BINARY = "context.bin"
_IR_VERSION = 8  # The compiler stamps its own, which an app's older onnxruntime would refuse.


@dataclass(frozen=True)
class Binaries:
    """Compiled graphs. Each of ``models`` expects one of ``binaries`` beside it.

    Both are by file name, and ``sdk`` is the version of the compiler.
    """

    models: dict[str, ModelProto]
    binaries: dict[str, bytes]
    sdk: str


def provider_options(chip: Chip) -> dict[str, str]:
    settings = {"soc_model": chip.soc_model, "offload_graph_io_quantization": "0"}
    return settings | session.options_for(chip)


def compile_binaries(graphs: Mapping[str, Model], chip: Chip, apart: bool = False) -> Binaries:
    """``graphs`` are static, and keyed by plain file names. The first one's binary is ``BINARY``.

    Where the chip allows, that holds them all, unless they are to stay ``apart``.
    """
    for model in graphs.values():
        check_precision(model, chip)
    if chip.shares_weights(len(graphs)) and not apart:
        return _compile_together(graphs, chip, BINARY)
    files = [BINARY, *(str(Path(name).with_suffix(".bin")) for name in [*graphs][1:])]
    parts = [
        _compile_together({name: model}, chip, file)
        for (name, model), file in zip(graphs.items(), files, strict=True)
    ]
    return Binaries(
        {name: model for part in parts for name, model in part.models.items()},
        {name: binary for part in parts for name, binary in part.binaries.items()},
        parts[0].sdk,
    )


def _compile_together(graphs: Mapping[str, Model], chip: Chip, file: str) -> Binaries:
    digests = {name: fingerprint(model) for name, model in graphs.items()}
    slot = Slot("binaries", Binaries, digests, file, provider_options(chip), compiler_version())
    return slot.get(f"Compiling for the {chip}", lambda: _run_compiler(graphs, chip, file))


def _run_compiler(graphs: Mapping[str, Model], chip: Chip, file: str) -> Binaries:
    with children.workspace() as folder:
        staged = [stage(model, folder / name) for name, model in graphs.items()]
        (out := folder / "out").mkdir()
        seconds = COMPILE_SECONDS * len(graphs)
        try:
            children.call_alone(_compile, staged, chip, out, folder=folder, seconds=seconds)
        except children.ChildFailed as error:
            name = next((name for name in graphs if not (out / name).exists()), [*graphs][-1])
            reason = explain(folder / children.LOG, graphs[name]) or error
            raise OutsideFailure(f"{name} does not compile for the {chip}: {reason}.") from error
        binaries = list(out.glob("*.bin"))
        if len(binaries) != 1:
            raise OutsideFailure(f"The compiler wrote {len(binaries)} binaries instead of one.")
        models = {name: ModelProto.FromString((out / name).read_bytes()) for name in graphs}
        binary = binaries[0].read_bytes()
        # A binary with shared weights cannot be loaded on x86, so at least look for each in it.
        for name, proto in models.items():
            if any(node.name.encode() not in binary for node in proto.graph.node):
                raise OutsideFailure(f"The compiler left {name} out of its binary.")
        sdks = [_point_at(file, model) for model in models.values()]
        return Binaries(models, {file: binary}, sdks[0])


def _compile(graphs: Sequence[Staged], chip: Chip, out: Path) -> None:
    sessions = []  # Sharing lasts only while they live.
    for graph in graphs:
        entries = {"ep.context_enable": "1", "ep.context_file_path": str(out / graph.path.name)}
        if len(graphs) > 1:
            entries["ep.share_ep_contexts"] = "1"
            entries["ep.stop_share_ep_contexts"] = str(int(graph is graphs[-1]))
        sessions.append(session.open_session(graph, provider_options(chip), entries))


def _point_at(file: str, model: ModelProto) -> str:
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
