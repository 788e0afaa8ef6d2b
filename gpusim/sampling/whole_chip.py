"""Time every block on the whole chip and its real caches, with long loops cut short."""

from gpusim.assumptions import Assumption
from gpusim.lower.counting import INSTRUCTIONS
from gpusim.result import Sampling
from gpusim.sampling.census import Census
from gpusim.sampling.exact import simulate_all
from gpusim.sampling.job import WORK_PER_OPERATION, Job, Simulation, warp_instructions
from gpusim.trace.clusters import by_cluster

_LOOP_INSTRUCTIONS = 600, 40_000
"""Shorter runs of trips find the caches too cold, and longer ones take too long to trace."""
_FEWER_TRIPS = Assumption(
    "sampling", "The time is extended from some of each loop's trips; --exact simulates them all."
)


def least_effort(job: Job, census: Census) -> float:
    """That of the shortest loops that are worth timing."""
    if not census.run_trips:
        return census.cost * (1 + job.placement.is_warm)
    return min(census.kept(_LOOP_INSTRUCTIONS[0]) * _per_instruction(job, census), census.cost)


def sample(job: Job, census: Census, effort: float) -> Simulation:
    """A simulation of about so much effort. Unless it is exact, its error is not known yet."""
    placement, instructions = job.placement, effort / _per_instruction(job, census)
    budget = census.budget(min(instructions, _LOOP_INSTRUCTIONS[1]), effort * WORK_PER_OPERATION)
    lowering = job.abridged(by_cluster(job.launch, 0, placement.blocks), budget)
    simulation = simulate_all(placement, lambda: iter([iter([lowering])]))
    if not lowering.trace.skips:
        return simulation
    fraction = min(warp_instructions(lowering.trace) / census.totals[INSTRUCTIONS], 1.0)
    sampling = Sampling(False, fraction, placement.blocks, placement.sms, 0.0)
    return Simulation(simulation.measurement, census.totals, sampling, (_FEWER_TRIPS,))


def _per_instruction(job: Job, census: Census) -> float:
    """The effort of one more instruction in every warp."""
    warps = job.placement.blocks * job.placement.warps_per_block
    return census.cost / census.totals[INSTRUCTIONS] * warps * (1 + job.placement.is_warm)
