"""A static model that stays right when its inputs are padded.

Statistics are taken over valid samples only, and padding is zeroed again before anything that
could carry it into them.
"""

import numpy as np
from onnx import ModelProto, helper

from tilepass.model.builder import Builder
from tilepass.model.dims import pin, required_inputs, resolve
from tilepass.model.flops import count_flops
from tilepass.model.graph import Graph, Node
from tilepass.model.load import Model, ModelSource, load
from tilepass.model.padding import Length, Padded, Padding
from tilepass.model.types import TensorType
from tilepass.passes.algebra.square import squared
from tilepass.passes.analysis.members import OLDEST_OPSET
from tilepass.passes.analysis.timeline import Time, length_after, pad_widths, trace
from tilepass.support.errors import BadInput

FOLDS_WELL = 32  # V73's memory blocks are 8 rows of 4 columns.
_KEEPS_ZERO = frozenset(
    {"Identity", "Abs", "Neg", "Relu", "LeakyRelu", "Elu", "Selu", "Gelu", "Sin", "Tanh", "Erf"}
    | {"Mul", "Div", "Transpose", "Split"}
)
_RESIZING = ("Conv", "ConvTranspose", "Pad")


def bucket(model: ModelSource, symbol: str, size: int, multiple: int = FOLDS_WELL) -> ModelProto:
    """``model`` for any length up to ``size`` of the input dimension named ``symbol``.

    Every time axis is padded to a multiple of ``multiple``. The result has a mask input for each
    length that needs one, and its metadata says how to feed it: see ``Padding``.
    """
    if size < 1 or multiple < 1:
        raise BadInput(f"A bucket's size must be at least 1, not {min(size, multiple)}.")
    graph = Graph(load(model))
    if graph.opset < OLDEST_OPSET:
        raise BadInput(f"Opset {graph.opset} is too old. Convert it to {OLDEST_OPSET} or later.")
    return _Masker(graph, symbol, size, multiple).build().proto


class _Masker:
    def __init__(self, graph: Graph, symbol: str, size: int, multiple: int) -> None:
        self.graph, self.symbol, self.size, self.multiple = graph, symbol, size, multiple
        self.times = trace(graph, symbol)
        self.builder = Builder(graph)
        self.masks: dict[Padded, str] = {}
        self.shares: dict[str, str] = {}
        self.zeroed = graph.inputs & self.times.keys()  # The caller pads inputs with zeros.

    def build(self) -> Model:
        needed = self._must_be_zero()
        for node in self.graph.nodes:
            if not any(name in self.times for name in node.reads):
                self.builder.keep(node)
            else:
                self._emit(node, needed)
        return self._declare(self.builder.finish())

    def _must_be_zero(self) -> set[str]:
        needed: set[str] = set()
        for node in reversed(self.graph.nodes):
            time = self.times.get(node.input(0))
            if time is None:
                continue
            mixes_time = node.output not in self.times or node.op == "InstanceNormalization"
            if node.op == "Pad":
                mixes_time = pad_widths(node, self.graph, time.axis)[1] > 0
            # Masking what is squared, not the square, also keeps the padding small in fp16.
            is_square = node.output in needed and squared(node, self.graph)
            if mixes_time or is_square or node.op.startswith("Conv"):
                needed.add(node.input(0))
        return needed

    def _emit(self, node: Node, needed: set[str]) -> None:
        timed = [name in self.zeroed for name in node.reads if name in self.times]
        if node.op in ("Add", "Sub", "Concat"):
            stays_zero = self.zeroed.issuperset(node.reads)
        else:
            keeps = node.op in _KEEPS_ZERO or squared(node, self.graph) is not None
            stays_zero = keeps and any(timed)
        masked = [] if stays_zero else [name for name in node.outputs if name in needed]
        raw = {name: self.builder.fresh(f"{name}/unmasked") for name in masked}
        output = raw.get(node.output, node.output)
        if node.op in _RESIZING:
            self._resize(node, output)
        elif node.op == "InstanceNormalization":
            self._instance_norm(node, output)
        elif node.op in ("ReduceMean", "GlobalAveragePool") and node.output not in self.times:
            self._mean(node)
        else:
            clone = self.builder.clone(node, node.inputs, output)
            clone.output[:] = [raw.get(name, name) for name in node.outputs]
        for name in masked:
            self.builder.op("Mul", [raw[name], self._mask(name)], f"{name}/mask", name)
        self.zeroed.update(node.outputs if stays_zero else masked)

    def _padded(self, name: str) -> Padded:
        axis, length = self.times[name]
        size = -(-length.at(self.size) // self.multiple) * self.multiple
        if size < 1:
            raise BadInput(f"At {self.size} {self.symbol}, {name!r} is empty. Use a larger bucket.")
        kind = self.graph.type(name)
        return Padded(axis, len(kind.shape or ()), kind.numpy_dtype.name, size, length)

    def _mask(self, name: str) -> str:
        padded = self._padded(name)
        if padded not in self.masks:
            self.masks[padded] = self.builder.fresh(f"mask_{padded.size}")
        return self.masks[padded]

    def _share(self, name: str) -> str:
        """The part of the time axis that is valid."""
        mask = self._mask(name)
        if mask not in self.shares:
            self.shares[mask] = self.builder.mean(mask, [self.times[name].axis], f"{mask}/share")
        return self.shares[mask]

    def _mean(self, node: Node) -> None:
        builder, share = self.builder, self._share(node.input(0))
        if not node.attribute("keepdims", 1):
            share = builder.op("Reshape", [share, builder.ints([])], f"{share}/scalar")
        diluted = builder.fresh(f"{node.output}/diluted")
        builder.clone(node, node.inputs, diluted)
        builder.op("Div", [diluted, share], f"{node.output}/valid", node.output)

    def _instance_norm(self, node: Node, output: str) -> None:
        builder, data = self.builder, node.input(0)
        padded = self._padded(data)

        def op(op_type: str, *inputs: str, out: str = "") -> str:
            return builder.op(op_type, inputs, f"{node.output}/{op_type}", out)

        def mean(value: str) -> str:
            diluted = builder.mean(value, range(2, padded.rank), f"{node.output}/diluted")
            return op("Div", diluted, self._share(data))

        column = builder.ints([1, -1, *(1,) * (padded.rank - 2)])
        scale, bias = (op("Reshape", name, column) for name in node.inputs[1:])
        epsilon = np.array(node.attribute("epsilon", 1e-5), padded.dtype)
        centred = op("Mul", op("Sub", data, mean(data)), self._mask(data))
        variance = op(
            "Add", mean(op("Mul", centred, centred)), builder.constant(epsilon, "epsilon")
        )
        op("Add", op("Mul", scale, op("Div", centred, op("Sqrt", variance))), bias, out=output)

    def _resize(self, node: Node, output: str) -> None:
        """Emit a node that changes the length, and bring its result to the padded length."""
        builder, source, target = (
            self.builder,
            self._padded(node.input(0)),
            self._padded(node.output),
        )
        natural = length_after(node, self.graph, Time(source.axis, Length(1))).at(source.size)
        missing = target.size - natural
        pads = [0] * (2 * target.rank)
        pads[target.rank + target.axis] = missing
        if missing == 0:
            builder.clone(node, node.inputs, output)
        elif node.op == "Pad" and 0 < missing < source.size // 2:
            wider = np.add(self.graph.ints(node, "pads", 1) or [], pads).tolist()
            builder.clone(node, [node.input(0), builder.ints(wider), *node.inputs[2:]], output)
        else:
            raw = builder.clone(node, node.inputs, builder.fresh(f"{node.output}/natural")).output[
                0
            ]
            lists = [pads] if missing > 0 else [[0], [target.size], [target.axis]]
            inputs = [raw, *map(builder.ints, lists)]
            builder.op("Pad" if missing > 0 else "Slice", inputs, f"{node.output}/fit", output)

    def _declare(self, model: Model) -> Model:
        """Give the model its static inputs, its masks, and the description of both."""
        original, graph = self.graph.model.proto, model.proto.graph
        declared = required_inputs(original)
        inputs = {name: self._padded(name) for name in declared if name in self.times}
        outputs = {v.name: self._padded(v.name) for v in graph.output if v.name in self.times}
        name, first = next(iter(inputs.items()))
        full = [dim if isinstance(dim, int) else 1 for dim in declared[name].shape or ()]
        full[first.axis] = first.valid.at(self.size)
        unpadded = resolve(original, {name: full}, free=(1, 1))
        shapes = {name: list(shape) for name, shape in unpadded.items()}
        for value in graph.input:
            if padded := inputs.get(value.name):
                shapes[value.name][padded.axis] = padded.size
                value.type.tensor_type.shape.dim[padded.axis].Clear()
        for padded, mask in self.masks.items():
            shape = tuple(padded.size if a == padded.axis else 1 for a in range(padded.rank))
            graph.input.append(
                TensorType(helper.np_dtype_to_tensor_dtype(np.dtype(padded.dtype)), shape).declare(
                    mask
                )
            )
        del graph.value_info[:]
        masks = {mask: padded for padded, mask in self.masks.items()}
        flops = count_flops(Graph(self.graph.model, unpadded))
        padding = Padding(self.symbol, self.size, inputs, masks, outputs, flops)
        model.proto.metadata_props.add(key=Padding.FORMAT, value=padding.to_json())
        return pin(model, shapes)
