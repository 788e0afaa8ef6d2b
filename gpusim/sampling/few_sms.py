"""Time a launch of any size on a few SMs.

A pass over L2 alone, for the whole chip, finds each instruction's miss rates. Then a few SMs are
timed on waves from all over the grid, with their share of L2's and DRAM's bandwidth.
Each block and loop trip has a weight, by which the time that it takes is scaled.
"""

import math
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from gpusim._util.arrays import Array
from gpusim.assumptions import Assumption
from gpusim.engine.simulator import Measurement, Sample, simulate
from gpusim.engine.state import PLAN, TICKS
from gpusim.lower.chunks import Lowering
from gpusim.lower.counting import INSTRUCTIONS, count
from gpusim.result import Sampling
from gpusim.sampling.census import Census, block_costs
from gpusim.sampling.job import (
    Job,
    Simulation,
    warp_instructions,
)
from gpusim.sampling.reuse import Reuse, find_reuse
from gpusim.sampling.scan import Scan
from gpusim.sampling.selection import Selection, select
from gpusim.trace.skipping import Budget

_STRAGGLING, _STEP, _MOST_STRAGGLERS = 1.5, 1.1, 4
"""A straggler's longest warp is so many times the mean, and a step above those of later blocks."""
_CORRECTIONS = (0.25, 4.0)  # the most that a weight is adjusted, so that no block dominates
_TOLERATED_SCATTER = 0.02
_TRAFFIC_MARGIN = 1.1
"""The launch's L2 misses are capped at this multiple of the first touches of the timed SMs."""
_METHOD_ERROR = 0.035
"""The root mean square of this method's errors on the kernels of the benchmarks' unseen.cu."""
_STANDARD_ERRORS = 2  # for 95% confidence


class Timed(NamedTuple):
    """A sample, and two relative errors that its stated one includes."""

    simulation: Simulation
    scatter: float  # among its strata
    doubt: float  # of what heavy blocks add to the time


class FewSms:
    """Samples of one launch, which share a pass over L2. ``effort`` is that of the latest."""

    def __init__(self, job: Job, census: Census, found: Scan) -> None:
        self._census, self.effort = census, 0.0
        self._timed = partial(_timed, job, census, found, find_reuse(job, census))

    def sample(self, effort: float) -> Timed:
        """A simulation of about so many operations."""
        self.effort = effort
        return self._timed(effort)

    def first(self, effort: float, more_effort: float) -> Timed:
        """A sample of the first effort, or of the second if the blocks or the strata scatter."""
        if self._census.error <= _TOLERATED_SCATTER:
            timed = self.sample(effort)
            if timed.scatter <= _TOLERATED_SCATTER:
                return timed
        return self.sample(more_effort)


def _timed(job: Job, census: Census, found: Scan, reuse: Reuse, effort: float) -> Timed:
    selection = select(job, census, effort)
    blocks = len(selection.block_ids)
    lowering = job.abridged(selection.block_ids, selection.budget)
    costs = block_costs(job, count(lowering), blocks)
    plan = np.zeros(blocks, PLAN)
    plan["epoch"] = selection.strata
    plan["share"], stands_for = _shares(job, census, selection, costs)
    edges = np.minimum(selection.edges * job.placement.wave, job.launch.blocks)
    rates = np.array([reuse.rates(*ends) for ends in pairwise(edges)])
    sample = Sample(plan, rates, reuse.dirty_at_end)
    measurement = _simulate(job, lowering, selection.sms, stands_for, sample)
    cycles = measurement.cycles
    if len(slow := _stragglers(found)):
        starts = _start_cycles(job, census, slow, selection.sms, plan, costs)
        cycles = max(cycles, float(np.max(starts + _alone(job, reuse, slow, selection.budget))))
    _use_whole_chip_traffic(measurement, reuse)
    scatter = _scatter(plan, costs)
    doubt = _doubt(job, census, found, selection, costs) * measurement.cycles / cycles
    error = math.hypot(_STANDARD_ERRORS * math.hypot(scatter, census.error, _METHOD_ERROR), doubt)
    fraction = min(warp_instructions(lowering.trace) / census.totals[INSTRUCTIONS], 1.0)
    sampling = Sampling(False, fraction, blocks, selection.sms, error)
    note = Assumption(
        "sampling",
        f"The time is extended from {blocks:,} of {job.launch.blocks:,} blocks; "
        "--exact simulates them all.",
    )
    timed = measurement._replace(cycles=cycles)
    return Timed(Simulation(timed, census.totals, sampling, (note,)), scatter, doubt)


def _simulate(
    job: Job, lowering: Lowering, sms: int, stands_for: float, sample: Sample
) -> Measurement:
    scale = job.placement.scale(sms, len(sample.plan), stands_for)
    return simulate(job.code, job.device, scale, iter([iter([lowering.chunk])]), sample=sample)


def _shares(job: Job, census: Census, selection: Selection, costs: Array) -> tuple[Array, float]:
    """The weight of each block on its SM, and the weight of each SM on the chip.

    Both are adjusted so that the sample's work adds up to the census's. The last wave is left as
    it is, since its time is that of its busiest SM.
    """
    placement = job.placement
    shares = np.diff(selection.edges)[selection.strata].astype(float)
    early = costs * (selection.strata < selection.strata[-1])
    if early.any():
        due = census.before(census.costs, (placement.waves - 1) * placement.wave) / placement.sms
        shortfall = (due * selection.sms - early @ shares) / (early**2 @ shares)
        shares *= np.clip(1 + shortfall * early, *_CORRECTIONS)
    return shares, max(census.cost / float(costs @ shares), 1.0)


def _scatter(plan: Array, costs: Array) -> float:
    """The time's standard error, from how neighbouring strata differ in time for their work."""
    times = np.bincount(plan["epoch"], plan["lifetime"] * plan["share"])
    work = np.bincount(plan["epoch"], costs * plan["share"])
    is_sampled = (np.bincount(plan["epoch"], plan["share"] > 1.5) > 0) & (times > 0)
    if is_sampled.sum() < 2:
        return 0.0
    pace, time = (times / work)[is_sampled], times[is_sampled]
    relative = np.diff(pace) / (pace[1:] + pace[:-1]) * math.sqrt(2)
    return float(np.linalg.norm(relative * time[1:]) / times.sum())


def _doubt(job: Job, census: Census, found: Scan, selection: Selection, costs: Array) -> float:
    """The share of the time that heavy blocks leave uncertain.

    They may overlap with the others or follow them, and the sample may hold too few or too many.
    """
    held = costs @ np.diff(selection.edges)[selection.strata] * job.placement.sms / selection.sms
    unlike = min(abs(held / census.cost - 1), found.skew)
    return float(max(min(found.skew, 1 - found.skew), unlike))


def _stragglers(found: Scan) -> Array:
    """The blocks that may end the launch: those with a long warp and no longer one after them."""
    order = np.argsort(found.block_ids)[::-1]
    longest = found.longest[order]
    records = np.flatnonzero(longest > _STEP * np.maximum.accumulate(np.append(0, longest[:-1])))
    records = np.union1d(records, np.argmax(longest))
    records = records[longest[records] > _STRAGGLING * longest.mean()]
    return np.sort(found.block_ids[order[records[-_MOST_STRAGGLERS:]]])


def _alone(job: Job, reuse: Reuse, block_ids: Array, budget: Budget) -> Array:
    """The cycles that each of some blocks takes with an SM to itself."""
    plan = np.array([(at, 0, 0, 1.0) for at in range(len(block_ids))], PLAN)
    rates = np.array([reuse.rates(block, block + 1) for block in block_ids.tolist()])
    lone = replace(job, placement=replace(job.placement, cluster=1))
    sms = min(len(plan), job.placement.sms)
    _simulate(lone, job.abridged(block_ids, budget), sms, 1.0, Sample(plan, rates, math.inf))
    return np.asarray(plan["lifetime"] / TICKS)


def _start_cycles(
    job: Job, census: Census, block_ids: Array, sms: int, plan: Array, timed_costs: Array
) -> Array:
    """When some blocks start: once the timed SMs have done the work up to a wave before each."""
    placement = job.placement
    work_per_sm = census.before(census.costs, block_ids - placement.wave) / placement.sms
    starts = plan["started_at"][sms * placement.occupancy.blocks_per_sm - 1 :] / TICKS
    if not len(starts):
        return np.zeros(len(block_ids))
    done = np.append(0, np.cumsum(timed_costs * plan["share"]))[: len(starts)] / sms
    return np.where(block_ids < placement.wave, 0, np.interp(work_per_sm, done, starts))


def _use_whole_chip_traffic(measurement: Measurement, reuse: Reuse) -> None:
    """Take DRAM's traffic from the pass over L2, which saw more of the launch than the timed SMs.

    But it has no L1 and no drift, so it may miss on lines that those SMs still held.
    """
    dirtied, tally = reuse.total("dirtied"), measurement.tally
    evicted = max(1 - reuse.dirty_at_end / max(dirtied, 1), 0)
    most_missed = _TRAFFIC_MARGIN * tally["l2_new"]
    fetched = reuse.total("fetched") * min(most_missed / max(reuse.total("missed"), 1), 1)
    tally["dram_reads"] = fetched + max(reuse.total("unfilled"), 0) * evicted
    tally["dram_writes"] = dirtied * evicted
