"""Equations as text, read into sympy. Nothing in the text is ever executed.

The syntax is Python's: numbers, names, arithmetic, comparisons, ``and``, ``or``, ``not``,
``a if condition else b``, ``sum(term for k in range(stop))`` and calls of ``FUNCTIONS``.
"""

import ast
import difflib
import math
import operator
import sys
import textwrap
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from fractions import Fraction
from itertools import pairwise
from typing import Any

import sympy
from sympy.codegen.cfunctions import log2

from gpusim.errors import GpusimError

MAX_CHARACTERS = 4000
MAX_EXPONENT = 1024  # also the most terms in a sum
MAX_STEPS = 20_000  # for one expression, with the definitions that it calls

Expression = Any
"""A sympy expression or condition. sympy has no type hints."""

_MAX_BITS = 4096
_MOST_LISTED = 20
_LARGEST = sympy.Integer(int(sys.float_info.max))
_TOO_LARGE = f"a number is beyond {sys.float_info.max:.1e}, the largest there is; use smaller ones"


class gcd(sympy.Function):  # type: ignore[misc]
    """The greatest common divisor. sympy's own takes symbols for coprime polynomials."""

    nargs = 2

    @classmethod
    def eval(cls, a: Expression, b: Expression) -> Expression:
        return sympy.gcd(a, b) if a.is_Integer and b.is_Integer else None


FUNCTIONS: Mapping[str, Callable[..., Expression]] = {
    "abs": sympy.Abs,
    "ceil": sympy.ceiling,
    "exp": lambda x: sympy.exp(_small(x)),
    "floor": sympy.floor,
    "gcd": gcd,
    "log": sympy.log,
    "log2": log2,
    "max": sympy.Max,
    "min": sympy.Min,
    "sqrt": lambda x: sympy.sqrt(x),
}

_OPERATORS: Mapping[type, Callable[..., Expression]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: lambda a, b: sympy.floor(a / b),
    ast.Mod: sympy.Mod,
    ast.Pow: lambda a, b: a ** _small(b),
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
    ast.Not: sympy.Not,
    ast.And: sympy.And,
    ast.Or: sympy.Or,
    ast.Eq: sympy.Eq,
    ast.NotEq: sympy.Ne,
    ast.Lt: sympy.Lt,
    ast.LtE: sympy.Le,
    ast.Gt: sympy.Gt,
    ast.GtE: sympy.Ge,
}


def symbol(name: str) -> Expression:
    """The symbol for a name. It is plain, so it equals a user's ``sympy.Symbol(name)``."""
    return sympy.Symbol(name)


def parse(
    text: str,
    names: Iterable[str] | Mapping[str, Expression],
    definitions: Mapping[str, str] | None = None,
) -> Expression:
    """The expression that ``text`` spells. Decimal numbers are exact.

    ``names`` are the symbols that it may use, or a mapping from each to a number or expression.
    ``definitions`` are further equations, such as ``{"q": "p / w", "twice(x)": "2 * x"}``.
    """
    given = names if isinstance(names, Mapping) else {name: symbol(name) for name in names}
    with _blamed(text):
        known = {k: v if isinstance(v, sympy.Basic) else _number(v) for k, v in given.items()}
        return _Reader(known, definitions or {}).read(_tree(text), {})


def evaluate(expression: Expression, values: Mapping[str, float]) -> int | float | bool:
    """The value of an expression, given one for each symbol. A whole number is exact."""
    value = exact_value(expression, values)
    return float(value) if isinstance(value, Fraction) else value


def exact_value(expression: Expression, values: Mapping[str, float] = {}) -> int | Fraction:
    """Like `evaluate`, with a fraction in place of a float. Only an irrational one is rounded."""
    with _blamed(expression):
        result = _substituted(expression, values)
        if result in (sympy.true, sympy.false):
            return bool(result)
        if abs(result) > _LARGEST:
            raise GpusimError(_TOO_LARGE)
        if result.is_Rational:
            return int(result) if result.is_Integer else Fraction(result.p, result.q)
        return Fraction(float(result))


def _substituted(expression: Expression, values: Mapping[Any, Any]) -> Expression:
    """Unlike ``subs``, this visits only the case that applies, and bounds the work.

    ``values`` has numbers by name, and the indices of the enclosing sums by symbol.
    """
    if expression.is_Symbol:
        if expression not in values and expression.name not in values:
            raise GpusimError(f"give a value for {expression}")
        return values[expression] if expression in values else _number(values[expression.name])
    if not expression.args:
        return _real(expression)
    if isinstance(expression, sympy.Piecewise):
        cases = (value for value, condition in expression.args if _substituted(condition, values))
        return _substituted(next(cases, sympy.nan), values)
    if isinstance(expression, sympy.Sum):
        *inner, (index, first, last) = expression.limits
        term = sympy.Sum(expression.function, *inner) if inner else expression.function
        first, last = _substituted(first, values), _substituted(last, values)
        steps = range(operator.index(_small(last - first + 1)))
        return sympy.Add(*(_substituted(term, {**values, index: first + k}) for k in steps))
    parts = [_substituted(each, values) for each in expression.args]
    if expression.is_Pow or isinstance(expression, sympy.exp):
        _small(parts[-1])
    if isinstance(expression, sympy.Max | sympy.Min):  # whose constructors take a millisecond
        return (max if isinstance(expression, sympy.Max) else min)(parts)
    return _real(_bounded(expression.func(*parts)))


class _Reader:
    """Turns syntax into sympy, and expands each definition where it is used."""

    def __init__(self, names: Mapping[str, Expression], definitions: Mapping[str, str]) -> None:
        self._names = names
        self._definitions = dict(_definition(head, body) for head, body in definitions.items())
        self._steps = 0
        self._is_certain = True  # that what is being read will be worked out

    def read(self, node: ast.expr, local: Mapping[str, Expression]) -> Expression:
        self._steps += 1
        if self._steps > MAX_STEPS:
            raise GpusimError(f"it expands to more than {MAX_STEPS:,} terms; simplify it")
        found = _bounded(self._convert(node, local))
        return _real(found) if self._is_certain else found

    def _convert(self, node: ast.expr, local: Mapping[str, Expression]) -> Expression:
        def each(*nodes: ast.expr) -> list[Expression]:
            return [self.read(part, local) for part in nodes]

        match node:
            case ast.Constant(int() | float() as value):
                return sympy.S(value) if isinstance(value, bool) else _number(value)
            case ast.Name(name) if name in local or name in self._names:
                return local[name] if name in local else self._names[name]
            case ast.Name("inf" | "nan" as name):
                return _number(float(name))
            case ast.Name(name):
                return self._defined(name, [])
            case ast.UnaryOp(op, operand):
                return _apply(op, *each(operand))
            case ast.BinOp(left, op, right):
                return _apply(op, *each(left, right))
            case ast.BoolOp(op, operands):
                return self._joined(op, operands, local)
            case ast.Compare(left, ops, rest):
                pairs = zip(ops, pairwise(each(left, *rest)), strict=True)
                return sympy.And(*(_apply(op, *pair) for op, pair in pairs))
            case ast.IfExp(test, body, other):
                return self._chosen(self.read(test, local), body, other, local)
            case ast.Call(ast.Name("sum"), [ast.GeneratorExp(term, [loop])], []):
                return self._sum(term, loop, local)
            case ast.Call(ast.Name(name), arguments, []) if name in FUNCTIONS and arguments:
                return FUNCTIONS[name](*each(*arguments))
            case ast.Call(ast.Name(name), arguments, []):
                return self._defined(name, each(*arguments))
        raise GpusimError(f"{ast.unparse(node)!r} is not arithmetic; remove it")

    def _joined(
        self, op: ast.boolop, operands: list[ast.expr], local: Mapping[str, Expression]
    ) -> Expression:
        """As in Python, ``n > 0 and 1 / n < 2`` stops at the first operand that decides it."""
        decisive = sympy.false if isinstance(op, ast.And) else sympy.true
        parts = []
        for operand in operands:
            parts.append(self.read(operand, local))
            if parts[-1] is decisive:
                break
        return _apply(op, *parts)

    def _chosen(
        self, condition: Expression, body: ast.expr, other: ast.expr, local: Mapping[str, Any]
    ) -> Expression:
        """A case that does not apply may divide by zero."""
        if condition in (sympy.true, sympy.false):
            return self.read(body if condition else other, local)
        was_certain, self._is_certain = self._is_certain, False
        cases = (self.read(body, local), condition), (self.read(other, local), True)
        self._is_certain = was_certain
        return sympy.Piecewise(*cases)

    def _defined(self, name: str, arguments: list[Expression]) -> Expression:
        if name not in self._definitions:
            known = [*(FUNCTIONS if arguments else self._names), *self._definitions]
            if len(known) > _MOST_LISTED:
                nearest = difflib.get_close_matches(name, known, n=4, cutoff=0)
                raise GpusimError(f"unknown name {name!r}; the nearest are {', '.join(nearest)}")
            raise GpusimError(f"unknown name {name!r}; use one of {', '.join(known)}")
        parameters, body = self._definitions[name]
        if len(parameters) != len(arguments):
            raise GpusimError(f"write {name}({', '.join(parameters)})".removesuffix("()"))
        return self.read(_tree(body), dict(zip(parameters, arguments, strict=True)))

    def _sum(
        self, term: ast.expr, loop: ast.comprehension, local: Mapping[str, Expression]
    ) -> Expression:
        match loop:
            case ast.comprehension(
                ast.Name(name), ast.Call(ast.Name("range"), [_] | [_, _] as ends, []), []
            ):
                start, stop = [0, *(self.read(end, local) for end in ends)][-2:]
                outer = (*self._names.values(), *local.values())
                is_taken = any(each.has(symbol(name)) for each in outer)
                index = sympy.Dummy(name) if is_taken else symbol(name)
                return sympy.Sum(self.read(term, {**local, name: index}), (index, start, stop - 1))
        raise GpusimError("write a sum as sum(term for k in range(start, stop))")


def _definition(head: str, body: str) -> tuple[str, tuple[list[str], str]]:
    match _tree(head):
        case ast.Name(name):
            return name, ([], body)
        case ast.Call(ast.Name(name), parts, []) if all(isinstance(p, ast.Name) for p in parts):
            return name, ([ast.unparse(part) for part in parts], body)
    raise GpusimError(f"{head!r} cannot be defined; write a name, or one such as f(x, y)")


def _tree(text: str) -> ast.expr:
    if len(text) > MAX_CHARACTERS:
        raise GpusimError(f"an expression may have {MAX_CHARACTERS:,} characters; split it")
    return ast.parse(" ".join(text.split()), mode="eval").body


def _apply(op: ast.AST, *operands: Expression) -> Expression:
    if type(op) not in _OPERATORS:
        raise GpusimError("the operators are + - * / // % and ** (for powers); use those")
    return _OPERATORS[type(op)](*operands)


def _number(value: float) -> Expression:
    if hasattr(value, "__index__"):
        return sympy.Integer(int(value))
    if not math.isfinite(value):
        raise GpusimError("a value is NaN; give a number" if math.isnan(value) else _TOO_LARGE)
    return sympy.Rational(repr(float(value)))


def _real(expression: Expression) -> Expression:
    """Refuse what sympy would carry on with: its infinities, its NaN and complex numbers."""
    if not isinstance(expression, sympy.Expr) or expression.is_Rational:
        return expression
    if expression.is_Mul and sympy.zoo in expression.args:  # n / 0
        expression = sympy.zoo
    if expression in (sympy.nan, sympy.zoo, sympy.oo, -sympy.oo):
        raise GpusimError("it has a division by zero, or the logarithm of zero; avoid that value")
    if expression.is_number and not expression.evalf().is_real:
        raise GpusimError("it takes a root or the logarithm of a negative number; avoid that value")
    return expression


def _small(count: Expression) -> Expression:
    if count.is_number and abs(count) > MAX_EXPONENT:
        raise GpusimError(f"exponents and lengths of sums may reach {MAX_EXPONENT}; lower them")
    return count


def _bounded(expression: Expression) -> Expression:
    """Numbers grow only as factors of powers, so it is enough to look at the leading one."""
    factor = expression.as_coeff_Mul()[0] if isinstance(expression, sympy.Expr) else sympy.S.One
    if factor.is_Rational and max(abs(factor.p), factor.q).bit_length() > _MAX_BITS:
        raise GpusimError(f"a number exceeds 2**{_MAX_BITS}; lower it")
    return expression


@contextmanager
def _blamed(subject: object) -> Iterator[None]:
    """Name the expression in any error. sympy's own come as several built-in types."""
    try:
        yield
    except GpusimError as error:
        reason = str(error)
    except SyntaxError as error:
        reason = f"{error.msg}; write it as in Python"
    except RecursionError:
        reason = "it is nested too deeply, or a definition uses itself; simplify it"
    except ZeroDivisionError:
        reason = "it has a division by zero; avoid that value"
    except OverflowError:
        reason = _TOO_LARGE
    except (TypeError, ValueError, ArithmeticError, AttributeError) as error:
        reason = f"it has no meaning ({str(error).strip()}); check each operand"
    else:
        return
    raise GpusimError(f"in {textwrap.shorten(str(subject), 80)!r}: {reason}")
