"""Classify a launch as bound by compute, memory or latency.

CGMA is the ratio of compute to global memory access: flops for each word.
"""

from dataclasses import dataclass
from typing import Literal

from gpusim.characterize.dynamic import Dynamic, main_type, word_bytes
from gpusim.devices.spec import Device
from gpusim.result import Prediction

Bound = Literal["compute", "memory", "latency"]

_MEMORY = ("dram", "l2", "l1", "atomics", "link")
"""The path of a global access. Shared memory is part of the SM's own work."""
_LATENCY = ("latency", "barrier", "launch")


@dataclass(frozen=True)
class Classification:
    """The class by the simulator, and by the rule that compares CGMA with a threshold.

    Each load is the share of the duration for which the busiest resource of its kind is busy.
    ``margin`` is how far the class's load is above the other; for latency, the share that neither
    explains. ``disagreement`` says why the rule gives another class, if it does.
    """

    bound: Bound
    limiter: str
    margin: float
    compute_load: float
    memory_load: float
    cgma_threshold: float
    rule_bound: Bound
    disagreement: str | None


def cgma_threshold(device: Device, kind: str = "fp32") -> float:
    """The flops for each word at which the peaks of arithmetic and of DRAM take equally long.

    ``kind`` is fp16, fp32, fp64 or tensor, whose peak is that for half precision.
    """
    fma_per_cycle = {
        "fp16": 2 * device.fp16.lanes,
        "fp32": device.fp32.lanes,
        "fp64": device.fp64.lanes,
        "tensor": device.tensor.f16_fma_per_cycle,
    }[kind]
    peak_gflops = 2 * fma_per_cycle * device.sm.count * device.sm.clock_mhz / 1000
    return word_bytes(kind) * peak_gflops / device.dram.bandwidth_gb_s


def classify(prediction: Prediction, dynamic: Dynamic, device: Device) -> Classification:
    """Classify a launch by its simulated limiter and by the CGMA rule."""
    limiter, (compute, memory) = prediction.limiter, _loads(prediction)
    bound: Bound = "memory" if limiter in _MEMORY else "compute"
    margin = abs(compute - memory)
    if limiter in _LATENCY:
        bound, margin = "latency", 1 - max(compute, memory)
    threshold = cgma_threshold(device, main_type(dynamic.flops))
    by_rule: Bound = "compute" if dynamic.cgma is None or dynamic.cgma >= threshold else "memory"
    why = None if by_rule == bound else _why(bound, prediction, dynamic.accessed_bytes)
    return Classification(bound, limiter, margin, compute, memory, threshold, by_rule, why)


def _loads(prediction: Prediction) -> tuple[float, float]:
    """The compute and memory loads. Shared memory and L1 are one unit: the busier gets both."""
    busy_us = {name: us for name, us in prediction.bounds_us.items() if name not in _LATENCY}
    busy_us[max("l1", "shared", key=busy_us.__getitem__)] = busy_us["l1"] + busy_us["shared"]
    compute_us = max(us for name, us in busy_us.items() if name not in _MEMORY)
    memory_us = max(us for name, us in busy_us.items() if name in _MEMORY)
    duration_us = max(prediction.time_us, compute_us, memory_us)
    return compute_us / duration_us, memory_us / duration_us


def _why(bound: Bound, prediction: Prediction, accessed_bytes: float) -> str:
    limiter, counters = prediction.limiter, prediction.counters
    traffic = (counters.dram_read_bytes + counters.dram_write_bytes) / max(accessed_bytes, 1)
    if bound == "latency":
        cause = {
            "launch": "launching the kernel takes most of the time",
            "barrier": "warps wait at barriers",
            "latency": "there are too few warps and independent instructions to hide latency",
        }[limiter]
        return f"The rule assumes that one of the two peaks is reached, but {cause}."
    if bound == "compute":
        cached = f"DRAM moves only {traffic:.1%} of the bytes that threads access, and "
        work = f"the rule counts only flops at their peak, not all the work of the {limiter} unit."
        return cached + work if traffic < 0.9 else work.capitalize()
    if limiter != "dram":
        return f"The rule knows only DRAM's bandwidth, but the limit is the {limiter} throughput."
    return (
        "The rule assumes that DRAM moves just what threads access, at its peak rate. It moves "
        f"{traffic:.2f} times that, and falls short of the peak."
    )
