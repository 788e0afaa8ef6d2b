"""Cut the mean warp into intervals: instructions that issue back to back, and then a stall.

Each region of the compiled code is walked with idle latencies, and counts as often as warps ran it.
So the effort grows with the code, and not with the launch.
"""

from typing import NamedTuple

from gpusim.codegen.lone_warp import Issue, LoneWarp, issues
from gpusim.codegen.operations import Unit
from gpusim.devices.spec import Device
from gpusim.engine.parameters import cycles_of
from gpusim.lower.counting import Quantity
from gpusim.prediction.predict import Examined
from gpusim.ptx.syntax import Instruction

_HOLDING = (Unit.BRANCH, Unit.BARRIER, Unit.FENCE)


class Interval(NamedTuple):
    """One interval. The last of a region may end without a stall."""

    repeats: float  # in the mean warp
    instructions: float
    stall_cycles: float  # with the short waits for pipes and register reads among the instructions
    l1_misses: float  # sectors


class _Region(NamedTuple):
    block: int
    visits: float  # by the mean warp
    ops: list[tuple[Issue, float | None, float]]  # each with its memory latency and its L1 misses


def intervals(examined: Examined) -> list[Interval]:
    """A warp's first pass over the code, and then the later trips of each loop."""
    device, flow = examined.job.device, examined.job.program.flow
    regions, warp, found = _regions(examined), LoneWarp(device), []
    for region in regions:
        found += _cut(warp, region, min(region.visits, 1), device)
    for loop in flow.loops:
        body, warp = [each for each in regions if each.block in loop.blocks], LoneWarp(device)
        for region in body:  # a first trip leaves the results that are carried to the next
            _cut(warp, region, 0, device)
        for region in body:
            cuts = _cut(warp, region, region.visits - 1, device)
            found += cuts * (region.visits > 1 and flow.loop_of[region.block] is loop)
    return found


def _cut(warp: LoneWarp, region: _Region, repeats: float, device: Device) -> list[Interval]:
    """An interval ends where the warp waits for an operand, a branch, a barrier or a fence."""
    cuts, start, issued, misses = [], warp.now[0], 0, 0.0

    def close(end: float) -> None:
        nonlocal start, issued, misses
        stall_cycles = round(end - start - issued / device.sm.issue_per_cycle, 6)
        cuts.append(Interval(repeats, issued, stall_cycles, misses))
        start, issued, misses = end, 0, 0.0

    for op, memory_cycles, sectors in region.ops:
        if op.unit != Unit.JOIN and (due := warp.operands_at(op)[0]) > warp.now[0]:
            close(due)
        warp.issue(op, memory_cycles)
        issued, misses = issued + (op.unit != Unit.JOIN), misses + sectors
        if op.unit in _HOLDING:
            close(warp.now[0])
    if issued:
        close(warp.now[0])
    return cuts


def _regions(examined: Examined) -> list[_Region]:
    """The code that ran, in flow order. A loop's unrolled body comes before its remainder."""
    placement, issued = examined.job.placement, examined.simulation.measurement.stats["issued"]
    code, warps = placement.code, placement.blocks * placement.warps_per_block
    pairs = zip(issues(code.ops), code.origins, strict=True)
    ops = [(op, *_memory(examined, op.unit, origin)) for op, origin in pairs]
    return [
        _Region(block, float(issued[first:end].max()) / warps, ops[first:end])
        for block, head in code.heads.items()
        for first, end in dict.fromkeys((head.unrolled[:2], head.once[:2]))
        if issued[first:end].any()
    ]


def _memory(examined: Examined, unit: Unit, origin: Instruction) -> tuple[float | None, float]:
    """The mean idle latency of a global or local access, and the sectors that it misses in L1."""
    device, counters = examined.job.device, examined.prediction.counters
    if unit not in (Unit.GLOBAL_LOAD, Unit.LOCAL_LOAD):
        return device.l2.latency_cycles if unit == Unit.GLOBAL_ATOMIC else None, 0.0
    l1_rate, l2_rate = counters.l1_hit_rate, counters.l2_hit_rate
    dram_cycles = cycles_of(device.dram.latency_ns, device)
    miss_cycles = l2_rate * device.l2.latency_cycles + (1 - l2_rate) * dram_cycles
    totals = examined.simulation.totals
    sectors, requests = (totals[Quantity(name, unit, origin)] for name in ("sectors", "requests"))
    cycles = l1_rate * device.l1.latency_cycles + (1 - l1_rate) * miss_cycles
    return cycles, (1 - l1_rate) * sectors / max(requests, 1)
