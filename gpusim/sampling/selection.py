"""Choose the SMs, waves and loop trips that are timed."""

from typing import NamedTuple

import numpy as np

from gpusim._util.arrays import Array
from gpusim.lower.counting import INSTRUCTIONS
from gpusim.sampling.census import Census
from gpusim.sampling.job import GOLDEN, WORK_PER_OPERATION, Job, Placement
from gpusim.trace.clusters import by_cluster
from gpusim.trace.skipping import Budget

_STRATA = {192: 8, 128: 8, 96: 8, 64: 8, 48: 8, 32: 8, 24: 8, 16: 4, 12: 4, 8: 4, 6: 1, 4: 0}
"""Numbers of strata to try, each with the fewest SMs that must be affordable with it."""
_USUAL_STRATA, _USUAL_SMS = 6, 4
_FEW_WAVES, _FEW_WAVES_SMS = 12, 12  # the last wave then matters, and it differs between SMs
_FEW_WAVES_EFFORT, _HEAVY_END_EFFORT = 4, 2
"""More SMs get more effort, so that their loops keep enough trips."""
_LOOP_INSTRUCTIONS = (1500, 40_000)
_IDLE_IMPORTANCE = 0.3  # an idle block still takes time to dispatch
_SHARP_RATIO, _MOST_SHARP_EDGES = 1.5, 4  # between the costs of neighbouring blocks


class Selection(NamedTuple):
    """Blocks on a few SMs. Each stratum of waves is represented by its middle wave."""

    sms: int
    edges: Array  # of the strata, in waves
    block_ids: Array
    strata: Array  # of each block
    budget: Budget


def select(job: Job, census: Census, effort: float) -> Selection:
    """The most faithful sample that costs about ``effort`` operations.

    Effort goes first to long loops, then to more waves, and last to more SMs.
    """
    placement, usual_sms = job.placement, _wanted_sms(job.placement, census)
    if usual_sms > _USUAL_SMS:
        effort *= _FEW_WAVES_EFFORT if placement.waves <= _FEW_WAVES else _HEAVY_END_EFFORT
    per_instruction = census.cost / census.totals[INSTRUCTIONS] * placement.warps_per_block
    in_strata = _USUAL_STRATA * placement.occupancy.blocks_per_sm
    blocks = min(placement.sms, usual_sms) * min(in_strata, placement.blocks / placement.sms)
    instructions = float(np.clip(effort / (blocks * per_instruction), *_LOOP_INSTRUCTIONS))
    kept = census.kept(instructions) * per_instruction
    costs = np.minimum(census.costs, kept) + census.work_per_block / WORK_PER_OPERATION
    for wanted, fewest_sms in _STRATA.items():
        edges = _strata(placement, census, wanted)
        waves = (edges[:-1] + edges[1:]) // 2
        ends = (census.before(costs, each * placement.wave) for each in (waves + 1, waves))
        least = costs.min() * np.minimum(placement.wave, placement.blocks - waves * placement.wave)
        affordable_sms = effort * placement.sms / np.maximum(np.subtract(*ends), least).sum()
        if affordable_sms >= (max(fewest_sms, usual_sms) if wanted > _USUAL_STRATA else fewest_sms):
            break
    fewest_sms = 2 if affordable_sms > 0.5 else 1  # it takes two to contend for an atomic
    sms = min(max(round(affordable_sms), fewest_sms), placement.sms)
    clusters = -(-sms // placement.cluster)
    sms = min(clusters * placement.cluster, placement.sms)
    chosen = [_with_peers(job, _wave(placement, census, clusters, at)) for at in waves.tolist()]
    strata = np.repeat(np.arange(len(chosen)), [len(each) for each in chosen])
    budget = census.budget(instructions, effort * WORK_PER_OPERATION)
    return Selection(sms, edges, np.concatenate(chosen), strata, budget)


def _with_peers(job: Job, places: Array) -> Array:
    """The ids of the whole clusters at some places in the order of dispatch."""
    if (size := job.placement.cluster) == 1:
        return places
    firsts = np.unique(places - places % size).tolist()
    return np.concatenate([by_cluster(job.launch, first, first + size) for first in firsts])


def _wanted_sms(placement: Placement, census: Census) -> int:
    """How many SMs to time. A launch ends with the SM that took the most of its last blocks.

    If those are much of the work, more SMs are needed for the sample to hold such an SM.
    """
    if placement.waves <= _FEW_WAVES:
        return _FEW_WAVES_SMS if placement.waves > 1 else _USUAL_SMS
    early = census.before(census.costs, (placement.waves - 2) * placement.wave) / census.cost
    return placement.sms if early < 1 - 2 / _FEW_WAVES else _USUAL_SMS


def _strata(placement: Placement, census: Census, wanted: int) -> Array:
    """Strata of equal work. The first wave, the last two, and those at a sharp edge stand alone."""
    waves = placement.waves
    if waves <= wanted:
        return np.arange(waves + 1)
    importance = census.costs * placement.blocks / census.cost + _IDLE_IMPORTANCE
    places = np.append(0, np.cumsum(census.shares)) / placement.wave
    reached = np.append(0, np.cumsum(importance * census.shares))
    lowest, highest = np.interp([1, waves - 2], places, reached)
    inner = np.interp(np.linspace(lowest, highest, wanted - 2), reached, places).round()
    inner = inner.astype(np.int64)
    alone = np.concatenate([[0, waves - 2, waves - 1], _sharp_waves(placement, census)])
    return np.unique(np.concatenate([inner, alone, alone + 1]).clip(0, waves))


def _sharp_waves(placement: Placement, census: Census) -> Array:
    """The waves in which blocks become much heavier or lighter, and those just before them."""
    steps = np.abs(np.diff(np.log(census.costs)))
    waves = np.unique(census.block_ids[1:][steps > np.log(_SHARP_RATIO)] // placement.wave)
    return np.append(waves - 1, waves) if len(waves) <= _MOST_SHARP_EDGES else waves[:0]


def _wave(placement: Placement, census: Census, sms: int, wave: int) -> Array:
    """One wave's blocks on a few evenly spread SMs, assuming round-robin dispatch.

    The last wave ends when its busiest SM does, so that SM is among them.
    """
    blocks = np.arange(wave * placement.wave, min((wave + 1) * placement.wave, placement.blocks))
    stretches = np.arange(sms + 1) * placement.sms // sms
    jitter = ((wave * sms + np.arange(sms)) * GOLDEN + 0.5) % 1
    chosen = stretches[:-1] + (np.diff(stretches) * jitter).astype(np.int64)
    if wave == placement.waves - 1:
        costs = np.interp(blocks, census.block_ids, census.costs)
        busiest = np.bincount(blocks % placement.sms, costs).argmax()
        chosen[np.searchsorted(stretches, busiest, "right") - 1] = busiest
    rounds = np.arange(blocks[0], blocks[-1] + 1, placement.sms)
    picked: Array = (rounds[:, None] + chosen).ravel()
    return picked[picked < placement.blocks]
