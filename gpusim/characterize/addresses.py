"""Metrics that need every thread's address, taken from a window of consecutive blocks."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np

from gpusim._util.arrays import Array
from gpusim.characterize.events import ACCESS_EVENTS, EVENTS, EventCounter
from gpusim.characterize.reuse_distance import FIRST_USE, stack_distances
from gpusim.codegen.operations import Unit
from gpusim.launch.buffers import REGION_BITS
from gpusim.prediction.predict import Examined
from gpusim.ptx.flow import BasicBlock
from gpusim.ptx.modifiers import COPIES, LOADS, WRITES_MEMORY, width_bytes
from gpusim.ptx.program import Program
from gpusim.ptx.syntax import Instruction, Register
from gpusim.sampling.job import Job
from gpusim.trace.records import Access, Step
from gpusim.trace.skipping import Budget
from gpusim.trace.values import evaluate

GLOBAL = frozenset({Unit.GLOBAL_LOAD, Unit.GLOBAL_STORE, Unit.GLOBAL_ATOMIC})

_ACCESSES, _LANES, _SHARED_BYTES = 1 << 20, 1 << 17, 1 << 22
"""Limits on a window's thread accesses, threads and shared memory, which bound its memory use."""
_LOOP_INSTRUCTIONS, _MOST_EVENTS, _OVERRUN = 20_000, 10_000, 2
_NONE = -1


@dataclass(frozen=True)
class Reuse:
    """Reuse distance: the distinct bytes of global memory touched between two uses of a sector.

    ``histogram`` gives the share of requests whose distance is under each power of two, and not
    under the one before. With ``first_use`` it sums to one.
    """

    first_use: float
    median_bytes: float | None
    histogram: dict[int, float]


class Window(NamedTuple):
    """Some blocks' accesses to one state space. ``is_whole`` says that they are the launch's."""

    accesses: list[tuple[Step, Access]]
    shape: tuple[int, int]  # blocks and lanes
    is_whole: bool

    def by_lane(self) -> Iterator[tuple[Step, Access, Array, Array]]:
        """Each access with its step, and every lane's address and activity."""
        for step, access in self.accesses:
            addresses = np.broadcast_to(evaluate(access.address), self.shape)
            yield step, access, addresses, np.broadcast_to(access.mask.lanes, self.shape)


def window(examined: Examined, counted: EventCounter, space: str) -> Window:
    """Trace as many blocks as the limits allow, from the longest on, with long loops cut short."""
    (prediction, _, job), totals = examined, examined.simulation.totals
    blocks, share = job.launch.blocks, totals[ACCESS_EVENTS[space]] / totals[EVENTS]
    if not share:
        return Window([], (blocks, job.lanes), True)
    affordable = _ACCESSES / share / job.lanes  # events
    held_bytes = prediction.launch.shared_bytes if space == "shared" else 0
    limits = affordable / counted.most_events, _LANES / job.lanes, _SHARED_BYTES / (held_bytes + 1)
    size = int(np.clip(min(limits), 1, blocks))
    first = min(counted.longest_block, blocks - size)
    if job.program.may_spin:  # a block may wait for any that runs with it, or ran before
        first, size = 0, max(size, min(job.placement.wave, blocks))
    budget = Budget(min(affordable / size + 1, _LOOP_INSTRUCTIONS), _OVERRUN * _ACCESSES)
    trace = next(job.tracer.abridged(np.arange(first, first + size), budget))
    found = [(step, each) for step in trace.steps for each in step.accesses if each.space == space]
    kept = found[: min(_OVERRUN * _ACCESSES // (size * job.lanes) + 1, _MOST_EVENTS)]
    is_all_run = trace.is_last and not trace.skips and len(kept) == len(found)
    has_bulk_copies = any(each.extent for _, each in kept)  # only their first bytes are seen
    return Window(kept, (size, job.lanes), is_all_run and size == blocks and not has_bulk_copies)


def global_use(window: Window, job: Job) -> tuple[Array, float | None]:
    """The sectors that each warp requests, block by block, and Kerr's memory efficiency.

    The efficiency is the accesses by half-warps, over the cache lines that they touch.
    """
    device, blocks = job.device, window.shape[0]
    found = list(window.by_lane())
    if not found:
        return np.empty(0, np.int64), None
    addresses = np.stack([np.where(on, at, _NONE) for _, _, at, on in found], axis=1)
    by_warp = addresses.reshape(blocks, len(found), -1, device.warp_size)
    half = device.warp_size // 2 if device.warp_size % 2 == 0 else device.warp_size
    _, is_new = _distinct(by_warp.reshape(*by_warp.shape[:3], -1, half) // device.l1.line_bytes)
    weights = np.stack([np.broadcast_to(e[0].weight, by_warp.shape[::2]) for e in found], axis=1)
    lines = is_new.sum(axis=4)
    accesses, transactions = (float(np.vdot(each.sum(3), weights)) for each in (lines > 0, lines))
    sectors, is_new = _distinct(by_warp // device.l1.sector_bytes)
    return sectors[is_new], accesses / transactions


def _distinct(values: Array) -> tuple[Array, Array]:
    """The values sorted along the last axis, and a mask of each value's first occurrence."""
    values = np.sort(values)
    return values, np.diff(values, prepend=_NONE) != 0


def reuse(sectors: Array, sector_bytes: int) -> Reuse:
    """The reuse distances in a stream of sector requests."""
    distances = stack_distances(sectors)
    reused = distances[distances != FIRST_USE]
    powers = np.bincount(np.frexp(reused)[1]).tolist()
    return Reuse(
        first_use=1 - len(reused) / max(len(sectors), 1),
        median_bytes=float(np.median(reused)) * sector_bytes if len(reused) else None,
        histogram={sector_bytes << at: n / len(sectors) for at, n in enumerate(powers) if n},
    )


def footprint_sectors(examined: Examined, counted: EventCounter, sectors: Array) -> int:
    """Estimate the distinct sectors of the whole launch from the ``sectors`` of a window.

    A buffer has at most the sectors of its address range, and at most its requested sectors times
    the share of them that are distinct in the window.
    """
    size, requested = examined.job.device.l1.sector_bytes, defaultdict[int, float](float)
    for (name, unit, instruction), amount in examined.simulation.totals.items():
        if name == "sectors" and unit in GLOBAL and instruction:
            for buffer in counted.buffers[instruction]:
                requested[buffer] += amount
    seen, distinct = (_by_buffer(each * size) for each in (sectors, np.unique(sectors)))
    estimates = (
        min(
            (end - 1) // size - start // size + 1,
            requested[buffer] * (distinct[buffer] / seen[buffer] if buffer in seen else 1),
        )
        for buffer, (start, end) in counted.spans.items()
    )
    return round(sum(estimates))


def _by_buffer(addresses: Array) -> dict[int, int]:
    buffers, counts = np.unique(addresses >> REGION_BITS, return_counts=True)
    return dict(zip(buffers.tolist(), counts.tolist(), strict=True))


def data_flow(window: Window, examined: Examined) -> float:
    """The share of loads from shared memory that read what another thread has produced."""
    if not window.accesses:
        return 0.0
    (blocks, lanes), copies = window.shape, cache(_copies)
    shared_bytes, program = examined.prediction.launch.shared_bytes, examined.job.program
    writers = np.full(blocks * shared_bytes + 1, _NONE, np.int32)  # the last is for idle lanes
    starts, threads = np.arange(blocks)[:, None] * shared_bytes, np.arange(lanes)
    crossing = loads = 0.0
    for step, access, addresses, active in window.by_lane():
        instruction, places = access.instruction, starts + addresses
        if instruction.opcode in LOADS:
            writer = writers[np.where(active, places, -1)]
            crossing += _weighted((writer != _NONE) & (writer != threads), step)
            loads += _weighted(active, step)
        elif instruction.opcode in WRITES_MEMORY:
            is_copy = instruction in copies(step.block, program)
            written = places[active][:, None] + np.arange(width_bytes(instruction))
            writers[written] = _NONE if is_copy else np.nonzero(active)[1][:, None]
    return crossing / loads if loads else 0.0


def _weighted(lanes: Array, step: Step) -> float:
    by_warp = lanes.reshape(len(lanes), -1, step.mask.warp_size)
    if isinstance(step.weight, float):
        return step.weight * int(np.count_nonzero(lanes))
    return float((by_warp.sum(axis=2) * step.weight).sum())


def _copies(block: BasicBlock, program: Program) -> set[Instruction]:
    """The stores that only copy a value that the same basic block loaded from global memory."""
    loaded: set[str] = set()
    found = set()
    for each in block.instructions:
        values = each.sources[1:]
        is_loaded = all(isinstance(value, Register) and value.name in loaded for value in values)
        if each.opcode in COPIES or (each.opcode == "st" and is_loaded):
            found.add(each)
        loaded.difference_update(each.writes)
        if each.opcode in LOADS and "global" in program.pointers.spaces(each):
            loaded.update(each.writes)
    return found
