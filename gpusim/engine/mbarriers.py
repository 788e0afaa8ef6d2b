"""mbarriers. A signal is counted at issue, and carries the time at which it takes effect."""

from gpusim._util.jit import inlined
from gpusim.codegen.operations import Signal, Unit
from gpusim.engine.blocks import wake
from gpusim.engine.lsu import footprint_of
from gpusim.engine.state import BARRIERS_PER_BLOCK, NEVER, NONE, Chip, Record


@inlined
def signal(chip: Chip, warp: Record, op: Record, now: int) -> None:
    """Carry out an instruction on an mbarrier. ``op.barrier`` says which."""
    chunk, warps = chip.chunks[warp.chunk], chip.spec.warps_per_block
    access = chip.stream.accesses[chunk.accesses + warp.first_access + op.access]
    footprint = footprint_of(chip.stream, chunk, access, warp.row, warp.number, warps)
    if footprint.repeats == 0:
        return
    name = (access.offset >> 3) % chip.mbarriers.shape[1]  # an mbarrier has 8 bytes
    state = chip.mbarriers[warp.block, name]
    if op.barrier == Signal.INIT:
        state.expected = state.pending = access.amount
        state.phase = state.bytes = state.signalled_at = state.completed_at = 0
    elif op.barrier in (Signal.WAIT, Signal.WAIT_FOR_OWN):
        _wait(chip, warp, name, access.amount & 1 if op.barrier == Signal.WAIT else warp.phase)
    else:
        _count(warp, state, op.barrier, footprint.repeats * access.amount, now)
        if state.pending <= 0 and state.bytes == 0 and access.amount:
            _next_phase(chip, warp.block, name, now)


@inlined
def _count(warp: Record, state: Record, kind: int, amount: int, now: int) -> None:
    is_late = kind in (Signal.COMPLETE, Signal.ARRIVE_AFTER_COPIES)
    state.signalled_at = max(state.signalled_at, now, warp.results_at * is_late)
    if kind in (Signal.EXPECT, Signal.COMPLETE):
        state.bytes += amount if kind == Signal.EXPECT else -amount
    else:
        state.pending -= amount
        state.expected -= amount * (kind == Signal.ARRIVE_AND_DROP)
        warp.phase = state.phase


@inlined
def _wait(chip: Chip, warp: Record, name: int, phase: int) -> None:
    state, entry = chip.mbarriers[warp.block, name], chip.queues[warp.scheduler, warp.place]
    if state.phase != phase:
        entry.ready_at = warp.free_at = max(warp.free_at, state.completed_at)
    else:
        warp.barrier, entry.ready_at = BARRIERS_PER_BLOCK + name, NEVER
        chip.blocks[warp.block].waiting += 1


@inlined
def _next_phase(chip: Chip, slot: int, name: int, now: int) -> None:
    state, warps = chip.mbarriers[slot, name], chip.spec.warps_per_block
    state.phase, state.pending, state.bytes = state.phase ^ 1, state.expected, 0
    state.completed_at = max(state.signalled_at, now) + chip.timing[Unit.BARRIER.value].hold
    for warp in chip.warps[slot * warps : (slot + 1) * warps]:
        if warp.barrier == BARRIERS_PER_BLOCK + name:
            warp.barrier = NONE
            chip.blocks[slot].waiting -= 1
            wake(chip, warp, max(state.completed_at, warp.free_at))


@inlined
def break_deadlock(chip: Chip, slot: int, now: int) -> bool:
    """With all of a block's warps waiting, end the phase of one mbarrier, if any is waited for.

    Skipped trips, and signals that were meant for other blocks, can leave the phases out of step.
    """
    warps = chip.spec.warps_per_block * (chip.mbarriers.shape[1] > 0)
    for warp in chip.warps[slot * warps : (slot + 1) * warps]:
        if warp.barrier >= BARRIERS_PER_BLOCK:
            _next_phase(chip, slot, warp.barrier - BARRIERS_PER_BLOCK, now)
            return True
    return False
