"""Follow integer arithmetic through a region, to find the addresses that differ by a constant."""

from collections.abc import Hashable

from gpusim.codegen.operations import Form
from gpusim.codegen.value_analysis import Facts
from gpusim.ptx.modifiers import is_integer
from gpusim.ptx.syntax import Instruction, Operand, Register

_LINEAR = ("mov", "cvta", "cvt", "add", "mul", "mad", "shl")


class Forms:
    """Each register's present value, as something unknown plus a constant."""

    def __init__(self, facts: Facts) -> None:
        self._facts = facts
        self._forms: dict[str, Form] = {}
        self._names: dict[Hashable, int] = {}

    def of(self, operand: Operand | None) -> Form:
        """An operand's value."""
        if isinstance(operand, Register) and operand.name in self._forms:
            return self._forms[operand.name]
        if (number := self._facts.literal(operand)) is not None:
            return Form(None, number)
        return Form(operand.name if isinstance(operand, Register) else operand)

    def assign(self, name: str, form: Form | None) -> None:
        """Give a register a value; None is one that equals no other."""
        self._forms[name] = form or Form(self._name(len(self._names)))

    def result(self, instruction: Instruction) -> Form | None:
        """What linear integer arithmetic gives. Widening ends it, since the narrow sum may wrap."""
        opcode, modifiers = instruction.opcode, instruction.modifiers
        if opcode not in _LINEAR or len(instruction.writes) != 1 or not is_integer(instruction):
            return None
        forms = [self.of(each) for each in instruction.sources]
        if opcode == "cvt" or {"wide", "hi", "sat"}.intersection(modifiers):
            return Form(self._name(instruction.mnemonic, *forms))
        if opcode in ("mov", "cvta"):
            return forms[0] if len(forms) == 1 else None
        if opcode == "add":
            return self._sum(*forms)
        if forms[1].key is not None:
            return None
        factor = 1 << (forms[1].constant & 63) if opcode == "shl" else forms[1].constant
        product = Form(self._name(factor, forms[0].key), forms[0].constant * factor)
        return self._sum(product, forms[2]) if opcode == "mad" else product

    def _sum(self, a: Form, b: Form) -> Form:
        keys = [each.key for each in (a, b) if each.key is not None]
        key = self._name("+", *keys) if len(keys) == 2 else next(iter(keys), None)
        return Form(key, a.constant + b.constant)

    def _name(self, *expression: Hashable) -> int:
        """A short key for an expression, so that keys do not nest."""
        return self._names.setdefault(expression, len(self._names))
