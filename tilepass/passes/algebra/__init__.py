"""Rewrites of a region's arithmetic. They run in the order of the table."""

from collections.abc import Callable, Container
from typing import NamedTuple

from tilepass.model.builder import Builder
from tilepass.passes.algebra import absorb_snake, merge_scales, native_norm, reorder, square
from tilepass.passes.algebra.loop import Outcome


class Rewrite(NamedTuple):
    """A row of the table. ``run`` emits every node, and changes only those that are chosen."""

    run: Callable[[Builder, Container[str]], Outcome]
    exact: bool


REWRITES = {
    "square": Rewrite(square.square, exact=True),
    "native-norm": Rewrite(native_norm.native_norm, exact=False),
    "merge-scales": Rewrite(merge_scales.merge_scales, exact=False),
    "absorb-snake": Rewrite(absorb_snake.absorb_snake, exact=False),
    "reorder": Rewrite(reorder.reorder, exact=True),
}
