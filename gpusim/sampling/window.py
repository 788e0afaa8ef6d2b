"""Trace a long stretch of the grid for the pass over L2, a batch at a time."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from gpusim._util.arrays import Array
from gpusim.engine.l2_pass import SKIP
from gpusim.lower.counting import INSTRUCTIONS
from gpusim.lower.records import Stream
from gpusim.sampling.census import Census
from gpusim.sampling.job import WORK_PER_INSTRUCTION, Job, traced_instructions
from gpusim.trace.skipping import Budget

_LOOKUPS = 6e7
"""The pass's budget, in tests of whether a line falls in a sampled set of L2."""
_TOUCH = 6  # what a line that does costs besides
_WORK, _BATCH_WORK = 2e8, 5e7  # of tracing: in all, and held at once
_MOST_BLOCKS, _BATCH_LANES = 1 << 20, 1 << 22
_LOOP_INSTRUCTIONS = (600, 24_000)
_FEWEST_WAVES, _MOST_OVERRUN = 3, 3  # reuse between waves is worth so many times the budget


class Batch(NamedTuple):
    """Consecutive blocks, lowered."""

    blocks: range
    stream: Stream
    skips: Array


def window(job: Job, census: Census, sampling: int) -> Iterator[Batch]:
    """Batches of blocks until the budget is spent. The pass holds one in ``sampling`` L2 sets."""
    blocks, budget = _extent(job, census, sampling)
    size, work = _batch_blocks(job, census), 0.0
    for first in blocks[::size]:
        batch = range(first, min(first + size, blocks.stop))
        lowering = job.abridged(np.arange(batch.start, batch.stop), budget)
        trace, starts = lowering.trace, lowering.step_starts
        skips = [(*np.searchsorted(starts, (s.start, s.stop)), s.repeats) for s in trace.skips]
        work += WORK_PER_INSTRUCTION * traced_instructions(trace) + trace.work + lowering.work
        yield Batch(batch, lowering.chunk.stream, np.array(skips, SKIP))
        if work > _WORK:
            return


def most_lines(job: Job, census: Census) -> float:
    """How many lines a window could ask for, if it held every block."""
    warps = job.launch.blocks * job.placement.warps_per_block
    kept = census.kept(_LOOP_INSTRUCTIONS[1]) * warps / census.totals[INSTRUCTIONS]
    return census.total("lines") * min(kept, 1)


def _extent(job: Job, census: Census, sampling: int) -> tuple[range, Budget]:
    """The window's blocks and their loop budget: a few waves or more, from the first busy one."""
    placement = job.placement
    lookups = max(census.total("lines") + census.total("requests"), 1) * (1 + _TOUCH / sampling)
    per_instruction = lookups / census.totals[INSTRUCTIONS] * placement.warps_per_block
    fewest = min(placement.blocks, _FEWEST_WAVES * placement.wave)
    instructions = float(np.clip(_LOOKUPS / (fewest * per_instruction), *_LOOP_INSTRUCTIONS))
    per_block = min(lookups / placement.blocks, census.kept(instructions) * per_instruction)
    affordable = _LOOKUPS / per_block
    count = math.ceil(min(max(affordable, fewest), _MOST_OVERRUN * affordable, _MOST_BLOCKS))
    count += -count % placement.wave * (count > placement.wave)
    busy = census.block_ids[census.lines >= np.average(census.lines, weights=census.shares) / 4]
    start = max(min(int(busy[0]), placement.blocks - count), 0) // placement.wave * placement.wave
    return range(start, min(start + count, placement.blocks)), census.budget(instructions, _WORK)


def _batch_blocks(job: Job, census: Census) -> int:
    """Whole waves, if one can be afforded.

    Blocks share what they read in a long loop only if they run the same trips of it, so then a
    batch holds a few waves, and its loops are cut shorter instead.
    """
    wave, work = job.placement.wave, max(census.work_per_block, 1)
    sharing = min(_FEWEST_WAVES * wave, _WORK / work * census.run_trips / 2)
    blocks = max(int(min(max(_BATCH_WORK / work, sharing), _BATCH_LANES / job.lanes)), 1)
    return blocks - blocks % wave or blocks
