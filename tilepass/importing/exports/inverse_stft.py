"""An inverse STFT as the dynamo exporter writes it, said with ops that the op table follows."""

import numpy as np
from onnx import helper

from tilepass.importing.exports.spelling import known, need
from tilepass.importing.observed import Observed
from tilepass.model.builder import Builder
from tilepass.model.graph import Node
from tilepass.passes.ops.windows import TO_THE_END

_LONGEST_FRAME = 4096
_MOST_HOPS_IN_A_FRAME = 32


def inverse_dft(node: Node, builder: Builder, seen: Observed) -> None:
    """Of each frame, as a product with its basis."""
    source, target = known(seen.dims(node.input(0))), known(seen.dims(node.output))
    need(node.attribute("inverse") and source[-1] == 2 and source.count(None) <= 1)
    stated = node.attribute("axis", -2 if builder.graph.opset >= 20 else 1)
    axis = int(known(builder.graph.scalar(node.input(2))) if node.input(2) else stated) % len(
        source
    )
    bins, size, parts = map(known, (source[axis], target[axis], target[-1]))
    need(bins and 0 < size <= _LONGEST_FRAME)
    spectra = np.kron(np.eye(bins), [[1], [1j]])
    frames = (
        np.fft.irfft(spectra, size) if node.attribute("onesided") else np.fft.ifft(spectra, size)
    )
    basis = np.stack([frames.real, frames.imag], -1)[..., :parts].reshape(2 * bins, -1)
    op = builder.under(f"{node.output}/")
    others = [a for a in range(len(source) - 1) if a != axis]
    order, rows = [*others, axis, len(source) - 1], [source[a] or -1 for a in others]
    flat = op(
        "Reshape", op("Transpose", node.input(0), perm=order), builder.ints([*rows, 2 * bins])
    )
    dtype = helper.tensor_dtype_to_np_dtype(seen.dtypes[node.input(0)])
    product = op("MatMul", flat, builder.constant(basis.astype(dtype), f"{node.output}/basis"))
    split = op("Reshape", product, builder.ints([*rows, size, parts]))
    op("Transpose", split, out=node.output, perm=np.argsort(order).tolist())


def overlap_add(node: Node, builder: Builder, seen: Observed) -> None:
    """``fold``, which is a Col2Im to one row. The nth hop of each frame lands n frames later."""
    size, hop = known(builder.graph.ints(node, "", 2))[-1], node.attribute("strides", [1])[-1]
    need(not any(node.attribute("pads", ())) and max(node.attribute("dilations", [1])) == 1)
    hops, target = -(-size // hop), seen.dims(node.output) or []
    need(seen.dims(node.input(0)) == [1, size, None] and hops <= _MOST_HOPS_IN_A_FRAME)
    lengths = tuple((count - 1) * hop + size for count in seen.lengths(node.input(0), 2))
    need(set(target[:-1]) == {1} and seen.time_lengths(node.output) == lengths)
    op, ints = builder.under(f"{node.output}/"), builder.ints
    total, spare = "", hops * hop - size
    for n in range(hops):
        part = op("Slice", node.input(0), ints([n * hop]), ints([(n + 1) * hop]), ints([1]))
        moved = op("Pad", part, ints([0, 0, n, 0, spare if n == hops - 1 else 0, hops - 1 - n]))
        total = op("Add", total, moved, role="sum") if total else moved
    by_frame = op("Transpose", total, role="frames", perm=[0, 2, 1])
    row = op("Reshape", by_frame, ints([dim or -1 for dim in target]))
    op("Slice", row, ints([0]), ints([-spare or TO_THE_END]), ints([-1]), out=node.output)
