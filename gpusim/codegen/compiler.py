"""Compile a kernel to abstract operations, with the passes that model ptxas."""

from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from gpusim._util.arrays import Array
from gpusim.codegen.assembly import Assembler, Routine
from gpusim.codegen.operations import Needs, Op, Unit
from gpusim.codegen.pipes import add_crossing_lags, balance, use_uniform_datapath
from gpusim.codegen.regions import Region, regions
from gpusim.codegen.scheduling import Registers, schedule, update_in_place
from gpusim.codegen.selection import Selection
from gpusim.codegen.selector import Selector
from gpusim.codegen.tensor import check_products
from gpusim.codegen.timing import assumed_timing
from gpusim.codegen.vectorization import merge
from gpusim.devices.spec import Device
from gpusim.ptx.program import Program
from gpusim.ptx.syntax import Instruction

_LEAST_BUDGET = 32
"""ptxas uses fewer registers than this only if it has no use for more."""

_RESERVED_REGISTERS = 4
"""The stack pointer, and a margin for the allocator's alignment of pairs and quads."""


class RegisterAllocation(NamedTuple):
    """What the register allocator made of a kernel."""

    registers: int
    spill_load_words: int = 0
    spill_store_words: int = 0


class Head(NamedTuple):
    """The code of the region that starts at some block, once and unrolled."""

    once: Routine
    unrolled: Routine
    unroll: int


@dataclass(frozen=True, eq=False)
class Code:
    """A table of operations, the instruction behind each, and the routines that it holds."""

    ops: Array
    origins: list[Instruction]
    slots: int  # in each warp's scoreboard
    heads: dict[int, Head]
    sites: dict[Instruction, int]  # a number for each instruction that touches memory


def assemble(assembler: Assembler, heads: dict[int, Head]) -> Code:
    """The finished code."""
    accesses = (
        access for head in heads.values() for access in head.once.accesses + head.unrolled.accesses
    )
    instructions = dict.fromkeys(site.instruction for site, _, _ in accesses)
    sites = {instruction: at for at, instruction in enumerate(instructions)}
    return Code(assembler.table(), assembler.origins, assembler.slots, heads, sites)


def estimate_registers(program: Program) -> int:
    """The most words that are live at once in program order, for when there is no ptxas."""
    flow, most = program.flow, 0
    words = {name: (t != "pred") + t.endswith("64") for name, t in flow.register_types.items()}
    for block in flow.blocks_of():
        live = set().union(*(flow.live_in[to] for to in block.successors))
        total = sum(words[name] for name in live)
        for instruction in reversed(block.instructions):
            ended = live.intersection(instruction.writes)
            live -= ended
            begun = set(instruction.reads) - live
            live |= begun
            total += sum(words[name] for name in begun) - sum(words[name] for name in ended)
            most = max(most, total)
    return most + _RESERVED_REGISTERS


@lru_cache(maxsize=16)
def compile_kernel(program: Program, device: Device, allocation: RegisterAllocation) -> Code:
    """Fold, fuse, expand, predicate, unroll, merge and schedule a whole kernel."""
    check_products(program, device)
    compiler = _Compiler(program, device, allocation)
    heads = {}
    for region in compiler.regions:
        once = compiler.routine(region, 1)
        unrolled = compiler.routine(region, region.unroll) if region.unroll > 1 else once
        heads[region.blocks[0].index] = Head(once, unrolled, region.unroll)
    return assemble(compiler.assembler, heads)


class _Compiler:
    def __init__(self, program: Program, device: Device, allocation: RegisterAllocation) -> None:
        self._flow, self._device, self._allocation = program.flow, device, allocation
        self._selector = Selector(program, device)
        self.regions = list(regions(self._selector))
        entering = (self._flow.live_in[region.blocks[0].index] for region in self.regions)
        self.assembler = Assembler(sorted(frozenset().union(*entering)))
        self._timing = assumed_timing(device)

    def routine(self, region: Region, copies: int) -> Routine:
        selection = Selection(self._selector, region, copies)
        last = region.blocks[-1]
        leaving = frozenset().union(*(self._flow.live_in[to] for to in last.successors))
        outputs = {name: needs for name, needs in selection.values.items() if name in leaving}
        ops, outputs = _replaced(selection.ops, outputs, merge(selection.ops, self._selector.facts))
        use_uniform_datapath(ops)
        balance(ops, self._device)
        add_crossing_lags(ops, self._timing)
        lasting = [need for name in leaving for need in outputs.get(name, (name,))]
        if region.loop:
            update_in_place(ops, self._selector.program.induction(region.loop).variables)
        ops = schedule(ops, self._registers(region, ops, lasting), self._timing)
        ops = self._with_spills(ops, region, copies)
        return self.assembler.add(ops, outputs, last.instructions[-1])

    def _registers(self, region: Region, ops: list[Op], lasting: list[Op | str]) -> Registers:
        entering = self._flow.live_in[region.blocks[0].index]
        inputs = {name: self._selector.held_words(name) for name in entering}
        budget = max(self._allocation.registers, _LEAST_BUDGET) - _RESERVED_REGISTERS
        return Registers(budget, inputs, ops, lasting)

    def _with_spills(self, ops: list[Op], region: Region, copies: int) -> list[Op]:
        """ptxas reports only how much it spills, so that is spread evenly over the code."""
        instructions = copies * sum(len(block.instructions) for block in region.blocks)
        spilled = self._allocation.spill_load_words + self._allocation.spill_store_words
        count = round(spilled * instructions / len(self._selector.choices))
        result = list(ops)
        for at in reversed(range(count if ops else 0)):
            position = at * len(ops) // count
            result.insert(position, Op(Unit.SPILL, ops[position].origin, []))
        return result


def _replaced(
    ops: list[Op], outputs: dict[str, Needs], keepers: dict[Op, Op]
) -> tuple[list[Op], dict[str, Needs]]:
    def renamed(needs: Needs | list[Op | str]) -> Needs:
        return tuple(dict.fromkeys(keepers.get(n, n) if isinstance(n, Op) else n for n in needs))

    ops = [op for op in ops if op not in keepers]
    for op in ops:
        op.needs = list(renamed(op.needs))
    return ops, {name: renamed(needs) for name, needs in outputs.items()}
