"""What a launch costs inside a program. A distinct one is predicted once for each cache state."""

from collections import Counter
from collections.abc import Hashable, Iterator, Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from gpusim.codegen.operations import Unit
from gpusim.devices import Device
from gpusim.launch.arguments import Field
from gpusim.launch.launch import Launch, keyed
from gpusim.launch.literals import Declared
from gpusim.prediction.predict import Examined, Prepared, examine, prepare
from gpusim.ptx.kernel import Kernel
from gpusim.result import Prediction
from gpusim.system.buffers import Buffer, Use
from gpusim.system.sharing import Demand

_WARMTH_STEPS = 32
_ON_CHIP = ("l2", "dram", "atomics")
"""Resources of the whole chip. Each of the others is part of an SM."""


def cost_key(kernel: Kernel, launch: Launch) -> Hashable:
    """Equal for launches that take equally long, whichever buffers they are given."""
    args = tuple((key, _identity(value)) for key, value in keyed(launch.args).items())
    return kernel, repr((launch.grid, launch.block, launch.shared, launch.registers)), args


def _identity(value: Any) -> Hashable:
    """An array is itself. It stays alive in its `Call`, so its id is not used again."""
    if isinstance(value, Buffer):
        return _identity(value.contents), value.memory == "zero-copy"
    is_plain = isinstance(value, int | float | str | bytes | np.number | Declared)
    return (type(value).__name__, value) if is_plain else id(value)


class _Traffic(NamedTuple):
    """The bytes requested through one pointer. ``key`` is None unless that is a `Buffer`."""

    key: Any
    read_bytes: float
    written_bytes: float
    distinct_bytes: float


class KernelCost:
    """One distinct launch. ``prediction`` is cold, and the warm one is made only if needed."""

    def __init__(self, kernel: Kernel, launch: Launch, device: Device) -> None:
        self.kernel, self.launch, self.device = kernel, launch, device
        cold = examine(self._prepare("cold"))
        self.prediction = cold.prediction
        self._sm_share = cold.job.placement.sms / device.sm.count
        self._demands: dict[int, Demand] = {}
        traffic = dict(_traffic(cold, launch))
        self._on_gpu = {at: each for at, each in traffic.items() if not self._is_mapped(each)}
        mapped = list(filter(self._is_mapped, traffic.values()))
        missed = 1 - self.prediction.counters.l1_hit_rate
        self._link_bytes = {
            "upload": sum(max(missed * t.read_bytes, _distinct_reads(t)) for t in mapped),
            "download": sum(each.written_bytes for each in mapped),
        }
        if self._link_bytes["upload"]:
            latency_ns = max(self.device.link.load_latency_ns, self.device.dram.latency_ns)
            self.device = self.device.replace({"dram.latency_ns": latency_ns})
            self.prediction = examine(self._prepare("cold")).prediction

    def uses(self, args: Mapping[Any, Any]) -> tuple[Use, ...]:
        """What a launch with these arguments leaves in L2. One buffer may be passed twice."""
        found: dict[Hashable, Use] = {}
        for at, each in self._on_gpu.items():
            buffer = (self, at) if each.key is None else args[each.key]
            _, size_bytes, is_read = found.get(buffer, (buffer, 0, False))
            found[buffer] = Use(
                buffer, max(size_bytes, each.distinct_bytes), is_read or each.read_bytes > 0
            )
        return tuple(found.values())

    def demand(self, warmth: float) -> Demand:
        """The work, between a cold start (0) and a repeat (1). Host memory is never warm."""
        step = 0 if self._link_bytes["upload"] else round(warmth * _WARMTH_STEPS)
        if step not in self._demands:
            self._demands[step] = self._demand(step / _WARMTH_STEPS)
        return self._demands[step]

    def _demand(self, warmth: float) -> Demand:
        cold = self._needs_us(self.prediction)
        warm = self._needs_us(self._warm) if warmth else cold
        needs_us = {name: cold[name] + warmth * (warm[name] - cold[name]) for name in cold}
        for name, size_bytes in self._link_bytes.items():
            needs_us[name] = size_bytes / self.device.link.bandwidth_gb_s / 1e3
        time_us = max(needs_us.pop("time"), needs_us["upload"], needs_us["download"], 1e-9)
        shares = {name: min(need / time_us, 1.0) for name, need in needs_us.items() if need > 0}
        return Demand(time_us, shares, min(self.prediction.occupancy.waves_per_sm, 1.0))

    def _needs_us(self, prediction: Prediction) -> dict[str, float]:
        """Its time without the launch's own, and how long it holds all of each resource."""
        overhead_us, bounds_us = self.device.dispatch.overhead_ns / 1e3, prediction.bounds_us
        needs_us = {n: us * (1 if n in _ON_CHIP else self._sm_share) for n, us in bounds_us.items()}
        needs_us["launch"] = bounds_us["launch"] - overhead_us
        return needs_us | {"time": prediction.time_us - overhead_us}

    @cached_property
    def _warm(self) -> Prediction:
        return examine(self._prepare("warm")).prediction

    def _is_mapped(self, traffic: _Traffic) -> bool:
        return (
            traffic.key is not None and keyed(self.launch.args)[traffic.key].memory == "zero-copy"
        )

    def _prepare(self, cache: str) -> Prepared:
        given = keyed(self.launch.args).items()
        args = {key: v.contents if isinstance(v, Buffer) else v for key, v in given}
        return prepare(self.kernel, self.device, replace(self.launch, args=args, cache=cache))


def _distinct_reads(traffic: _Traffic) -> float:
    return min(traffic.read_bytes, traffic.distinct_bytes)


def _traffic(cold: Examined, launch: Launch) -> Iterator[tuple[Field, _Traffic]]:
    """The traffic through each pointer, outputs last. A cold launch fetches all that it reads."""
    arguments, fetched = cold.job.tracer.arguments, cold.prediction.counters.dram_read_bytes
    keys = {
        arguments.field(k): k
        for k, value in keyed(launch.args).items()
        if isinstance(value, Buffer)
    }
    reads, writes = _requested_bytes(cold)
    for at in sorted(reads | writes, key=lambda at: (writes[at] > 0, at)):
        touched = max(min(reads[at], fetched), writes[at])
        size_bytes = arguments.buffers[at].size_bytes if at in arguments.buffers else None
        distinct = min(touched, size_bytes or touched)
        yield at, _Traffic(keys.get(at), reads[at], writes[at], distinct)


def _requested_bytes(cold: Examined) -> tuple[Counter[Field], Counter[Field]]:
    """Read and written. An access that may go through several pointers is split among them."""
    pointers, device = cold.job.program.pointers, cold.job.device
    reads, writes = Counter[Field](), Counter[Field]()
    tallies = {
        Unit.GLOBAL_LOAD: [reads],
        Unit.GLOBAL_STORE: [writes],
        Unit.GLOBAL_ATOMIC: [reads, writes],
    }
    for (name, unit, instruction), sectors in cold.simulation.totals.items():
        if name == "sectors" and unit in tallies and instruction:
            roots = pointers.roots(instruction)
            each = round(sectors * device.l1.sector_bytes / len(roots))
            for tally in tallies[unit]:
                tally.update({Field(root.name, root.offset): each for root in roots})
    return reads, writes
