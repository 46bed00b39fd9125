"""A package of two graphs over one binary that the emulator can load.

It loads no binary with shared weights, but it does load two partitions of one model.
"""

import onnx

from tilepass.chips import DEFAULT_CHIP
from tilepass.runner.package import File, NpuStep, Package, StaticGraph, Target, Tensor
from tilepass.support import children
from tilepass.support.files import sha256_file
from tilepass.targets.htp.binaries import provider_options

_HEADER = '<ir_version: 8, opset_import: ["" : 17]>'
_SHAPE = "float[1,1,128]"
# Only the CPU takes Shrink, so it parts the two.
_BOTH = "a_out = Mul(a_in, a_in)  b_in = Shrink(a_out)  b_out = Add(b_in, b_in)"


def two_graph_package(folder):
    """It takes x, and gives z: step a squares x into y, and step b doubles y."""
    for name in ("host", "npu", "sm8550"):
        (folder / name).mkdir(parents=True)
    (folder / "npu/weights.data").touch()
    with children.workspace() as scratch:
        source = _save(scratch, "both.onnx", "a_in", "b_out", _BOTH)
        children.call_alone(_compile, scratch / source, folder=scratch, seconds=300)
        _split(scratch, folder / "sm8550")
    steps = [_step(folder, "a", "Mul", "x", "y"), _step(folder, "b", "Add", "y", "z")]
    options = provider_options(DEFAULT_CHIP)
    files = (path for path in folder.rglob("*") if path.is_file())
    package = Package(
        model="two.onnx",
        model_fingerprint="",
        inputs=steps[0].inputs,
        outputs=steps[1].outputs,
        steps=steps,
        stream=None,
        weights="npu/weights.data",
        chips={
            "sm8550": Target(title="", binary="sm8550/context.bin", options=options, timed_on="")
        },
        versions={},
        files={
            path.relative_to(folder).as_posix(): File(path.stat().st_size, sha256_file(path))
            for path in files
        },
    )
    (folder / "package.json").write_text(package.to_json())
    return folder


def _save(folder, name, taken, given, nodes):
    text = f"{_HEADER} g ({_SHAPE} {taken}) => ({_SHAPE} {given}) {{ {nodes} }}"
    onnx.save(onnx.parser.parse_model(text), folder / name)
    return name


def _compile(path):
    import onnxruntime as ort
    import onnxruntime_qnn as qnn

    ort.disable_telemetry_events()
    ort.register_execution_provider_library("QNNExecutionProvider", qnn.get_library_path())
    devices = [one for one in ort.get_ep_devices() if one.ep_name == "QNNExecutionProvider"]
    options = ort.SessionOptions()
    options.add_session_config_entry("ep.context_enable", "1")
    settings = {"backend_path": qnn.get_qnn_htp_path(), **provider_options(DEFAULT_CHIP)}
    options.add_provider_for_devices(devices, settings)
    ort.InferenceSession(str(path), options)


def _split(scratch, folder):
    (binary,) = scratch.glob("*.bin")
    (folder / "context.bin").write_bytes(binary.read_bytes())
    both = onnx.load(scratch / "both_ctx.onnx")
    nodes = [node for node in both.graph.node if node.op_type == "EPContext"]
    for name, node in zip("ab", nodes, strict=True):
        attributes = {one.name: onnx.helper.get_attribute_value(one) for one in node.attribute}
        attributes |= {"main_context": 1, "ep_cache_context": "context.bin"}
        ends = [
            [onnx.helper.make_tensor_value_info(f"{name}_{end}", 1, (1, 1, 128))]
            for end in ("in", "out")
        ]
        alone = onnx.helper.make_node(
            node.op_type, node.input, node.output, node.name, domain=node.domain, **attributes
        )
        opsets = map(onnx.helper.make_opsetid, ("", "com.microsoft"), (17, 1))
        graph = onnx.helper.make_graph([alone], name, *ends)
        model = onnx.helper.make_model(graph, opset_imports=list(opsets), ir_version=8)
        onnx.save(model, folder / f"{name}.onnx")


def _step(folder, name, op, taken, given):
    into, out, tensor = f"{name}_in", f"{name}_out", Tensor("float32", [1, 1, 128])
    graph = StaticGraph(
        size=1,
        pad=_save(folder, f"host/{name}.pad.onnx", taken, into, f"{into} = Identity({taken})"),
        float_model=_save(folder, f"npu/{name}.onnx", into, out, f"{out} = {op}({into}, {into})"),
        guard=_always_holds(folder, f"host/{name}.guard.onnx"),
        compiled={"sm8550": f"sm8550/{name}.onnx"},
    )
    return NpuStep(
        name=name,
        inputs={taken: tensor},
        outputs={given: tensor},
        shortest=1,
        overlap=None,
        graphs=[graph],
        trim=_save(folder, f"host/{name}.trim.onnx", out, given, f"{given} = Identity({out})"),
    )


def _always_holds(folder, name):
    text = "g () => (float[1] tilepass_spare) { tilepass_spare = Constant<value = float[1] {0}>() }"
    onnx.save(onnx.parser.parse_model(_HEADER + text), folder / name)
    return name
