"""Maps the lengths at which an fp16 Conv is miscompiled, and checks that --repair mends them all.

Exits 1 if a wrong shape was not flagged, or a repaired one keeps less than 55 dB in the emulator.
"""

import sys
from itertools import product

import numpy as np
from onnx import ModelProto, TensorProto, helper, numpy_helper

import tilepass

CHANNELS = (1, 8, 32, 130)
KERNELS = (3, 4, 7, 11)
DILATIONS = (1, 3, 5, 9)
WRONG_BELOW_DB, REPAIRED_DB = 40, 55


def lengths_around(bound: int) -> list[int]:
    near = (8, 20, 33, bound // 2 // 8 * 8, (bound - 1) // 8 * 8, bound - 1, bound, bound + 8)
    return sorted({length for length in near if length >= 8})


def convs(channels: int, kernel: int, dilation: int, lengths: list[int]) -> ModelProto:
    """One Conv for each length, side by side, so that one compile serves them all."""
    rng, span = np.random.default_rng(0), (kernel - 1) * dilation
    weights = rng.normal(0, (channels * kernel) ** -0.5, (channels, channels, kernel))
    settings = {"dilations": [dilation], "pads": [span // 2, span - span // 2]}
    nodes = [helper.make_node("Conv", [f"x{n}", "w"], [f"y{n}"], **settings) for n in lengths]
    inputs, outputs = (
        [
            helper.make_tensor_value_info(f"{side}{n}", TensorProto.FLOAT, [1, channels, n])
            for n in lengths
        ]
        for side in "xy"
    )
    initializers = [numpy_helper.from_array(weights.astype(np.float32), "w")]
    graph = helper.make_graph(nodes, "convs", inputs, outputs, initializers)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)], ir_version=9)


def main() -> int:
    shapes, wrong_count, missed, worst, worst_cpu = 0, 0, 0, float("inf"), float("inf")
    print("| Channels | Kernel | Dilation | Bound | Wrong lengths | Sound lengths | Repaired, dB |")
    print("|---|---|---|---|---|---|---|")
    for channels, kernel, dilation in product(CHANNELS, KERNELS, DILATIONS):
        bound = 4 * (kernel - 1) * dilation
        lengths = lengths_around(bound)
        model = convs(channels, kernel, dilation, lengths)
        flagged = {name for found in tilepass.inspect(model).hazards for name in found.nodes}
        before = tilepass.emulate(model, min_snr=-300).snr_db
        done = tilepass.rewrite(model, repair=True)
        after = min(tilepass.emulate(done.model, min_snr=-300).snr_db.values())
        wrong = [n for n in lengths if before[f"y{n}"] < WRONG_BELOW_DB]
        sound = [n for n in lengths if n not in wrong]
        print(f"| {channels} | {kernel} | {dilation} | {bound} | {wrong} | {sound} | {after:.1f} |")
        shapes, wrong_count = shapes + len(lengths), wrong_count + len(wrong)
        missed += sum(f"y{n}" not in flagged for n in wrong)
        check = done.summary.verification
        worst, worst_cpu = min(worst, after), min(worst_cpu, (check and check.snr_db) or 300)
    print(
        f"\n{wrong_count} of {shapes} shapes are wrong, and inspect missed {missed}. Repaired, the "
        f"worst keeps {worst:.1f} dB in the emulator and {worst_cpu:.0f} dB on the CPU."
    )
    return int(missed > 0 or worst < REPAIRED_DB)


if __name__ == "__main__":
    sys.exit(main())
