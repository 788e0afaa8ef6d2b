"""Floating-point formats, rounding into them, and the modifiers that clamp results."""

from functools import cache

import numpy as np

from gpusim.trace.semantics.dtypes import dtype_of
from gpusim.trace.semantics.lanes import DType, Lanes, Operation, raw, unsigned

ROUNDINGS = ("rn", "rz", "rm", "rp")

ODD = "odd"
"""Truncate, and set the last bit if anything was lost. A value rounded this way can be rounded
again, to a format at least two bits shorter, with the result that one rounding would give."""


def widen(values: Lanes) -> Lanes:
    """Half-precision values as float32, and others unchanged. bf16 values arrive as uint16."""
    if values.itemsize > 2:
        return values
    if values.dtype.kind == "u":
        return (values.astype(np.uint32) << 16).view(np.float32)
    return values.astype(np.float32)


def redirect(nearest: Lanes, error: Lanes, rounding: str) -> Lanes:
    """Turn results rounded to nearest into results of another rounding.

    ``error`` has the sign of the exact value minus ``nearest``; NaN counts as no error.
    """
    if rounding == "rn":
        return nearest
    bits, above, below = raw(nearest), error > 0, error < 0
    negative = bits >= sign_bit(nearest.dtype)
    if rounding in ("rz", ODD):
        bits = bits - ((above & negative) | (below & ~negative))
        return (bits | above | below if rounding == ODD else bits).view(nearest.dtype)
    moves, outward = (above, ~negative) if rounding == "rp" else (below, negative)
    moved: Lanes = bits + (moves & outward) - (moves & ~outward)
    return moved.view(nearest.dtype)


def shorten(values: Lanes, dropped_bits: int, rounding: str) -> Lanes:
    """The bits of float32 values with the last ones rounded away (``rn``, ``rna`` or ``rz``)."""
    bits, half = raw(values), 1 << dropped_bits - 1
    if rounding == "rn":
        bits = bits + (half - 1) + (bits >> dropped_bits & 1)
    elif rounding == "rna":
        bits = bits + half
    return np.where(np.isnan(values), 0x7FFFFFFF, bits) >> dropped_bits << dropped_bits


def narrow(values: Lanes, ptx_type: str, rounding: str) -> Lanes:
    """Round float32 or float64 values to a floating-point type."""
    if ptx_type == "bf16":
        singles = values if values.itemsize == 4 else narrow(values, "f32", ODD)
        nearest: Lanes = (shorten(singles, 16, "rn") >> 16).astype(np.uint16)
    else:
        nearest = values.astype(dtype_of(ptx_type), copy=False)
    return nearest if rounding == "rn" else redirect(nearest, values - widen(nearest), rounding)


@cache
def sign_bit(dtype: DType) -> Lanes:
    """The highest bit of a type."""
    return np.array(1 << 8 * dtype.itemsize - 1, unsigned(dtype))


def canonical_nan(dtype: DType) -> Lanes:
    """The NaN with every bit set except the sign."""
    return np.asarray(~sign_bit(dtype)).view(dtype)


def absolute(values: Lanes) -> Lanes:
    """Clear the sign bit."""
    return (raw(values) & ~sign_bit(values.dtype)).view(values.dtype)


def negate(values: Lanes) -> Lanes:
    """Flip the sign bit."""
    return (raw(values) ^ sign_bit(values.dtype)).view(values.dtype)


@cache
def _smallest_normal(dtype: DType) -> Lanes:
    return np.array(np.finfo(dtype).smallest_normal, dtype)


def is_subnormal(values: Lanes) -> Lanes:
    """Which values lie strictly between zero and the smallest normal number, in magnitude."""
    subnormal: Lanes = (np.abs(values) < _smallest_normal(values.dtype)) & (values != 0)
    return subnormal


def flush(values: Lanes) -> Lanes:
    """``.ftz``: replace subnormal numbers with zeros of the same sign."""
    subnormal = is_subnormal(values)
    return np.where(subnormal, np.copysign(0, values), values) if subnormal.any() else values


def flushing(operation: Operation) -> Operation:
    """The operation with its operands and its result flushed."""
    return lambda *operands: flush(operation(*map(flush, operands)))


def clamp_to_unit(values: Lanes) -> Lanes:
    """``.sat``: clamp to [0, 1], with NaN becoming zero."""
    return np.where(values > 0, np.minimum(values, 1), 0)


def rectify(values: Lanes) -> Lanes:
    """``.relu``: negative values become zero, and NaN the canonical one."""
    wide = widen(values)
    return np.where(np.isnan(wide), canonical_nan(values.dtype), np.where(wide > 0, values, 0))
