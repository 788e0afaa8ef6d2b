"""Warps: how each finds its next operation, waits on the scoreboard, and issues."""

from gpusim._util.jit import inlined
from gpusim.codegen.assembly import DISCARDED
from gpusim.codegen.operations import Trait, Unit
from gpusim.codegen.timing import LSU, NO_PIPE
from gpusim.engine.blocks import arrive, finish, set_loop_weight
from gpusim.engine.lsu import access_memory
from gpusim.engine.mbarriers import signal
from gpusim.engine.parameters import PIPES
from gpusim.engine.state import LAST, NEVER, NONE, TICKS, Chip, Record

_JOIN, _BRANCH, _BARRIER = int(Unit.JOIN), int(Unit.BRANCH), int(Unit.BARRIER)
_FENCE, _CONSTANT = int(Unit.FENCE), int(Unit.CONSTANT)
_TAKEN = int(Trait.TAKEN)


@inlined
def lsu_gate(m: Chip, warp: Record) -> int:
    """The gate that all of an SM's schedulers share. Gate 0 is always open."""
    first: int = warp.sm * m.spec.schedulers
    return first * PIPES + 1


@inlined
def prepare(m: Chip, index: int) -> bool:
    """Work out when a warp's next operation can issue. False if its trace has not come yet."""
    warp = m.warps[index]
    while True:
        if warp.op == warp.end_op:
            if not _next_step(m, warp):
                if m.chunks[warp.chunk].next == NONE:
                    return False
                finish(m, warp)
                return True
            continue
        op, slots = m.ops[warp.op], m.scoreboard[index]
        latest = op.first if slots[op.first].ready_at >= slots[op.second].ready_at else op.second
        latest = latest if slots[latest].ready_at >= slots[op.third].ready_at else op.third
        if op.unit != _JOIN:
            break
        slots[op.result] = slots[latest]
        warp.op += 1
    if warp.last_op != NONE:
        m.stats[warp.last_op].held += (warp.free_at - warp.issued_at) * warp.weight
    ready_at = max(slots[latest].ready_at, warp.free_at)
    m.stats[slots[latest].op].awaited += (ready_at - warp.free_at) * warp.weight
    entry, pipe = m.queues[warp.scheduler, warp.place], m.timing[op.unit].pipe
    entry.ready_at, entry.op, warp.is_prepared = ready_at, warp.op, True
    own_gate = (warp.scheduler * PIPES + pipe) * (pipe != NO_PIPE)
    entry.gate = lsu_gate(m, warp) if pipe == LSU else own_gate
    return True


@inlined
def _next_step(m: Chip, warp: Record) -> bool:
    """Move to the next step in which the warp has an active lane."""
    while True:
        chunk = m.chunks[warp.chunk]
        if warp.step == chunk.step_count:
            if chunk.next in (NONE, LAST):
                return False
            warp.chunk, warp.step = chunk.next, 0
            continue
        step = m.stream.steps[chunk.steps + warp.step]
        warp.step += 1
        weight = m.stream.weights[
            chunk.weights + step.weights + warp.row * step.weight_stride + warp.number
        ]
        if weight > 0:
            warp.op, warp.end_op = step.first_op, step.end_op
            warp.first_access = step.first_access
            set_loop_weight(m, warp, weight)
            return True


@inlined
def issue(m: Chip, index: int, scheduler: Record, now: int) -> None:
    """Issue a warp's prepared operation."""
    spec, warp = m.spec, m.warps[index]
    op, stats, entry = m.ops[warp.op], m.stats[warp.op], m.queues[warp.scheduler, warp.place]
    opened_at = max(m.gates[entry.gate], entry.ready_at)
    stats.issued += warp.weight
    stats.throttled += (opened_at - entry.ready_at) * warp.weight
    stats.passed_over += (now - opened_at) * warp.weight
    free_at = warp.free_at
    scheduler.free_at = warp.free_at = now + max(spec.issue, op.reads * spec.register_read)
    stats.issue_busy += (warp.free_at - now) * warp.weight
    timing, scheduler.latest = m.timing[op.unit], warp.place
    ready_at = now + timing.latency + op.lag_cycles * TICKS
    if op.unit >= _CONSTANT:
        ready_at = access_memory(m, warp, op, now)
        sm = m.sms[warp.sm]
        m.gates[lsu_gate(m, warp)] = sm.lsu_free_at - spec.lsu_queue
        following = warp.scheduler + 1 - warp.sm * spec.schedulers
        sm.first_served = following * (following < spec.schedulers)
        is_blocked = sm.lsu_free_at - spec.lsu_queue > warp.free_at
        scheduler.latest += is_blocked and op.result != DISCARDED  # but stores go out together
    elif timing.pipe != NO_PIPE:
        m.gates[entry.gate] = now + timing.interval * op.passes
    elif op.unit == _BRANCH:
        warp.free_at = max(warp.free_at, now + (timing.hold >> (op.traits & _TAKEN == 0)))
    elif op.unit == _FENCE:
        warp.free_at = max(warp.results_at, now + timing.hold)
    if m.chip[0].logged < len(m.log) and warp.scheduler < spec.schedulers:
        _log(m, entry, free_at, opened_at, now, ready_at)
    slot = m.scoreboard[index, op.result]
    slot.ready_at, slot.op = ready_at, warp.op
    warp.results_at = max(warp.results_at, ready_at)
    warp.last_op, warp.issued_at, warp.is_prepared = warp.op, now, False
    warp.op += 1
    entry.ready_at, entry.gate = warp.free_at, 0
    if op.unit == _BARRIER:
        if op.access < 0:
            arrive(m, warp, op, now)
        else:
            signal(m, warp, op, now)


@inlined
def _log(m: Chip, entry: Record, free_at: int, opened_at: int, now: int, result_at: int) -> None:
    note, warp = m.log[m.chip[0].logged], m.warps[entry.warp]
    note.slot, note.block, note.op = entry.warp, m.blocks[warp.block].sequence, warp.op
    note.free_at, note.ready_at, note.opened_at = free_at, entry.ready_at, opened_at
    note.issued_at, note.result_at = now, result_at
    m.chip[0].logged += 1


@inlined
def choose(m: Chip, index: int) -> None:
    """A scheduler keeps to one warp while that can go, and then tries the others in turn."""
    scheduler, queue = m.schedulers[index], m.queues[index]
    count = scheduler.count
    first = scheduler.latest if scheduler.latest < count else 0
    earliest, pick = NEVER, NONE
    for turn in range(first, first + count):
        place = turn if turn < count else turn - count
        at = max(queue[place].ready_at, m.gates[queue[place].gate])
        if at <= scheduler.free_at:
            scheduler.next_at, scheduler.pick = scheduler.free_at, place
            return
        earliest, pick = min(at, earliest), place if at < earliest else pick
    scheduler.next_at, scheduler.pick = earliest, pick
