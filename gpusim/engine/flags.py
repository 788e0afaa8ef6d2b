"""Flags in global memory, on which blocks wait for each other. See ``lower/waits.py``."""

import numpy as np

from gpusim._util.jit import inlined
from gpusim.engine.state import NONE, TICKS, Chip, Record

_CHECK_TICKS = 8192 * TICKS  # between two looks for a deadlock, each of which visits every warp


@inlined
def _rows(chip: Chip, warp: Record, table: int) -> tuple[int, int, int]:
    """Where a warp's counters start and end in ``words``, and how far on their counts lie."""
    start = chip.chunks[warp.chunk].words + table + 1
    length = chip.stream.words[start - 1]
    warps = chip.stream.words[start : start + length]
    own = warp.row * chip.spec.warps_per_block + warp.number
    first, end = np.searchsorted(warps, own), np.searchsorted(warps, own + 1)
    return int(start + length + first), int(start + length + end), length


@inlined
def poll(chip: Chip, warp: Record, table: int, now: int) -> bool:
    """Whether the writes that a read waits for will be in L2 when it gets there."""
    first, end, length = _rows(chip, warp, table)
    is_stuck, is_in = _is_deadlocked(chip, now), True
    for at in range(first, end):
        flag, needed = chip.flags[chip.stream.words[at]], chip.stream.words[at + length]
        flag.writes = max(flag.writes, needed * is_stuck)
        is_in &= flag.writes >= needed and flag.written_at <= now + chip.spec.l2_latency // 2
    return is_in


@inlined
def _is_deadlocked(chip: Chip, now: int) -> bool:
    """Whether every warp waits in vain, as when the compiler has merged the awaited write away."""
    common = chip.common[0]
    if now < max(common.progress_at, common.checked_at) + _CHECK_TICKS:
        return False
    common.checked_at, is_stuck = now, True
    for warp in chip.warps:
        has_retried = warp.is_retrying and warp.issued_at > common.progress_at
        is_stuck &= warp.chunk == NONE or warp.barrier != NONE or has_retried
    return is_stuck


@inlined
def post(chip: Chip, warp: Record, table: int, applied_at: int) -> None:
    """Count a warp's writes to flags."""
    first, end, _ = _rows(chip, warp, table)
    for at in range(first, end):
        flag = chip.flags[chip.stream.words[at]]
        flag.writes += 1
        flag.written_at = applied_at
    chip.common[0].progress_at = max(chip.common[0].progress_at, applied_at)
