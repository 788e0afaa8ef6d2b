"""Count the instructions of every block, or of as many as can be afforded.

Nothing is lowered and loops are cut very short, so this reaches far more blocks than the census.
It finds what a lattice misses: rare heavy blocks, and memory that changes as the launch goes on.
"""

import math
from collections import Counter
from typing import NamedTuple

import numpy as np

from gpusim._util import progress
from gpusim._util.arrays import Array
from gpusim.sampling.decimation import decimated
from gpusim.sampling.job import GOLDEN, MOST_LANES, WORK_PER_INSTRUCTION, Job, traced_instructions
from gpusim.trace.masks import Mask
from gpusim.trace.memory import Memory
from gpusim.trace.skipping import Budget

_WORK = 5e7  # about a tenth of a second
_WORK_PER_BYTE = 100  # of the data that was given, since any word of it may make a block heavy
_FIRST_BLOCKS, _GROWTH = 64, 8
_STRIDES = 256  # to choose from
_BUDGET = Budget(instructions=200)
_NEIGHBOURS = 512  # about as many blocks as a full simulation traces at once
_HEAVY = 8  # times the mean: such a block outlasts several waves of the others
_LEAST_DRIFT = 0.02  # of a batch's instructions, below which the order of blocks hardly matters


class Scan(NamedTuple):
    """Blocks from all over the grid, each as likely as any other to be among them."""

    block_ids: Array
    instructions: Array  # of all its warps
    longest: Array  # of its busiest warp
    evolves: bool  # whether what blocks do depends on which have run before them

    @property
    def lockstep(self) -> float:
        """The mean length of a batch of neighbours, as a share of the longest one's."""
        batches = np.unique(self.block_ids // _NEIGHBOURS, return_inverse=True)[1]
        lengths = np.zeros(batches.max() + 1)
        np.maximum.at(lengths, batches, self.longest)
        return float(lengths.mean() / lengths.max())

    @property
    def skew(self) -> float:
        """The share that blocks far above the mean have of the work, or of the time in a slot."""
        amounts = self.instructions, self.longest
        return max(float(each @ (each > _HEAVY * each.mean()) / each.sum()) for each in amounts)


def scan(job: Job, block_work: float) -> Scan:
    """Trace batches on one memory until the work is spent. ``block_work`` is a first estimate."""
    blocks, memory = job.launch.blocks, job.tracer.memory()
    left, stride = _WORK + _WORK_PER_BYTE * _given_bytes(job), _coprime_stride(blocks)
    size = int(np.clip(_WORK / _GROWTH / block_work, 1, min(_FIRST_BLOCKS, -(-blocks // 2))))
    batches: list[tuple[Array, Array]] = []
    done = 0
    while size > 0:
        block_ids = np.sort(np.arange(done, done + size) * stride % blocks)
        by_warp, work = _instructions(job, block_ids, memory)
        batches.append((block_ids, by_warp))
        done, left = done + size, left - work
        affordable = max(left / work * size, len(batches) == 1)  # it takes two to see a drift
        size = int(min(affordable, _GROWTH * size, max(MOST_LANES // job.lanes, 1), blocks - done))
        progress.report("Counting each block's work")
    block_ids, by_warp = map(np.concatenate, zip(*batches, strict=True))
    evolves = _evolves(job, *max(batches[1:] or batches, key=lambda each: len(each[0])))
    return Scan(block_ids, by_warp.sum(axis=1), by_warp.max(axis=1), evolves)


def _given_bytes(job: Job) -> int:
    if "global" not in job.program.steering_spaces:
        return 0
    buffers = job.tracer.arguments.memory.regions.values()
    return sum(each.data.nbytes for each in buffers if each.data is not None)


def _coprime_stride(blocks: int) -> int:
    """A step that visits every block once, and spreads any number of steps evenly.

    The spread is even if no term of the continued fraction of ``blocks / step`` is large. The step
    is kept below 2^31, so that its multiples fit in 64 bits.
    """

    def largest_term(a: int, b: int) -> int:
        return max(a // b, largest_term(b, a % b)) if b else 0

    near = round(min(blocks, 1 << 31) * GOLDEN)
    steps = (step for step in range(near, near + _STRIDES) if math.gcd(step, blocks) == 1)
    return min(steps, key=lambda step: largest_term(blocks, step))


def _instructions(job: Job, block_ids: Array, memory: Memory) -> tuple[Array, float]:
    """Those of each warp of some blocks, and the work of finding them."""
    trace = decimated(job.tracer.abridged(block_ids, _BUDGET, memory))
    weights = {id(step.weight): step.weight for step in trace.steps}
    lengths: Counter[tuple[Mask, int]] = Counter()
    for step in trace.steps:
        lengths[step.mask, id(step.weight)] += step.block.length
    by_warp = np.zeros((len(block_ids), job.placement.warps_per_block))
    for (mask, weight), length in lengths.items():
        by_warp += mask.warps * (weights[weight] * length)
    work = trace.work + by_warp.size * len(lengths)
    return by_warp, work + WORK_PER_INSTRUCTION * traced_instructions(trace)


def _evolves(job: Job, block_ids: Array, by_warp: Array) -> bool:
    """Whether some blocks, which ran after others, would have done otherwise on fresh memory."""
    program = job.program
    if not any("global" in program.pointers.spaces(each) for each in program.steering_stores):
        return False
    fresh = _instructions(job, block_ids, job.tracer.memory())[0]
    return bool(abs(fresh.sum() / by_warp.sum() - 1) > _LEAST_DRIFT)
