"""The flat arrays in which the engine reads operations."""

from typing import NamedTuple

import numpy as np

from gpusim._util.arrays import Array

STEP = np.dtype(
    [
        ("first_op", "i8"),
        ("end_op", "i8"),
        ("first_access", "i8"),
        ("end_access", "i8"),
        ("weights", "i8"),  # a table with a weight for each warp, 0 where the warp does not run
        ("weight_stride", "i8"),  # between blocks; 0 if they share one row
    ]
)

ACCESS = np.dtype(
    [
        ("offset", "i8"),  # of every address, in bytes
        ("unit", "i8"),
        ("site", "i8"),  # the PTX instruction's number
        ("amount", "i8"),  # that each lane counts on an mbarrier, or the parity that it awaits
        ("bases", "i8"),  # in `words`: each block's part of the address
        ("base_stride", "i8"),
        ("rows", "i8"),  # in `words`: which row of footprints each block has
        ("row_stride", "i8"),
        ("footprints", "i8"),
        ("lines", "i8"),
    ]
)

FOOTPRINT = np.dtype(
    [
        ("first_line", "i4"),
        ("line_count", "i4"),
        ("sectors", "i4"),
        ("wavefronts", "i4"),  # passes over the banks; 0 if no lane is active
        ("ideal", "i4"),  # wavefronts without conflicts
        ("repeats", "i4"),  # the most lanes on one address
        ("addresses", "i4"),  # distinct ones
    ]
)

LINE = np.dtype(
    [
        ("line", "i8"),  # counted from the line of the block's base
        ("sectors", "i4"),  # a bit for each
        ("granules", "u4"),  # a bit for each 32nd of the line
    ]
)


class Stream(NamedTuple):
    """Steps, and all that they refer to. Indices count from the start of each array."""

    steps: Array
    weights: Array
    accesses: Array
    words: Array
    footprints: Array
    lines: Array


class Chunk(NamedTuple):
    """One piece of a batch's trace, lowered."""

    stream: Stream
    blocks: int
    is_last: bool = True
