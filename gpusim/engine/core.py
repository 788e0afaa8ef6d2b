"""The event loop."""

from gpusim._util.jit import compiled, inlined
from gpusim.engine import indexing  # noqa: F401  (it registers itself with numba)
from gpusim.engine.blocks import dispatch, next_turn, release
from gpusim.engine.mbarriers import break_deadlock
from gpusim.engine.memory import age_averages
from gpusim.engine.prefetching import prefetch_turn
from gpusim.engine.state import NEVER, NONE, Chip
from gpusim.engine.warps import choose, issue, prepare

FINISHED, PAUSED, NEEDS_BATCH, NEEDS_CHUNK = range(4)


@compiled
def advance(m: Chip, events: int) -> int:
    """Run until the launch or the log ends, a trace is missing, or so many events have passed."""
    chip = m.chip[0]
    while events > 0:
        if not dispatch(m):
            return NEEDS_BATCH
        is_over = chip.resident == 0 and chip.dispatched == m.spec.blocks
        if is_over or 0 < len(m.log) <= chip.logged:
            return FINISHED
        horizon, earliest = chip.now + m.spec.epoch, NEVER
        for sm in range(len(m.sms)):
            if m.sms[sm].next_at < horizon:
                events -= _run_sm(m, sm, horizon)
                if chip.starved_chunk != NONE:
                    return NEEDS_CHUNK
            earliest = min(earliest, m.sms[sm].next_at)
        earliest = min(earliest, next_turn(m))
        _pass_time(m, horizon if earliest == NEVER else max(horizon, earliest))
    return PAUSED


@inlined
def _run_sm(m: Chip, sm: int, horizon: int) -> int:
    """Run an SM's schedulers in order of time, up to the horizon. Returns how many events.

    At a tie they take turns to go first, so that none is starved of the load/store unit.
    """
    first, events = sm * m.spec.schedulers, 0
    while m.chip[0].starved_chunk == NONE:
        index = first + m.sms[sm].first_served
        earliest = m.schedulers[index].next_at
        for other in range(first, first + m.spec.schedulers):
            at = m.schedulers[other].next_at
            earliest, index = min(at, earliest), other if at < earliest else index
        m.sms[sm].next_at = earliest
        if earliest >= horizon:
            break
        if m.schedulers[index].pick != NONE:
            _turn(m, index)
        choose(m, index)
        prefetch_turn(m, m.queues[index, max(m.schedulers[index].pick, 0)])
        events += 1
    return events


@inlined
def _turn(m: Chip, index: int) -> None:
    """One scheduler's turn. Another may have filled the load/store queue since it chose."""
    scheduler = m.schedulers[index]
    entry, now = m.queues[index, scheduler.pick], scheduler.next_at
    if m.gates[entry.gate] > now:
        return
    warp_index = entry.warp
    warp = m.warps[warp_index]
    if warp.is_prepared:
        m.chip[0].turns += 1
        m.chip[0].turn_weight += warp.weight
        issue(m, warp_index, scheduler, now)
    if warp.barrier == NONE and not prepare(m, warp_index):
        m.chip[0].starved_chunk = warp.chunk
    block = m.blocks[warp.block]
    if block.waiting and block.waiting == block.live and not break_deadlock(m, warp.block, now):
        release(m, warp.block, NONE, now)


@inlined
def _pass_time(m: Chip, now: int) -> None:
    """Sampled blocks and trips stand for many, so time passes at the weight of what issues."""
    chip = m.chip[0]
    if chip.turns:
        chip.mean_weight = chip.turn_weight / chip.turns
        chip.turns = chip.turn_weight = 0
    chip.dilation += (now - chip.now) * (chip.mean_weight - 1)
    age_averages(m, now - chip.now)
    chip.now = now
