"""Correctly rounded arithmetic in every format and rounding mode.

The host rounds to nearest only. Shorter formats are computed in float64, exactly or rounded to
odd, and then narrowed. For float64 itself, the sign of the exact error says which way to step.
"""

from functools import partial

import numpy as np

from gpusim.trace.semantics.dtypes import FLOATS
from gpusim.trace.semantics.formats import ODD, narrow, redirect, widen
from gpusim.trace.semantics.lanes import Lanes, Operation

_FAR_BITS = 200
"""Terms whose exponents differ by this much cannot overlap, so a wider gap changes no sign."""


def _fma(a: Lanes, b: Lanes, c: Lanes) -> Lanes:
    from gpusim.trace.semantics.fused import fma  # only now, since it imports numba

    return fma(a, b, c)


def two_sum(a: Lanes, b: Lanes) -> tuple[Lanes, Lanes]:
    """The rounded sum and its exact error (Knuth)."""
    total = a + b
    b_part = total - a
    return total, (a - (total - b_part)) + (b - b_part)


def _sign_of_sum(*terms: Lanes) -> Lanes:
    """The sign of an exact sum: that of the largest part of Shewchuk's expansion."""
    parts: list[Lanes] = []
    for term in terms:
        for index, part in enumerate(parts):
            term, parts[index] = two_sum(term, part)
        parts.append(term)
    largest = parts[0]
    for part in parts[1:]:
        largest = np.where(part == 0, largest, part)
    sign: Lanes = np.sign(largest)
    return sign


def _residual(a: Lanes, b: Lanes, c: Lanes, nearest: Lanes) -> Lanes:
    """The sign of ``a * b + c - nearest``, or NaN. Scaling keeps every term in range."""
    (a, a_exponent), (b, b_exponent), (c, c_exponent) = np.frexp(a), np.frexp(b), np.frexp(c)
    product = a * b
    scale = np.where(product == 0, c_exponent, a_exponent + b_exponent)
    scale = np.where(c == 0, scale, np.maximum(scale, c_exponent - _FAR_BITS))
    addend = np.ldexp(c, np.maximum(c_exponent - scale, -_FAR_BITS))
    sign = _sign_of_sum(product, _fma(a, b, -product), addend, -np.ldexp(nearest, -scale))
    return np.where(np.isinf(nearest) & np.isfinite(product + c), -nearest, sign)


def _fma_f64(rounding: str, a: Lanes, b: Lanes, c: Lanes) -> Lanes:
    # Rounding down, terms that cancel give -0; negating twice has that effect and no other.
    nearest = -_fma(-a, b, -c) if rounding == "rm" else _fma(a, b, c)
    return redirect(nearest, _residual(a, b, c, nearest), rounding)


def _multiply_f64(rounding: str, a: Lanes, b: Lanes) -> Lanes:
    nearest = a * b
    return redirect(nearest, _residual(a, b, np.zeros((1, 1)), nearest), rounding)


def _divide_f64(rounding: str, a: Lanes, b: Lanes) -> Lanes:
    nearest = a / b
    error = _residual(-nearest, b, a, np.zeros((1, 1))) * np.sign(b)
    overflowed = np.isinf(nearest) & np.isfinite(a) & (b != 0)
    return redirect(nearest, np.where(overflowed, -nearest, error), rounding)


def _sqrt_f64(rounding: str, a: Lanes) -> Lanes:
    nearest = np.sqrt(a)
    return redirect(nearest, _residual(-nearest, nearest, a, np.zeros((1, 1))), rounding)


def _sum_to_odd(rounding: str, a: Lanes, b: Lanes) -> Lanes:
    if rounding == "rm":
        return -_sum_to_odd("rp", -a, -b)
    return redirect(*two_sum(a, b), ODD)


_NEAREST: dict[str, Operation] = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "fma": _fma,
    "div": np.divide,
    "rcp": np.reciprocal,
    "sqrt": np.sqrt,
}

_DIRECTED_F64: dict[str, Operation] = {
    "add": lambda rounding, a, b: _fma_f64(rounding, a, np.ones((1, 1)), b),
    "sub": lambda rounding, a, b: _fma_f64(rounding, a, np.ones((1, 1)), -b),
    "mul": _multiply_f64,
    "fma": _fma_f64,
    "div": _divide_f64,
    "rcp": lambda rounding, a: _divide_f64(rounding, np.ones((1, 1)), a),
    "sqrt": _sqrt_f64,
}

# In float64, products of shorter numbers are exact, and their inexact quotients and roots never
# round to a number of the shorter format. Only sums need care.
_SUMS_TO_ODD: dict[str, Operation] = {
    "add": _sum_to_odd,
    "sub": lambda rounding, a, b: _sum_to_odd(rounding, a, -b),
    "fma": lambda rounding, a, b, c: _sum_to_odd(rounding, a * b, c),
}


def rounded(opcode: str, ptx_type: str, rounding: str) -> Operation:
    """``add``, ``sub``, ``mul``, ``fma``, ``div``, ``rcp`` or ``sqrt``, rounded once."""
    if ptx_type in FLOATS and rounding == "rn":
        return _NEAREST[opcode]
    if ptx_type == "f64":
        return partial(_DIRECTED_F64[opcode], rounding)
    wide = partial(_SUMS_TO_ODD[opcode], rounding) if opcode in _SUMS_TO_ODD else _NEAREST[opcode]

    def compute(*operands: Lanes) -> Lanes:
        doubles = (widen(each).astype(np.float64) for each in operands)
        return narrow(wide(*doubles), ptx_type, rounding)

    return compute
