"""Local value numbering, which finds the addresses in a region that differ by a constant."""

from collections.abc import Hashable

from gpusim.codegen.operations import ValueNumber
from gpusim.codegen.value_analysis import ValueAnalysis
from gpusim.ptx.modifiers import is_integer
from gpusim.ptx.syntax import Instruction, Operand, Register

_LINEAR = ("mov", "cvta", "cvt", "add", "mul", "mad", "shl")


class ValueNumbering:
    """Each register's present value, as an unknown plus a constant."""

    def __init__(self, analysis: ValueAnalysis) -> None:
        self._analysis = analysis
        self._values: dict[str, ValueNumber] = {}
        self._names: dict[Hashable, int] = {}

    def of(self, operand: Operand | None) -> ValueNumber:
        """An operand's value."""
        if isinstance(operand, Register) and operand.name in self._values:
            return self._values[operand.name]
        if (number := self._analysis.literal(operand)) is not None:
            return ValueNumber(None, number)
        return ValueNumber(operand.name if isinstance(operand, Register) else operand)

    def assign(self, name: str, value: ValueNumber | None) -> None:
        """Give a register a value; None is one that equals no other."""
        self._values[name] = value or ValueNumber(self._name(len(self._names)))

    def result(self, instruction: Instruction) -> ValueNumber | None:
        """What linear integer arithmetic gives. Widening ends it, since the narrow sum may wrap."""
        opcode, modifiers = instruction.opcode, instruction.modifiers
        if opcode not in _LINEAR or len(instruction.writes) != 1 or not is_integer(instruction):
            return None
        terms = [self.of(each) for each in instruction.sources]
        if opcode == "cvt" or {"wide", "hi", "sat"}.intersection(modifiers):
            return ValueNumber(self._name(instruction.mnemonic, *terms))
        if opcode in ("mov", "cvta"):
            return terms[0] if len(terms) == 1 else None
        if opcode == "add":
            return self._sum(*terms)
        if terms[1].key is not None:
            return None
        factor = 1 << (terms[1].constant & 63) if opcode == "shl" else terms[1].constant
        product = ValueNumber(self._name(factor, terms[0].key), terms[0].constant * factor)
        return self._sum(product, terms[2]) if opcode == "mad" else product

    def _sum(self, a: ValueNumber, b: ValueNumber) -> ValueNumber:
        keys = [each.key for each in (a, b) if each.key is not None]
        key = self._name("+", *keys) if len(keys) == 2 else next(iter(keys), None)
        return ValueNumber(key, a.constant + b.constant)

    def _name(self, *expression: Hashable) -> int:
        """A short key for an expression, so that keys do not nest."""
        return self._names.setdefault(expression, len(self._names))
