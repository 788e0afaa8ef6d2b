"""How far a real GPU's time may be from a prediction, going by the errors of past ones."""

import tomllib
from functools import cache, lru_cache
from typing import Any

from gpusim import devices
from gpusim._util.paths import data_folder
from gpusim.devices.spec import Device
from gpusim.result import Interval


def kind_of(limiter: str) -> str:
    """The group of kernels whose errors apply. Those that DRAM limits are the most predictable."""
    return "dram" if limiter == "dram" else "other"


def interval(time_us: float, limiter: str, device: Device) -> Interval:
    """The range that should hold the measured time four times in five."""
    is_validated = _is_validated(device)
    low, high = _table()["validated" if is_validated else "unvalidated"][kind_of(limiter)]
    return Interval(time_us * low, time_us * high, is_validated)


@cache
def _table() -> dict[str, Any]:
    return tomllib.loads((data_folder("validation") / "intervals.toml").read_text("utf-8"))


@lru_cache(maxsize=64)
def _is_validated(device: Device) -> bool:
    """Whether it is a board that has been compared with measurements, at any clocks."""
    if device.name not in _table()["boards"]:
        return False
    clocks = {"sm.clock_mhz": device.sm.clock_mhz, "dram.clock_mhz": device.dram.clock_mhz}
    return devices.fields(devices.device(device.name).replace(clocks)) == devices.fields(device)
