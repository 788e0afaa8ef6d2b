"""Make a block that polls a flag wait, in time, for the writes that it saw in the trace.

Each flag has a counter of the writes to it. The trace is one valid order of events, so a poll
that came after n writes there is repeated until the engine has seen n of them too.
"""

from collections.abc import Container
from dataclasses import replace

import numpy as np

from gpusim._util.arrays import Array
from gpusim.ptx.idioms import Handshakes
from gpusim.ptx.syntax import Instruction
from gpusim.trace.records import Access, Step
from gpusim.trace.values import evaluate

FLAG_COUNTERS = 65521
"""Flags share a counter only if they are a multiple of so many words apart. It is a prime."""


class Waits:
    """Counts the writes to flags, through all the traces of one pass over a launch."""

    def __init__(self, handshakes: Handshakes, timed: Container[Instruction]) -> None:
        """A write that is not among the ``timed`` instructions never reaches the engine."""
        self._handshakes, self._timed = handshakes, timed
        self._counts = np.zeros(FLAG_COUNTERS, np.int64)

    def without_failed_polls(self, step: Step) -> Step:
        """Leave out the warps that only go round a spin loop again. The engine does the retries."""
        leaving = self._handshakes.spin_exits.get(step.block)
        if leaving is None:
            return step
        gone = step.ways[leaving]
        return replace(step, weight=gone.warps * 1.0 if gone else 0.0)

    def tables(self, access: Access, step: Step, blocks: int) -> tuple[Array | None, Array | None]:
        """What each warp waits for before an access, and what it counts afterwards."""
        polls = access.instruction in self._handshakes.polls
        posts = access.instruction in self._handshakes.posts and access.instruction in self._timed
        if access.space != "global" or not (polls or posts) or not np.any(step.weight):
            return None, None
        warps, counters = _counters(access, step, blocks)
        awaited = _table(warps, counters, self._counts[counters]) if polls else None
        np.add.at(self._counts, counters, int(posts))
        return awaited, _table(warps, counters, np.ones_like(warps)) if posts else None


def _counters(access: Access, step: Step, blocks: int) -> tuple[Array, Array]:
    """For each lane that is timed, its warp's number in the batch and its address's counter."""
    shape = blocks, access.mask.lanes.shape[1]
    rows, lanes = np.nonzero(np.broadcast_to(access.mask.lanes, shape))
    addresses = np.broadcast_to(evaluate(access.address), shape)[rows, lanes]
    warps = (rows * shape[1] + lanes) // access.mask.warp_size
    weights = np.broadcast_to(step.weight, (blocks, access.mask.warps.shape[1]))
    is_timed = weights.flat[warps] > 0
    return warps[is_timed], (addresses[is_timed] >> 2) % FLAG_COUNTERS


def _table(warps: Array, counters: Array, counts: Array) -> Array:
    """Its length, then the three columns. The warps are in order, for a binary search."""
    kept = counts > 0
    return np.concatenate([[kept.sum()], warps[kept], counters[kept], counts[kept]])
