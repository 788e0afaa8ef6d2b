"""The bytes that a launch moves through each pointer, and over the link to the host."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from gpusim.codegen.operations import Unit
from gpusim.devices import Device
from gpusim.engine.parameters import cycles_of
from gpusim.launch.buffers import REGION_BITS
from gpusim.launch.parameters import Field
from gpusim.ptx.syntax import Instruction
from gpusim.result import Counters
from gpusim.sampling.job import Job, Simulation


class Traffic(NamedTuple):
    """The bytes requested through one pointer, and how many of them are distinct."""

    read_bytes: float
    written_bytes: float
    distinct_bytes: float
    is_mapped: bool
    base: int  # of the allocation


class LinkTraffic(NamedTuple):
    """The bytes that cross the link because buffers lie in mapped host memory."""

    read_bytes: float
    written_bytes: float

    def applied(
        self, bounds: dict[str, float], counters: Counters, device: Device
    ) -> tuple[dict[str, float], Counters]:
        """Move these bytes from DRAM, where the engine has them, to the link. It is full duplex."""
        reads = max(counters.dram_read_bytes - round(self.read_bytes), 0)
        writes = max(counters.dram_write_bytes - round(self.written_bytes), 0)
        left = (reads + writes) / max(counters.dram_read_bytes + counters.dram_write_bytes, 1)
        link = cycles_of(max(self) / device.link.bandwidth_gb_s, device)
        bounds = bounds | {"dram": left * bounds["dram"], "link": link}
        return bounds, replace(counters, dram_read_bytes=reads, dram_write_bytes=writes)


NO_LINK = LinkTraffic(0, 0)


def traffic(job: Job, simulation: Simulation) -> dict[Field, Traffic]:
    """By pointer, outputs last. One that was loaded is a nameless field at its allocation's base.

    No more distinct bytes are read than came from DRAM, which holds for cold caches.
    """
    arguments, found = job.tracer.arguments, {}
    fetched = round(simulation.measurement.tally["dram_reads"]) * job.device.l1.sector_bytes
    reads, writes = _requested_bytes(job, simulation)
    for field in sorted(reads | writes, key=lambda each: (writes[each] > 0, each)):
        binding = arguments.buffers.get(field)
        touched = max(min(reads[field], fetched), writes[field])
        address = binding.address if binding else field.offset
        allocation = arguments.memory.regions.get(address >> REGION_BITS)
        size_bytes = allocation and allocation.size_bytes
        if binding and size_bytes:
            size_bytes = (size_bytes if binding.stop is None else binding.stop) - binding.start
        distinct = min(touched, size_bytes or touched)
        is_mapped = bool(allocation and allocation.is_mapped)
        found[field] = Traffic(
            reads[field], writes[field], distinct, is_mapped, allocation.base if allocation else 0
        )
    return found


def link_traffic(job: Job, simulation: Simulation) -> LinkTraffic:
    """Loads that miss L1 cross the link, and so does every store."""
    if not any(each.is_mapped for each in job.tracer.arguments.memory.regions.values()):
        return NO_LINK
    mapped = [each for each in traffic(job, simulation).values() if each.is_mapped]
    tally = simulation.measurement.tally
    missed = tally["l1_misses"] / max(tally["l1_hits"] + tally["l1_misses"], 1)
    reads = (max(missed * e.read_bytes, min(e.read_bytes, e.distinct_bytes)) for e in mapped)
    return LinkTraffic(float(sum(reads)), sum(each.written_bytes for each in mapped))


def _requested_bytes(job: Job, simulation: Simulation) -> tuple[Counter[Field], Counter[Field]]:
    """Read and written. An access that may go through several pointers is split among them."""
    reads, writes = Counter[Field](), Counter[Field]()
    tallies = {
        Unit.GLOBAL_LOAD: [reads],
        Unit.GLOBAL_STORE: [writes],
        Unit.GLOBAL_ATOMIC: [reads, writes],
    }
    for (name, unit, instruction), sectors in simulation.totals.items():
        if name == "sectors" and unit in tallies and instruction:
            fields = list(_pointers(job, instruction))
            each = round(sectors * job.device.l1.sector_bytes / len(fields))
            for tally in tallies[unit]:
                tally.update(dict.fromkeys(fields, each))
    return reads, writes


def _pointers(job: Job, access: Instruction) -> Iterator[Field]:
    if reached := job.tracer.reached.get(access):
        return (Field("", base) for base in reached)
    return (Field(root.name, root.offset) for root in job.program.pointers.roots(access))
