"""Gives a symbol to every axis, and to every value that shapes decide."""

from tilepass.importing.symbolic.facts import ShapeFacts
from tilepass.importing.symbolic.shapes import follow_shapes
from tilepass.importing.symbolic.symbols import Symbol
from tilepass.importing.symbolic.values import follow_values
from tilepass.model.dims import required_inputs, symbol_sizes, symbols_in


def prove(facts: ShapeFacts) -> dict[str, Symbol]:
    """Fills in ``facts``, and gives the symbols of the inputs' open dimensions by name."""
    named = _follow_inputs(facts)
    for name, tensor in facts.graph.initializers.items():
        facts.axes[name] = [None] * len(tensor.dims)
    for node in facts.graph.nodes:
        follow_shapes(node, facts)
        follow_values(node, facts)
    return named


def _follow_inputs(facts: ShapeFacts) -> dict[str, Symbol]:
    proto = facts.graph.model.proto
    inputs = {name: kind for name, kind in required_inputs(proto).items() if name in facts.shapes}
    runs = [
        symbol_sizes(proto, {name: facts.shapes[name][run] for name in inputs})
        for run in range(facts.run_count)
    ]
    named = {name: Symbol([sizes[name] for sizes in runs], least=1) for name in runs[0]}
    for name, kind in inputs.items():
        facts.axes[name] = []
        for axis, dim in enumerate(kind.shape or ()):
            sizes, own = facts.sizes(name, axis), symbols_in(dim)
            symbol = named.get(own[0]) if len(own) == 1 else None
            if not isinstance(dim, int) and not (symbol and symbol.line(sizes)):
                symbol = Symbol(sizes, least=1)
            facts.axes[name].append(symbol)
    return named
