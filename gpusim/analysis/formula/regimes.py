"""Regimes: the form that equations take around one point, and where the limiter changes."""

from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

import numpy as np
import sympy

from gpusim._util.arrays import Array
from gpusim.analysis.formula.equations import FIELD_OF
from gpusim.expressions import Expression, symbol

_MANY = 4
"""For derivatives, a rounded count above this is treated as continuous, and others as constant."""
_SCAN_POINTS = 1024
_TURNS = 2
"""Two changes of limiter within this factor that undo each other are not reported."""


class Crossover(NamedTuple):
    """A value of a size or a field at which the limiter changes."""

    value: float
    below: str
    above: str


def crossovers(limiter: Callable[[Array], Array], low: float, high: float) -> list[Crossover]:
    """Scan a range, and then each step of it in which the limiter changes."""
    kept: list[Crossover] = []
    for start, coarse in _changes(limiter, low, high) if 0 < low < high else ():
        *_, (_, fine) = _changes(limiter, start, coarse.value)
        if kept and kept[-1].below == coarse.above and fine.value < kept[-1].value * _TURNS:
            kept.pop()
        else:
            kept.append(coarse._replace(value=fine.value))
    return kept


def _changes(
    limiter: Callable[[Array], Array], low: float, high: float
) -> Iterator[tuple[float, Crossover]]:
    """Each change, and the last value before it."""
    values = np.geomspace(low, high, _SCAN_POINTS)
    names = np.broadcast_to(limiter(values), len(values))
    for at in np.flatnonzero(names[1:] != names[:-1]):
        yield values[at], Crossover(float(values[at + 1]), names[at], names[at + 1])


def decided(
    equations: Mapping[str, Expression], point: Mapping[str, Array], is_smooth: bool = False
) -> dict[str, Expression]:
    """Each equation with only the case that applies. ``point`` has the value of every name.

    With ``is_smooth``, nothing is rounded either, so that the equations have derivatives.
    """
    numbers = {symbol(name): sympy.Float(float(value)) for name, value in point.items()}

    def value(expression: Expression) -> Expression:
        return expression.xreplace(numbers)

    def chosen(each: Expression) -> Expression:
        if isinstance(each, sympy.Max | sympy.Min):
            return chosen((max if isinstance(each, sympy.Max) else min)(each.args, key=value))
        if isinstance(each, sympy.Piecewise):
            return chosen(next(case for case, test in each.args if value(test)))
        if is_smooth and isinstance(each, sympy.floor | sympy.ceiling):
            is_many = value(each) > _MANY and not _is_capacity(each)
            return chosen(each.args[0]) if is_many else value(each)
        return each.func(*map(chosen, each.args)) if each.args else each

    return {name: chosen(expression) for name, expression in equations.items()}


def _is_capacity(rounded: Expression) -> bool:
    """Whether it says how many blocks fit in some part of an SM, which changes only in steps."""
    has_field = any(each.name in FIELD_OF for each in rounded.free_symbols)
    return has_field and isinstance(rounded, sympy.floor)
