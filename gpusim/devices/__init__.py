"""Real and imagined GPUs: the schema, the shipped boards, device files and occupancy."""

from gpusim.devices import overrides
from gpusim.devices.files import DeviceLike, device, names
from gpusim.devices.schema import describe, fields
from gpusim.devices.spec import Device, Hooks, Origin

Hooks.replace = overrides.replace

__all__ = ["Device", "DeviceLike", "Origin", "describe", "device", "fields", "names"]
