import numpy as np
import onnx

from tests.helpers import layers
from tilepass.build.checking.holding import Holder, seeded
from tilepass.checks.points import Point
from tilepass.runner.executors import ModelFile, in_process


def test_a_pitch_is_held_in_a_step_whose_weights_lie_beside_it(tmp_path):
    """As are those of a step that falls back to the host."""
    net = layers.Layers(8, 64)
    model = net.model(y := net.op("Neg", pitch := net.conv("x", 8, 1, 3)))
    onnx.save(model, tmp_path / "step.onnx", save_as_external_data=True, size_threshold=0)
    holder, held = Holder([Point("pitch", (pitch,))]), np.ones((1, 1, 64), np.float32)
    run = holder.executor(seeded(in_process))(ModelFile(path=tmp_path / "step.onnx", at_close=id))
    with holder.holding({pitch: held}) as own:
        assert np.array_equal(run(layers.noise(1)[0])[y], -held) and own[pitch].std() > 0.1
