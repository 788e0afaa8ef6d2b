"""Control flow of one function: basic blocks, loops, post-dominators and liveness."""

from collections import defaultdict
from collections.abc import Container, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import networkx as nx

from gpusim.errors import GpusimError
from gpusim.ptx.modifiers import type_of
from gpusim.ptx.syntax import CARRY, Function, Immediate, Instruction, Register, Symbol

EXIT = -1
"""The successor of a block that ends the thread."""

MAX_LOOP_DEPTH = 64
JUMPS = ("bra", "brx", "ret", "exit", "trap")
BARRIERS = ("bar", "barrier", "barrier.cluster.wait")

_LONGEST_COPY_CHAIN = 8


def is_barrier(instruction: Instruction) -> bool:
    """Whether it synchronises the warps of a block."""
    return instruction.opcode in BARRIERS and "warp" not in instruction.modifiers


def syncs_warp(instruction: Instruction) -> bool:
    """Whether it waits for other lanes of its warp."""
    return "sync" in instruction.modifiers and not is_barrier(instruction)


def is_jump(instruction: Instruction) -> bool:
    """Whether it decides where the thread goes next."""
    return instruction.opcode in JUMPS


@dataclass(frozen=True, eq=False)
class BasicBlock:
    """Straight-line code. A jump or a barrier can only come last.

    ``successors`` lists a jump's targets, then the next block if control can fall through.
    """

    index: int
    instructions: tuple[Instruction, ...]
    successors: tuple[int, ...]

    @cached_property
    def length(self) -> int:
        """How many instructions of the file it holds."""
        return sum(not each.is_implied for each in self.instructions)


@dataclass(frozen=True, eq=False)
class Loop:
    """A cycle of blocks, inner loops included. ``depth`` is 0 for an outermost loop."""

    header: int
    blocks: frozenset[int]
    depth: int


class Flow:
    """The control-flow graph of a function, and what follows from it."""

    def __init__(self, function: Function, alone: Container[Instruction] = ()) -> None:
        """Each instruction in ``alone`` gets a block to itself."""
        self.function = function
        blocks = _basic_blocks(function, alone)
        graph = nx.DiGraph()  # given edges, the constructor would try to import pandas and SciPy
        graph.add_edges_from((block.index, to) for block in blocks for to in block.successors)
        self.graph = graph.subgraph(nx.descendants(graph, 0) | {0}).copy()
        self.blocks = {block.index: block for block in blocks if block.index in self.graph}
        self.loop_of: dict[int, Loop] = {}
        """The innermost loop around each block that is in one."""
        self.order = tuple(self._ordered(self.graph.subgraph(self.blocks), 0))
        """The blocks in topological order, back edges aside, with each loop after its last block.

        If the lanes at the earliest entry always run first, they reconverge at post-dominators.
        """
        self.loops = tuple(each for each in self.order if isinstance(each, Loop))

    def _ordered(self, graph: nx.DiGraph, depth: int) -> Iterator[BasicBlock | Loop]:
        if depth > MAX_LOOP_DEPTH:
            raise GpusimError(
                f"{self.function.name}, line {self.blocks[min(graph)].instructions[0].line}: "
                f"loops nest deeper than the limit of {MAX_LOOP_DEPTH}; flatten them"
            )
        dag = nx.condensation(graph)
        members = nx.get_node_attributes(dag, "members")
        for node in nx.lexicographical_topological_sort(dag, key=lambda n: min(members[n])):
            nodes = members[node]
            first = min(nodes)
            if len(nodes) == 1 and not graph.has_edge(first, first):
                yield self.blocks[first]
                continue
            entries = (n for n in nodes if n == 0 or not nodes.issuperset(self.graph.pred[n]))
            loop = Loop(min(entries), frozenset(nodes), depth)
            self.loop_of.update(dict.fromkeys(nodes, loop))
            body = graph.subgraph(nodes).copy()
            body.remove_edges_from(list(body.in_edges(loop.header)))
            yield from self._ordered(body, depth + 1)
            yield loop

    def instructions(self, loop: Loop | None = None) -> Iterator[Instruction]:
        """The reachable instructions of the function, or of one loop, in flow order."""
        for block in self.blocks_of(loop):
            yield from block.instructions

    def blocks_of(self, loop: Loop | None = None) -> Iterator[BasicBlock]:
        """The blocks of the function, or of one loop, in flow order."""
        for each in self.order:
            if isinstance(each, BasicBlock) and (loop is None or each.index in loop.blocks):
                yield each

    def exits(self, loop: Loop) -> list[BasicBlock]:
        """The blocks from which a thread can leave the loop."""
        return [b for b in self.blocks_of(loop) if not loop.blocks.issuperset(b.successors)]

    def has_side_entry(self, loop: Loop) -> bool:
        """Whether a thread can enter the loop elsewhere than at its header."""
        inner = loop.blocks - {loop.header}
        return not all(loop.blocks.issuperset(self.graph.pred[block]) for block in inner)

    def on_every_trip(self, loop: Loop) -> set[int]:
        """The blocks that run exactly once in each completed trip."""
        body = self.graph.subgraph(loop.blocks).copy()
        body.add_edges_from([(latch, EXIT) for latch in body.pred[loop.header]])
        dominators = nx.immediate_dominators(body, loop.header)
        chain = [dominators[EXIT]]
        while chain[-1] != loop.header:
            chain.append(dominators[chain[-1]])
        return {block for block in chain if self.loop_of[block] is loop}

    @cached_property
    def post_dominators(self) -> dict[int, int]:
        """Each block's immediate post-dominator. Blocks that never reach an exit are absent."""
        if EXIT not in self.graph:
            return {}
        return dict(nx.immediate_dominators(self.graph.reverse(copy=False), EXIT))

    @cached_property
    def definitions(self) -> dict[str, list[Instruction]]:
        """The instructions that write each register."""
        return self._index("writes")

    @cached_property
    def uses(self) -> dict[str, list[Instruction]]:
        """The instructions that read each register."""
        return self._index("reads")

    def _index(self, role: str) -> dict[str, list[Instruction]]:
        index = defaultdict(list)
        for instruction in self.instructions():
            for name in getattr(instruction, role):
                index[name].append(instruction)
        return index

    def feeding(self, instruction: Instruction) -> Iterator[Instruction]:
        """The definitions that may reach its operands."""
        for name in instruction.reads:
            nearest = self._written_in_block.get((instruction, name))
            yield from (nearest,) if nearest else self.definitions[name]

    @cached_property
    def _written_in_block(self) -> dict[tuple[Instruction, str], Instruction]:
        """For each use, the unguarded definition earlier in its block that reaches it."""
        found: dict[tuple[Instruction, str], Instruction] = {}
        for block in self.blocks.values():
            latest: dict[str, Instruction | None] = {}
            for each in block.instructions:
                found |= {(each, name): by for name in each.reads if (by := latest.get(name))}
                latest |= dict.fromkeys(each.writes, None if each.guard else each)
        return found

    def sole_definition(self, name: str) -> Instruction | None:
        """The instruction that gives a register its value, if there is only one."""
        found = self.definitions[name]
        return found[0] if len(found) == 1 and found[0].guard is None else None

    def is_read_as(self, operand: object, ptx_type: str) -> bool:
        """Whether an instruction of some type reads a register, or a copy of it."""
        copies = [operand.name] if isinstance(operand, Register) else []
        seen = set(copies)
        while copies:
            for use in self.uses[copies.pop()]:
                if type_of(use) == ptx_type:
                    return True
                if use.opcode in ("mov", "selp") and type_of(use) == f"b{ptx_type[1:]}":
                    copies += set(use.writes) - seen
                    seen.update(use.writes)
        return False

    def fixed_address(self, access: Instruction) -> Symbol | None:
        """The symbol and offset that a memory instruction always addresses, if it has one."""
        if access.address is None:
            return None
        base: object = access.address.base
        offset = access.address.offset
        for _ in range(_LONGEST_COPY_CHAIN):
            source = self.sole_definition(base.name) if isinstance(base, Register) else None
            match source and (source.opcode, *source.sources):
                case ("mov" | "cvta", copied):
                    base = copied
                case ("add", added, Immediate(int(constant))):
                    base, offset = added, offset + constant
                case _:
                    break
        return Symbol(base.name, base.offset + offset) if isinstance(base, Symbol) else None

    @cached_property
    def register_types(self) -> dict[str, str]:
        """The declared type of each register."""
        return {**self.function.registers, CARRY.name: "pred"}

    @cached_property
    def live_in(self) -> dict[int, frozenset[str]]:
        """The registers whose values may be read after entering each block."""
        summaries = {index: _summary(block) for index, block in self.blocks.items()}
        live: dict[int, frozenset[str]] = dict.fromkeys((EXIT, *self.blocks), frozenset())
        pending = dict.fromkeys(block.index for block in self.blocks_of())
        while pending:
            index, _ = pending.popitem()
            read, written = summaries[index]
            after = frozenset().union(*(live[to] for to in self.blocks[index].successors))
            if (before := (after - written) | read) != live[index]:
                live[index] = before
                pending.update(dict.fromkeys(self.graph.pred[index]))
        return live


def _summary(block: BasicBlock) -> tuple[set[str], set[str]]:
    """The registers that a block reads before writing, and those it always writes."""
    read: set[str] = set()
    written: set[str] = set()
    for instruction in block.instructions:
        read.update(name for name in instruction.reads if name not in written)
        if instruction.guard is None:
            written.update(instruction.writes)
    return read, written


def _targets(function: Function, instruction: Instruction) -> list[int]:
    """The indices of the instructions that a branch may go to."""
    label = instruction.operands[-1] if instruction.operands else None
    if instruction.opcode not in ("bra", "brx") or not isinstance(label, Symbol):
        return []
    names = function.branch_targets.get(label.name, (label.name,))
    return [function.labels[name] for name in names if name in function.labels]


def _block_starts(function: Function, alone: Container[Instruction]) -> set[int]:
    """In a kernel with locks, lanes may wait at a ``.sync`` instruction, so it starts a block."""
    code = function.instructions
    has_locks = any(e.opcode == "atom" and {"cas", "exch"} & set(e.modifiers) for e in code)
    starts = {0}
    for at, instruction in enumerate(code):
        if is_jump(instruction) or is_barrier(instruction):
            starts.update((at + 1, *_targets(function, instruction)))
        elif instruction in alone:
            starts.update((at, at + 1))
        elif has_locks and syncs_warp(instruction):
            starts.add(at)
    return starts


def _basic_blocks(function: Function, alone: Container[Instruction]) -> list[BasicBlock]:
    code = (*function.instructions, Instruction("ret", (), (), line=function.line))
    bounds = sorted({*_block_starts(function, alone), len(code)})
    index_at = {start: index for index, start in enumerate(bounds)}
    blocks = []
    for index, (start, stop) in enumerate(pairwise(bounds)):
        last = code[stop - 1]
        successors = [index_at[at] for at in _targets(function, last)]
        if is_jump(last) and not successors:
            successors.append(EXIT)
        if last.guard or not is_jump(last):
            successors.append(index + 1)
        blocks.append(BasicBlock(index, code[start:stop], tuple(successors)))
    return blocks
