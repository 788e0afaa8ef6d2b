"""A load passes L1, L2 and DRAM in turn, so no level can answer before the one in front of it."""

import math

from gpusim.devices.spec import Device
from gpusim.errors import GpusimError

_ROUNDING = 1e-9  # a latency that has followed a clock to its floor is not below it


def l2_hit_cycles(near: float, far: float, partitions: int) -> float:
    """A hit with the mean hop between partitions, which ``dram.latency_ns`` includes too."""
    return near + far * (1 - 1 / partitions)


def least(device: Device, name: str) -> float:
    """The least value of a delay, given the caches in front of it. One of size 0 has no hits."""
    l1_cycles = device.l1.latency_cycles if device.l1.size_bytes else 0.0
    l2 = device.l2
    if name == "l2.latency_cycles" and l2.size_bytes:
        return l1_cycles
    if name == "dram.latency_ns":
        l2_cycles = l2_hit_cycles(l2.latency_cycles, l2.far_cycles, l2.partitions)
        return 1000 * (l2_cycles if l2.size_bytes else l1_cycles) / device.sm.clock_mhz
    return 0.0


def contradiction(device: Device) -> str | None:
    """Why a miss would be faster than a hit on this device, or None if it would not."""
    l2_cycles, dram_ns = device.l2.latency_cycles, device.dram.latency_ns
    if l2_cycles < (floor := least(device, "l2.latency_cycles")) - _ROUNDING:
        return (
            f"l2.latency_cycles is {l2_cycles:g}, so a miss in L1 would be faster than a hit,"
            f" which takes l1.latency_cycles = {floor:g}. Each is the whole time from a load to"
            " its use, so L2's includes L1's. Raise l2.latency_cycles, or lower l1.latency_cycles."
        )
    if dram_ns < (floor := least(device, "dram.latency_ns")) - _ROUNDING:
        cache = "l2" if device.l2.size_bytes else "l1"
        hop = " and l2.far_cycles" * (cache == "l2" and device.l2.partitions > 1)
        return (
            f"dram.latency_ns is {dram_ns:g}, so a miss would be faster than an {cache.upper()}"
            f" hit, which takes {floor:.1f} ns at {device.sm.clock_mhz:g} MHz. The field is the"
            " whole time from a load to its use, the caches' part included, and not the DRAM"
            f" chip's own. Give at least {math.ceil(floor)}, or lower {cache}.latency_cycles{hop}."
        )
    return None


def check_order(device: Device) -> Device:
    """The device, unless its latencies contradict each other."""
    if reason := contradiction(device):
        raise GpusimError(f"{device.name}: {reason}")
    return device
