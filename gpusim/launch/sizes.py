"""Sizes as users write them: shapes such as ``16x16``, and expressions such as ``n/256``.

A size is worked out exactly and then rounded up. sympy is imported only for an expression.
"""

import ast
import keyword
import math
import operator
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from fractions import Fraction
from functools import lru_cache
from itertools import accumulate, combinations
from numbers import Real
from typing import Any

from gpusim.devices.schema import suggestion
from gpusim.errors import GpusimError, inside
from gpusim.launch.literals import outer_parts

Dim3 = tuple[int, int, int]
Size = int | str
Shape = Size | Sequence[Size]

BUFFER = re.compile(r"(?:^|(?<=[\[,]))(\s*&?[\w.+]+\[)([^\[\]]+)\]")
"""``f32[n*n]`` or ``a[n:]``, alone or in a table. The second group holds the sizes."""

_NAME = re.compile(r"(?<![\w.'])[A-Za-z_]\w*+(?:\.\w+)*+(?!\s*\()")  # but not a function's
_ARITHMETIC = re.compile(r"[\w\s.,()+\-*/%<>=!]+")
_CROSSED = re.compile(r"\d+(\s*[xX\u00d7]\s*\d+)+")
_POINT_GROUPED = re.compile(r"[1-9]\d{0,2}(\.\d{3})+")


def axes(shape: Any, option: str) -> list[Size]:
    """The size along each axis of ``256``, ``16,16``, ``16x16``, ``(16, 16)`` or ``n/16,n/16``."""
    given = [shape] if not hasattr(shape, "__len__") else shape
    try:
        sizes = list(map(_size, _split(shape, option) if isinstance(shape, str) else given))
    except TypeError:
        sizes = []
    if not 1 <= len(sizes) <= 3:
        raise bad_shape(shape, option)
    return sizes


def bad_shape(shape: object, option: str) -> GpusimError:
    """The error for a grid or a block that cannot be one."""
    return GpusimError(
        f"{option} {shape!r}: give one to three positive integers or expressions, "
        "such as 256, 16,16 or n/256"
    )


def listed(text: str, option: str) -> list[str]:
    """The values between commas. A leading zero, as in ``4,096``, shows a thousands separator."""
    parts = outer_parts(text)
    if any(re.fullmatch(r"0\d+", part) for part in parts[1:]):
        raise GpusimError(
            f"{option} {text}: commas separate values here, so write each number without "
            "thousands separators or leading zeros, such as 4096"
        )
    return parts


def _split(text: str, option: str) -> list[str]:
    text = text.strip()
    if text[:1] + text[-1:] in ("()", "[]") and _is_balanced(text[1:-1]):
        text = text[1:-1].strip().removesuffix(",")
    return re.findall(r"\d+", text) if _CROSSED.fullmatch(text) else listed(text, option)


def _is_balanced(text: str) -> bool:
    """False for what is left of ``(a + 1) / (b + 1)`` without its outer brackets."""
    return min(accumulate(((each == "(") - (each == ")") for each in text), initial=0)) == 0


def _size(value: Any) -> Size:
    """An integer, or the text of an expression. 4.096 and 4.000 may be thousands, so they fail."""
    if not isinstance(value, str):
        return math.ceil(value) if isinstance(value, Fraction) else operator.index(value)
    number = _literal(value)
    if number is None and _is_expression(value):
        return value.strip()
    if number is None or number % 1 or _POINT_GROUPED.fullmatch(value.strip()):
        raise TypeError
    return int(number)


def _literal(value: Any) -> Any:
    """A number, or the number that a text spells as ``--arg`` reads it, or else None."""
    if not isinstance(value, str):
        return value if isinstance(value, Real) else None
    for convert in (int, lambda digits: int(digits, 0), float):
        with suppress(ValueError):
            return convert(value)
    return None


def _is_expression(text: str) -> bool:
    has_operation = names_in(text) or re.search(r"[-+*/%(<>=]", text)
    return bool(has_operation and _ARITHMETIC.fullmatch(text)) and _literal(text) is None


def names_in(text: str) -> list[str]:
    """The names that an expression reads, with underscores for their dots."""
    found = {name.replace(".", "_") for name in _NAME.findall(text)}
    return sorted(found - {*keyword.kwlist, *re.findall(r"\bfor\s+(\w+)", text)})


def each_value(function: Callable[[Any], Any], value: Any) -> Any:
    """Apply a function to an argument, or to all in its tables (lists) and structs (dicts)."""
    if isinstance(value, dict):
        return {key: each_value(function, each) for key, each in value.items()}
    return [each_value(function, e) for e in value] if type(value) is list else function(value)


class Quotient(Fraction):
    """An argument such as ``(n + 1) / 2``: exact for a float, and as in C when it is rounded up."""

    __slots__ = ("_ceiling",)
    _ceiling: int

    def __new__(cls, exact: Fraction, ceiling: int) -> "Quotient":
        number = super().__new__(cls, exact)
        number._ceiling = ceiling
        return number

    def __ceil__(self) -> int:
        return self._ceiling

    def __reduce__(self) -> tuple[Any, ...]:
        return Quotient, (Fraction(self), self._ceiling)


class Scope:
    """The names that expressions may use. Each value is a number, or text that uses the others.

    ``names`` has a key for each name, and ``read`` gives the value of a key. ``remedy`` says how
    to define a missing name, which takes the place of its ``{0}``.
    """

    def __init__(self, names: Mapping[str, Any], read: Callable[[Any], Any], remedy: str) -> None:
        self._names, self._read, self.remedy = names, read, remedy
        self._pending: list[str] = []

    def shape(self, shape: Any, option: str) -> Dim3:
        """The three sizes of a grid or a block."""
        x, y, z = (*(self.size(each, option) for each in axes(shape, option)), 1, 1)[:3]
        return x, y, z

    def size(self, value: Any, option: str) -> int:
        """A count, rounded up."""
        try:
            size = _size(value)
        except TypeError:
            raise GpusimError(f"{option} {value!r}: give a whole number or an expression") from None
        return size if isinstance(size, int) else math.ceil(self.number(size, option, True))

    def argument(self, value: Any, option: str) -> Any:
        """An argument with its expressions worked out. Files, references and arrays are kept."""
        return each_value(lambda each: self._argument(each, option), value)

    def _argument(self, value: Any, option: str) -> Any:
        if not isinstance(value, str) or value.lstrip().startswith("@"):
            return value
        if not (_is_expression(value) and self._is_number(value)):
            return BUFFER.sub(lambda found: self._buffer(found, option), value)
        exact, ceiling = self.number(value, option), self.size(value, option)
        return exact if math.ceil(exact) == ceiling else Quotient(Fraction(exact), ceiling)

    def number(self, value: Any, option: str, is_size: bool = False) -> int | Fraction:
        """The exact value of an expression."""
        from gpusim.expressions import exact_value

        expression = self.expression(value, option, is_size)
        with inside(option):
            return exact_value(expression)

    def expression(self, value: Any, option: str, is_size: bool = False) -> Any:
        """A value as sympy holds it. In a size, C's ways of rounding up keep their meaning."""
        if (number := _literal(value)) is not None:
            return _parsed(str(number + 0), (), False)  # which makes True a 1
        if not isinstance(value, str):
            return value  # a symbol of a formula
        text = _NAME.sub(lambda name: name[0].replace(".", "_"), value)
        with inside(option):
            known = tuple((name, self._value(name, is_size)) for name in names_in(text))
            return _parsed(text, known, is_size)

    def _value(self, name: str, is_size: bool) -> Any:
        if name not in self._names:
            hint = suggestion(name, self._names) if len(name) > 2 else ""
            raise GpusimError(f"unknown name {name!r}; {self.remedy.format(name)}.{hint}")
        with self._reading(name) as value:
            if not self._is_number(value):
                raise GpusimError(f"{name} is not a number; name an argument that is")
            return self.expression(value, name, is_size)

    def _is_number(self, value: Any) -> bool:
        if not (isinstance(value, str) and _is_expression(value)):
            return _literal(value) is not None or hasattr(value, "free_symbols")
        for name in names_in(value):
            if name not in self._names:
                return False
            with self._reading(name) as named:
                if not self._is_number(named):
                    return False
        return True

    @contextmanager
    def _reading(self, name: str) -> Iterator[Any]:
        if name in self._pending:
            raise GpusimError(f"{name} depends on itself; define it from other values")
        self._pending.append(name)
        try:
            yield self._read(self._names[name])
        finally:
            self._pending.pop()

    def _buffer(self, found: re.Match[str], option: str) -> str:
        mark = ":" if ":" in found[2] else ","
        parts = found[2].split(":") if mark == ":" else listed(found[2], option)
        sizes = (self.size(each, option) if each.strip() else "" for each in parts)
        return f"{found[1]}{mark.join(map(str, sizes))}]"


@lru_cache(maxsize=1024)
def _parsed(text: str, known: tuple[tuple[str, Any], ...], is_size: bool) -> Any:
    from gpusim.expressions import parse

    if is_size:
        with suppress(SyntaxError, ValueError, RecursionError):  # which `parse` reports
            tree = ast.parse(" ".join(text.split()), mode="eval")
            text = ast.unparse(tree) if _mark_ceilings(tree, names_in(text)) else text
    return parse(text, dict(known))


_Term = tuple[int, ast.expr]  # with its sign


def _mark_ceilings(tree: ast.AST, names: Sequence[str]) -> bool:
    """Turn ``/`` into ``//`` in ``(n + b - 1) / b`` and ``(n - 1) / b + 1``, and say if any did.

    These round up already, by way of C's truncation. Their form decides, and never their values.
    """
    from gpusim.expressions import parse

    def equal(terms: Sequence[_Term], text: str) -> bool:
        total = "".join(f"{sign:+}*({ast.unparse(term)})" for sign, term in terms)
        with suppress(GpusimError):
            return bool(parse(f"{total} - ({text})", names) == 0)
        return False

    def holds(terms: Sequence[_Term], text: str) -> bool:
        """Whether one or two of the terms, and not all, add up to something."""
        few = (each for count in (1, 2) for each in combinations(terms[-8:], count))
        return any(equal(each, text) for each in few if len(each) < len(terms))

    found: list[ast.BinOp] = []
    for terms in _sums(tree):
        for _, term in terms:
            if isinstance(term, ast.BinOp) and isinstance(term.op, ast.Div):
                dividend, divisor = _division(term)
                is_raised = holds(dividend, f"{divisor} - 1")
                if is_raised or (holds(dividend, "-1") and holds(terms, "1")):
                    found.append(term)
    for term in found:
        term.op = ast.FloorDiv()
    return bool(found)


def _sums(node: ast.AST) -> Iterator[list[_Term]]:
    """The terms of each sum, but for one that ``ceil`` or ``floor`` rounds itself."""
    is_rounded = isinstance(node, ast.Call) and ast.unparse(node.func) in ("ceil", "floor")
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.expr):
            terms = _terms(child)
            yield from [] if is_rounded else [terms]
            yield from (each for _, term in terms for each in _sums(term))


def _terms(node: ast.expr, sign: int = 1) -> list[_Term]:
    match node:
        case ast.BinOp(left, ast.Add() | ast.Sub() as op, right):
            return _terms(left, sign) + _terms(right, sign if isinstance(op, ast.Add) else -sign)
    return [(sign, node)]


def _division(node: ast.expr) -> tuple[list[_Term], str]:
    """The terms of the dividend, and the divisor: that of ``n / a / b`` is ``a * b``."""
    match node:
        case ast.BinOp(left, ast.Div(), right):
            dividend, divisor = _division(left)
            return dividend, f"{divisor} * ({ast.unparse(right)})"
    return _terms(node), "1"
