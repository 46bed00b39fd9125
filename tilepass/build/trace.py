"""The original's values at the borders of its pieces, recorded once for each input."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from onnx import ModelProto

from tilepass.checks.execute import gave_outputs, try_on_cpu
from tilepass.checks.feeds import shapes_of
from tilepass.checks.samples import evenly
from tilepass.importing.lengths import batch_symbols, feeds_at, named
from tilepass.model.dims import clashing_axes, required_inputs, symbol_sizes, symbols_in
from tilepass.model.graph import Graph
from tilepass.model.load import Model
from tilepass.model.runtime import Array, Feeds
from tilepass.partition.cutting.stretch import Stretch
from tilepass.partition.partition import partition
from tilepass.partition.piece import Piece
from tilepass.stages import stage

Values = dict[str, Array]
_MORE_EXAMPLES = 3


@dataclass(frozen=True)
class Trace:
    """``model`` as ``pieces`` in order. ``values`` has what NPU pieces read for each input.

    The outputs ``by_spectrum`` are judged by that, and not by their SNR.
    """

    model: Piece
    pieces: list[Piece]
    values: dict[str, Values]
    by_spectrum: Sequence[str] = ()

    def with_on_host(self, name: str, why: str) -> "Trace":
        pieces = [one.on_host(why) if one.name == name else one for one in self.pieces]
        return replace(self, pieces=pieces)

    def after(self, piece: Piece) -> list[Piece]:
        """As the original has them, wherever they run."""
        return [one.original for one in self.pieces[self._place(piece) + 1 :]]

    def host_after(self, piece: Piece) -> list[Piece] | None:
        """The pieces behind the last one for the NPU. None for any other."""
        later = self.pieces[self._place(piece) + 1 :]
        return None if any(one.on_npu for one in later) else later

    def before(self, piece: Piece, inputs: Sequence[Feeds]) -> list[Values | None]:
        """What reaches ``piece`` from other ``inputs``. None where the model does not take one."""
        known = dict(enumerate(map(dict, inputs)))
        for earlier in self.pieces[: self._place(piece)]:
            feeds = list(map(earlier.read, known.values()))
            made = stage("", _outputs_if_any, earlier.original.proto, feeds)
            pairs = zip(known.items(), made, strict=True)
            known = {n: values | more for (n, values), more in pairs if more is not None}
        return [known.get(n) for n in range(len(inputs))]

    def shortened(self, label: str, share: float, piece: Piece) -> Values:
        """What reaches ``piece`` from that share of an input, or from all if it must be whole."""
        feeds = self.resized(label, share) if share < 1 else None
        return (self.before(piece, [feeds])[0] if feeds else None) or self.values[label]

    def resized(self, label: str, times: float) -> Feeds | None:
        """An input cut or repeated to so many times its length. None if no length can change."""
        feeds = self.model.read(self.values[label])
        if not all(array.size for array in feeds.values()):
            return None
        sizes = symbol_sizes(self._named.proto, shapes_of(feeds))
        changed = {symbol: max(int(times * sizes[symbol]), 1) for symbol in self._time_symbols}
        return feeds_at(Graph(self._named), sizes | changed, feeds, seed=0) if changed else None

    @property
    def time_axes(self) -> dict[str, int]:
        """Of the model's inputs whose length can change."""
        return {
            name: axis
            for name, kind in required_inputs(self._named.proto).items()
            for axis, dim in enumerate(kind.shape or ())
            if self._time_symbols.intersection(symbols_in(dim))
        }

    @cached_property
    def _named(self) -> Model:
        """The model's inputs alone, with a name for each open dimension."""
        inputs = ModelProto()
        inputs.graph.input.extend(
            one for one in self.model.proto.graph.input if one.name in self._longest
        )
        return named(Model(inputs), shapes_of(self._longest))

    @cached_property
    def _longest(self) -> Feeds:
        inputs = map(self.model.read, self.values.values())
        return max(inputs, key=lambda feeds: sum(array.size for array in feeds.values()))

    @cached_property
    def _time_symbols(self) -> set[str]:
        sizes, batch = (
            symbol_sizes(self._named.proto, shapes_of(self._longest)),
            batch_symbols(self._named),
        )
        return {symbol for symbol, size in sizes.items() if size > 1 and symbol not in batch}

    def _place(self, piece: Piece) -> int:
        return [one.name for one in self.pieces].index(piece.name)


def record(
    model: Piece,
    stretches: Sequence[Stretch],
    inputs: Mapping[str, Feeds],
    min_snr: float | None,
    on_host: Mapping[str, str],
    by_spectrum: Sequence[str] = (),
) -> Trace:
    """Cuts ``model`` as ``partition`` does, and runs its pieces up to the last for the NPU."""
    feeds = [model.read(one) for one in inputs.values()]
    # The first input shows the shapes, unless another shows that two axes of one name can differ.
    example = max(feeds, key=lambda one: len(clashing_axes(model.proto, shapes_of(one))))
    examples = [example, *evenly([one for one in feeds if one is not example], _MORE_EXAMPLES)]
    borders = [replace(one, sizes=(), plans={}) for one in stretches]
    title = f"Cutting {model.name}"
    pieces = stage(title, _cut, model, borders, examples, min_snr, on_host, by_spectrum)
    values = {label: dict(one) for label, one in inputs.items()}
    for piece in pieces[: max(index for index, piece in enumerate(pieces) if piece.on_npu)]:
        made = piece.original.run(list(values.values()), f"Running {piece.name} on the inputs")
        for known, outputs in zip(values.values(), made, strict=True):
            known |= outputs
    return Trace(model, pieces, values, by_spectrum)


def _cut(
    whole: Piece,
    stretches: Sequence[Stretch],
    examples: Sequence[Feeds],
    min_snr: float | None,
    on_host: Mapping[str, str],
    by_spectrum: Sequence[str],
) -> list[Piece]:
    cut = partition(whole.model, stretches, examples, min_snr, on_host, by_spectrum)
    return list(cut.pieces.values())


def _outputs_if_any(proto: ModelProto, feeds: Sequence[Feeds]) -> list[Values | None]:
    return [one if gave_outputs(one) else None for one in try_on_cpu(Model(proto), feeds)]
