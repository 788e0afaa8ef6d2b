"""Decide comparisons of data that was not given, whatever its stand-ins say."""

from collections.abc import Mapping
from types import MappingProxyType

import numpy as np

from gpusim._util.arrays import Array
from gpusim.ptx.syntax import Instruction
from gpusim.trace.frame import REGISTER_TYPES, Frame

Forcing = Mapping[Instruction, tuple[int, ...]]
"""The outcomes that the lanes of a warp take in turn: of a ``setp``, or of a ``brx``'s index."""

UNFORCED: Forcing = MappingProxyType({})


def dealt(frame: Frame, outcomes: tuple[int, ...], operands: list[int]) -> Array:
    """Each lane's outcome. Lanes that compare the same data cannot part, so they take the first."""
    if len(outcomes) == 1 or not any(_differs_in_a_warp(frame, slot) for slot in operands):
        return np.full((1, 1), outcomes[0])
    ranks = np.cumsum(frame.mask.lanes, axis=1) - 1
    return np.asarray(np.array(outcomes)[ranks % len(outcomes)])


def _differs_in_a_warp(frame: Frame, slot: int) -> bool:
    values = frame.array(slot, REGISTER_TYPES[frame.bits[slot]])
    if values.shape[1] == 1:
        return False
    values, lanes = (
        each.reshape(-1, frame.warp_size) for each in np.broadcast_arrays(values, frame.mask.lanes)
    )
    first = np.take_along_axis(values, lanes.argmax(axis=1)[:, None], axis=1)
    return bool(np.any((values != first) & lanes))
