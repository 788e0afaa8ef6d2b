"""Each thread's stack: ``alloca``, and the frames of recursive functions. It is local memory."""

from collections.abc import Collection
from dataclasses import replace
from itertools import accumulate

from gpusim.ptx.calling_convention import in_local_memory
from gpusim.ptx.editing import Editor, implied, in_place_of
from gpusim.ptx.flow import Flow
from gpusim.ptx.syntax import (
    CARRY,
    Address,
    Function,
    Immediate,
    Instruction,
    Register,
    Symbol,
    Variable,
)
from gpusim.ptx.types import TYPE_BITS

STACK_BYTES = 4096
"""Four times what CUDA gives a thread by default."""

SAVE, RESTORE = "<save>", "<restore>"
"""Placeholders around a call of a subroutine. They become pushes and pops of live registers."""

OVERFLOW = "<stack overflow>"
"""What a thread calls when its stack is full."""

OPCODES = frozenset({"alloca", "stacksave", "stackrestore"})

_STACK = Variable("<stack>", "local", "b8", STACK_BYTES, 16, is_array=True)
_TOP = Register("<top>")
_ALIGN_BYTES = 8


def on_stack(instruction: Instruction, stacked: Collection[str]) -> list[Instruction]:
    """Reach each ``stacked`` variable through the register of its name, which points to it."""
    operands, offset = list(instruction.operands), 0
    for at, operand in enumerate(operands):
        match operand:
            case Address(Symbol(name)) if name in stacked:
                operands[at] = Address(Register(name), operand.offset)
            case Symbol(name) if name in stacked:
                operands[at], offset = Register(name), operand.offset
    moved = in_local_memory(replace(instruction, operands=tuple(operands)))
    if not offset:
        return [moved]
    return [moved, implied(moved, "add.u64", operands[0], operands[0], offset)]


def with_stack(function: Function) -> Function:
    """The function with its uses of the stack expanded into arithmetic and local accesses."""
    if not any(each.opcode in OPCODES or each.opcode == SAVE for each in function.instructions):
        return function
    return _Stack(function).run()


class _Stack:
    """The stack grows upwards, and its top is always a multiple of 8."""

    def __init__(self, function: Function) -> None:
        self._function, self._editor = function, Editor(function)
        self._editor.variables[_STACK.name] = _STACK
        self._editor.register(_TOP.name, "b32")
        self._saved = _saved_registers(function)

    def run(self) -> Function:
        origin = Instruction("", (), (), line=self._function.line)
        return self._editor.rewritten(self._expanded, implied(origin, "mov.b32", _TOP, _base(0)))

    def _expanded(self, instruction: Instruction) -> list[Instruction]:
        match instruction.opcode, instruction.operands:
            case "stacksave", (target,):
                return [in_place_of(instruction, "cvt.u64.u32", target, _TOP)]
            case "stackrestore", (top,):
                return [in_place_of(instruction, "mov.b32", _TOP, top)]
            case "alloca", (_, _) | (_, _, Immediate(int())):
                return self._allocate(instruction)
        return self._frame(instruction) if instruction in self._saved else [instruction]

    def _allocate(self, alloca: Instruction) -> list[Instruction]:
        target, size, *rest = alloca.operands
        align = max([_ALIGN_BYTES, *(int(e.value) for e in rest if isinstance(e, Immediate))])
        start = self._editor.temporary("b32")
        return [
            implied(alloca, "add.u32", start, _TOP, align - 1),
            implied(alloca, "and.b32", start, start, -align),
            implied(alloca, "add.u32", _TOP, start, size),
            implied(alloca, "add.u32", _TOP, _TOP, _ALIGN_BYTES - 1),
            implied(alloca, "and.b32", _TOP, _TOP, -_ALIGN_BYTES),
            in_place_of(alloca, "cvt.u64.u32", target, start),
            *self._check(alloca),
        ]

    def _check(self, origin: Instruction) -> list[Instruction]:
        origin, is_full = replace(origin, guard=None), self._editor.temporary("pred")
        return [
            implied(origin, "setp.gt.u32", is_full, _TOP, _base(STACK_BYTES)),
            implied(replace(origin, guard=is_full), "call", Symbol(OVERFLOW)),
        ]

    def _frame(self, marker: Instruction) -> list[Instruction]:
        """Push or pop the registers that a call must keep, the widest first."""
        names = sorted(self._saved[marker], key=lambda name: (-self._size_bytes(name), name))
        *offsets, size = accumulate(map(self._size_bytes, names), initial=0)
        size += -size % _ALIGN_BYTES
        moves = [
            step
            for name, at in zip(names, offsets, strict=True)
            for step in self._move(marker, Register(name), Address(_TOP, at - size))
        ]
        if marker.opcode == SAVE:
            return [implied(marker, "add.u32", _TOP, _TOP, size), *self._check(marker), *moves]
        return [*moves, implied(marker, "sub.u32", _TOP, _TOP, size)]

    def _size_bytes(self, name: str) -> int:
        return max(TYPE_BITS[self._editor.registers.get(name, "pred")] // 8, 4)

    def _move(self, marker: Instruction, register: Register, place: Address) -> list[Instruction]:
        kind, is_save = f"local.b{8 * self._size_bytes(register.name)}", marker.opcode == SAVE
        is_predicate = self._editor.registers.get(register.name, "pred") == "pred"
        word = self._editor.temporary("b32") if is_predicate else register
        if is_save:
            steps = [implied(marker, "selp.b32", word, 1, 0, register)] * is_predicate
            return [*steps, implied(marker, f"st.{kind}", place, word)]
        steps = [implied(marker, "setp.ne.b32", register, word, 0)] * is_predicate
        return [implied(marker, f"ld.{kind}", word, place), *steps]


def _base(offset: int) -> Symbol:
    return Symbol(_STACK.name, offset)


def _saved_registers(function: Function) -> dict[Instruction, frozenset[str]]:
    """The caller-saved registers of each SAVE and RESTORE: live, and written by a subroutine.

    Liveness is found with a branch from each SAVE past its call, so that it flows across calls.
    """
    code = function.instructions
    bypassed = (replace(e, opcode="bra", guard=CARRY) if e.opcode == SAVE else e for e in code)
    flow = Flow(replace(function, instructions=tuple(bypassed)))
    first = min((at for n, at in function.labels.items() if n.startswith("<start>")), default=0)
    written = frozenset(name for each in code[first:] for name in each.writes)
    live = {each: flow.live_in[b.index] for b in flow.blocks_of() for each in b.instructions}
    saves = (each for each in code if each.opcode == SAVE)
    restores = ((at, each) for at, each in enumerate(code) if each.opcode == RESTORE)
    saved = {}
    for save, (at, restore) in zip(saves, restores, strict=True):
        needed = live.get(restore, ()) if at > first else ()
        saved[save] = saved[restore] = written.intersection(needed)
    return saved
