"""The time equations of ``models/formula/time.toml``, cut down to what one kernel needs."""

from collections.abc import Callable, Iterable, Mapping
from functools import cache
from typing import NamedTuple

import msgspec
import sympy

from gpusim._util.paths import data_folder
from gpusim._util.toml_files import Versioned, read_shipped
from gpusim.devices.schema import FIELDS
from gpusim.expressions import Expression, parse, symbol

FORMAT = 1

FIELD_OF = {name.replace(".", "_"): name for name in FIELDS}
"""The device's field behind each symbol."""

_SLOW = (sympy.Max, sympy.Min, sympy.floor, sympy.ceiling, sympy.Piecewise, sympy.Rel)


class Term(NamedTuple):
    """A named quantity: a count in the kernel's sizes, or an equation in what comes before it."""

    expression: Expression
    meaning: str
    is_exact: bool = True  # false for a count that is only close to a polynomial


class _Equation(msgspec.Struct, forbid_unknown_fields=True):
    meaning: str
    equation: str


class Model(Versioned):
    """The file of equations."""

    fixed: list[str]
    limiters: dict[str, str]
    definitions: dict[str, str]
    counts: dict[str, dict[str, str]]
    terms: dict[str, _Equation]

    def meanings(self) -> dict[str, str]:
        """What each count means."""
        return {name: text for group in self.counts.values() for name, text in group.items()}

    def names(self) -> set[str]:
        """Every name that has a meaning in the equations."""
        return {*FIELD_OF, *self.meanings(), *self.terms, *self.limiters}


@cache
def model() -> Model:
    """The shipped equations."""
    return read_shipped(data_folder("models") / "formula" / "time.toml", Model, FORMAT)


def specialise(numbers: Mapping[str, float]) -> tuple[dict[str, Term], dict[str, Expression]]:
    """The terms and the limiters, with numbers in place of some counts and fields.

    A term that reduces to a number or to another name is inlined.
    """
    equations = model()
    names = {name: sympy.Symbol(name, positive=True) for name in equations.names()}
    known = {name: each for name, each in names.items() if name not in equations.terms}
    known |= numbers
    terms = {}
    for name, term in equations.terms.items():
        expression = _without_zeros(parse(term.equation, known, equations.definitions))
        is_trivial = expression.is_Atom and not (name.endswith("_us") and expression != 0)
        known[name] = expression if is_trivial else names[name]
        if not is_trivial:
            terms[name] = Term(_plain(expression), term.meaning)
    limiters = {name: _plain(parse(text, known)) for name, text in equations.limiters.items()}
    return terms, {name: each for name, each in limiters.items() if each != 0}


def needed(equations: Mapping[str, Expression], roots: Iterable[str]) -> set[str]:
    """Some names, and all that their equations use, directly or through others."""
    names = set(roots)
    for name in reversed(list(equations)):
        if name in names:
            names |= {each.name for each in equations[name].free_symbols}
    return names


def inlined(equations: Mapping[str, Expression]) -> dict[str, Expression]:
    """Each equation, with the earlier ones substituted into it."""
    whole: dict[Expression, Expression] = {}
    for name, expression in equations.items():
        whole[symbol(name)] = _rebuilt(expression, lambda each: whole.get(each, each))
    return {name.name: each for name, each in whole.items()}


def _rebuilt(expression: Expression, change: Callable[[Expression], Expression]) -> Expression:
    """An expression with ``change`` applied to each part, from the leaves up.

    sympy compares the arguments of a new Max with each other, which takes seconds in a long
    formula and finds nothing, so that is switched off.
    """
    if expression.args:
        parts = [_rebuilt(each, change) for each in expression.args]
        is_slow = isinstance(expression, _SLOW) and any(each.free_symbols for each in parts)
        expression = expression.func(*parts, **({"evaluate": False} if is_slow else {}))
    return change(expression)


def _plain(expression: Expression) -> Expression:
    return _rebuilt(expression, lambda each: symbol(each.name) if each.is_Symbol else each)


def _without_zeros(expression: Expression) -> Expression:
    """Drop the 0 from each Max. No quantity is negative, but sympy cannot prove that."""

    def change(each: Expression) -> Expression:
        if isinstance(each, sympy.Max) and 0 in each.args:
            return sympy.Max(*(part for part in each.args if part != 0))
        return each

    return _rebuilt(expression, change)
