"""The models that the plans in tests/passes/stored were made for.

Each plan holds its model's fingerprint, so nothing here may change. Add a model instead.
"""

import numpy as np

import tilepass
from tests.helpers import layers
from tilepass.verbs.bucket import make_bucket


def block():
    return layers.adain(128)


def masked_block():
    return tilepass.bucket(layers.adain(), "frames", 128)


def masked_native_block():
    return make_bucket(layers.adain(native=True, bias=10.0), 128).model


def two_scales():
    net = layers.Layers(8, 64)
    first, second = net.random.uniform(0.5, 1.5, (2, 1, 32, 1))
    return net.model(net.op("Mul", net.op("Div", net.conv("x", 8, 32, 3), first), second))


def vocoder():
    return layers.hifigan(256)


def nine_hazards():
    net = layers.Layers(8, 32, opset=18)
    x = net.op("Pad", net.conv("x", 8, 33, 7, dilation=3), [0, 0, 16, 0, 0, 16], mode="edge")
    x = net.op("Mish", net.conv(x, 33, 33, 3, group=33))
    x = net.op("AveragePool", x, kernel_shape=[3], pads=[1, 1], count_include_pad=1)
    x = net.op("Resize", net.op("Pow", x, 2.0), "", [1.0, 1.0, 2.0], mode="linear")
    x = net.conv(x, 33, 8, 3, dilation=2, op="ConvTranspose")
    return net.model(net.op("Tanh", net.conv(x, 8, 1, 3)))


def convnext(length=64, spelled_out=False):
    net = layers.Layers(8, length)
    x = net.op("Transpose", net.conv("x", 8, 32, 7), perm=[0, 2, 1])
    gain, shift = net.random.uniform(0.5, 1.5, (2, 32))
    if spelled_out:
        centred = net.op("Sub", x, net.op("ReduceMean", x, axes=[-1]))
        variance = net.op("ReduceMean", net.op("Pow", centred, 2.0), axes=[-1])
        x = net.op("Div", centred, net.op("Sqrt", net.op("Add", variance, 1e-5)))
        x = net.op("Add", net.op("Mul", x, gain), shift)
    else:
        x = net.op("LayerNormalization", x, gain, shift)
    x = net.op("MatMul", x, net.random.standard_normal((32, 32)) / 6)
    gate = net.op("Add", net.op("Erf", net.op("Div", x, 2**0.5)), 1.0)
    return net.model(net.op("Mul", net.op("Mul", x, gate), 0.5))


def spelled_out_convnext():
    return convnext(spelled_out=True)


def masked_convnext():
    return make_bucket(convnext("frames", spelled_out=True), 64).model


def column():
    net = layers.Layers(8, 64)
    x = net.op("Unsqueeze", net.conv("x", 8, 32, 3), np.array([3]))
    x = net.op("Conv", x, net.random.standard_normal((1, 32, 7, 1)) / 15, pads=[3, 0, 3, 0])
    return net.model(net.op("Squeeze", net.op("Tanh", x), np.array([3])))
