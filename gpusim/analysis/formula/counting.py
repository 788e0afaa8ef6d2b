"""Every number that a formula needs of one launch."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace

from gpusim.analysis.formula.locality import locality
from gpusim.analysis.formula.path import critical_path
from gpusim.analysis.formula.spans import active_spans
from gpusim.analysis.formula.work import work
from gpusim.errors import GpusimError
from gpusim.lower.counting import INSTRUCTIONS, count
from gpusim.sampling.census import pilot, refine
from gpusim.sampling.job import Job, TooLong
from gpusim.trace.skipping import Budget

THOROUGH = Budget(instructions=150_000, elements=500)
"""Enough for all the trips of a launch that is fitted, so that its counts are exact."""
QUICK = Budget(instructions=20_000, elements=500)
"""For fitting at large sizes, where all the trips would take seconds for each."""
_TYPICAL = 1.5  # a block within this factor of the mean instruction count
_UNEVEN = 1.2  # the longest block over the mean
_BLOCK_READS = ("block_read_bytes", "late_reread_bytes", "soon_reread_bytes")


def counts_of(job: Job, budget: Budget = THOROUGH) -> dict[str, float]:
    """The work, the footprints and the critical path, under their names in the equations."""
    with _long_loops_refused(job):
        census = refine(job, pilot(job))
        lowering = job.abridged(census.block_ids, budget)
        census = replace(census, spans=active_spans(lowering.trace))
        block = locality(job, census, budget)
    lengths = count(lowering)[INSTRUCTIONS]
    counts = work(lowering, job.placement, census) | block.counts
    counts |= {"blocks": job.launch.blocks, "row_blocks": job.launch.grid[0]}
    counts |= {"longest_instructions": lengths.max(), "last_instructions": lengths[-1]}
    # One block was measured, and it must stand for the mean one.
    path = critical_path(block, job.placement)
    ratio = census.totals[INSTRUCTIONS] / job.launch.blocks / block.instructions
    if is_uneven(counts.__getitem__) or not 1 / _TYPICAL < ratio < _TYPICAL:
        scaled = path | {name: counts[name] for name in _BLOCK_READS}
        return counts | {name: each * ratio for name, each in scaled.items()}
    return counts | path


def is_uneven(value: Callable[[str], float]) -> bool:
    """Whether a launch's blocks differ enough to matter, given the value of each of its counts."""
    return value("longest_instructions") * value("blocks") >= _UNEVEN * value("warp_instructions")


def instructions_of(job: Job) -> float:
    """A quick count of the PTX instructions, from a few blocks."""
    with _long_loops_refused(job):
        return pilot(job).totals[INSTRUCTIONS]


def refuse_long_loops(job: Job) -> None:
    """Raise an error if the launch cannot be counted quickly. Other faults are left to be found."""
    with _long_loops_refused(job), suppress(GpusimError):
        pilot(job)


@contextmanager
def _long_loops_refused(job: Job) -> Iterator[None]:
    try:
        yield
    except TooLong:
        raise GpusimError(
            f"{job.program.kernel.name} has a very long loop whose trips cannot be skipped; "
            "derive its formula at a smaller size, or use `gpusim predict`"
        ) from None
