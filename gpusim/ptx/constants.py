"""Literals and constant expressions, by the rules of the PTX manual's section on constants."""

import operator
import re
import struct
from collections.abc import Callable
from functools import lru_cache
from typing import Any

from gpusim.ptx.lexer import Tokens
from gpusim.ptx.syntax import Immediate

_MASK = 2**64 - 1
_INTEGER = re.compile(
    r"(?:0[xX]([\da-fA-F]+)|0[bB]([01]+)|(0[0-7]*)|([1-9]\d{0,19}))(U?)", re.ASCII
)
_DECIMAL = re.compile(r"(?:\d++\.\d*+|\.\d++|\d++(?=[eE]))(?:[eE][+-]?\d++)?", re.ASCII)
_EXACT = re.compile(r"0[fF][\da-fA-F]{8}|0[dD][\da-fA-F]{16}", re.ASCII)

_LEVELS = ("||", "&&", "|", "^", "&", "== !=", "< > <= >=", "<< >>", "+ -", "* / %")
_PRECEDENCE = {sign: level for level, signs in enumerate(_LEVELS, 1) for sign in signs.split()}
_TESTS: dict[str, Callable[[Any, Any], object]] = {
    "||": lambda a, b: a or b,
    "&&": lambda a, b: a and b,
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    ">": operator.gt,
    "<=": operator.le,
    ">=": operator.ge,
}
_ARITHMETIC = {"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv}
_INTEGER_ARITHMETIC: dict[str, Callable[[Any, Any], Any]] = _ARITHMETIC | {
    "/": lambda a, b: abs(a) // abs(b) * (-1 if (a < 0) != (b < 0) else 1),
    "%": operator.mod,
    "&": operator.and_,
    "|": operator.or_,
    "^": operator.xor,
    "<<": lambda a, b: a << (b & 63),
    ">>": lambda a, b: a >> (b & 63),
}


class _Unsigned(int):
    """A ``.u64`` constant. A plain ``int`` is ``.s64``."""


def _wrap(value: int, unsigned: bool) -> int:
    return _Unsigned(value & _MASK) if unsigned else ((value + 2**63) & _MASK) - 2**63


def numeric_value(constant: Immediate) -> int | float:
    """The number that a literal stands for, also when it is written as bits."""
    if not constant.float_bits:
        return constant.value
    raw = int(constant.value).to_bytes(constant.float_bits // 8, "little")
    return float(struct.unpack("<f" if constant.float_bits == 32 else "<d", raw)[0])


def widened(constant: Immediate) -> Immediate:
    """Where ptxas needs a double, it pads the bits of a ``0f`` literal and does not convert it."""
    return Immediate(constant.value, 64) if constant.float_bits == 32 else constant


@lru_cache(maxsize=4096)
def _literal(word: str) -> Immediate | None:
    if match := _INTEGER.fullmatch(word):
        digits = zip(match.groups(), (16, 2, 8, 10), strict=False)
        value = next(int(text, base) for text, base in digits if text)
        return Immediate(_wrap(value, bool(match[5]) or value >= 2**63)) if value <= _MASK else None
    if _EXACT.fullmatch(word):
        return Immediate(int(word[2:], 16), 4 * len(word[2:]))
    if word == "WARP_SZ":
        return Immediate(32)
    return Immediate(float(word)) if _DECIMAL.fullmatch(word) else None


def _prefixed(sign: str, constant: Immediate) -> Immediate:
    value = numeric_value(constant)
    if sign == "+":
        return constant
    if sign == "-" and constant.float_bits:
        return Immediate(int(constant.value) ^ 1 << constant.float_bits - 1, constant.float_bits)
    if sign == "-" and isinstance(value, float):
        return Immediate(-value)
    value = operator.index(value)  # type: ignore[arg-type]
    if sign == "-":
        return Immediate(_wrap(-value, isinstance(constant.value, _Unsigned)))
    if sign == "!":
        return Immediate(int(not value))
    return Immediate(_wrap(~value if sign == "~" else value, sign != ".s64"))


def _combined(sign: str, a: int | float, b: int | float) -> int | float:
    if isinstance(a, float) or isinstance(b, float):
        return int(bool(_TESTS[sign](a, b))) if sign in _TESTS else float(_ARITHMETIC[sign](a, b))
    unsigned = isinstance(a, _Unsigned) or (isinstance(b, _Unsigned) and sign not in ("<<", ">>"))
    unsigned |= sign == "%"
    a, b = _wrap(a, unsigned), _wrap(b, unsigned)
    if sign in _TESTS:
        return int(bool(_TESTS[sign](a, b)))
    return _wrap(_INTEGER_ARITHMETIC[sign](a, b), unsigned)


def _unary(tokens: Tokens) -> Immediate:
    word = tokens.take()
    if literal := _literal(word):
        return literal
    if word not in ("(", "+", "-", "!", "~"):
        raise tokens.unexpected(word, "a register or a number of at most 64 bits")
    with tokens.nested():
        if word == "(" and tokens.peek() not in (".s64", ".u64"):
            inner = _conditional(tokens)
            tokens.expect(")")
            return inner
        if word == "(":
            word = tokens.take()
            tokens.expect(")")
        return _prefixed(word, _unary(tokens))


def _binary(tokens: Tokens, lowest: int) -> Immediate:
    left = _unary(tokens)
    while (level := _PRECEDENCE.get(tokens.peek(), 0)) >= lowest:
        sign = tokens.take()
        with tokens.nested():
            right = _binary(tokens, level + 1)
        left = Immediate(_combined(sign, *(numeric_value(widened(e)) for e in (left, right))))
    return left


def _conditional(tokens: Tokens) -> Immediate:
    condition = _binary(tokens, 1)
    if not tokens.accept("?"):
        return condition
    with tokens.nested():
        when_true = _conditional(tokens)
        tokens.expect(":")
        when_false = _conditional(tokens)
    return when_true if condition.value else when_false


def constant(tokens: Tokens) -> Immediate:
    """Read a constant expression and fold it."""
    try:
        folded = _conditional(tokens)
    except ZeroDivisionError:
        raise tokens.error("a constant is divided by zero", "correct the expression") from None
    except (KeyError, TypeError):
        raise tokens.error("this operator takes no floats", "give it integers") from None
    return Immediate(int(folded.value)) if isinstance(folded.value, _Unsigned) else folded


def integer(tokens: Tokens) -> int:
    """Read a constant expression that must be a whole number, and give it as signed."""
    value = numeric_value(constant(tokens))
    if isinstance(value, float):
        raise tokens.unexpected(str(value), "a whole number")
    return _wrap(value, unsigned=False)


def count(tokens: Tokens) -> int:
    """Read one integer literal."""
    literal = _literal(word := tokens.take())
    if literal is None or isinstance(numeric_value(literal), float):
        raise tokens.unexpected(word, "a whole number")
    return int(literal.value)


def offset(tokens: Tokens) -> int:
    """Read the ``+ 4`` that may follow a name."""
    return integer(tokens) if tokens.peek() in ("+", "-") else 0
