"""Choose how much of a launch to simulate. All of the policy is here; see docs/sampling.md.

Effort is counted in simulated operations, of which a core does about 20 million a second.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from gpusim.engine.simulator import SATURATED
from gpusim.lower.counting import OPERATIONS
from gpusim.ptx.idioms import blocks_cooperate, handshakes
from gpusim.sampling import whole_chip
from gpusim.sampling.census import Census, pilot, refine, with_outliers
from gpusim.sampling.exact import simulate_all
from gpusim.sampling.few_sms import FewSms
from gpusim.sampling.job import WORK_PER_INSTRUCTION, WORK_PER_OPERATION, Job, Simulation, TooLong
from gpusim.sampling.scan import scan
from gpusim.trace.faults import EndlessWait

EXACT_EFFORT = 8e6
"""A launch that costs less than this is simulated whole."""
SAMPLE_EFFORT, CHECK_EFFORT = 4e6, 1e7  # of the first sample, and of the next if it is in doubt
_GROWTH = 3  # of the effort, from one check to the next
MOST_EFFORT = 2.5e8
"""Doubt is worth no more than this. Whatever is then left goes into the stated error."""

_FEW_WAVES = 6  # with more, the caches reach the steady state that a few SMs assume
_ONCE = 1.1  # the most bytes read, for each byte spanned, that count as reading them once
_AGREEMENT = 0.03  # a smaller gap between two estimates, or doubt from heavy blocks, is let be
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
    has_few_waves, quick_effort = job.placement.waves <= _FEW_WAVES, _GROWTH * EXACT_EFFORT
    is_even = found.skew <= _AGREEMENT
    if found.evolves or (has_few_waves and is_even and _exact_effort(job, first) <= quick_effort):
        return None
    census = with_outliers(job, refine(job, first), found)
    full_effort = _exact_effort(job, census, found.lockstep)
    sampler = FewSms(job, census, found)
    simulation, _, doubt = sampler.first(SAMPLE_EFFORT, CHECK_EFFORT)
    if doubt > _AGREEMENT and full_effort <= MOST_EFFORT:
        return None
    if not is_even or _is_bound_by_sms(simulation):
        return simulation
    if has_few_waves:
        effort = max(CHECK_EFFORT, whole_chip.least_effort(job, census))
        if census.run_trips == 1:  # its loops cannot be skipped, so every trip would be traced
            effort = full_effort
        most_effort = quick_effort if _streams(job, census, simulation) else MOST_EFFORT
        on_whole_chip = partial(whole_chip.sample, job, census)
        return _confirmed(simulation, on_whole_chip, effort, most_effort, full_effort)
    if _is_bound_by_few_lines(simulation, job.device.l2.slices):
        efforts = _GROWTH * sampler.effort, MOST_EFFORT, full_effort
        return _confirmed(simulation, lambda effort: sampler.sample(effort).simulation, *efforts)
    return simulation


def _confirmed(
    last: Simulation,
    sample: Callable[[float], Simulation],
    effort: float,
    most_effort: float,
    full_effort: float,
) -> Simulation | None:
    """Sample with growing effort until two estimates in a row agree. Their gap is the error."""
    while effort <= most_effort:
        if full_effort <= min(_GROWTH * effort, most_effort):  # the next step would reach it
            return None
        latest = sample(effort)
        if latest.sampling.is_exact:
            return latest
        gap = abs(last.measurement.cycles / latest.measurement.cycles - 1)
        error = max(gap + _LEAST_ERROR, latest.sampling.relative_error)
        last = latest._replace(sampling=replace(latest.sampling, relative_error=error))
        if gap <= _AGREEMENT:
            break
        effort *= _GROWTH
    return last


def _is_bound_by_few_lines(simulation: Simulation, slices: int) -> bool:
    """Whether a few addresses set the time. A few blocks may not spread over them as all do."""
    cycles, _, tally, busiest, _ = simulation.measurement
    mean = max(tally["l2_port_busy"], tally["l2_bank_busy"]) / slices
    return bool(max(tally["hottest"], busiest.slice - mean) >= cycles / 2)


def _streams(job: Job, census: Census, simulation: Simulation) -> bool:
    """Whether DRAM is saturated by data that it sends only once, so that no cache matters."""
    measurement = simulation.measurement
    read_bytes = measurement.tally["dram_reads"] * job.device.l1.sector_bytes
    is_saturated = measurement.busiest.channel >= SATURATED * measurement.cycles
    return bool(is_saturated and read_bytes <= _ONCE * census.spanned_bytes)


def _is_bound_by_sms(simulation: Simulation) -> bool:
    busiest, cycles = simulation.measurement.busiest, simulation.measurement.cycles
    return bool(max(busiest.lsu, busiest.scheduler, *busiest.pipes) >= SATURATED * cycles)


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
