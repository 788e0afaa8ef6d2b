"""Find the polynomial behind a count, from its values at a few sizes."""

import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import sympy

from gpusim._util.arrays import Array
from gpusim.expressions import Expression

MAX_DEGREE = 4
TOLERANCE = 0.02
"""A count that no polynomial gives exactly gets the simplest one that comes this close."""

_EXACT = 1e-9
_DENOMINATOR = 2 * math.factorial(MAX_DEGREE)
"""A polynomial whose values at integers are multiples of 1/2 has coefficients in 1/this."""
_DIGITS = 3


class Fit(NamedTuple):
    """A polynomial, and its greatest relative error at the points. An exact one has none."""

    polynomial: Expression
    error: float


def fit(points: Array, values: Array, variables: Sequence[Expression], most: Sequence[int]) -> Fit:
    """Fit values at whole points, which have a column for each variable.

    A basis always has fewer terms than there are points, so that some are left to check it.
    ``most`` limits the degree in each variable of an inexact fit, so that it ignores noise.
    """
    if not values.any():
        return Fit(sympy.S.Zero, 0.0)
    scale = np.maximum(np.abs(values), np.abs(values).max() * 1e-3)
    near: list[tuple[float, Array, Array]] = []
    for powers in _bases(points):
        basis = (points[:, None, :].astype(float) ** powers).prod(axis=2) / scale[:, None]
        norms = np.linalg.norm(basis, axis=0)
        found = np.linalg.lstsq(basis / norms, values / scale)[0] / norms
        whole = np.round(found * _DENOMINATOR)
        if np.abs(basis @ whole / _DENOMINATOR - values / scale).max() < _EXACT:
            exact = [sympy.Rational(int(each), _DENOMINATOR) for each in whole]
            return Fit(_polynomial(exact, powers, variables), 0.0)
        if len(powers) < len(points) - 1 and found[-1] > 0 and (powers[-1] <= most).all():
            near.append((np.abs(basis @ found - values / scale).max(), found, powers))
    if not near:
        return Fit(sympy.S.Zero, math.inf)
    least = min(each[0] for each in near)
    error, found, powers = next(each for each in near if each[0] <= max(TOLERANCE, 2 * least))
    polynomial = _polynomial([sympy.Float(each) for each in found], powers, variables)
    rounded = {each: each.evalf(_DIGITS) for each in polynomial.atoms(sympy.Float)}
    return Fit(polynomial.xreplace(rounded), max(float(error), _EXACT))


def _bases(points: Array) -> list[Array]:
    """The powers in each set of monomials that the points can check, the smallest set first."""
    limits = [min(len(np.unique(column)) - 2, MAX_DEGREE) for column in points.T]
    degrees = itertools.product(*(range(limit + 1) for limit in limits))
    bases = [np.array(list(np.ndindex(*np.add(each, 1)))) for each in degrees]
    return sorted((each for each in bases if len(each) < len(points)), key=len)


def _polynomial(
    coefficients: Sequence[Expression], powers: Array, variables: Sequence[Expression]
) -> Expression:
    terms = (
        coefficient * sympy.Mul(*map(pow, variables, row))
        for coefficient, row in zip(coefficients, powers.tolist(), strict=True)
    )
    return sympy.expand(sympy.Add(*terms))
