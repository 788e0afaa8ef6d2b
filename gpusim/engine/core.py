"""The event loop."""

from gpusim._util.jit import compiled, inlined
from gpusim.engine import indexing  # noqa: F401  (it registers itself with numba)
from gpusim.engine.blocks import dispatch, next_dispatch, release
from gpusim.engine.clusters import open_cluster_barrier
from gpusim.engine.mbarriers import break_deadlock
from gpusim.engine.memory import update_dram_averages
from gpusim.engine.prefetching import prefetch_turn
from gpusim.engine.state import NEVER, NONE, Chip
from gpusim.engine.warps import choose, issue, prepare

FINISHED, PAUSED, NEEDS_BATCH, NEEDS_CHUNK = range(4)


@compiled
def advance(chip: Chip, events: int) -> int:
    """Run until the launch or the log ends, a trace is missing, or so many events have passed."""
    common = chip.common[0]
    while events > 0:
        if not dispatch(chip):
            return NEEDS_BATCH
        is_over = common.resident == 0 and common.dispatched == chip.spec.blocks
        if is_over or 0 < len(chip.log) <= common.logged:
            return FINISHED
        horizon, earliest, common.woken_at = common.now + chip.spec.epoch, NEVER, NEVER
        for sm in range(len(chip.sms)):
            if chip.sms[sm].next_at < horizon:
                events -= _run_sm(chip, sm, horizon)
                if common.starved_chunk != NONE:
                    return NEEDS_CHUNK
            earliest = min(earliest, chip.sms[sm].next_at)
        earliest = min(earliest, common.woken_at, next_dispatch(chip))
        _pass_time(chip, horizon if earliest == NEVER else max(horizon, earliest))
    return PAUSED


@inlined
def _run_sm(chip: Chip, sm: int, horizon: int) -> int:
    """Run an SM's schedulers in order of time, up to the horizon. Returns how many events.

    At a tie they take turns to go first, so that none is starved of the load/store unit.
    """
    first, events = sm * chip.spec.schedulers, 0
    while chip.common[0].starved_chunk == NONE:
        index = first + chip.sms[sm].first_served
        earliest = chip.schedulers[index].next_at
        for other in range(first, first + chip.spec.schedulers):
            at = chip.schedulers[other].next_at
            earliest, index = min(at, earliest), other if at < earliest else index
        chip.sms[sm].next_at = earliest
        if earliest >= horizon:
            break
        if chip.schedulers[index].pick != NONE:
            _issue_picked(chip, index)
        choose(chip, index)
        prefetch_turn(chip, chip.queues[index, max(chip.schedulers[index].pick, 0)])
        events += 1
    return events


@inlined
def _issue_picked(chip: Chip, index: int) -> None:
    """Issue from a scheduler's chosen warp, unless another has since filled the LSU's queue."""
    scheduler = chip.schedulers[index]
    entry, now = chip.queues[index, scheduler.pick], scheduler.next_at
    if chip.gates[entry.gate] > now:
        return
    warp_index = entry.warp
    warp = chip.warps[warp_index]
    if warp.is_prepared:
        chip.common[0].turns += 1
        chip.common[0].turn_weight += warp.weight
        issue(chip, warp_index, scheduler, now)
    if warp.barrier == NONE and not prepare(chip, warp_index):
        chip.common[0].starved_chunk = warp.chunk
    block = chip.blocks[warp.block]
    if warp.chunk == NONE and chip.common[0].uses_cluster_barrier:
        open_cluster_barrier(chip, warp.block, now)
    if 0 < block.waiting == block.live and not break_deadlock(chip, warp.block, now):
        release(chip, warp.block, NONE, now)  # all live warps have arrived, as for __syncthreads


@inlined
def _pass_time(chip: Chip, now: int) -> None:
    """Advance the clock. In a sample, each tick counts for the mean weight of what issued."""
    common = chip.common[0]
    if common.turns:
        common.mean_weight = common.turn_weight / common.turns
        common.turns = common.turn_weight = 0
    common.dilation += (now - common.now) * (common.mean_weight - 1)
    update_dram_averages(chip, now - common.now)
    common.now = now
