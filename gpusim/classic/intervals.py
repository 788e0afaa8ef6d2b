"""Cut the mean warp into intervals: instructions that issue back to back, and then a stall.

Each region of the compiled code is walked with idle latencies, and counts as often as warps ran it.
So the effort grows with the code, and not with the launch.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from gpusim.codegen.operations import Unit
from gpusim.devices.spec import Device
from gpusim.engine.parameters import cycles_of, unit_timing
from gpusim.engine.state import TICKS
from gpusim.lower.counting import Quantity
from gpusim.prediction.predict import Examined
from gpusim.result import Counters

_CACHED_LOADS = (Unit.GLOBAL_LOAD, Unit.LOCAL_LOAD)


class Interval(NamedTuple):
    """One interval. The last of a region may end without a stall."""

    repeats: float  # in the mean warp
    instructions: float
    stall_cycles: float
    l1_misses: float  # sectors


class _Timed(NamedTuple):
    """An operation, as a warp that is alone on the chip meets it."""

    is_issued: bool
    sources: list[int]  # scoreboard slots
    result: int
    latency_cycles: float
    hold_cycles: float  # for which the warp stops after it
    l1_misses: float


class _Region(NamedTuple):
    block: int
    visits: float  # by the mean warp
    ops: list[_Timed]


def intervals(examined: Examined) -> list[Interval]:
    """A warp's first pass over the code, and then the later trips of each loop."""
    target, flow = examined.job.placement.target, examined.job.program.flow
    regions, found = _regions(examined), []
    for region, cuts in _Warp(target.code.slots, target.device).run(regions):
        found += [cut._replace(repeats=min(region.visits, 1)) for cut in cuts]
    for loop in flow.loops:
        body = [region for region in regions if region.block in loop.blocks]
        warp = _Warp(target.code.slots, target.device)
        warp.run(body)  # leaves the results that one trip carries to the next
        for region, cuts in warp.run(body):
            if region.visits > 1 and flow.loop_of[region.block] is loop:
                found += [cut._replace(repeats=region.visits - 1) for cut in cuts]
    return found


class _Warp:
    """Issues in order, and waits only for its own results."""

    def __init__(self, slots: int, device: Device) -> None:
        self._ready_at, self._now = [0.0] * slots, 0.0
        self._issue_cycles = 1 / device.sm.issue_per_cycle

    def run(self, regions: Iterable[_Region]) -> list[tuple[_Region, list[Interval]]]:
        return [(region, self._cut(region.ops)) for region in regions]

    def _cut(self, ops: list[_Timed]) -> list[Interval]:
        cuts, issued, misses = [], 0, 0.0
        for op in ops:
            due = max(self._ready_at[slot] for slot in op.sources)
            if op.is_issued and due > self._now:
                cuts.append(Interval(1, issued, due - self._now, misses))
                self._now, issued, misses = due, 0, 0.0
            self._ready_at[op.result] = self._now + op.latency_cycles if op.is_issued else due
            self._now += self._issue_cycles * op.is_issued + op.hold_cycles
            issued, misses = issued + op.is_issued, misses + op.l1_misses
            if op.hold_cycles:
                cuts.append(Interval(1, issued, op.hold_cycles, misses))
                issued, misses = 0, 0.0
        return [*cuts, Interval(1, issued, 0, misses)] if issued else cuts


def _regions(examined: Examined) -> list[_Region]:
    """The code that ran, in flow order. A loop's unrolled body comes before its remainder."""
    placement, issued = examined.job.placement, examined.simulation.measurement.stats["issued"]
    ops, warps = _timed(examined), placement.blocks * placement.warps_per_block
    return [
        _Region(block, float(issued[first:end].max()) / warps, ops[first:end])
        for block, head in placement.code.heads.items()
        for first, end in dict.fromkeys((head.unrolled[:2], head.once[:2]))
        if issued[first:end].any()
    ]


def _timed(examined: Examined) -> list[_Timed]:
    code, device = examined.job.code, examined.job.device
    counters, totals, ops = examined.prediction.counters, examined.simulation.totals, code.ops
    latencies = unit_timing(device)["latency"] / TICKS
    latencies[list(_CACHED_LOADS)] = _load_latency_cycles(counters, device)
    latencies[Unit.GLOBAL_ATOMIC] = device.l2.latency_cycles
    holds = np.zeros(len(Unit))
    holds[Unit.BRANCH] = device.sm.branch_latency_cycles
    holds[Unit.BARRIER] = device.sm.barrier_latency_cycles
    holds[Unit.FENCE] = device.l2.latency_cycles
    units, misses = ops["unit"], np.zeros(len(ops))
    for at in np.flatnonzero(np.isin(units, _CACHED_LOADS)):
        site = Unit(units[at]), code.origins[at]
        sectors, requests = (totals[Quantity(name, *site)] for name in ("sectors", "requests"))
        misses[at] = (1 - counters.l1_hit_rate) * sectors / max(requests, 1)
    sources = np.column_stack([ops["first"], ops["second"], ops["third"]])
    delays = latencies[units] + ops["lag_cycles"]
    columns = units != Unit.JOIN, sources, ops["result"], delays, holds[units], misses
    return list(map(_Timed, *(column.tolist() for column in columns)))


def _load_latency_cycles(counters: Counters, device: Device) -> float:
    """The mean idle latency of a load, at the launch's hit rates."""
    l1_rate, l2_rate = counters.l1_hit_rate, counters.l2_hit_rate
    dram_cycles = cycles_of(device.dram.latency_ns, device)
    miss_cycles = l2_rate * device.l2.latency_cycles + (1 - l2_rate) * dram_cycles
    return l1_rate * device.l1.latency_cycles + (1 - l1_rate) * miss_cycles
