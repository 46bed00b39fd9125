"""Topological order that keeps the given order wherever it can."""

import heapq
from collections.abc import Collection, Sequence


def stable_order(needs: Sequence[Collection[int]]) -> list[int]:
    """Indices such that each follows those it ``needs``. Members of a cycle are left out."""
    waiting = [len(earlier) for earlier in needs]
    followers: list[list[int]] = [[] for _ in needs]
    for index, earlier in enumerate(needs):
        for other in earlier:
            followers[other].append(index)
    ready = [index for index, count in enumerate(waiting) if not count]
    order = []
    while ready:
        order.append(heapq.heappop(ready))
        for follower in followers[order[-1]]:
            waiting[follower] -= 1
            if not waiting[follower]:
                heapq.heappush(ready, follower)
    return order
