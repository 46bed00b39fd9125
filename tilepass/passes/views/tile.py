"""Tiling: where a chain's channels are cut, and when that would change a bit."""

from itertools import accumulate

from tilepass.model.graph import Graph
from tilepass.model.types import known_size
from tilepass.passes.analysis.members import Member
from tilepass.passes.analysis.regions import Chain
from tilepass.passes.ops.channels import reduced_axes
from tilepass.passes.ops.rule import Refusal
from tilepass.passes.ops.table import rule_of

DEFAULT_TILE = 16
LANES = 4  # Floats in the 16 bytes within which onnxruntime's kernels depend on position.


def tile_sizes(chain: Chain, tile: int) -> tuple[int, ...]:
    """The width of each tile. The last may be ragged; none cuts through a group."""
    width = max(tile // chain.granule, 1) * chain.granule
    whole, rest = divmod(chain.channels, width)
    return (width,) * whole + (rest,) * bool(rest)


def scaled(sizes: tuple[int, ...], total: int) -> tuple[int, ...]:
    """The same cuts on an axis that counts groups instead of channels."""
    channels = sum(sizes)
    return sizes if total == channels else tuple(size * total // channels for size in sizes)


def check_tiling(chain: Chain, tile: int, graph: Graph) -> None:
    sizes = tile_sizes(chain, tile)
    if len(sizes) < 2:
        raise Refusal(f"its {chain.channels} channels fit in one tile; try a smaller --tile")
    for member in chain.members:
        if rule_of(member.node.op).by_position:
            _check_positions(member, sizes, graph)
        if _takes_another_path(member, sizes, graph):
            raise Refusal(
                f"{member.node.op} rounds differently on a tile of one channel; "
                "use a tile that leaves none"
            )


def _takes_another_path(member: Member, sizes: tuple[int, ...], graph: Graph) -> bool:
    """onnxruntime drops axes of size 1, and then picks a kernel by what is left."""
    node = member.node
    if node.op not in ("Pow", "ReduceMean", "ReduceSum"):
        return False
    name, axis = next(member.split_inputs())
    last = len(graph.shape(name)) - 1
    if min(scaled(sizes, graph.extent(name, axis))) > 1:
        return False
    if node.op == "Pow":
        return axis == last
    return reduced_axes(node, graph) != list(range(axis + 1, last + 1))


def _check_positions(member: Member, sizes: tuple[int, ...], graph: Graph) -> None:
    node = member.node
    name, axis = next(member.split_inputs())
    shape, channels = graph.shape(name), graph.extent(name, axis)
    row = known_size(shape[axis + 1 :])
    if any(start * row % LANES for start in accumulate(scaled(sizes, channels)[:-1])):
        raise Refusal(
            f"{node.op} rounds differently once a row moves within 16 bytes; "
            f"use a tile that is a multiple of {LANES * sum(sizes) // channels}"
        )
    if any(dim != 1 for dim in shape[:axis]) and channels * row % LANES:
        raise Refusal(
            f"{node.op} rounds differently once a row moves within 16 bytes, as it would with "
            f"{channels} channels and a batch; pin the batch to 1 with --shape and --pin"
        )
