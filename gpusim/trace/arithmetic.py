"""Decode instructions that work on registers alone."""

import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from gpusim.launch.buffers import REGION_BITS, WINDOWS
from gpusim.ptx.modifiers import is_integer, space_of, type_of, types_of
from gpusim.ptx.syntax import Instruction, Register
from gpusim.ptx.types import TYPE_BITS
from gpusim.trace.clusters import rank_in
from gpusim.trace.frame import Action, Frame, Slots
from gpusim.trace.semantics import resolve
from gpusim.trace.semantics.dtypes import S64
from gpusim.trace.specials import reads_timer
from gpusim.trace.values import ONE, ZERO, Algebra, Sum, Value, evaluate

Shortcut = Callable[[Algebra, Sequence[Value]], Value | None]
"""An instruction's result as a `Sum`, with no array over all lanes; None if that cannot be done."""

_ORDERINGS = {name: getattr(operator, name) for name in ("lt", "le", "gt", "ge", "eq", "ne")}
_ORDERINGS |= {"lo": operator.lt, "ls": operator.le, "hi": operator.gt, "hs": operator.ge}

Ordering = Callable[[Any, Any], Any]


def decode_arithmetic(instruction: Instruction, slots: Slots) -> Action | None:
    """The action of a register-to-register instruction, or None if it is not one."""
    sources = instruction.sources
    if len(instruction.destinations) == len(sources) == 1:
        if instruction.opcode in ("cvta", "isspacep") and space_of(instruction) != "generic":
            return _address_conversion(instruction, slots)
        if reads_timer(instruction):
            target = slots.destination(instruction.destinations[0])
            return lambda frame: frame.write(target, Sum(frame.instructions))
    if (semantics := resolve(instruction)) is None:
        return None
    readers = [slots.reader(*pair) for pair in zip(sources, semantics.inputs, strict=True)]
    outputs = slots.outputs(instruction)

    def elementwise(frame: Frame) -> None:
        results = semantics.compute(*[read(frame) for read in readers])
        for slot, result in zip(outputs, results, strict=True):
            frame.write_array(slot, result)

    is_plain = len(outputs) == 1 and not any(isinstance(s, Register) and s.negated for s in sources)
    fits = is_plain and slots.bits[outputs[0]] in (1, 8 * semantics.outputs[0].itemsize)
    if not (fits and (shortcut := _shortcut(instruction, instruction in slots.program.steering))):
        return elementwise
    inputs = list(map(slots.source, sources, semantics.inputs))
    return _trying(shortcut, elementwise, inputs, outputs[0])


def _trying(shortcut: Shortcut, general: Action, inputs: list[int], output: int) -> Action:
    read = operator.itemgetter(*inputs) if inputs[1:] else lambda values: (values[inputs[0]],)

    def action(frame: Frame) -> None:
        result = shortcut(frame.algebra, read(frame.values))
        if result is None:
            general(frame)
        elif frame.needed_elsewhere:
            frame.write(output, result)
        else:
            frame.values[output] = result

    return action


def _address_conversion(instruction: Instruction, slots: Slots) -> Action:
    source = slots.source(instruction.sources[0], S64)
    target = slots.destination(instruction.destinations[0])
    space = space_of(instruction)
    shift = WINDOWS.get(space, 0) * (-1 if "to" in instruction.modifiers else 1)

    def convert(frame: Frame) -> None:
        value = frame.values[source]
        frame.write(target, frame.algebra.lift(value).plus(shift) if shift else value)

    def test(frame: Frame) -> None:
        regions = [at for at, each in frame.memory.regions.items() if each.space == space]
        address = evaluate(frame.algebra.lift(frame.values[source]))
        is_inside = np.isin(address >> REGION_BITS, regions)
        if space == "shared" and "shared::cluster" not in instruction.modifiers:
            is_inside &= rank_in(frame, address) == frame.geometry.rank
        frame.write_array(target, is_inside)

    return convert if instruction.opcode == "cvta" else test


def _shortcut(instruction: Instruction, is_steering: bool) -> Shortcut | None:
    opcode, name = instruction.opcode, type_of(instruction)
    if opcode == "mov" and len(instruction.sources) == 1:
        return lambda _, values: values[0]
    if opcode == "selp":
        return _select
    if name == "pred":
        return {"and": _absorbing(ZERO), "or": _absorbing(ONE)}.get(opcode)
    others = set(instruction.modifiers).difference(types_of(instruction))
    if not (is_steering and is_integer(instruction)):
        return None
    bits, signed = TYPE_BITS[name], name[0] == "s"
    if opcode == "setp" and len(others) == 1:
        return _comparison(*ordering_of(instruction))
    if opcode == "cvt" and not others:
        return lambda algebra, values: algebra.exact(values[0], bits, signed)
    if others <= {"lo", "wide"} and opcode in ("add", "sub", "neg", "mul", "mad"):
        return _linear(opcode, bits, signed, "wide" in others)
    if not others and opcode in ("shl", "shr", "and", "or", "div", "rem"):
        return _by_constant(opcode, bits, signed)
    return None


def _select(_: Algebra, values: Sequence[Value]) -> Value | None:
    choice = values[2]
    is_uniform = isinstance(choice, Sum) and choice.is_uniform
    return values[0 if choice[0] else 1] if is_uniform else None


def _absorbing(absorber: Sum) -> Shortcut:
    """``and`` or ``or`` of predicates, one of which is the same in every lane."""

    def shortcut(_: Algebra, values: Sequence[Value]) -> Value | None:
        for value, other in (values, values[::-1]):
            if isinstance(value, Sum):
                return absorber if value == absorber else other
        return None

    return shortcut


def _linear(opcode: str, bits: int, signed: bool, is_wide: bool) -> Shortcut:
    def product(algebra: Algebra, values: Sequence[Value]) -> Sum:
        if is_wide:
            a, b = algebra.exact(values[0], bits, signed), algebra.exact(values[1], bits, signed)
            return algebra.multiply(a, b)
        return algebra.multiply(algebra.lift(values[0]), algebra.lift(values[1]))

    shortcuts: dict[str, Shortcut] = {
        "add": lambda algebra, v: algebra.add(algebra.lift(v[0]), algebra.lift(v[1])),
        "sub": lambda algebra, v: algebra.subtract(algebra.lift(v[0]), algebra.lift(v[1])),
        "neg": lambda algebra, v: algebra.scale(algebra.lift(v[0]), -1),
        "mul": product,
        "mad": lambda algebra, v: algebra.add(product(algebra, v), algebra.lift(v[2])),
    }
    return shortcuts[opcode]


def _by_constant(opcode: str, bits: int, signed: bool) -> Shortcut:
    """Shifts, masks and divisions whose second operand is the same in every lane."""

    def shortcut(algebra: Algebra, values: Sequence[Value]) -> Value | None:
        a, b = values
        if not (isinstance(a, Sum) and isinstance(b, Sum)):
            return None
        if opcode == "or":
            return _disjoint_or(algebra, a, b)
        if not b.is_uniform:
            return None
        constant = b.offset % (1 << (32 if opcode in ("shl", "shr") else bits))
        if opcode == "shl":
            return algebra.scale(a, 1 << min(constant, bits))
        a = algebra.exact(a, bits, signed)
        if a.bounds[0] < 0:
            return None
        if opcode == "and":
            return _masked(algebra, a, constant, bits)
        divisor = 1 << min(constant, bits) if opcode == "shr" else constant
        parts = algebra.divide(a, divisor) if 0 < divisor < 1 << (bits - 1) else None
        return parts and parts[opcode == "rem"]

    return shortcut


def _masked(algebra: Algebra, a: Sum, constant: int, bits: int) -> Sum | None:
    """Keeping the low bits is a remainder, and clearing them is rounding down."""
    if constant & (constant + 1) == 0:
        parts = algebra.divide(a, constant + 1)
        return parts and parts[1]
    cleared = (1 << bits) - constant
    parts = algebra.divide(a, cleared) if cleared & (cleared - 1) == 0 else None
    return parts and algebra.scale(parts[0], cleared)


def _disjoint_or(algebra: Algebra, a: Sum, b: Sum) -> Sum | None:
    """Compilers write ``or`` for a sum whose terms share no bits."""
    for small, large in ((b, a), (a, b)):
        low, high = small.bounds
        if low >= 0 and large.bits % (1 << high.bit_length()) == 0:
            return algebra.add(a, b)
    return None


def ordering_of(test: Instruction) -> tuple[Ordering, int, bool]:
    """What a ``setp`` of integers tests, on how many bits, and whether those are signed."""
    name, ordering = type_of(test), next(each for each in test.modifiers if each in _ORDERINGS)
    return _ORDERINGS[ordering], TYPE_BITS[name], name[0] == "s"


def _comparison(holds: Ordering, bits: int, signed: bool) -> Shortcut:
    """Decides a comparison for all lanes at once when the ranges of its sides allow."""

    def shortcut(algebra: Algebra, values: Sequence[Value]) -> Value | None:
        if not (isinstance(values[0], Sum) and isinstance(values[1], Sum)):
            return None
        a_low, a_high = algebra.exact(values[0], bits, signed).bounds
        b_low, b_high = algebra.exact(values[1], bits, signed).bounds
        low, high = a_low - b_high, a_high - b_low
        truth = holds(low, 0)
        is_mixed = truth != holds(high, 0) or low < 0 < high
        if is_mixed or (not signed and min(a_low, b_low) < 0):
            return None
        return ONE if truth else ZERO

    return shortcut
