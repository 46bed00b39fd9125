import numpy as np
import onnx
from onnx import numpy_helper

from tilepass.build.writing.weights import save_sharing
from tilepass.model.load import Model
from tilepass.runner.sessions import on_cpu


def test_a_split_into_many_tiles_loads_beside_shared_weights(tmp_path):
    tiles = ", ".join(f"tile{n}" for n in range(128))
    proto = onnx.parser.parse_model(f"""
        <ir_version: 9, opset_import: ["" : 17]>
        tiled (float[256] x) => (float[256] y) {{
            {tiles} = Split(x, sizes)
            joined = Concat<axis = 0>({tiles})
            y = Mul(joined, gain)
        }}""")
    gain = np.arange(256, dtype="f4")
    for name, array in {"sizes": np.full(128, 2, np.int64), "gain": gain}.items():
        proto.graph.initializer.append(numpy_helper.from_array(array, name))
    save_sharing([(tmp_path / "tiled.onnx", Model(proto))], tmp_path / "weights.data")
    assert (tmp_path / "weights.data").read_bytes() == gain.tobytes()
    assert np.array_equal(on_cpu(tmp_path / "tiled.onnx")({"x": gain})["y"], gain * gain)
