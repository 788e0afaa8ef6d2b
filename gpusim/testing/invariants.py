"""Invariants of any program on any device. Each check raises an AssertionError that says why."""

from collections.abc import Callable, Iterator, Mapping, Sequence

import numpy as np

from gpusim.devices import Device
from gpusim.lower.by_hand import Operation, Unit
from gpusim.result import Prediction
from gpusim.testing.hardware import ARITHMETIC, GLOBAL, Program
from gpusim.testing.random_ptx import KernelCase
from gpusim.trace.execution import trace_launch

_ROUNDING = 1.001  # the simulator's times are whole ticks, and its result is in whole cycles


def expect(holds: bool, otherwise: str) -> None:
    """An ``assert`` that also runs under ``python -O``."""
    if not holds:
        raise AssertionError(otherwise)


def sectors_of(program: Program, device: Device, *units: Unit) -> list[set[int]]:
    """The set of sectors of each request to some units."""
    chosen = (each for each in _operations(program) if each.unit in units)
    return [{int(at) // device.l1.sector_bytes for at in each.addresses} for each in chosen]


def lower_bounds(program: Program, device: Device) -> dict[str, float]:
    """Cycles that no model may beat, from the program and the device's fields alone."""
    sm, units = device.sm, [each.unit for each in _operations(program)]
    paths = [max(_critical_path(warp, device) for warp in block) for block in program]
    bounds = {
        "longest block": max(paths),
        "block slots": sum(paths) / (sm.count * sm.max_blocks),
        "issue slots": len(units) / (sm.count * sm.schedulers * sm.issue_per_cycle),
    }
    for unit in ARITHMETIC:
        lanes = sm.count * getattr(device, unit.name.lower()).lanes
        bounds[f"{unit.name} lanes"] = device.warp_size * units.count(unit) / lanes
    return bounds


def check_lower_bounds(cycles: float, program: Program, device: Device) -> None:
    """A model's time is at least each of ``lower_bounds``."""
    _check_above(cycles, lower_bounds(program, device))


def check_own_bounds(result: Prediction, device: Device) -> None:
    """A prediction takes at least its own ``bounds_us``, and the time that its traffic needs."""
    counters, sm = result.counters, device.sm
    moved_bytes = counters.dram_read_bytes + counters.dram_write_bytes
    bounds = {name: time_us * sm.clock_mhz for name, time_us in result.bounds_us.items()}
    wavefronts = counters.shared_load_wavefronts + counters.shared_store_wavefronts
    bounds["banks"] = wavefronts / sm.count
    bounds["bandwidth"] = moved_bytes / device.dram.bandwidth_gb_s * sm.clock_mhz / 1e3
    _check_above(result.cycles, bounds)


def check_counters(result: Prediction, program: Program, device: Device) -> None:
    """Every operation and sector is counted once, and is either a hit or a miss."""
    counters = result.counters
    loaded = counters.global_load_sectors + counters.local_load_sectors
    l1_misses = counters.l1_miss_sectors
    _check_equal("instructions", result.machine_instructions, len(list(_operations(program))))
    _check_equal("L1 accesses", counters.l1_hit_sectors + l1_misses, loaded)
    _check_equal("L2 reads", counters.l2_hit_sectors + counters.l2_miss_sectors, l1_misses)
    for unit in GLOBAL:
        name, requests = f"{unit.name.lower()}_sectors", sectors_of(program, device, unit)
        _check_equal(name, getattr(counters, name), sum(map(len, requests)))


def check_bytes_are_conserved(result: Prediction, program: Program, device: Device) -> None:
    """From cold caches: what is only read comes from DRAM, and writes end there or in L2."""
    counters, sector = result.counters, device.l1.sector_bytes
    read = set[int]().union(*sectors_of(program, device, Unit.GLOBAL_LOAD))
    written = set[int]().union(*sectors_of(program, device, Unit.GLOBAL_STORE, Unit.GLOBAL_ATOMIC))
    needed = sector * max(len(read - written), counters.l2_miss_sectors)
    expect(counters.dram_read_bytes >= needed, f"DRAM reads less than the {needed} bytes needed")
    kept = counters.dram_write_bytes + device.l2.size_bytes
    expect(kept >= sector * len(written), "written bytes are neither in DRAM nor in L2")
    expect(counters.dram_write_bytes <= sector * counters.l2_write_sectors, "DRAM writes too much")


def check_kernel_counts(result: Prediction, case: KernelCase, device: Device) -> None:
    """A prediction counts the warp instructions and the stored sectors of the kernel's trace."""
    size, instructions, sectors = device.warp_size, 0, 0
    for step in trace_launch(case.kernel, **case.launch, warp_size=size).steps:
        warps = step.mask.lanes.reshape(-1, size).any(axis=1).sum()
        instructions += len(step.block.instructions) * warps * case.blocks // len(step.mask.lanes)
        for access in step.accesses:
            if (access.instruction.opcode, access.space) == ("st", "global"):
                copies = len(access.addresses) // access.mask.lanes.sum()
                lanes = np.flatnonzero(np.tile(access.mask.lanes, (copies, 1)))
                stored = access.addresses // device.l1.sector_bytes
                found = set(zip(lanes // size, stored, strict=True))
                sectors += len(found) * case.blocks // (copies * len(access.mask.lanes))
    _check_equal("warp_instructions", result.warp_instructions, instructions)
    _check_equal("global_store_sectors", result.counters.global_store_sectors, sectors)


def check_repeatable(model: Callable[[], object]) -> None:
    """Two runs give equal results."""
    expect(model() == model(), "two runs differ")


def _operations(program: Program) -> Iterator[Operation]:
    return (each for block in program for warp in block for each in warp)


def _critical_path(warp: Sequence[Operation], device: Device) -> float:
    """The least time of a warp that has the chip to itself and always hits in L1."""
    latencies = {unit: getattr(device, unit.name.lower()).latency_cycles for unit in ARITHMETIC}
    latencies[Unit.GLOBAL_LOAD] = device.l1.latency_cycles
    latencies[Unit.SHARED_LOAD] = device.shared.latency_cycles
    free, ready = 0.0, list[float]()
    for each in warp:
        issued = max([free, *(ready[at] for at in each.after)])
        free = issued + 1 / device.sm.issue_per_cycle
        ready.append(issued + latencies.get(each.unit, 0))
    return max([free, *ready])


def _check_above(cycles: float, bounds: Mapping[str, float]) -> None:
    for name, bound in bounds.items():
        expect(cycles * _ROUNDING + 1 >= bound, f"{cycles} cycles beat {name}: {bound:.1f} cycles")


def _check_equal(name: str, found: int, expected: int) -> None:
    expect(found == expected, f"{name}: {found} were counted, and there are {expected}")
