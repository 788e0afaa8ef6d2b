"""Every number that a formula needs of one launch."""

from dataclasses import replace

from gpusim.analysis.formula.locality import Locality, locality
from gpusim.analysis.formula.path import critical_path
from gpusim.analysis.formula.spans import active_spans
from gpusim.analysis.formula.work import work
from gpusim.errors import GpusimError
from gpusim.lower.counting import INSTRUCTIONS
from gpusim.ptx.idioms import blocks_cooperate
from gpusim.sampling.census import Census, pilot, refine
from gpusim.sampling.job import Job, TooLong
from gpusim.trace.skipping import Budget

_BUDGET = Budget(instructions=150_000, elements=500)
"""Enough for all the trips of a launch that is fitted, so that its counts are exact."""
_TYPICAL = 1.5  # a block within this factor of the mean instruction count


def counts_of(job: Job) -> dict[str, float]:
    """The work, the footprints and the critical path, under their names in the equations."""
    target, program = job.placement, job.program
    if blocks_cooperate(program):
        raise GpusimError(
            f"the blocks of {program.kernel.name} share a queue of work or call grid.sync(), so "
            "none is typical and it has no formula; use `gpusim predict`"
        )
    try:
        census = refine(job, pilot(job))
        lowering = job.abridged(census.block_ids, _BUDGET)
        census = replace(census, spans=active_spans(lowering.trace))
        block = locality(job, census, _BUDGET)
    except TooLong:
        raise GpusimError(
            f"{program.kernel.name} has a very long loop whose trips cannot be skipped; "
            "derive its formula at a smaller size, or use `gpusim predict`"
        ) from None
    grid = {"blocks": job.launch.blocks, "row_blocks": job.launch.grid[0]}
    return grid | work(lowering, target, census) | block.counts | _mean_path(job, census, block)


def _mean_path(job: Job, census: Census, block: Locality) -> dict[str, float]:
    """The block's critical path, scaled to the mean instruction count if it is not typical."""
    ratio = census.totals[INSTRUCTIONS] / job.launch.blocks / block.instructions
    scale = 1 if 1 / _TYPICAL < ratio < _TYPICAL else ratio
    return {name: each * scale for name, each in critical_path(block, job.placement).items()}


def instructions_of(job: Job) -> float:
    """A quick count of the PTX instructions, from a few blocks."""
    return pilot(job).totals[INSTRUCTIONS]
