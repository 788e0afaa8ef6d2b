"""Compare a formula with the simulator, and explain a difference."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from gpusim.analysis.formula.family import Family, Sizes, described
from gpusim.errors import GpusimError
from gpusim.result import Prediction

LIMIT = 0.2
"""A formula that is further than this from the simulator, at any size checked, is not shown."""

_UNEVEN = 1.5  # the longest block over the mean


class Check(NamedTuple):
    """The formula's time and the simulator's, at one size."""

    sizes: Sizes
    formula_us: float
    simulated_us: float

    @property
    def difference(self) -> float:
        """Relative to the simulator, and positive if the formula's time is longer."""
        return self.formula_us / self.simulated_us - 1

    @property
    def fits(self) -> bool:
        """Whether the two are close enough for the formula to be shown."""
        return abs(self.difference) <= LIMIT

    def to_dict(self) -> dict[str, Any]:
        """Its fields and its difference."""
        return self._asdict() | {"sizes": dict(self.sizes), "difference": self.difference}

    def __str__(self) -> str:
        return (
            f"{f'At {described(self.sizes)} the' if self.sizes else 'The'} equations give "
            f"{self.formula_us:,.1f} us and the simulator {self.simulated_us:,.1f} us "
            f"({self.difference:+.0%})."
        )


class NoClosedForm(GpusimError):
    """No formula comes close to the simulator, even at the size that was asked about."""

    def __init__(self, message: str, checks: Sequence[Check] = ()) -> None:
        super().__init__(message)
        self.checks = tuple(checks)

    def to_dict(self) -> dict[str, Any]:
        """What ``--json`` prints in place of a formula."""
        checks = [each.to_dict() for each in self.checks]
        return {"reason": str(self), "time_us": None, "checks": checks}


def neighbours(family: Family, example: Sizes, growth: Callable[[str], float]) -> list[Sizes]:
    """The example with each symbol in turn halved and doubled. Whole blocks stay whole.

    If that only doubles the work, the symbol is also checked at a quarter and at four times.
    """
    found: list[Sizes] = []
    for name, size in example.items():
        unit = period if size % (period := family.period(name)) == 0 else 1
        factors = [1 / 2, 2] if growth(name) >= 2 else [1 / 4, 1 / 2, 2, 4]
        others = {unit * max(int(size * each) // unit, 1) for each in factors} - {size}
        found += [{**example, name: other} for other in sorted(others)]
    return found


def cause(found: Mapping[str, float], simulated: Prediction, is_fitted: bool) -> str:
    """Why a formula is off, from its counts and terms and the simulation of the same launch."""
    counters, half_us = simulated.counters, min(found["time_us"], simulated.time_us) / 2
    if is_fitted and _differ(found["warp_instructions"], simulated.warp_instructions):
        return "The work does not follow a polynomial as far as this size."
    if found.get("hot_us", 0) > half_us:
        return "The whole chip queues for a few lines, so the time turns on their slices of L2."
    dram_bytes = found.get("dram_read_bytes", found.get("read_bytes", 0)), counters.dram_read_bytes
    if _differ(*dram_bytes) and max(found.get("dram_us", 0), simulated.bounds_us["dram"]) > half_us:
        return _traffic(*dram_bytes, "DRAM", "L2")
    if found.get("imbalance", 1) > _UNEVEN:
        return (
            f"The longest block does {found['imbalance']:.1f} times the mean work, so the time "
            "turns on which blocks share an SM."
        )
    l2_bytes = counters.l2_read_sectors * simulated.spec["l1.sector_bytes"]
    if "l2_read_bytes" in found and _differ(found["l2_read_bytes"], l2_bytes):
        return _traffic(found["l2_read_bytes"], l2_bytes, "L2", "L1")
    return (
        f"The simulator's limiter is {simulated.limiter}, and the equations misjudge how its "
        "waits overlap with other work."
    )


def _differ(amount: float, simulated: float) -> bool:
    return abs(amount - simulated) > LIMIT * simulated


def _traffic(read_bytes: float, simulated_bytes: float, source: str, cache: str) -> str:
    return (
        f"They read {read_bytes / 1e6:,.1f} MB from {source} where it reads "
        f"{simulated_bytes / 1e6:,.1f} MB: what {cache} keeps of this data turns on the order of "
        "the accesses."
    )
