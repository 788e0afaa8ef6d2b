"""Count what each block of a lowered trace does, with skipped trips at their weights."""

from collections import Counter, defaultdict
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from gpusim._util.arrays import Array
from gpusim.codegen.operations import Unit
from gpusim.lower.chunks import Lowering
from gpusim.ptx.flow import BasicBlock
from gpusim.ptx.modifiers import type_of
from gpusim.ptx.syntax import Instruction

FLOPS = {"add": 1, "sub": 1, "mul": 1, "fma": 2, "mad": 2}


class Quantity(NamedTuple):
    """Something counted. Traffic is counted for each unit and instruction."""

    name: str
    unit: Unit | None = None
    instruction: Instruction | None = None


INSTRUCTIONS, OPERATIONS = Quantity("instructions"), Quantity("operations")
LANE_INSTRUCTIONS = Quantity("lane instructions")
FP32_FLOPS, FP64_FLOPS = Quantity("fp32"), Quantity("fp64")

Counts = dict[Quantity, Array]
"""For each quantity, an amount for each block, or one that every block has."""


def count(lowering: Lowering) -> Counts:
    """The instructions, flops and traffic of each block."""
    counts: Counts = defaultdict(lambda: np.zeros(1))
    _count_instructions(lowering, counts)
    for (first_op, end_op, key), uses in lowering.routine_uses.items():
        counts[OPERATIONS] = counts[OPERATIONS] + uses * (end_op - first_op) * lowering.tables[
            key
        ].sum(axis=1)
    for (pattern, instruction, key), uses in lowering.pattern_uses.items():
        table, layout = lowering.tables[key], lowering.layouts[pattern]
        footprints = layout.footprints.reshape(-1, table.shape[1])
        columns = ("sectors", "line_count", "wavefronts", "ideal", "ideal", "addresses")
        amounts = np.array([footprints[name] for name in columns])
        amounts[3], amounts[4] = amounts[2] - amounts[3], amounts[2] > 0
        amounts[5] *= pattern.width_bytes
        if len(table) == 1:
            totals = (amounts @ (uses * table[0]))[:, layout.rows]
        else:
            totals = uses * (amounts[:, layout.rows] * table).sum(axis=2)
        for name, total in zip(TRAFFIC, totals, strict=True):
            quantity = Quantity(name, pattern.unit, instruction)
            counts[quantity] = counts[quantity] + total
    return dict(counts)


TRAFFIC = ("sectors", "lines", "wavefronts", "conflicts", "requests", "distinct bytes")


def _count_instructions(lowering: Lowering, counts: Counts) -> None:
    uses = Counter((step.block, lowering.table_key(step)) for step in lowering.trace.steps)
    for (block, key), times in uses.items():
        table = lowering.tables[key]
        counts[INSTRUCTIONS] = counts[INSTRUCTIONS] + times * block.length * table.sum(axis=1)
        for quantity, flops in _per_lane(block).items():
            counts[quantity] = counts[quantity] + times * flops * (
                table * key[0].lanes_per_warp
            ).sum(axis=1)


@lru_cache(maxsize=4096)
def _per_lane(block: BasicBlock) -> Counter[Quantity]:
    flops = Counter({LANE_INSTRUCTIONS: block.length})
    for each in block.instructions:
        quantity = {"f32": FP32_FLOPS, "f64": FP64_FLOPS}.get(type_of(each))
        if quantity and each.opcode in FLOPS:
            flops[quantity] += FLOPS[each.opcode]
    return flops


def totals(counts: Counts, shares: Array) -> Counter[Quantity]:
    """Sums over the blocks, each taken as many times as its share says."""
    whole = float(shares.sum())
    sums = {q: float(a[0]) * whole if len(a) == 1 else float(a @ shares) for q, a in counts.items()}
    return Counter(sums)
