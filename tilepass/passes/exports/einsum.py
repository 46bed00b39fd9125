"""An Einsum that is a matrix product, as attention often has it, as a MatMul."""

from tilepass.model.builder import Builder
from tilepass.model.graph import Node
from tilepass.model.observed import Observed

# Labels that no equation has: for the axes of an ellipsis, and for those that a factor lacks.
_ELLIPSIS, _NO_ROWS, _NO_COLUMNS, _NO_DEPTH = "0123456789", "^", ">", "+"


def as_matmul(node: Node, builder: Builder, seen: Observed) -> bool:
    """Emits the node's replacement and gives True, or emits nothing and gives False."""
    if not (labels := _labels(node, seen)) or not seen.facts.axis_symbols(node.inputs):
        return False
    left, right, result = labels
    summed = {*left, *right} - {*result}
    if len(summed) > 1 or not summed <= {*left} & {*right}:
        return False
    depth = next(iter(summed), _NO_DEPTH)
    if summed and seen.lengths(node.input(0), left.index(depth)) != seen.lengths(
        node.input(1), right.index(depth)
    ):
        return False  # An Einsum broadcasts even the axis that it sums.
    rows = next((one for one in reversed(result) if one not in right), _NO_ROWS)
    columns = next((one for one in reversed(result) if one not in left), _NO_COLUMNS)
    batch = "".join(one for one in result if one not in (rows, columns))

    def arranged(value: str, has: str, wanted: str) -> str:
        if idle := [axis for axis, one in enumerate(has) if one not in wanted]:
            value = builder.along("Squeeze", value, idle, f"{node.output}/Squeeze")
        kept = [one for one in has if one in wanted]
        if (perm := [kept.index(one) for one in wanted if one in kept]) != sorted(perm):
            value = builder.op("Transpose", [value], f"{node.output}/Transpose", perm=perm)
        new = [axis for axis, one in enumerate(wanted) if one not in has]
        return builder.along("Unsqueeze", value, new, f"{node.output}/Unsqueeze") if new else value

    factors = [
        arranged(node.input(0), left, batch + rows + depth),
        arranged(node.input(1), right, batch + depth + columns),
    ]
    product = builder.op("MatMul", factors, f"{node.output}/product")
    builder.op("Identity", [arranged(product, batch + rows + columns, result)], "same", node.output)
    return True


def _labels(node: Node, seen: Observed) -> list[str] | None:
    """One for each axis of two factors and of the result. None for any other Einsum."""
    terms = node.attribute("equation").decode().replace(" ", "").replace("->", ",").split(",")
    if len(node.inputs) != 2 or len(terms) != 3:
        return None
    labels = []
    for term, name in zip(terms, (*node.inputs, node.output), strict=True):
        if (dims := seen.dims(name)) is None:
            return None
        hidden = len(dims) - len(term.replace("...", ""))
        labels.append(term.replace("...", _ELLIPSIS[:hidden][::-1]))
    return labels if all(len({*one}) == len(one) for one in labels) else None
