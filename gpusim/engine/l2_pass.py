"""A pass over L2 alone, with no clock: the whole chip's blocks, wave by wave, in lockstep.

This is set sampling: only some of L2's sets are held. They see exactly the requests that they
would in the whole cache.
"""

from typing import NamedTuple

import numpy as np

from gpusim._util.arrays import Array
from gpusim._util.jit import compiled, inlined
from gpusim.codegen.operations import Unit
from gpusim.devices.spec import Device
from gpusim.engine.caches import age, make_l2, set_of, touch
from gpusim.engine.lsu import base_line, footprint_of, kind_of
from gpusim.engine.parameters import Scale, parameters
from gpusim.engine.state import CHUNK, L2, NONE, Record
from gpusim.lower.footprints import bit_count
from gpusim.lower.records import Stream, record

TRAFFIC = record(
    "", "requested seen missed far awaited fetched opens dirtied unfilled write_opens inserted"
)
"""Sectors (lines for ``inserted``, pages for the ``opens``), for the whole cache. ``seen`` is
``requested`` as judged from the held sets, which shows how far these are from a fair sample."""

SKIP = record("start stop", "repeats")
"""Skipped trips: ``repeats`` times the lowered steps from ``start`` up to ``stop``."""

HELD_LINES = 1 << 14
_BURST_LINES = 32
"""A warp asks for so many lines before it yields, and finds DRAM's pages as it left them."""
_SCATTERED_LINES = 16  # in one warp's access


class _Pass(NamedTuple):
    spec: Record
    l2: L2
    chunk: Record  # all zeros, since the stream holds one chunk
    turn: Array  # counts steps, in units of the number of SMs
    sms: int
    scale: float  # from the sets that are held to all of them
    stream: Stream
    clocks: Array  # L2's clock at the start of each step


class CachePass:
    """L2's contents, carried from one wave to the next."""

    def __init__(self, device: Device, scale: Scale, held_lines: int = HELD_LINES) -> None:
        self.capacity_lines = device.l2.size_bytes // device.l1.line_bytes
        self.sampling = max(self.capacity_lines // held_lines, 1)
        l2 = make_l2(device, self.sampling)
        cache, turn, chunk = l2.cache, np.zeros(1, np.int64), np.zeros(1, CHUNK)[0]
        to_all_sets = cache.sets / cache.held_sets if cache.sets else 1.0
        self._fixed = parameters(device, scale), l2, chunk, turn, device.sm.count, to_all_sets

    def run(self, stream: Stream, skips: Array, rows: range, wave: int, traffic: Array) -> None:
        """Add to ``traffic``, for each site, what some rows of a batch do, a wave at a time."""
        walk = _Pass(*self._fixed, stream, np.zeros(len(stream.steps), np.int64))
        _run_waves(walk, skips, rows.start, rows.stop, wave, traffic)


@compiled
def _run_waves(walk: _Pass, skips: Array, start: int, stop: int, wave: int, traffic: Array) -> None:
    stream, clock = walk.stream, walk.l2.clock
    for first_row in range(start, stop, wave):
        next_skip = 0
        for at in range(len(stream.steps)):
            step, walk.clocks[at] = stream.steps[at], clock[0]
            walk.turn[0] += walk.sms
            _run_step(walk, step, first_row, min(first_row + wave, stop), traffic)
            while next_skip < len(skips) and skips[next_skip].stop <= at + 1:
                skip = skips[next_skip]
                age(clock, clock[0] - walk.clocks[skip.start], skip.repeats)
                next_skip += 1


@inlined
def _run_step(walk: _Pass, step: Record, first_row: int, end_row: int, traffic: Array) -> None:
    first = step.first_access
    while first < step.end_access:
        end, lines = _burst(walk, first, step.end_access, first_row)
        rows = end_row - first_row
        stride = rows if _floods(walk, lines, end - first, rows) else walk.sms
        for start in range(stride * (lines > 0)):
            sm = start % walk.sms
            for row in range(first_row + start, end_row, stride):
                for access in walk.stream.accesses[first:end]:
                    if access.unit >= Unit.GLOBAL_LOAD:
                        _run_block(walk, step, access, row, sm, traffic[access.site])
        first = end


@inlined
def _floods(walk: _Pass, lines: int, accesses: int, rows: int) -> bool:
    """Whether a wave's scattered accesses turn over much of L2, so that their order counts.

    Blocks then go in the order of their dispatch, and otherwise SM by SM.
    """
    held = lines * walk.spec.warps_per_block * rows / walk.scale
    return bool(lines >= _SCATTERED_LINES * accesses and 4 * held > len(walk.l2.cache.tags))


@inlined
def _burst(walk: _Pass, first: int, limit: int, row: int) -> tuple[int, int]:
    """Where a run of accesses that a warp sends in a row ends, and about how many lines it has."""
    lines, warps = 0, walk.spec.warps_per_block
    while first < limit and lines < _BURST_LINES:
        access = walk.stream.accesses[first]
        if access.unit >= Unit.GLOBAL_LOAD:
            lines += max(footprint_of(walk.stream, walk.chunk, access, row, 0, warps).line_count, 1)
        first += 1
    return first, lines


@inlined
def _run_block(
    walk: _Pass, step: Record, access: Record, row: int, sm: int, traffic: Record
) -> None:
    spec, stream, cache = walk.spec, walk.stream, walk.l2.cache
    base, kind = base_line(stream, walk.chunk, access, row, spec.line_bits), kind_of(access.unit)
    for number in range(spec.warps_per_block):
        footprint = footprint_of(stream, walk.chunk, access, row, number, spec.warps_per_block)
        weight = stream.weights[step.weights + row * step.weight_stride + number]
        traffic.requested += footprint.sectors * weight
        first = access.lines + footprint.first_line
        for at in range(first, first + footprint.line_count * (weight > 0)):
            entry = stream.lines[at]
            line = base + entry.line
            if set_of(cache, line) < max(cache.held_sets, 1):
                touch(walk.l2, spec, sm % spec.partitions, line, entry, entry.sectors, kind)
                _add(walk, traffic, bit_count(entry.sectors), sm, weight * walk.scale)


@inlined
def _awaits(walk: _Pass, sm: int) -> bool:
    """Whether a hit is on a line that another SM asked DRAM for in this very step.

    Such a line's ``ready_at`` holds the turn, plus the last SM that asked for it.
    """
    outcome, turn = walk.l2.outcome[0], walk.turn[0]
    is_awaited: bool = not outcome.missed and turn <= outcome.ready_at != turn + sm
    if is_awaited or outcome.missed:
        for slot in (outcome.near_slot, outcome.home_slot):
            if slot != NONE:
                walk.l2.cache.lines[slot].ready_at = turn + sm
    return is_awaited


@inlined
def _add(walk: _Pass, traffic: Record, sectors: int, sm: int, weight: float) -> None:
    outcome = walk.l2.outcome[0]
    traffic.seen += sectors * weight
    traffic.missed += outcome.missed * weight
    traffic.far += (outcome.is_far and not outcome.missed) * sectors * weight
    traffic.awaited += _awaits(walk, sm) * sectors * weight
    traffic.fetched += outcome.fetched * weight
    traffic.opens += outcome.opens * weight
    traffic.dirtied += outcome.dirtied * weight
    traffic.unfilled += outcome.unfilled * weight
    traffic.write_opens += outcome.write_opens * weight
    traffic.inserted += outcome.inserted * weight
