"""A profile as one flat row of numbers, none of them negative or missing."""

import math
from collections.abc import Callable
from operator import attrgetter

from gpusim.characterize.mix import KINDS
from gpusim.characterize.profile import RESOURCES, Profile

Feature = Callable[[Profile], float]

_UNBOUNDED = 10_000.0
"""The cap on flops per word or byte. A launch with flops and no traffic gets this value."""


def _fields(record: str, names: str, prefix: str = "") -> dict[str, Feature]:
    return {prefix + name: attrgetter(f"{record}.{name}") for name in names.split()}


def _entries(mapping: str, keys: tuple[str, ...], form: str) -> dict[str, Feature]:
    def entry(key: str) -> Feature:
        return lambda profile: float(attrgetter(mapping)(profile)[key])

    return {form.format(key.replace(".", "_")): entry(key) for key in keys}


def _intensity(level: str) -> Feature:
    return lambda profile: _limited(profile.dynamic.arithmetic_intensity[level], profile)


def _limited(ratio: float | None, profile: Profile) -> float:
    if ratio is None:
        return _UNBOUNDED * any(profile.dynamic.flops.values())
    return min(ratio, _UNBOUNDED)


def _written_share(profile: Profile) -> float:
    counters = profile.prediction.counters
    return counters.l2_write_sectors / max(counters.l2_write_sectors + counters.l2_read_sectors, 1)


WORKLOAD: dict[str, Feature] = {
    **_fields("static", "instructions ilp", "static_"),
    **_fields("static", "basic_blocks loops loop_depth registers critical_path"),
    **_fields("prediction.launch", "shared_bytes"),
    **_entries("dynamic.mix", KINDS, "mix_{}"),
    **_fields("dynamic", "ilp bank_conflicts_per_request warp_efficiency activity_factor"),
    **_fields("dynamic", "branch_divergence memory_intensity words_per_operation"),
    **_fields("dynamic", "inter_thread_data_flow"),
    "memory_efficiency": lambda each: each.dynamic.memory_efficiency or 1.0,
    "coalescing_efficiency": lambda each: each.dynamic.coalescing_efficiency or 1.0,
    "cgma": lambda each: _limited(each.dynamic.cgma, each),
    **{f"intensity_{level}": _intensity(level) for level in ("l1", "l2", "dram")},
    "reuse_first_use": lambda each: each.dynamic.reuse.first_use,
    "reuse_median_bytes": lambda each: each.dynamic.reuse.median_bytes or 0.0,
    "written_share": _written_share,
}
"""The features of the workload itself, which clustering uses."""

FEATURES: dict[str, Feature] = {
    **WORKLOAD,
    **_fields("dynamic", "warp_instructions footprint_bytes simd_parallelism mimd_parallelism"),
    "block_threads": lambda each: math.prod(each.prediction.launch.block),
    "occupancy": attrgetter("prediction.occupancy.theoretical"),
    "waves": attrgetter("prediction.occupancy.waves_per_sm"),
    "is_warm": lambda each: each.prediction.launch.cache == "warm",
    **_fields("prediction.counters", "l1_hit_rate l2_hit_rate"),
    **_entries("prediction.spec", ("compute_capability", "sm.count", "sm.clock_mhz"), "{}"),
    **_entries("prediction.spec", ("dram.bandwidth_gb_s", "dram.latency_ns"), "{}"),
    **_entries("peak_us", RESOURCES, "peak_{}_us"),
}
"""All features: the workload's, the launch's size, and the device's main fields."""


def features(profile: Profile) -> dict[str, float]:
    """A value for each of ``FEATURES``."""
    return {name: float(feature(profile)) for name, feature in FEATURES.items()}
