"""The table of opcodes, the decoder that its entries read modifiers with, and what they return."""

from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple

from gpusim.ptx.syntax import Instruction
from gpusim.ptx.types import TYPE_BITS
from gpusim.trace.semantics.dtypes import dtype_of, element_of
from gpusim.trace.semantics.lanes import DType, Lanes, Operation, join, split


class Semantics(NamedTuple):
    """An instruction as a function from its ``sources`` to its ``destinations``.

    ``compute`` takes 2-D arrays of the ``inputs`` dtypes that broadcast together, and returns
    arrays of the ``outputs`` dtypes. It may return an input but never changes one. Call it under
    ``np.errstate(all="ignore")``: no value makes it raise.
    """

    inputs: tuple[DType, ...]
    outputs: tuple[DType, ...]
    compute: Callable[..., tuple[Lanes, ...]]


class UnsupportedError(Exception):
    """The instruction is not of the form being decoded. ``resolve`` turns this into None."""


def require(condition: object) -> None:
    """Give up on the form being decoded unless the condition holds."""
    if not condition:
        raise UnsupportedError


class Decoder:
    """Hands out each modifier of an instruction once, so that none can be overlooked."""

    def __init__(self, instruction: Instruction) -> None:
        self.instruction = instruction
        self.opcode = instruction.opcode
        self._types = [each for each in instruction.modifiers if each in TYPE_BITS]
        self._options = [each for each in instruction.modifiers if each not in TYPE_BITS]

    @property
    def is_finished(self) -> bool:
        """Whether every modifier has been taken."""
        return not self._types and not self._options

    @property
    def has_type(self) -> bool:
        """Whether a type is left."""
        return bool(self._types)

    def type(self, *allowed: str) -> str:
        """Take the next type, which must be one of those allowed."""
        require(self._types and self._types[0] in allowed)
        return self._types.pop(0)

    def option(self, choices: Collection[str]) -> str:
        """Take one of the choices, or return "" if the instruction has none."""
        found = next((each for each in self._options if each in choices), "")
        if found:
            self._options.remove(found)
        return found

    def choice(self, choices: Collection[str]) -> str:
        """Take one of the choices, which must be there."""
        found = self.option(choices)
        require(found)
        return found

    def flag(self, name: str) -> bool:
        """Take a modifier if it is there."""
        return bool(self.option((name,)))


Builder = Callable[[Decoder], Semantics]

TABLE: dict[str, list[Builder]] = {}
"""The functions that decode each opcode. `resolve` takes the one that accepts it."""


def define(*opcodes: str) -> Callable[[Builder], Builder]:
    """Add the decorated function to the table."""

    def register(builder: Builder) -> Builder:
        for opcode in opcodes:
            TABLE.setdefault(opcode, []).append(builder)
        return builder

    return register


def single(inputs: Sequence[DType], output: DType, operation: Operation) -> Semantics:
    """An instruction with one result."""
    return Semantics(tuple(inputs), (output,), lambda *operands: (operation(*operands),))


def uniform(ptx_type: str, count: int, operation: Operation) -> Semantics:
    """A result and ``count`` sources of one type. The halves of a pair are computed apart."""
    dtype, element = dtype_of(ptx_type), dtype_of(element_of(ptx_type))

    def paired(*operands: Lanes) -> Lanes:
        return join(*map(operation, *(split(each, element) for each in operands)))

    return single((dtype,) * count, dtype, paired if ptx_type.endswith("x2") else operation)
