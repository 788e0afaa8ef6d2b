"""The result of a prediction."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import msgspec

from gpusim._util.rendering import Displayable, Hooks
from gpusim.assumptions import Assumption

if TYPE_CHECKING:
    from gpusim.ptx.kernel import Kernel

FORMAT = 1
"""The version of the JSON form."""


class Result(Displayable):
    """A result that has a JSON form and a page."""

    def to_dict(self) -> dict[str, Any]:
        """The result as plain data, as ``--json`` prints it."""
        plain: dict[str, Any] = msgspec.to_builtins(self, enc_hook=str)  # for assumptions
        return plain


@dataclass(frozen=True)
class Counters:
    """Traffic of the whole launch. Rates are fractions of sectors."""

    global_load_requests: int
    global_load_sectors: int
    global_store_requests: int
    global_store_sectors: int
    global_atomic_requests: int
    global_atomic_sectors: int
    local_load_requests: int
    local_load_sectors: int
    local_store_requests: int
    local_store_sectors: int
    shared_load_requests: int
    shared_load_wavefronts: int
    shared_load_bank_conflicts: int
    shared_store_requests: int
    shared_store_wavefronts: int
    shared_store_bank_conflicts: int
    l1_hit_sectors: int  # of global and local loads
    l1_miss_sectors: int
    l1_hit_rate: float
    l2_read_sectors: int
    l2_write_sectors: int  # of stores and atomics
    l2_hit_sectors: int  # of reads
    l2_miss_sectors: int
    l2_hit_rate: float
    dram_read_bytes: int
    dram_write_bytes: int  # lines still dirty in L2 at the end are not counted


@dataclass(frozen=True)
class Flops:
    """Floating-point additions and multiplications, by threads. An FMA is two."""

    fp32: int
    fp64: int


@dataclass(frozen=True)
class OccupancyReport:
    """Resident blocks and warps. ``limits`` has the blocks that each resource would allow."""

    blocks_per_sm: int
    warps_per_sm: int
    theoretical: float
    achieved: float
    limited_by: tuple[str, ...]
    limits: dict[str, int]
    waves_per_sm: float


@dataclass(frozen=True)
class LaunchReport:
    """What was launched."""

    grid: tuple[int, int, int]
    block: tuple[int, int, int]
    cache: str
    registers_per_thread: int
    shared_bytes: int  # static and dynamic
    spill_bytes: int  # of the spill loads and stores in the code


@dataclass(frozen=True)
class LineCost:
    """One source line, or one PTX line where there is no line information.

    ``share`` is its part of all warps' time. A wait for a result counts against the line that
    makes the result, and ``stall`` is the main reason for the line's time. ``sectors_per_request``
    is that of the line's worst access.
    """

    file: str
    line: int
    text: str
    share: float
    stall: str
    sectors_per_request: float | None
    bank_conflicts: int
    machine_instructions: int = 0


@dataclass(frozen=True)
class Sampling:
    """How much of the launch was simulated, and how far that may put the time from ``exact``."""

    is_exact: bool
    simulated_fraction: float  # of the warp instructions
    simulated_blocks: int
    simulated_sms: int
    relative_error: float


@dataclass(frozen=True)
class Interval:
    """Where a real GPU's time should lie four times in five, going by the errors of past runs.

    It is wider unless the device is a board that has been compared with measurements, and it
    holds all of a `DataRange`.
    """

    low_us: float
    high_us: float
    is_validated: bool


@dataclass(frozen=True)
class DataRange:
    """The times that a launch may take, depending on data that was not given.

    ``arguments`` has the ``--arg`` keys of that data. If it can lead to code that cannot be timed,
    ``untimed`` says why, and the launch may take longer than ``slowest_us``.
    """

    fastest_us: float
    slowest_us: float
    arguments: tuple[str, ...]
    untimed: str | None = None


@dataclass(frozen=True)
class Imbalance:
    """The limiter's busiest ``part``, such as an SM, has ``ratio`` times the mean load."""

    part: str
    ratio: float


@dataclass(frozen=True)
class Prediction(Result):
    """The duration of one launch, and the reasons for it.

    ``bounds_us`` gives the time that each resource would need if it were the only limit. It has
    ``link`` only if a buffer lies in mapped host memory. ``near_ties`` names the resources whose
    bounds are close to the limiter's. ``stalls`` gives the cycles that a warp spends in each state
    per instruction issued. ``warp_instructions`` counts PTX, and ``machine_instructions`` SASS.
    ``data_range`` is None unless data that was not given picks between very different times.
    """

    time_us: float
    interval: Interval
    cycles: int
    limiter: str
    near_ties: tuple[str, ...]
    bounds_us: dict[str, float]
    warp_instructions: int
    machine_instructions: int
    flops: Flops
    occupancy: OccupancyReport
    counters: Counters
    stalls: dict[str, float]
    lines: tuple[LineCost, ...]
    sampling: Sampling
    assumptions: tuple[Assumption, ...]
    kernel: str
    device: str
    launch: LaunchReport
    spec: dict[str, Any]  # every field of the device, by dotted name
    input_sha256: str
    version: str
    format: int = FORMAT
    data_range: DataRange | None = None
    imbalance: Imbalance | None = None  # if the limiter's load is uneven

    def to_html(self, kernel: "Kernel | None" = None) -> str:
        """A page that needs no other file. With the kernel, it lists all of the source."""
        return Hooks.page(self, kernel=kernel)
