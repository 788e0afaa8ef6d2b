"""Move the arguments and results of inlined calls out of ``.param`` space.

This is scalar replacement: a variable whose loads match its stores gets a register for each field.
Any other goes to local memory.
"""

from collections import defaultdict
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

from gpusim.ptx.editing import Editor
from gpusim.ptx.syntax import (
    Address,
    Function,
    Immediate,
    Instruction,
    Operand,
    Register,
    Sink,
    Symbol,
    flatten,
)
from gpusim.ptx.types import TYPE_BITS

_PARAM_SPACES = frozenset({"param", "param::func"})


class _Access(NamedTuple):
    """One scalar of an ``ld.param`` or ``st.param``."""

    variable: str
    offset: int
    type: str
    value: Operand
    is_store: bool

    @property
    def register(self) -> Register:
        return Register(f"{self.variable}+{self.offset}")


def transfer(call: Instruction, kind: str, target: Operand, origin: Operand) -> Instruction:
    """An instruction that copies a value for a call. Symbols are ``.param`` variables."""
    opcode, modifiers = "mov", [kind]
    if isinstance(target, Symbol):
        opcode, modifiers, target = "st", ["param", kind], Address(target)
    elif isinstance(origin, Symbol):
        opcode, modifiers, origin = "ld", ["param", kind], Address(origin)
    return Instruction(opcode, tuple(modifiers), (target, origin), None, call.line, call.source)


def lower_passing(function: Function, passed: set[str]) -> Function:
    """The function with the ``.param`` variables in ``passed`` replaced."""
    passed = {name for name in passed if function.variables[name].space == "param"}
    fields = _fields_by_variable(function, passed)
    editor = Editor(function)
    registers, variables = editor.registers, editor.variables
    for name in passed:
        variables[name] = replace(variables[name], space="local")
    for name, widths in fields.items():
        del variables[name]
        registers.update({f"{name}+{at}": f"b{max(bits, 16)}" for at, bits in widths.items()})
    moved = passed | _pointers_into(function, passed - fields.keys())
    return editor.rewritten(lambda each: _rewritten(each, moved, fields, registers))


def _symbols(instruction: Instruction) -> set[str]:
    operands = flatten(instruction.operands)
    bases = (each.base if isinstance(each, Address) else each for each in operands)
    return {each.name for each in bases if isinstance(each, Symbol)}


def _pointers_into(function: Function, variables: set[str]) -> set[str]:
    """The registers that may hold an address computed from that of one of the variables."""
    feeds: dict[str, list[str]] = defaultdict(list)
    for each in function.instructions if variables else ():
        if each.opcode in ("mov", "cvt", "add", "sub", "mad", "or", "selp"):
            for name in (*each.reads, *_symbols(each)):
                feeds[name] += each.writes
    pending, found = list(variables), set()
    while pending:
        new = set(feeds.pop(pending.pop(), ()))
        found |= new
        pending += new
    return found


def _accesses(instruction: Instruction) -> list[_Access]:
    """The scalars of a plain load or store of a named parameter; none for anything else."""
    match instruction.opcode, instruction.operands:
        case ("ld", (data, Address(Symbol(name), at))) | ("st", (Address(Symbol(name), at), data)):
            kind = next((each for each in instruction.modifiers if each in TYPE_BITS), "pred")
            values, is_store = list(flatten((data,))), instruction.opcode == "st"
            is_plain = all(isinstance(each, Register | Immediate | Sink) for each in values)
            if is_plain and 8 <= TYPE_BITS[kind] <= 64:
                return [
                    _Access(name, at + index * TYPE_BITS[kind] // 8, kind, value, is_store)
                    for index, value in enumerate(values)
                ]
    return []


def _fields_by_variable(function: Function, passed: set[str]) -> dict[str, dict[int, int]]:
    """For each variable that can live in registers, the bits of the field at each offset."""
    accesses: dict[str, list[_Access]] = defaultdict(list)
    in_memory: set[str] = set()
    for instruction in function.instructions:
        if found := _accesses(instruction):
            accesses[found[0].variable] += found
        else:
            in_memory |= _symbols(instruction)
    layouts = {name: _fields(accesses[name]) for name in sorted(passed - in_memory)}
    return {name: layout for name, layout in layouts.items() if layout is not None}


def _fields(accesses: list[_Access]) -> dict[int, int] | None:
    """None unless fields are disjoint and every store fills a whole one."""
    widths: dict[int, int] = {}
    for each in accesses:
        widths[each.offset] = max(widths.get(each.offset, 0), TYPE_BITS[each.type])
    if any(each.is_store and TYPE_BITS[each.type] < widths[each.offset] for each in accesses):
        return None
    return None if any(a + widths[a] // 8 > b for a, b in pairwise(sorted(widths))) else widths


def _rewritten(
    instruction: Instruction,
    moved: set[str],
    fields: dict[str, dict[int, int]],
    registers: dict[str, str],
) -> list[Instruction]:
    if not _PARAM_SPACES.intersection(instruction.modifiers):
        return [instruction]
    accesses = _accesses(instruction)
    if accesses and accesses[0].variable in fields:
        used = (each for each in accesses if not isinstance(each.value, Sink))
        return [_move(instruction, each, registers) for each in used]
    address = instruction.address
    if address and address.base and address.base.name in moved:
        return [in_local_memory(instruction)]
    return [instruction]


def in_local_memory(instruction: Instruction) -> Instruction:
    """The instruction with ``.local`` in place of ``.param``."""
    modifiers = ("local" if each in _PARAM_SPACES else each for each in instruction.modifiers)
    return replace(instruction, modifiers=tuple(modifiers))


def _move(origin: Instruction, access: _Access, registers: dict[str, str]) -> Instruction:
    """The ``mov`` or ``cvt`` for one scalar. A load extends its value, and a store truncates."""
    field, value = access.register, access.value
    bits, field_bits = TYPE_BITS[access.type], TYPE_BITS[registers[field.name]]
    value_bits = TYPE_BITS[registers[value.name]] if isinstance(value, Register) else field_bits
    operands = (field, value) if access.is_store else (value, field)
    if value_bits == field_bits and (access.is_store or bits == field_bits):
        kind = access.type if access.type in ("f32", "f64") else f"b{field_bits}"
        return replace(origin, opcode="mov", modifiers=(kind,), operands=operands)
    sign = "s" if access.type[0] == "s" else "u"
    widths = (field_bits, value_bits) if access.is_store else (value_bits, bits)
    modifiers = tuple(f"{sign}{width}" for width in widths)
    return replace(origin, opcode="cvt", modifiers=modifiers, operands=operands)
