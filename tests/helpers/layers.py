"""Small vocoder graphs, written a layer at a time."""

import numpy as np
from onnx import TensorProto, helper, numpy_helper


class Layers:
    def __init__(self, channels, length, batch=1, opset=17):
        self.random, self.opset = np.random.default_rng(0), opset
        self.nodes, self.weights = [], []
        self.input = helper.make_tensor_value_info(
            "x", TensorProto.FLOAT, [batch, channels, length]
        )

    def op(self, op, *inputs, **attributes):
        names = [x if isinstance(x, str) else self.constant(x) for x in inputs]
        name = f"{op.lower()}{len(self.nodes)}"
        self.nodes.append(helper.make_node(op, names, [name], name, **attributes))
        return name

    def constant(self, value):
        array = np.asarray(value)
        array = array.astype(np.float32) if array.dtype.kind == "f" else array
        self.weights.append(numpy_helper.from_array(array, f"w{len(self.weights)}"))
        return self.weights[-1].name

    def conv(self, x, inputs, outputs, size, dilation=1, bias=0.1, op="Conv", **attributes):
        shape = (
            (inputs, outputs) if op != "Conv" else (outputs, inputs // attributes.get("group", 1))
        )
        kernel = self.random.standard_normal((*shape, size)) / np.sqrt(inputs * size)
        attributes.setdefault("pads", [(size - 1) * dilation // 2] * 2)
        shift = bias * self.random.standard_normal(outputs)
        return self.op(op, x, kernel, shift, dilations=[dilation], **attributes)

    def norm(self, x, channels, native=False):
        gamma, beta = self.random.uniform(0.5, 1.5, (2, channels))
        if native:
            return self.op("InstanceNormalization", x, gamma, beta)
        centred = self.op("Sub", x, self.op("ReduceMean", x, axes=[2]))
        variance = self.op("ReduceMean", self.op("Mul", centred, centred), axes=[2])
        normal = self.op("Div", centred, self.op("Sqrt", self.op("Add", variance, 1e-5)))
        return self.op("Add", self.op("Mul", normal, gamma[:, None]), beta[:, None])

    def snake(self, x, channels, smallest=0.5):
        alpha = np.linspace(smallest, 2, channels, dtype=np.float32).reshape(1, -1, 1)
        wave = self.op("Pow", self.op("Sin", self.op("Mul", alpha, x)), 2.0)
        return self.op("Add", x, self.op("Mul", 1 / alpha, wave))

    def model(self, y):
        output = helper.make_tensor_value_info(y, TensorProto.FLOAT, [None] * 3)
        graph = helper.make_graph(self.nodes, "layers", [self.input], [output], self.weights)
        opsets = [helper.make_opsetid("", self.opset)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=8)


def hifigan(length=64, batch=1):
    net = Layers(8, length, batch)
    x = net.op("LeakyRelu", net.conv("x", 8, 32, 7))
    x = net.conv(x, 32, 32, 8, op="ConvTranspose", strides=[4], pads=[2, 2])
    x = net.op("Add", x, net.conv(net.op("LeakyRelu", x), 32, 32, 7, dilation=3))
    return net.model(net.op("Tanh", net.conv(net.op("Div", x, 3.0), 32, 1, 7)))


def adain(length="frames", native=False, bias=0.1, gain=1.0):
    """Two norms and Snakes. The second Snake has an alpha too small to move into a kernel."""
    net = Layers(8, length)
    stream = net.conv(net.op("Mul", "x", gain), 8, 32, 3, bias=bias)
    x = net.conv(net.snake(net.norm(stream, 32, native), 32), 32, 32, 3, dilation=5)
    x = net.conv(net.snake(net.norm(x, 32, native), 32, smallest=1e-3), 32, 32, 11)
    return net.model(net.conv(net.op("Add", net.op("Sub", stream, stream), x), 32, 4, 1))


def noise(count, length=64, batch=1, seed=0):
    random = np.random.default_rng(seed)
    return [{"x": random.standard_normal((batch, 8, length), np.float32)} for _ in range(count)]
