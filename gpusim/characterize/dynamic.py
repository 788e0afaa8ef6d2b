"""Dynamic features: those that depend on the launch."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import asdict, dataclass

import numpy as np

from gpusim.characterize import addresses, events
from gpusim.characterize.addresses import Reuse, Window
from gpusim.characterize.events import EventCounter
from gpusim.characterize.mix import KINDS, shares
from gpusim.codegen.operations import SHARED, Unit
from gpusim.lower.counting import INSTRUCTIONS, LANE_INSTRUCTIONS, Quantity
from gpusim.prediction.predict import Examined


@dataclass(frozen=True)
class Dynamic:
    """Features of the whole launch. docs/characterize.md defines them.

    A ratio is None where there is nothing to divide by.
    """

    warp_instructions: int
    mix: dict[str, float]
    ilp: float
    flops: dict[str, int]
    special_operations: int
    accessed_bytes: int  # of global memory, by threads
    cgma: float | None
    cgma_loads: float | None
    arithmetic_intensity: dict[str, float | None]
    coalescing_efficiency: float | None
    bank_conflicts: int
    bank_conflicts_per_request: float
    footprint_bytes: int
    reuse: Reuse
    warp_efficiency: float
    activity_factor: float
    branch_divergence: float
    memory_intensity: float
    memory_efficiency: float | None
    words_per_operation: float
    inter_thread_data_flow: float
    simd_parallelism: float
    mimd_parallelism: float


def dynamic_features(
    examined: Examined, counted: EventCounter, windows: dict[str, Window]
) -> Dynamic:
    """The features, from the launch's event counts and a window for each state space."""
    (prediction, _, job), totals = examined, examined.simulation.totals
    device, threads = job.device, job.launch.threads
    flops = {"fp16": round(totals[events.FP16_FLOPS]), **asdict(prediction.flops)}
    flops["tensor"] = round(totals[events.TENSOR_FLOPS])
    lanes = totals[LANE_INSTRUCTIONS]
    accessed = totals[events.LOADED_BYTES] + totals[events.STORED_BYTES]
    word_flops = sum(flops.values()) * word_bytes(main_type(flops))
    shared, moved = _traffic(totals, SHARED), _traffic(totals, addresses.GLOBAL)
    sectors, efficiency = addresses.global_use(windows["global"], job)
    sector_bytes = device.l1.sector_bytes
    footprint = (
        len(np.unique(sectors))
        if windows["global"].is_whole
        else addresses.footprint_sectors(examined, counted, sectors)
    )
    activity = lanes / totals[events.EVENTS] / threads
    return Dynamic(
        warp_instructions=prediction.warp_instructions,
        mix=shares({kind: totals[events.issued(kind)] for kind in KINDS}),
        ilp=totals[INSTRUCTIONS] / totals[events.CHAINS],
        flops=flops,
        special_operations=round(totals[events.SPECIAL_OPERATIONS]),
        accessed_bytes=round(accessed),
        cgma=_ratio(word_flops, accessed),
        cgma_loads=_ratio(word_flops, totals[events.LOADED_BYTES]),
        arithmetic_intensity={
            level: _ratio(sum(flops.values()), size) for level, size in _bytes(examined).items()
        },
        coalescing_efficiency=_ratio(moved["distinct bytes"], moved["sectors"] * sector_bytes),
        bank_conflicts=round(shared["conflicts"]),
        bank_conflicts_per_request=_ratio(shared["conflicts"], shared["requests"]) or 0.0,
        footprint_bytes=footprint * sector_bytes,
        reuse=addresses.reuse(sectors, sector_bytes),
        warp_efficiency=lanes / totals[INSTRUCTIONS] / device.warp_size,
        activity_factor=activity,
        branch_divergence=_ratio(totals[events.DIVERGENT], totals[events.BRANCHES]) or 0.0,
        memory_intensity=activity * totals[events.ACCESS_EVENTS["global"]] / totals[events.EVENTS],
        memory_efficiency=efficiency,
        words_per_operation=totals[events.GLOBAL_ACCESSES] / lanes,
        inter_thread_data_flow=addresses.data_flow(windows["shared"], examined),
        simd_parallelism=activity * threads,
        mimd_parallelism=totals[events.EVENTS] / counted.most_events,
    )


def main_type(flops: Mapping[str, int]) -> str:
    """The type that has most of the flops, or fp32 if there are none."""
    return max(flops, key=lambda name: (flops[name], name == "fp32"))


def word_bytes(kind: str) -> int:
    """The size of the word in which CGMA counts a kernel's accesses."""
    return 8 if kind == "fp64" else 4


def _ratio(part: float, whole: float) -> float | None:
    return part / whole if whole else None


def _traffic(totals: Counter[Quantity], units: frozenset[Unit]) -> Counter[str]:
    sums: Counter[str] = Counter()
    for quantity, amount in totals.items():
        sums[quantity.name] += amount * (quantity.unit in units)
    return sums


def _bytes(examined: Examined) -> dict[str, float]:
    """The bytes that each level of memory moves."""
    counters, totals = examined.prediction.counters, examined.simulation.totals
    device = examined.job.device
    sector_bytes, banks = device.l1.sector_bytes, device.shared
    loaded = counters.l1_hit_sectors + counters.l1_miss_sectors
    return {
        "shared": _traffic(totals, SHARED)["wavefronts"] * banks.banks * banks.bank_bytes,
        "l1": (loaded + counters.l2_write_sectors) * sector_bytes,
        "l2": (counters.l2_read_sectors + counters.l2_write_sectors) * sector_bytes,
        "dram": counters.dram_read_bytes + counters.dram_write_bytes,
    }
