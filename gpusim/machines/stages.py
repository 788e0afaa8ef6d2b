"""How many pipeline stages a warp's access takes.

Each function takes word addresses with a row for each access, and gives a count for each row.
"""

import numpy as np

from gpusim._util.arrays import Array

IDLE = -1
"""The address of a thread that makes no request."""


def congestion(words: Array, width: int) -> Array:
    """On a DMM: the most distinct addresses in one bank."""
    ordered, is_first = _distinct(words)
    places = np.nonzero(is_first)[0] * width + ordered[is_first] % width
    counts: Array = np.bincount(places, minlength=len(words) * width).reshape(-1, width).max(axis=1)
    return counts


def address_groups(words: Array, width: int) -> Array:
    """On a UMM: the number of distinct groups of ``width`` addresses."""
    counts: Array = _distinct(words // width)[1].sum(axis=1)
    return counts


def _distinct(numbers: Array) -> tuple[Array, Array]:
    """Each row sorted, and a mask of the first occurrence of each number but ``IDLE``."""
    ordered = np.sort(numbers, axis=1)
    return ordered, np.diff(ordered, prepend=IDLE) != 0
