"""A refusal by the compiler names the node that it refused, and no other."""

import pytest

from tests.helpers import cases
from tilepass.chips import DEFAULT_CHIP
from tilepass.model.load import load
from tilepass.targets.htp.compiler import simulate
from tilepass.targets.htp.failures import explain

SHAPE = (1, 16, 32)


@pytest.mark.parametrize("op", ["ConvTranspose", "Atanh"])
def test_only_the_refused_node_is_named(op):
    net = cases.Net(17)
    x = net.op("LeakyRelu", net.conv(net.input(shape=SHAPE), 16))
    if op == "Atanh":
        x = net.op(op, x)
    else:
        x = net.op(op, x, net.weight(16, 16, 3), dilations=[2], pads=[2, 2])
    reason = simulate(
        load(net.model(net.op("Tanh", x), SHAPE)), "m", 100, True, DEFAULT_CHIP
    ).reason
    assert f"does not take {op} node 'node_{x}':" in reason


def test_a_longer_number_is_another_node(tmp_path):
    net = cases.Net()
    model = load(net.model(net.op("Neg", net.input())))
    for name, said in (("node_neg_1_x", "Neg node 'node_neg_1'"), ("node_neg_12", "node 'node_")):
        (tmp_path / "log").write_text(f'<E> "{name}" generated: no room')
        assert explain(tmp_path / "log", model).startswith(said)
