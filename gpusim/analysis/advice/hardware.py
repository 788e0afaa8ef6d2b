"""Which fields of a device are worth trying, and what twice as good means for each."""

import math
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain

from gpusim.devices.latencies import least
from gpusim.devices.schema import field_name, fields
from gpusim.devices.spec import Device
from gpusim.errors import GpusimError
from gpusim.result import Prediction

_ALWAYS = ("sm.count", "sm.clock_mhz")
_FIELDS = {
    "dram": ("dram.bandwidth_gb_s", "l2.size_bytes", "l1.size_bytes"),
    "link": ("link.bandwidth_gb_s",),
    "l2": (
        "l2.slices",
        "l2.sm_read_bytes_per_cycle",
        "l2.sm_write_bytes_per_cycle",
        "l1.size_bytes",
    ),
    "l1": ("l1.bytes_per_cycle", "l1.tags_per_cycle", "shared.wavefront_cycles"),
    "shared": ("shared.wavefront_cycles", "shared.request_cycles"),
    "atomics": ("l2.atomic_cycles",),
    "issue": ("sm.issue_per_cycle", "sm.register_reads_per_cycle"),
    "fp32": ("fp32.lanes",),
    "fp64": ("fp64.lanes",),
    "int": ("int.lanes",),
    "sfu": ("sfu.lanes", "convert.lanes"),
    "launch": ("dispatch.overhead_ns", "dispatch.blocks_per_cycle"),
    "long_scoreboard": ("dram.latency_ns", "l2.latency_cycles", "link.load_latency_ns"),
    "short_scoreboard": ("shared.latency_cycles",),
    "wait": ("fp32.latency_cycles",),
    "barrier": ("sm.barrier_latency_cycles",),
}
"""The device fields that govern each bound and each stall reason."""

_LEAST_SHARE = 0.3
"""A bound or a stall under this share of the time is not worth a simulation."""


def likely_fields(result: Prediction, device: Device) -> Iterator[str]:
    """The fields that govern the large bounds and stalls, less any that cannot be improved."""
    total = sum(result.stalls.values()) or 1
    shares = {name: cycles / total for name, cycles in result.stalls.items()}
    shares |= {name: time_us / result.time_us for name, time_us in result.bounds_us.items()}
    large = (names for key, names in _FIELDS.items() if shares.get(key, 0) >= _LEAST_SHARE)
    for name in dict.fromkeys(chain(_ALWAYS, *large)):
        if name.startswith("link.") and "link" not in result.bounds_us:
            continue
        with suppress(GpusimError):
            upgraded(device, name)
            yield name


def upgraded(device: Device, field: str) -> Device:
    """The device with a delay halved, though a miss stays as slow as a hit, or a field doubled."""
    name = field_name(field)
    value = fields(device)[name]
    if type(value) not in (int, float) or not value:
        raise GpusimError(f"--field {name}: it is {value}, which cannot be doubled; choose another")
    if not name.endswith(("_cycles", "_ns")):
        return device.replace({name: value * 2})
    floor = least(device, name)
    return device.replace({name: value / 2 if value / 2 >= floor else min(math.ceil(floor), value)})
