"""Nothing comes between an integer op and its QuantizeLinear and DequantizeLinear."""

import numpy as np
import onnx
import pytest
from onnx import helper

import tilepass
from tests.helpers import cases, oracle

SHAPE = (1, 16, 64)
FORMS = [(np.uint8, "", 17), (np.uint16, "", 21), (np.uint16, "com.microsoft", 17)]


def quantised(dtype, domain, opset, float_tail=False):
    """Conv, Relu, SiLU and Conv in integers, then perhaps a chain in floats."""
    net, levels = cases.Net(opset), np.iinfo(dtype).max + 1

    def stored(value, dtype):
        return net.const(value, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))

    def qdq(x, zero=levels // 2):
        spec = net.const(16 / levels), stored(zero, dtype)
        codes = net.op("QuantizeLinear", x, *spec, domain=domain)
        return net.op("DequantizeLinear", codes, *spec, domain=domain)

    def conv(x, before, after):
        codes = stored(net.rng.integers(0, 256, (after, before, 3)), np.uint8)
        kernel = net.op("DequantizeLinear", codes, net.const(0.002), stored(128, np.uint8))
        codes = stored(net.rng.integers(-99, 99, after), np.int32)
        bias = net.op("DequantizeLinear", codes, net.const(0.032 / levels), stored(0, np.int32))
        return net.op("Conv", x, kernel, bias, pads=[1, 1])

    x = qdq(net.op("Relu", conv(qdq(net.input(shape=SHAPE)), 16, 64)), 0)
    x = qdq(conv(qdq(net.op("Mul", x, qdq(net.op("Sigmoid", x)))), 64, 16))
    model = net.model(net.affine(x, 16) if float_tail else x, SHAPE)
    model.graph.value_info.append(helper.make_tensor_value_info(x, net.dtype, SHAPE))
    model.opset_import.add(domain="com.microsoft", version=1)
    return model


@pytest.mark.parametrize("form", FORMS, ids=str)
@pytest.mark.parametrize("how", [{"tile": 8, "conv_tiles": True}, {"fold": True}], ids=str)
def test_integer_ops_are_left_whole_with_a_way_out(form, how):
    model = quantised(*form)
    done = tilepass.rewrite(model, **how, algebra=["reorder"])
    assert done.model == model and not done.summary.regions
    assert all("rewrite the float model" in found.reason for found in done.summary.refusals)
    assert {"Conv", "Relu", "Sigmoid", "Mul"} <= {found.op for found in done.summary.refusals}


@pytest.mark.parametrize("form", FORMS, ids=str)
def test_the_float_part_is_still_tiled_and_the_result_compiles(form, cli):
    model = quantised(*form, float_tail=True)
    done = tilepass.rewrite(model, 8, conv_tiles=True)
    assert done.summary.regions_rewritten == 1
    kept = ("Conv", "QuantizeLinear", "DequantizeLinear", "Relu", "Sigmoid")
    assert oracle.nodes_of(done.model, *kept) == oracle.nodes_of(model, *kept)
    onnx.save(done.model, "tiled.onnx")
    assert cli("estimate", "tiled.onnx")[0] == 0


def test_a_kernel_stored_in_integers_is_not_split():
    net = cases.Net()
    codes = net.const(net.rng.integers(-9, 9, (16, 16, 1)), onnx.TensorProto.INT8)
    x = net.op("Conv", net.input(shape=SHAPE), net.op("DequantizeLinear", codes, net.const(0.1)))
    done = tilepass.rewrite(net.model(net.affine(x, 16), SHAPE), 8, conv_tiles=True, verify=False)
    assert (oracle.ops(done.model)["Conv"], oracle.ops(done.model)["Mul"]) == (1, 2)
