"""Make a changed copy of a function."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import accumulate, chain

from gpusim.ptx.instructions import split_mnemonic
from gpusim.ptx.syntax import Function, Group, Immediate, Instruction, Operand, Register

_Rule = Callable[[Instruction], Sequence[Instruction]]


class Editor:
    """The registers and variables of a function that is being rewritten."""

    def __init__(self, function: Function) -> None:
        self._function = function
        self.registers, self.variables = dict(function.registers), dict(function.variables)

    def temporary(self, ptx_type: str) -> Register:
        """A new register. Names in angle brackets cannot be written in PTX."""
        return self.register(f"<{len(self.registers)}>", ptx_type)

    def temporaries(self, ptx_type: str, count: int) -> Group:
        """A vector of new registers."""
        return Group(tuple(self.temporary(ptx_type) for _ in range(count)))

    def register(self, name: str, ptx_type: str) -> Register:
        """A register, declared if it is new."""
        self.registers.setdefault(name, ptx_type)
        return Register(name)

    def rewritten(self, rule: _Rule, *prologue: Instruction) -> Function:
        """The prologue, and then each instruction replaced by those that a rule gives."""
        function = self._function
        pieces = list(map(rule, function.instructions))
        starts = list(accumulate(map(len, pieces), initial=len(prologue)))
        return replace(
            function,
            instructions=tuple(chain(prologue, *pieces)),
            registers=self.registers,
            variables=self.variables,
            labels={name: starts[index] for name, index in function.labels.items()},
            no_unroll=frozenset(starts[index] for index in function.no_unroll),
        )


def implied(origin: Instruction, mnemonic: str, *operands: Operand | int | None) -> Instruction:
    """An uncounted step of an expansion, with the guard and line of ``origin``. None is 0."""
    opcode, modifiers = split_mnemonic(mnemonic)
    values = (Immediate(each or 0) if isinstance(each, int | None) else each for each in operands)
    return Instruction(
        opcode, modifiers, tuple(values), origin.guard, origin.line, origin.source, True
    )


def in_place_of(origin: Instruction, mnemonic: str, *operands: Operand | int) -> Instruction:
    """Like `implied`, but the one step that instruction counts show in place of ``origin``."""
    return replace(implied(origin, mnemonic, *operands), is_implied=origin.is_implied)
