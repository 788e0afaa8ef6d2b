"""Counts for the workload metrics, taken from the traces that a prediction makes anyway.

As in Kerr et al. (IISWC 2009), an event is one instruction issued for a whole thread block.
"""

import math
from collections import Counter, defaultdict
from functools import cache
from typing import NamedTuple

import numpy as np

from gpusim._util.arrays import Array
from gpusim.characterize.mix import kind_of, kinds, longest_chain
from gpusim.launch.buffers import REGION_BITS
from gpusim.lower.chunks import Lowering
from gpusim.lower.counting import FLOPS, Counts, Quantity, count
from gpusim.ptx.flow import BasicBlock
from gpusim.ptx.fragments import WARPGROUP_WARPS, shape_of
from gpusim.ptx.modifiers import PRODUCTS, width_bytes
from gpusim.ptx.program import Program
from gpusim.ptx.syntax import Instruction
from gpusim.trace.masks import Mask
from gpusim.trace.records import Access, Extent, Trace

EVENTS = Quantity("events")
ACCESS_EVENTS = {space: Quantity(f"{space} events") for space in ("global", "shared")}
BRANCHES, DIVERGENT = Quantity("branch events"), Quantity("divergent events")
CHAINS = Quantity("chained instructions")  # by warps, on the longest chain of their basic block
SPECIAL_OPERATIONS = Quantity("special operations")
FP16_FLOPS, TENSOR_FLOPS = Quantity("fp16"), Quantity("tensor")
GLOBAL_ACCESSES = Quantity("global accesses")  # by threads
LOADED_BYTES, STORED_BYTES = Quantity("loaded bytes"), Quantity("stored bytes")


def issued(kind: str) -> Quantity:
    """The warp instructions of one kind."""
    return Quantity(f"{kind} instructions")


class _Amounts(NamedTuple):
    """What one execution adds for each thread block, each warp and each thread that takes part."""

    block: dict[Quantity, int]
    warp: dict[Quantity, int]
    thread: dict[Quantity, int]


class EventCounter:
    """A ``count`` function for a ``Placement``. It also notes the longest block that it sees."""

    def __init__(self, program: Program) -> None:
        self._program = program
        self._of_block = cache(self._amounts)
        self._so_far: dict[bytes, Array] = {}  # events of batches that come in several pieces
        self.most_events, self.longest_block = 0.0, 0
        self.spans: dict[int, tuple[int, int]] = {}
        """For each buffer, the range of addresses that is accessed."""
        self.buffers: dict[Instruction, set[int]] = defaultdict(set)
        """The buffers that each global instruction touches."""

    def __call__(self, lowering: Lowering) -> Counts:
        """The usual counts of each block, and those of this module."""
        counts: Counts = defaultdict(lambda: np.zeros(1))
        steps = lowering.trace.steps
        uses = Counter((each.block, lowering.table_key(each), tuple(each.ways)) for each in steps)
        for (block, key, ways), times in uses.items():
            weights = times * lowering.tables[key]
            _add(counts, self._of_block(block), key[0], weights)
            if len(taken := [way for way in ways if way]) > 1 and _is_branch(block):
                parts = sum((way.warps.any(axis=1) for way in taken), np.zeros(1))
                counts[DIVERGENT] = counts[DIVERGENT] + (parts > 1) * weights.max(axis=1)
        self._count_accesses(lowering, counts)
        self._note_longest(lowering.trace, counts[EVENTS])
        return count(lowering) | counts

    def _amounts(self, block: BasicBlock) -> _Amounts:
        found = kinds(block.instructions, self._program)
        halves = (
            FLOPS.get(each.opcode, 0) * width_bytes(each) // 2
            for each in block.instructions
            if kind_of(each, self._program) == "fp16"
        )
        return _Amounts(
            block={EVENTS: block.length, BRANCHES: _is_branch(block)},
            warp={
                CHAINS: longest_chain([block]),
                TENSOR_FLOPS: sum(map(_product_flops, block.instructions)),
            }
            | {issued(k): n for k, n in found.items()},
            thread={SPECIAL_OPERATIONS: found["special"], FP16_FLOPS: sum(halves)},
        )

    def _count_accesses(self, lowering: Lowering, counts: Counts) -> None:
        """Count memory accesses by their own masks, so that predicated-off lanes are left out."""
        groups = defaultdict(list)
        for step in lowering.trace.steps:
            key = lowering.table_key(step)
            for access in step.accesses:
                groups[access.instruction, access.space, access.mask, key].append(access)
        for (_, space, mask, key), accesses in groups.items():
            weights = len(accesses) * lowering.tables[key] * mask.warps
            if space == "shared":
                _add(counts, _Amounts({ACCESS_EVENTS[space]: 1}, {}, {}), mask, weights)
            elif space == "global":
                _add(counts, _of_global(accesses[0]), mask, weights)
                self._widen_spans(accesses)

    def _widen_spans(self, accesses: list[Access]) -> None:
        instruction, extent = accesses[0].instruction, _extent(accesses[0])
        width = (extent.rows - 1) * extent.pitch_bytes + extent.row_bytes
        for low, high in (access.address.bounds for access in accesses):
            self.buffers[instruction].add(buffer := low >> REGION_BITS)
            lowest, end = self.spans.get(buffer, (low, high))
            self.spans[buffer] = min(low, lowest), max(high + width, end)

    def _note_longest(self, trace: Trace, events: Array) -> None:
        batch = trace.block_ids.tobytes()
        events = events + self._so_far.pop(batch, 0)
        if not trace.is_last:
            self._so_far[batch] = events
        elif events.max() > self.most_events:
            self.most_events = float(events.max())
            self.longest_block = int(trace.block_ids[events.argmax()])


def _is_branch(block: BasicBlock) -> bool:
    return block.instructions[-1].opcode in ("bra", "brx")


def _product_flops(instruction: Instruction) -> int:
    """A warp's part of a matrix product."""
    shape = shape_of(instruction) if instruction.opcode in PRODUCTS else None
    warps = WARPGROUP_WARPS if instruction.opcode.startswith("wgmma") else 1
    return 2 * math.prod(shape) // warps if shape else 0


def _extent(access: Access) -> Extent:
    return access.extent or Extent(width_bytes(access.instruction))


def _of_global(access: Access) -> _Amounts:
    moved, extent = LOADED_BYTES if access.instruction.writes else STORED_BYTES, _extent(access)
    each_thread = {GLOBAL_ACCESSES: 1, moved: extent.row_bytes * extent.rows}
    return _Amounts({ACCESS_EVENTS["global"]: 1}, {}, each_thread)


def _add(counts: Counts, amounts: _Amounts, mask: Mask, weights: Array) -> None:
    """``weights`` has the executions of each warp. A block has as many as its busiest warp."""
    executions = weights.max(axis=1), weights.sum(axis=1), (weights * mask.lanes_per_warp).sum(1)
    for each, times in zip(amounts, executions, strict=True):
        for quantity, amount in each.items():
            counts[quantity] = counts[quantity] + amount * times
