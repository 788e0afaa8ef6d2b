"""Choose how much of a launch to simulate. All of the policy is here; see docs/sampling.md.

Effort is counted in simulated operations, of which a core does about 20 million a second.
"""

from dataclasses import replace
from functools import partial

from gpusim.lower.counting import OPERATIONS
from gpusim.ptx.idioms import blocks_cooperate, handshakes
from gpusim.sampling import few_sms, whole_chip
from gpusim.sampling.census import Census, pilot, refine, with_outliers
from gpusim.sampling.exact import simulate_all
from gpusim.sampling.job import WORK_PER_INSTRUCTION, WORK_PER_OPERATION, Job, Simulation, TooLong
from gpusim.sampling.scan import scan
from gpusim.trace.faults import EndlessWait

EXACT_EFFORT = 8e6
"""A launch that costs less than this is simulated whole."""
SAMPLE_EFFORT, MORE_EFFORT = 4e6, 1e7  # on a few SMs; the second if the first sample scatters
CHECK_EFFORT, _GROWTH = 1e7, 3  # on the whole chip: of the first check, and from one to the next
MOST_EFFORT = 2.5e8
"""Doubt is worth no more than this. Whatever is then left goes into the stated error."""

_TOLERATED_SKEW = 0.05  # the share of the work that may lie in heavy blocks
_FEW_WAVES = 6  # with more, the caches reach the steady state that a few SMs assume
_SM_BOUND = 0.8  # if a unit of an SM is busy for this much of the time, misses hardly matter
_AGREEMENT = 0.03
_LEAST_ERROR = 0.02  # two estimates may agree by chance


def estimate(job: Job, exact: bool) -> Simulation:
    """Simulate all of a launch if asked to or if that is best, and otherwise a sample."""
    simulation = _simulation(job, exact)
    return simulation._replace(assumptions=(*job.tracer.assumptions(), *simulation.assumptions))


def _simulation(job: Job, exact: bool) -> Simulation:
    if blocks_cooperate(program := job.program):
        return simulate_all(job.placement, job.batches)
    block_work, operations = 0.0, None
    try:
        census = pilot(job)
        block_work, operations = _block_work(census), census.totals[OPERATIONS]
        if not exact and (sampled := _sampled(job, census)):
            return sampled
    except TooLong:
        pass
    except EndlessWait:  # a sampled block may have waited for one that was left out
        if not any("global" in program.pointers.spaces(each) for each in program.steering_stores):
            raise
    return simulate_all(job.placement, partial(job.batches, block_work), operations)


def _sampled(job: Job, first: Census) -> Simulation | None:
    """The launch by a sample, or None if it had better be simulated in full."""
    if _exact_effort(job, first) <= EXACT_EFFORT or _threads_queue(job, first):
        return None
    found = scan(job, first.work_per_block * first.tracer_share + 1)
    if found.evolves:
        return None
    census = with_outliers(job, refine(job, first), found)
    full_effort = _exact_effort(job, census, found.lockstep)
    if found.skew > _TOLERATED_SKEW and full_effort <= MOST_EFFORT:
        return None
    simulation = few_sms.sample(job, census, found, (SAMPLE_EFFORT, MORE_EFFORT))
    is_doubtful = job.placement.waves <= _FEW_WAVES and not _is_bound_by_sms(simulation)
    if is_doubtful and found.skew <= _TOLERATED_SKEW:
        return _confirmed(job, census, simulation, full_effort)
    return simulation


def _confirmed(job: Job, census: Census, last: Simulation, full_effort: float) -> Simulation | None:
    """Time the whole chip with more and more loop trips, until it agrees with the last estimate."""
    effort = max(CHECK_EFFORT, whole_chip.least_effort(job, census))
    while effort <= MOST_EFFORT:
        if full_effort <= min(_GROWTH * effort, MOST_EFFORT):  # the next step would reach it
            return None
        latest = whole_chip.sample(job, census, effort)
        gap = abs(last.measurement.cycles / latest.measurement.cycles - 1)
        sampling = replace(latest.sampling, relative_error=gap + _LEAST_ERROR)
        last, effort = latest._replace(sampling=sampling), _GROWTH * effort
        if gap <= _AGREEMENT:
            break
    return last


def _is_bound_by_sms(simulation: Simulation) -> bool:
    busiest, cycles = simulation.measurement.busiest, simulation.measurement.cycles
    return bool(max(busiest.lsu, busiest.scheduler, *busiest.pipes) >= _SM_BOUND * cycles)


def _threads_queue(job: Job, census: Census) -> bool:
    """Whether resident threads outnumber the flags or locks that they wait on.

    The time is then that of a queue, which a few SMs do not form.
    """
    spans = (census.spans.get(each) for each in handshakes(job.program).polls)
    threads = job.placement.wave * job.launch.threads
    return any((high - low) // 4 < threads for low, high in filter(None, spans))


def _block_work(census: Census) -> float:
    """That of tracing a block in full, in lockstep with the longest."""
    return census.work_per_block * max(census.longest / census.traced_instructions, 1)


def _exact_effort(job: Job, census: Census, lockstep: float = 1.0) -> float:
    """If the census traced the whole launch, the job still has that trace."""
    effort = census.cost
    if len(census.block_ids) < job.launch.blocks or census.run_trips:
        tracing = _block_work(census) * job.launch.blocks * lockstep
        effort += (census.longest * WORK_PER_INSTRUCTION + tracing) / WORK_PER_OPERATION
    return 2 * effort if job.placement.is_warm else effort
