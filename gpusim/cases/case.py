"""A measurement, and the launches that reproduce it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from gpusim.devices import Device

Cache = Literal["cold", "warm"]

TIMINGS = ("profiler", "batch", "events")
TOTALS = (
    "global_load_requests",
    "global_load_sectors",
    "global_store_requests",
    "global_store_sectors",
    "shared_load_bank_conflicts",
    "dram_read_bytes",
    "dram_write_bytes",
)


def timing_us(timing: str, device: Device) -> float:
    """What a way of timing a kernel adds to the duration that a profiler reports.

    A mean over launches made back to back has a stream's cost of launching, not the profiler's. A
    pair of events (or of host clock readings) around a single launch has a gap on either side.
    """
    dispatch = device.dispatch
    batch_ns = dispatch.stream_launch_ns - dispatch.overhead_ns
    return {"profiler": 0, "batch": batch_ns, "events": 2 * dispatch.gap_ns}[timing] / 1e3


@dataclass(frozen=True)
class Chain:
    """A pointer-chase buffer, built only when it is needed: one random cycle through its nodes."""

    nodes: int
    node_bytes: int
    position: int = 0  # of the kernel parameter that receives it


@dataclass(frozen=True)
class Launch:
    """One call of `gpusim.predict`. Its time counts `weight` times in its case."""

    source: Path
    kernel: str | None
    grid: tuple[int, ...]
    block: tuple[int, ...]
    args: Mapping[str | int, float | str | Chain] = field(default_factory=dict)
    shared: int = 0
    defines: Mapping[str, str] = field(default_factory=dict)
    registers: int | None = None
    weight: float = 1.0


@dataclass(frozen=True, kw_only=True)
class Case:
    """One measured time. The prediction is the weighted sum of its launches, and its timing."""

    set: str
    gpu: str  # as the measurement names it
    kernel: str
    parameters: Mapping[str, str]
    measured_us: float
    device: str  # a name or a file for `gpusim.device`
    launches: tuple[Launch, ...] = ()
    cache: Cache = "cold"
    timing: str = "profiler"  # one of TIMINGS
    program: Callable[[Device], float] | None = None  # gives the time in us, if no launches do
    settings: Mapping[str, object] = field(default_factory=dict)  # device fields, such as clocks
    counters: Mapping[str, float] = field(default_factory=dict)  # measured
    campaign: str = ""  # rows of one campaign on one GPU can be compared with each other
