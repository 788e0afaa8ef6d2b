"""Recognise the usual uses of atomics: counters, locks, retries, queues and grid barriers."""

from gpusim.ptx.flow import Loop
from gpusim.ptx.modifiers import READS_MEMORY
from gpusim.ptx.pointers import GRID_BARRIER, Root
from gpusim.ptx.program import Program
from gpusim.ptx.syntax import Immediate, Instruction, Register


def retries(program: Program) -> dict[Instruction, Loop]:
    """Each compare-and-swap that a loop repeats at one address, expecting what it last found."""
    flow, found = program.flow, {}
    for block in flow.blocks_of():
        loop = flow.loop_of.get(block.index)
        for each in block.instructions:
            if loop and _is_atom(each, "cas") and each.address:
                operands = each.address.base, *each.sources[1:2]
                if [_is_fed_back(program, loop, each, to) for to in operands] == [False, True]:
                    found[each] = loop
    return found


def _is_fed_back(program: Program, loop: Loop, atomic: Instruction, operand: object) -> bool:
    return isinstance(operand, Register) and atomic in program.slice([operand.name], loop)


def zeroed(program: Program) -> set[Root]:
    """The buffers that steer the kernel only as counters, as locks, or as the target of a retry."""
    reads = [each for each in program.steering if each.opcode in READS_MEMORY]
    retried = {each.address for each in retries(program)}
    usual = {e for e in reads if e.address in retried or _locks(program, e) or _counts(program, e)}
    roots = program.pointers.roots
    others = {root for each in reads if each not in usual for root in roots(each)}
    return {root for each in usual for root in roots(each)} - others


def _locks(program: Program, instruction: Instruction) -> bool:
    """Whether it takes a lock that is free when it is zero, or frees one."""
    if not _is_atom(instruction, "cas", "exch"):
        return False
    operands = [_literal(program, each) for each in instruction.sources[1:]]
    return operands in ([0, 1], [0], [1])


def _literal(program: Program, operand: object) -> float | None:
    if isinstance(operand, Register) and (move := program.flow.sole_definition(operand.name)):
        operand = move.sources[0] if move.opcode == "mov" and move.sources else None
    return operand.value if isinstance(operand, Immediate) else None


def _counts(program: Program, instruction: Instruction) -> bool:
    """Whether it increments a counter. One that ends a loop counts only if it is a work queue."""
    is_counter = _is_atom(instruction, "add", "inc")
    return is_counter and (instruction not in program.ending_loops or _has_queue(program))


def blocks_cooperate(program: Program) -> bool:
    """Whether what a block does depends on all that run with it, so that none can be left out."""
    return _has_queue(program) or syncs_grid(program)


def _has_queue(program: Program) -> bool:
    """Whether blocks go round a loop for as long as a counter that they share gives them work."""
    return any(
        _is_atom(each, "add", "inc") and "global" in program.pointers.spaces(each)
        for loop in program.flow.loops
        for each in program.slice(program.exit_reads(loop), loop)
    )


def syncs_grid(program: Program) -> bool:
    """Whether it uses the barrier of a cooperative launch, which ``grid.sync()`` does."""
    atomics = (each for each in program.flow.instructions() if each.opcode == "atom")
    return any(GRID_BARRIER in program.pointers.roots(each) for each in atomics)


def _is_atom(instruction: Instruction, *operations: str) -> bool:
    return instruction.opcode == "atom" and bool({*operations} & {*instruction.modifiers})
