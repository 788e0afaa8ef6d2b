"""Reuse distances, after Bennett and Kruskal (1975)."""

import numpy as np

from gpusim._util.arrays import Array
from gpusim._util.jit import compiled

FIRST_USE = -1


def stack_distances(items: Array) -> Array:
    """For each item, how many distinct others came since its last use, or ``FIRST_USE``."""
    order = np.argsort(items, kind="stable")
    is_repeat = items[order[1:]] == items[order[:-1]]
    found = np.full(len(items), FIRST_USE, np.int64)
    found[order[1:][is_repeat]] = order[:-1][is_repeat]
    _count_between(found, np.zeros(len(items) + 1, np.int64))
    return found


@compiled
def _count_between(earlier: Array, tree: Array) -> None:
    """Replace the index of each item's previous use with the distinct items since that use.

    That is the uses in between, less those that were repeated since. A Fenwick tree counts those.
    """
    superseded = 0
    for now in range(len(earlier)):
        then = earlier[now]
        if then == FIRST_USE:
            continue
        at, before = then, 0
        while at:
            before += tree[at]
            at &= at - 1
        earlier[now] = now - then - 1 - (superseded - before)
        superseded += 1
        at = then + 1
        while at < len(tree):
            tree[at] += 1
            at += at & -at
