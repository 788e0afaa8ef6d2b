"""How two predictions differ: two kernels on a device, or one kernel on two."""

import math
from dataclasses import dataclass
from typing import Any

from gpusim.analysis.comparison import Estimate, compare
from gpusim.errors import GpusimError
from gpusim.result import Prediction, Result

FORMAT = 1
"""The version of the JSON form."""

_COUNTS = ("warp_instructions", "machine_instructions")
_GROUPS = ("bounds_us", "stalls", "counters", "flops", "occupancy", "launch", "spec")
_MOST_INSTRUCTIONS, _MOST_PER_WARP = 5e7, 1e5
"""A launch within both is simulated in full in seconds. A long warp is slow to trace."""


@dataclass(frozen=True)
class Difference(Result):
    """``changes`` has each figure that differs, before and after, under its dotted JSON key."""

    speedup: float  # above 1 if the second is the faster
    changes: dict[str, tuple[Any, Any]]
    before: Prediction
    after: Prediction
    format: int = FORMAT
    speedup_error: float = 0.0
    is_clear: bool = True  # or else the speed-up may come from sampling alone


def diff(before: Prediction, after: Prediction) -> Difference:
    """Compare two predictions. A figure that only one has, such as a bound, is 0 in the other."""
    if not isinstance(before, Prediction) or not isinstance(after, Prediction):
        raise GpusimError("diff compares two predictions; give it two results of gpusim.predict")
    old, new = _figures(before), _figures(after)
    pairs = {key: (old.get(key, 0), new.get(key, 0)) for key in old | new}
    changes = {key: pair for key, pair in pairs.items() if pair[0] != pair[1]}
    speedup, error, is_clear = compare(Estimate.of(before), Estimate.of(after))
    return Difference(speedup, changes, before, after, speedup_error=error, is_clear=is_clear)


def is_worth_settling(result: Prediction) -> bool:
    """Whether a launch was sampled, yet is small enough to simulate in full to decide a doubt."""
    warps = math.prod(result.launch.grid) * result.occupancy.warps_per_sm
    warps //= result.occupancy.blocks_per_sm
    most = min(_MOST_INSTRUCTIONS, _MOST_PER_WARP * warps)
    return not result.sampling.is_exact and result.warp_instructions <= most


def _figures(result: Prediction) -> dict[str, Any]:
    plain = result.to_dict()
    nested = {f"{group}.{key}": value for group in _GROUPS for key, value in plain[group].items()}
    return {name: plain[name] for name in _COUNTS} | nested
