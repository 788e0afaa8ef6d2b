"""One launch as a user's file records it."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from gpusim.cases.case import Cache


@dataclass(frozen=True, kw_only=True)
class Record:
    """What the file says of a launch. None and empty text stand for what it leaves out."""

    place: str
    kernel: str
    time_us: float
    grid: tuple[int, ...] | None
    block: tuple[int, ...] | None
    source: str = ""
    device: str = ""
    shared: int | None = None
    registers: int | None = None
    clock_mhz: float | str | None = None
    cache: Cache = "cold"
    timing: str = "profiler"
    args: Mapping[str, str] = field(default_factory=dict)
    defines: Mapping[str, str] = field(default_factory=dict)
    counters: Mapping[str, float] = field(default_factory=dict)
    labels: Mapping[str, str] = field(default_factory=dict)  # what tells it from other launches
