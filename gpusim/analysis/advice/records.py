"""The results of ``advise``."""

from dataclasses import dataclass

from gpusim.result import Prediction, Result

FORMAT = 1
"""The version of the JSON form."""


@dataclass(frozen=True)
class Line:
    """A source line, or a PTX line where there is no line information."""

    file: str
    line: int
    text: str


@dataclass(frozen=True)
class Remedy:
    """A cost in the code, and the kernel's time and limiter without it.

    It has no ``lines`` if it belongs to the whole kernel, as spills and occupancy do.
    """

    kind: str
    lines: tuple[Line, ...]
    cost: str
    fix: str
    time_us: float
    speedup: float
    limiter: str
    speedup_error: float = 0.0
    is_clear: bool = True  # or else the speed-up may come from sampling alone


@dataclass(frozen=True)
class Upgrade:
    """A field of the device made twice as good, and the kernel's time and limiter then."""

    field: str
    value: float
    new_value: float
    time_us: float
    speedup: float
    limiter: str
    speedup_error: float = 0.0
    is_clear: bool = True  # as for a remedy


@dataclass(frozen=True)
class JointUpgrade:
    """Fields that hold each other back, all made twice as good at once."""

    new_values: dict[str, float]
    time_us: float
    speedup: float
    limiter: str
    speedup_error: float


@dataclass(frozen=True)
class Advice(Result):
    """A prediction, and what would shorten it: in the code and in the hardware, the best first."""

    prediction: Prediction
    code: tuple[Remedy, ...]
    hardware: tuple[Upgrade, ...]
    format: int = FORMAT
    together: JointUpgrade | None = None  # if the limiter's fields help, though none does alone
