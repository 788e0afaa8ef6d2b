"""The video instructions: arithmetic on selected bytes and half-words, in wider precision."""

import re
from collections.abc import Callable

import numpy as np

from gpusim.ptx.syntax import Operand, Register
from gpusim.trace.semantics.comparison import ORDER
from gpusim.trace.semantics.lanes import Lanes, Operation
from gpusim.trace.semantics.table import Decoder, Semantics, define, require, uniform

_OPERATIONS: dict[str, Operation] = {
    "vadd": np.add,
    "vsub": np.subtract,
    "vabsdiff": lambda a, b: np.abs(a - b),
    "vmin": np.minimum,
    "vmax": np.maximum,
}
_SECONDARY: dict[str, Operation] = {"add": np.add, "min": np.minimum, "max": np.maximum}
_PART = re.compile(r"b[0-3]|h[01]|")
_PART_BITS = {"b": 8, "h": 16, "": 32}


def _field(word: Lanes, start: int, bits: int, is_signed: bool) -> Lanes:
    value = (word >> start).astype(np.int64) & (1 << bits) - 1
    return (value ^ 1 << bits - 1) - (1 << bits - 1) if is_signed else value


def _clamped(value: Lanes, bits: int, is_signed: bool) -> Lanes:
    low = -(1 << bits - 1) * is_signed
    return np.asarray(value.clip(low, low + (1 << bits) - 1))


def _merged(value: Lanes, into: Lanes, start: int, bits: int) -> Lanes:
    mask = (1 << bits) - 1 << start
    return np.asarray(value << start & mask | into.astype(np.int64) & ~mask)


def _selector(operand: Operand) -> str:
    return operand.selector if isinstance(operand, Register) else ""


def _part(operand: Operand) -> tuple[int, int]:
    """The first bit and the width of the part of a scalar operand that is selected."""
    selector = _selector(operand).removeprefix("-")
    require(_PART.fullmatch(selector))
    bits = _PART_BITS[selector[:1]]
    return int(selector[1:] or 0) * bits, bits


def _signs(decoder: Decoder) -> list[bool]:
    """Whether the result and each source are signed. A comparison's result is not."""
    require(len(decoder.instruction.sources) >= 2 and len(decoder.instruction.destinations) == 1)
    compares = decoder.opcode.startswith("vset")
    return [False] * compares + [decoder.type("u32", "s32") == "s32" for _ in range(3 - compares)]


def _sources(decoder: Decoder, signs: list[bool]) -> Callable[[Lanes, Lanes], tuple[Lanes, Lanes]]:
    first, second = map(_part, decoder.instruction.sources[:2])
    return lambda a, b: (_field(a, *first, signs[1]), _field(b, *second, signs[2]))


def _primary(decoder: Decoder, name: str) -> Operation:
    if name == "vset":
        relation = ORDER[decoder.choice(ORDER)]
        return lambda a, b: relation(a, b).astype(np.int64)
    if name == "vavrg":
        return lambda a, b: a + b + (a + b >= 0) >> 1
    if name not in ("vshl", "vshr"):
        return _OPERATIONS[name]
    wraps = decoder.choice(("clamp", "wrap")) == "wrap"
    if name == "vshr":
        return lambda a, b: a >> (b & 31 if wraps else b.clip(max=32))
    return lambda a, b: _field(a << (b & 31 if wraps else b.clip(max=32)), 0, 34, True)


@define(*_OPERATIONS, "vshl", "vshr", "vset")
def _scalar(decoder: Decoder) -> Semantics:
    signs = _signs(decoder)
    select, operation = _sources(decoder, signs), _primary(decoder, decoder.opcode)
    start, bits = _part(decoder.instruction.destinations[0])
    saturates = decoder.opcode != "vset" and decoder.flag("sat")
    secondary = _SECONDARY.get(decoder.option(_SECONDARY) if bits == 32 else "")

    def compute(a: Lanes, b: Lanes, c: Lanes | None = None) -> Lanes:
        value: Lanes = operation(*select(a, b))
        value = _clamped(value, bits, signs[0]) if saturates else value
        if c is not None and secondary:
            value = secondary(value, _field(c, 0, 32, signs[0]))
        elif c is not None:
            value = _merged(value, c, start, bits)
        return value.astype(np.uint32)

    return uniform("u32", 3 if secondary or bits < 32 else 2, compute)


@define("vmad")
def _multiply_add(decoder: Decoder) -> Semantics:
    """The sum can pass 64 bits, so this uses Python's integers."""
    signs, sources = _signs(decoder), decoder.instruction.sources
    require(len(sources) == 3)
    select, minus = _sources(decoder, signs), [_selector(each)[:1] == "-" for each in sources]
    negates, subtracts = minus[0] != minus[1], minus[2]
    is_signed = signs[1] or signs[2] or negates or subtracts
    plus_one, saturates = decoder.flag("po"), decoder.flag("sat")
    shift = int(decoder.option(("shr7", "shr15"))[3:] or 0)
    require(plus_one + negates + subtracts <= 1)

    def compute(a: Lanes, b: Lanes, c: Lanes) -> Lanes:
        x, y = select(a, b)
        addend = _field(c, 0, 32, is_signed) * (-1 if subtracts else 1) + plus_one
        value = x.astype(object) * (-y if negates else y) + addend >> shift
        value = _clamped(value, 32, is_signed) if saturates else value
        return np.asarray(value & 0xFFFFFFFF).astype(np.uint32)

    return uniform("u32", 3, compute)


def _positions(operand: Operand, count: int, first: int = 0) -> list[int]:
    """The elements that a SIMD operand names, lowest first."""
    selector = _selector(operand)
    require(selector[:1] in ("", "h" if count == 2 else "b"))
    return [int(digit) for digit in reversed(selector[1:])] or list(range(first, first + count))


@define(*(f"{name}{count}" for name in (*_OPERATIONS, "vavrg", "vset") for count in (2, 4)))
def _simd(decoder: Decoder) -> Semantics:
    name, count, signs = decoder.opcode[:-1], int(decoder.opcode[-1]), _signs(decoder)
    bits, operation, instruction = 32 // count, _primary(decoder, name), decoder.instruction
    written = _positions(instruction.destinations[0], count)
    left, right = (_positions(instruction.sources[at], count, at * count) for at in (0, 1))
    require(max(written) < count == len(left) == len(right) and max(left + right) < 2 * count)
    accumulates = decoder.flag("add")
    saturates = not accumulates and name != "vset" and decoder.flag("sat")

    def compute(a: Lanes, b: Lanes, c: Lanes) -> Lanes:
        both, result = b.astype(np.int64) << 32 | a, c
        for at in written:
            x = _field(both, left[at] * bits, bits, signs[1])
            value = operation(x, _field(both, right[at] * bits, bits, signs[2]))
            value = _clamped(value, bits, signs[0]) if saturates else value
            result = result + value if accumulates else _merged(value, result, at * bits, bits)
        return result.astype(np.uint32)

    return uniform("u32", 3, compute)
