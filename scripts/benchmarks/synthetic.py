"""Made-up models for the benchmarks. Usage: synthetic.py NODES|large OUT.onnx"""

import sys
from pathlib import Path

import numpy as np
from onnx import ModelProto, NodeProto, TensorProto, helper, numpy_helper

from tilepass.model.external import point_to

NODES_IN_A_BLOCK = 10
Shape = tuple[int, ...]


def adain(x: str, gamma: str, beta: str, y: str) -> list[NodeProto]:
    steps = [
        ("ReduceMean", [x, "axes"], f"{y}/mean"),
        ("Sub", [x, f"{y}/mean"], f"{y}/centred"),
        ("Mul", [f"{y}/centred"] * 2, f"{y}/squared"),
        ("ReduceMean", [f"{y}/squared", "axes"], f"{y}/variance"),
        ("Add", [f"{y}/variance", "epsilon"], f"{y}/guarded"),
        ("Sqrt", [f"{y}/guarded"], f"{y}/deviation"),
        ("Div", [f"{y}/centred", f"{y}/deviation"], f"{y}/normal"),
        ("Mul", [f"{y}/normal", gamma], f"{y}/scaled"),
        ("Add", [f"{y}/scaled", beta], y),
    ]
    return [helper.make_node(op, inputs, [output], output) for op, inputs, output in steps]


def model_of(
    nodes: list[NodeProto],
    inputs: dict[str, Shape],
    outputs: dict[str, Shape],
    weights: list[TensorProto],
) -> ModelProto:
    ports = [
        [
            helper.make_tensor_value_info(name, TensorProto.FLOAT, shape)
            for name, shape in side.items()
        ]
        for side in (inputs, outputs)
    ]
    constants = {"axes": np.array([2]), "epsilon": np.array(1e-5, np.float32)}
    weights = weights + [numpy_helper.from_array(value, name) for name, value in constants.items()]
    graph = helper.make_graph(nodes, "synthetic", *ports, weights)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)], ir_version=8)


def lone_adain(channels: int, length: int) -> ModelProto:
    data, small = (1, channels, length), (1, channels, 1)
    inputs = {"x": data, "gamma": small, "beta": small}
    return model_of(adain("x", "gamma", "beta", "y"), inputs, {"y": data}, [])


def sites_between_convs(channels: int, length: int) -> ModelProto:
    """Three Convs, with an AdaIN and a Snake between each two, as in Kokoro's generator."""
    rng, data, small = np.random.default_rng(0), (1, channels, length), (1, channels, 1)
    nodes, inputs, arrays = [], {"x0": data}, {}
    for n in range(3):
        arrays[f"kernel{n}"] = rng.normal(0, (3 * channels) ** -0.5, (channels, channels, 3))
        nodes.append(helper.make_node("Conv", [f"x{n}", f"kernel{n}"], [f"c{n}"], pads=[1, 1]))
        if n == 2:
            break
        inputs |= {f"gamma{n}": small, f"beta{n}": small}
        alpha = rng.uniform(0.5, 2, small)
        arrays |= {f"alpha{n}": alpha, f"inverse{n}": 1 / alpha}
        nodes += adain(f"c{n}", f"gamma{n}", f"beta{n}", f"y{n}")
        snake = [
            ("Mul", [f"alpha{n}", f"y{n}"], f"angle{n}"),
            ("Sin", [f"angle{n}"], f"sine{n}"),
            ("Mul", [f"sine{n}"] * 2, f"square{n}"),
            ("Mul", [f"inverse{n}", f"square{n}"], f"wave{n}"),
            ("Add", [f"y{n}", f"wave{n}"], f"x{n + 1}"),
        ]
        nodes += [helper.make_node(op, reads, [output], output) for op, reads, output in snake]
    weights = [numpy_helper.from_array(a.astype("f4"), name) for name, a in arrays.items()]
    return model_of(nodes, inputs, {"c2": data}, weights)


def stack(blocks: int, channels: int, side_file: Path | None = None) -> ModelProto:
    """Blocks of a 1x1 Conv and an AdaIN. With ``side_file``, the kernels are streamed into it."""
    rng, nodes, weights = np.random.default_rng(0), [], []
    if side_file:
        side_file.write_bytes(b"")
    for n in range(blocks):
        nodes.append(helper.make_node("Conv", [f"x{n}", f"kernel{n}"], [f"c{n}"], f"c{n}"))
        nodes += adain(f"c{n}", f"gamma{n}", f"beta{n}", f"x{n + 1}")
        for name in (f"gamma{n}", f"beta{n}"):
            weights.append(numpy_helper.from_array(rng.random((1, channels, 1), "f4"), name))
        kernel = rng.random((channels, channels, 1), "f4") - 0.5
        weights.append(numpy_helper.from_array(kernel[:0] if side_file else kernel, f"kernel{n}"))
        if side_file:
            weights[-1].dims[0] = channels
            with side_file.open("ab") as file:
                point_to(weights[-1], side_file.name, file.tell(), kernel.nbytes)
                file.write(kernel.data)
    shape = (1, channels, 16)
    return model_of(nodes, {"x0": shape}, {f"x{blocks}": shape}, weights)


if __name__ == "__main__":
    size, path = sys.argv[1], Path(sys.argv[2])
    if size == "large":
        model = stack(40, 4096, path.with_suffix(".data"))
    else:
        model = stack(int(size) // NODES_IN_A_BLOCK, 32)
    path.write_bytes(model.SerializeToString())
