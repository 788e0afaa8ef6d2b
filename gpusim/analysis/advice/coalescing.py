"""Uncoalesced accesses, and the addresses that they would have with a better data layout.

A strided access gets the transposed layout, as when an array of structures becomes a structure
of arrays. That maps addresses one to one, so the data keeps its size and its reuse.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cache, partial
from typing import NamedTuple, TypeVar

import numpy as np

from gpusim._util.arrays import Array
from gpusim.analysis.advice.sample import Cost, TraceSample, Waste, trace_edit
from gpusim.codegen.operations import Unit
from gpusim.launch.buffers import REGION_BITS
from gpusim.ptx.syntax import Instruction
from gpusim.trace.masks import Mask
from gpusim.trace.records import Access, Trace
from gpusim.trace.values import Part, Sum, evaluate

_WASTEFUL = 1.6
"""The ratio of sectors taken to sectors needed. Misalignment alone stays under it."""
_FEW_SECTORS = 2.5
"""A request of fewer sectors, such as a broadcast to each half-warp, is not reported."""
_SAMPLED_WARPS = 64

Addresses = TypeVar("Addresses", int, Array)


class _Transposed(NamedTuple):
    """The layout for a strided access: runs of bytes that were a pitch apart become adjacent."""

    start: int
    run_bytes: int
    pitch_bytes: int
    plane_bytes: int

    def moved(self, distance: Addresses) -> Addresses:
        row, column = distance // self.pitch_bytes, distance % self.pitch_bytes
        plane, byte = column // self.run_bytes, column % self.run_bytes
        moved: Addresses = plane * self.plane_bytes + row * self.run_bytes + byte
        return moved

    def part(self, part: Part | None) -> Part | None:
        return part and Part(self.moved(part.array))


class _Gathered(NamedTuple):
    """The layout for a gather: a warp's lanes become adjacent, near its first active lane."""

    width_bytes: int

    def part(self, lanes: Part | None, mask: Mask) -> Part | None:
        if lanes is None:
            return None
        addresses, active = _by_warp(lanes.array, mask)
        first = np.take_along_axis(addresses, active.argmax(axis=2, keepdims=True), 2)
        steps = np.arange(mask.warp_size) * self.width_bytes
        moved = first - first % (mask.warp_size * self.width_bytes) + steps
        return Part(moved.reshape(len(moved), -1))


def costs(sample: TraceSample) -> Iterator[Cost]:
    """Each line whose global loads or stores take far more sectors than their bytes fill."""
    found = sample.waste((Unit.GLOBAL_LOAD, Unit.GLOBAL_STORE), _WASTEFUL).items()
    wasteful = {key: each for key, each in found if each.taken / each.requests > _FEW_SECTORS}
    layouts = _layouts(sample, wasteful)
    for line, instructions in sample.by_line(layouts).items():
        requests, taken, needed = Waste.total(wasteful[each] for each in instructions)
        description = (
            f"an uncoalesced access, with {taken / requests:.0f} sectors a request "
            f"where {needed / requests:.0f} would do"
        )
        own = {each: layouts[each] for each in instructions}
        yield Cost("coalescing", line, description, trace_edit(partial(_coalesced, own)))


def _layouts(
    sample: TraceSample, wasteful: Mapping[Instruction, Waste]
) -> dict[Instruction, _Transposed | _Gathered]:
    lowering, line_bytes = sample.lowering, sample.placement.device.l1.line_bytes
    widths = {instruction: pattern.width_bytes for pattern, instruction, _ in lowering.pattern_uses}
    bounds: dict[int, list[int]] = defaultdict(list)
    examples: dict[Instruction, Access] = {}
    for access in (each for step in lowering.trace.steps for each in step.accesses):
        if access.space == "global" and access.instruction in wasteful:
            bounds[_buffer(access)] += access.address.bounds
            examples.setdefault(access.instruction, access)
    layouts: dict[Instruction, _Transposed | _Gathered] = {}
    for instruction, access in examples.items():
        layouts[instruction] = _Gathered(widths[instruction])
        if stride := _stride(access, widths[instruction]):
            (run, pitch), ends = stride, bounds[_buffer(access)]
            start = min(ends) // line_bytes * line_bytes
            plane = -(-((max(ends) - start) // pitch + 1) * run // line_bytes) * line_bytes
            layouts[instruction] = _Transposed(start, run, pitch, plane)
    return layouts


def _buffer(access: Access) -> int:
    return access.address.bounds[0] >> REGION_BITS


def _by_warp(addresses: Array, mask: Mask) -> tuple[Array, Array]:
    """Addresses and active lanes, by block, warp and lane."""
    addresses, active = np.broadcast_arrays(addresses, mask.lanes)
    shape = len(active), -1, mask.warp_size
    return addresses.reshape(shape), active.reshape(shape)


def _stride(access: Access, width_bytes: int) -> tuple[int, int] | None:
    """The length and the pitch of the runs of bytes that most warps touch, if regular."""
    addresses, active = _by_warp(evaluate(access.address), access.mask)
    is_busy = active.any(axis=2)
    warps = list(zip(addresses[is_busy], active[is_busy], strict=True))[:_SAMPLED_WARPS]
    votes: Counter[tuple[int, int]] = Counter()
    for own, lanes in warps:
        distinct = np.unique(own[lanes])
        starts = np.flatnonzero(np.diff(distinct, prepend=distinct[0]) != width_bytes)
        pitches = np.unique(np.diff(distinct[starts]))
        if len(pitches) == 1:
            votes[int(starts[1]) * width_bytes, int(pitches[0])] += 1
    return next((stride for stride, count in votes.items() if 2 * count > len(warps)), None)


def _coalesced(layouts: Mapping[Instruction, _Transposed | _Gathered], trace: Trace) -> Trace:
    """The trace with new addresses. Equal parts stay one object, so each is analysed only once."""
    transposed, gathered = cache(_Transposed.part), cache(_Gathered.part)

    def moved(access: Access) -> Access:
        layout, (offset, block, lanes) = layouts.get(access.instruction), access.address
        if layout is None or access.space != "global":
            return access
        if isinstance(layout, _Gathered):
            return access._replace(address=Sum(offset, block, gathered(layout, lanes, access.mask)))
        offset = layout.start + layout.moved(offset - layout.start)
        return access._replace(
            address=Sum(offset, transposed(layout, block), transposed(layout, lanes))
        )

    steps = [replace(step, accesses=list(map(moved, step.accesses))) for step in trace.steps]
    return replace(trace, steps=steps)
