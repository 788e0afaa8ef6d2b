"""One launch as a user's file records it."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from gpusim.cases.case import CaseLaunch


@dataclass(frozen=True, kw_only=True)
class Record:
    """What the file says of a launch. None and empty text stand for what it leaves out."""

    place: str
    launch: CaseLaunch
    time_us: float
    device: str = ""
    clock_mhz: float | str | None = None
    timing: str = "profiler"
    counters: Mapping[str, float] = field(default_factory=dict)
    labels: Mapping[str, str] = field(default_factory=dict)  # what tells it from other launches
