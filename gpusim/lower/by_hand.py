"""Operations that a user builds without PTX."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from numbers import Integral

import numpy as np

from gpusim._util.arrays import Array
from gpusim.codegen.assembly import Assembler
from gpusim.codegen.compiler import Code, CompiledRegion, assemble
from gpusim.codegen.operations import LOCAL, SHARED, Op, Site, Unit
from gpusim.errors import GpusimError
from gpusim.ptx.flow import BasicBlock
from gpusim.ptx.syntax import Instruction
from gpusim.trace.masks import Mask
from gpusim.trace.records import Access, Step, Trace
from gpusim.trace.values import Part, Sum

__all__ = ["LOCAL_BYTES", "Operation", "Unit", "build"]

LOCAL_BYTES = 1 << 19
"""The local memory of each thread."""

_WIDTHS_BYTES = (1, 2, 4, 8, 16, 32)
_ADDRESS_LIMIT = 1 << 48


@dataclass(frozen=True, eq=False)
class Operation:
    """One instruction of a warp. Warps issue their operations in order.

    ``after`` holds the positions, in the warp's list, of earlier operations whose results it
    needs; negative ones count back from itself. A memory operation has a byte address for each
    active lane, from lane 0 up.
    """

    unit: Unit
    after: Sequence[int] = ()
    addresses: Sequence[int] | Array = ()
    width_bytes: int = 4

    def __post_init__(self) -> None:
        if not isinstance(unit := self.unit, Unit):
            raise GpusimError(f"unit={self.unit!r}: give one such as gpusim.Unit.FP32")
        if not _are_integers(self.after):
            raise GpusimError(f"after={self.after!r}: give a list of positions, such as [-1]")
        if not isinstance(self.width_bytes, Integral) or self.width_bytes not in _WIDTHS_BYTES:
            raise GpusimError(f"width_bytes={self.width_bytes!r}: give one of {_WIDTHS_BYTES}")
        if not _are_integers(self.addresses):
            raise GpusimError("addresses: give a flat list of integers, one for each active lane")
        if bool(len(self.addresses)) != bool(_space(self.unit)):
            remedy = "leave them out" if len(self.addresses) else "give one for each active lane"
            raise GpusimError(f"addresses are for memory operations; for {unit.name}, {remedy}")
        addresses = np.asarray(self.addresses)
        limit = LOCAL_BYTES if self.unit in LOCAL else _ADDRESS_LIMIT
        if np.any((addresses < 0) | (addresses >= limit) | (addresses % self.width_bytes != 0)):
            raise GpusimError(
                f"addresses: give multiples of {self.width_bytes}, from 0 to below {limit:#x}"
            )


def _are_integers(values: object) -> bool:
    if isinstance(values, np.ndarray):
        return values.ndim == 1 and values.dtype.kind in "iu"
    return isinstance(values, Sequence) and all(isinstance(each, Integral) for each in values)


Warps = Sequence[Sequence[Operation]]
"""The operations of each warp of one block."""


def build(blocks: Sequence[Warps], warp_size: int) -> tuple[Code, list[Trace]]:
    """The code of some blocks, and a trace of each."""
    if not _is_nested(blocks, 3):
        raise GpusimError("give a list of blocks, each a list of warps, each a list of Operations")
    if not blocks or {len(block) for block in blocks} != {len(blocks[0])} - {0}:
        raise GpusimError("give at least one block, and the same number of warps in every block")
    assembler, heads = Assembler([]), {}
    compiled: dict[object, BasicBlock] = {}
    traces = [Trace(np.array([index])) for index in range(len(blocks))]
    for trace, block in zip(traces, blocks, strict=True):
        for number, warp in enumerate(block):
            shape = tuple((each.unit, tuple(each.after), each.width_bytes) for each in warp)
            if shape not in compiled:
                ops = _ops(warp)
                routine = assembler.add(ops, {}, Instruction("ret", (), ()))
                heads[len(compiled)] = CompiledRegion(routine, routine, 1)
                compiled[shape] = BasicBlock(len(compiled), tuple(op.origin for op in ops), ())
            trace.steps.append(_step(compiled[shape], warp, number, len(block), warp_size))
    return assemble(assembler, heads), traces


def _is_nested(value: object, depth: int) -> bool:
    if depth == 0:
        return isinstance(value, Operation)
    return isinstance(value, Sequence) and all(_is_nested(each, depth - 1) for each in value)


def _space(unit: Unit) -> str | None:
    if unit in SHARED or unit in LOCAL:
        return "shared" if unit in SHARED else "local"
    return "global" if unit >= Unit.GLOBAL_LOAD else "const" if unit == Unit.CONSTANT else None


def _ops(warp: Sequence[Operation]) -> list[Op]:
    ops: list[Op] = []
    for at, each in enumerate(warp):
        if not all(-at <= earlier < at for earlier in each.after):
            raise GpusimError(f"operation {at}: after={each.after} must name earlier operations")
        origin = Instruction(each.unit.name.lower(), (), (), line=at)
        space = _space(each.unit)
        site = Site(0, origin, space, int(each.width_bytes)) if space else None
        ops.append(Op(each.unit, origin, list({ops[k]: 0 for k in each.after}), site=site))
    return ops


def _step(block: BasicBlock, warp: Sequence[Operation], number: int, warps: int, size: int) -> Step:
    lane = np.arange(warps * size)[None] - number * size
    accesses = []
    for instruction, each in zip(block.instructions, warp, strict=True):
        if len(each.addresses) > size:
            raise GpusimError(f"operation {instruction.line}: give at most {size} addresses")
        if space := _space(each.unit):
            addresses = Part(np.asarray(each.addresses, np.int64).take(lane, mode="clip"))
            mask = _first_lanes(len(each.addresses), number, warps, size)
            accesses.append(Access(instruction, space, Sum(0, None, addresses), mask))
    return Step(block, _first_lanes(size, number, warps, size), accesses)


@lru_cache(maxsize=1024)
def _first_lanes(count: int, number: int, warps: int, size: int) -> Mask:
    """The mask of a block in which only the first lanes of one warp are active."""
    lane = np.arange(warps * size)[None] - number * size
    return Mask((lane >= 0) & (lane < count), size)
