"""mbarriers. A signal counts when it is issued, and carries the time at which it takes effect."""

from gpusim._util.jit import inlined
from gpusim.codegen.operations import Signal, Unit
from gpusim.engine.blocks import wake
from gpusim.engine.lsu import footprint_of
from gpusim.engine.state import BARRIERS_PER_BLOCK, NEVER, NONE, Chip, Record

_INIT, _DROP, _EXPECT = int(Signal.INIT), int(Signal.ARRIVE_AND_DROP), int(Signal.EXPECT)
_COMPLETE, _AFTER_COPIES = int(Signal.COMPLETE), int(Signal.ARRIVE_AFTER_COPIES)
_WAIT, _WAIT_FOR_OWN = int(Signal.WAIT), int(Signal.WAIT_FOR_OWN)


@inlined
def signal(m: Chip, warp: Record, op: Record, now: int) -> None:
    """Carry out an instruction on an mbarrier. ``op.barrier`` says which."""
    chunk = m.chunks[warp.chunk]
    access = m.stream.accesses[chunk.accesses + warp.first_access + op.access]
    lanes = footprint_of(
        m.stream, chunk, access, warp.row, warp.number, m.spec.warps_per_block
    ).repeats
    if lanes == 0:
        return
    name = (access.offset >> 3) % m.mbarriers.shape[1]
    state = m.mbarriers[warp.block, name]
    if op.barrier == _INIT:
        state.expected = state.pending = access.amount
        state.phase = state.bytes = state.signalled_at = state.completed_at = 0
    elif op.barrier in (_WAIT, _WAIT_FOR_OWN):
        _wait(m, warp, name, access.amount & 1 if op.barrier == _WAIT else warp.phase)
    else:
        _count(warp, state, op.barrier, lanes * access.amount, now)
        if state.pending <= 0 and state.bytes == 0 and access.amount:
            _next_phase(m, warp.block, name, now)


@inlined
def _count(warp: Record, state: Record, kind: int, amount: int, now: int) -> None:
    is_late = kind in (_COMPLETE, _AFTER_COPIES)
    state.signalled_at = max(state.signalled_at, now, warp.results_at * is_late)
    if kind in (_EXPECT, _COMPLETE):
        state.bytes += amount if kind == _EXPECT else -amount
    else:
        state.pending -= amount
        state.expected -= amount * (kind == _DROP)
        warp.phase = state.phase


@inlined
def _wait(m: Chip, warp: Record, name: int, phase: int) -> None:
    state, entry = m.mbarriers[warp.block, name], m.queues[warp.scheduler, warp.place]
    if state.phase != phase:
        entry.ready_at = warp.free_at = max(warp.free_at, state.completed_at)
    else:
        warp.barrier, entry.ready_at = BARRIERS_PER_BLOCK + name, NEVER
        m.blocks[warp.block].waiting += 1


@inlined
def _next_phase(m: Chip, slot: int, name: int, now: int) -> None:
    state, warps = m.mbarriers[slot, name], m.spec.warps_per_block
    state.phase, state.pending, state.bytes = state.phase ^ 1, state.expected, 0
    state.completed_at = max(state.signalled_at, now) + m.timing[Unit.BARRIER.value].hold
    for warp in m.warps[slot * warps : (slot + 1) * warps]:
        if warp.barrier == BARRIERS_PER_BLOCK + name:
            warp.barrier = NONE
            m.blocks[slot].waiting -= 1
            wake(m, warp, max(state.completed_at, warp.free_at))


@inlined
def break_deadlock(m: Chip, slot: int, now: int) -> bool:
    """With all of a block's warps waiting, end the phase of one mbarrier, if any is waited for.

    Skipped trips, and signals that were meant for other blocks, can leave the phases out of step.
    """
    warps = m.spec.warps_per_block * (m.mbarriers.shape[1] > 0)
    for warp in m.warps[slot * warps : (slot + 1) * warps]:
        if warp.barrier >= BARRIERS_PER_BLOCK:
            _next_phase(m, slot, warp.barrier - BARRIERS_PER_BLOCK, now)
            return True
    return False
