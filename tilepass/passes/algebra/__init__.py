"""Rewrites of a region's arithmetic. They run in the order of the table."""

from typing import NamedTuple

from tilepass.passes.algebra import rewrites
from tilepass.passes.rewriting import Rewrite


class Algebra(NamedTuple):
    """A row of the table."""

    rewrite: Rewrite
    exact: bool


REWRITES = {
    "square": Algebra(rewrites.square, exact=True),
    "native-norm": Algebra(rewrites.native_norm, exact=False),
    "merge-scales": Algebra(rewrites.merge_scales, exact=False),
    "absorb-snake": Algebra(rewrites.absorb_snake, exact=False),
    "reorder": Algebra(rewrites.reorder, exact=True),
}
