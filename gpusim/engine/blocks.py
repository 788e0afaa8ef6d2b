"""Blocks: their dispatch to SMs, their barriers, and their end."""

from gpusim._util.jit import inlined
from gpusim.codegen.operations import Trait, Unit
from gpusim.engine.state import BARRIERS_PER_BLOCK, NEVER, NONE, Chip, Record

_NO_WAIT = int(Trait.NO_WAIT)


@inlined
def dispatch(m: Chip) -> bool:
    """Start the blocks whose turn comes in this epoch. Returns False if it needs another batch."""
    chip, spec = m.chip[0], m.spec
    while next_turn(m) < chip.now + spec.epoch:
        if chip.batch_next_row == chip.batch_rows:
            return False
        slot = _take_slot(m, _roomiest_sm(m))
        turn = max(chip.dispatch_free_at, chip.now - spec.epoch)
        chip.dispatch_free_at = turn + spec.dispatch
        is_replacement = chip.dispatched >= len(m.blocks)
        _start(m, slot, max(turn, m.blocks[slot].finished_at) + is_replacement * spec.block_latency)
    return True


@inlined
def next_turn(m: Chip) -> int:
    """When the dispatcher can place a block: never while it has none, or no room for one."""
    chip = m.chip[0]
    is_waiting = chip.resident < len(m.blocks) and chip.dispatched < m.spec.blocks
    return int(chip.dispatch_free_at if is_waiting else NEVER)


@inlined
def _roomiest_sm(m: Chip) -> int:
    """The SM with the fewest blocks. Equals take turns."""
    chip, count = m.chip[0], len(m.sms)
    best: int = chip.next_sm
    fewest = m.sms[best].resident
    for place in range(best + 1, best + count):
        sm = place - count * (place >= count)
        if m.sms[sm].resident < fewest:
            best, fewest = sm, m.sms[sm].resident
    chip.next_sm = (best + 1) % count
    return best


@inlined
def _take_slot(m: Chip, sm: int) -> int:
    """The slot of an SM that has been free for longest."""
    best, earliest = NONE, NEVER
    for slot in range(sm * m.spec.blocks_per_sm, (sm + 1) * m.spec.blocks_per_sm):
        if m.blocks[slot].live == 0 and m.blocks[slot].finished_at < earliest:
            best, earliest = slot, m.blocks[slot].finished_at
    m.sms[sm].resident += 1
    m.chip[0].resident += 1
    return best


@inlined
def _start(m: Chip, slot: int, now: int) -> None:
    chip, spec, block = m.chip[0], m.spec, m.blocks[slot]
    sm = slot // spec.blocks_per_sm
    now = max(now, m.sms[sm].launch_free_at)
    m.sms[sm].launch_free_at = now + spec.warps_per_block * spec.warp_launch
    block.sequence, block.live, block.waiting = chip.dispatched, spec.warps_per_block, 0
    block.share, block.dilation, block.skipped = 1.0, chip.dilation, 0.0
    if len(m.plan):
        plan = m.plan[block.sequence]
        block.share, block.epoch, plan.lifetime = plan.share, plan.epoch, -now
        plan.started_at = now + chip.dilation
    for name in range(BARRIERS_PER_BLOCK):
        m.barriers[slot, name].arrived = 0
    for number in range(spec.warps_per_block):
        _start_warp(m, slot, number, sm, now + number * spec.warp_launch)
    chip.dispatched += 1
    chip.batch_next_row += 1


@inlined
def _start_warp(m: Chip, slot: int, number: int, sm: int, now: int) -> None:
    spec, chip = m.spec, m.chip[0]
    index = slot * spec.warps_per_block + number
    warp = m.warps[index]
    warp.chunk, warp.step = chip.batch_chunk, 0
    warp.op = warp.end_op = warp.results_at = 0
    warp.block, warp.row, warp.number = slot, chip.batch_next_row, number
    warp.last_op, warp.barrier = NONE, NONE
    warp.weight, warp.loop_weight, warp.since, warp.skipped = m.blocks[slot].share, 1.0, now, 0.0
    position = slot % spec.blocks_per_sm * spec.warps_per_block + number
    warp.sm, warp.scheduler = sm, sm * spec.schedulers + position % spec.schedulers
    scheduler = m.schedulers[warp.scheduler]
    warp.place = scheduler.count
    scheduler.count += 1
    m.queues[warp.scheduler, warp.place].warp = index
    wake(m, warp, now)


@inlined
def wake(m: Chip, warp: Record, now: int) -> None:
    """Have a warp's scheduler look at it again."""
    entry, scheduler = m.queues[warp.scheduler, warp.place], m.schedulers[warp.scheduler]
    sm = m.sms[warp.sm]
    warp.free_at, warp.is_prepared = now, False
    entry.ready_at, entry.gate = now, 0
    scheduler.next_at, scheduler.pick = min(scheduler.next_at, now), NONE
    sm.next_at = min(sm.next_at, now)


@inlined
def arrive(m: Chip, warp: Record, op: Record, now: int) -> None:
    """A warp reaches a barrier."""
    block, barrier = m.blocks[warp.block], m.barriers[warp.block, op.barrier]
    barrier.arrived += 1
    barrier.needed = (op.threads + m.spec.warp_size - 1) // m.spec.warp_size
    if not op.traits & _NO_WAIT:
        warp.barrier = op.barrier
        m.queues[warp.scheduler, warp.place].ready_at = NEVER
        block.waiting += 1
    if barrier.needed and barrier.arrived >= barrier.needed:
        barrier.arrived = 0
        release(m, warp.block, op.barrier, now)


@inlined
def release(m: Chip, slot: int, name: int, now: int) -> None:
    """Let the warps at one barrier go, or with NONE those at any."""
    spec, block = m.spec, m.blocks[slot]
    now += m.timing[Unit.BARRIER.value].hold
    for index in range(slot * spec.warps_per_block, (slot + 1) * spec.warps_per_block):
        warp = m.warps[index]
        if warp.barrier != NONE and name in (NONE, warp.barrier):
            m.barriers[slot, warp.barrier].arrived = 0
            warp.barrier = NONE
            block.waiting -= 1
            wake(m, warp, max(now, warp.free_at))
            now += spec.barrier_warp


@inlined
def finish(m: Chip, warp: Record) -> None:
    """A warp has issued its last instruction. Its block ends when all their results are in."""
    chip, block, scheduler = m.chip[0], m.blocks[warp.block], m.schedulers[warp.scheduler]
    scheduler.count -= 1
    for place in range(warp.place, scheduler.count):
        m.queues[warp.scheduler, place] = m.queues[warp.scheduler, place + 1]
        m.warps[m.queues[warp.scheduler, place].warp].place = place
    now = max(warp.free_at, warp.results_at)
    if warp.last_op != NONE:
        m.stats[warp.last_op].drained += (now - warp.issued_at) * warp.weight
    warp.chunk = NONE
    set_loop_weight(m, warp, 1.0)
    block.finished_at = max(block.finished_at, now)
    block.live -= 1
    if block.live == 0:
        end = block.finished_at + block.skipped
        if len(m.plan):
            m.plan[block.sequence].lifetime += end
        chip.end = max(chip.end, block.finished_at)
        chip.longest = max(chip.longest, end + block.dilation)
        chip.resident -= 1
        m.sms[warp.sm].resident -= 1


@inlined
def set_loop_weight(m: Chip, warp: Record, weight: float) -> None:
    """While a warp runs trips that stand for many, its own time passes that much faster."""
    if weight == warp.loop_weight:
        return
    block = m.blocks[warp.block]
    warp.skipped += (warp.free_at - warp.since) * (warp.loop_weight - 1)
    warp.since, warp.loop_weight, warp.weight = warp.free_at, weight, weight * block.share
    block.skipped = max(block.skipped, warp.skipped)
