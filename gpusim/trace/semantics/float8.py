"""``cvt`` to and from pairs of floats of 8, 6 and 4 bits, by table."""

from functools import cache

import numpy as np

from gpusim.trace.semantics.dtypes import dtype_of, element_of
from gpusim.trace.semantics.formats import rectify, widen
from gpusim.trace.semantics.lanes import Lanes, join, split
from gpusim.trace.semantics.table import Decoder, Semantics, define, require, single

_PAIRS = ("e4m3x2", "e5m2x2", "e2m3x2", "e3m2x2", "e2m1x2")
_NAN_CODE = 0x7F
_HALF_FRACTION_BITS, _HALF_BIAS = 10, 15


@cache
def values_of(name: str) -> Lanes:
    """The float16 value of each code. Only e5m2 has infinities, and only the 8-bit ones NaNs."""
    exponent_bits, fraction_bits = int(name[1]), int(name[3])
    codes = np.arange(1 << exponent_bits + fraction_bits, dtype=np.uint16)
    positive: Lanes = (codes << _HALF_FRACTION_BITS - fraction_bits).view(np.float16)
    if name != "e5m2":
        positive = positive * 2 ** (_HALF_BIAS - (2 ** (exponent_bits - 1) - 1))
    if name == "e4m3":
        positive[_NAN_CODE] = np.nan
    return np.concatenate([positive, -positive])


def _encode(values: Lanes, name: str) -> Lanes:
    """The nearest finite code; at a tie the two searches differ, and the even code wins."""
    sign = len(values_of(name)) // 2
    positive = values_of(name)[:sign]
    finite = positive[np.isfinite(positive)].astype(np.float32)
    midpoints, magnitudes = (finite[:-1] + finite[1:]) / 2, np.abs(values)
    lower, upper = midpoints.searchsorted(magnitudes), midpoints.searchsorted(magnitudes, "right")
    codes = np.where(lower % 2, upper, lower) + sign * np.signbit(values)
    return np.where(np.isnan(values), sign - 1, codes).astype(dtype_of(f"{name}x2"))


@define("cvt")
def _convert(decoder: Decoder) -> Semantics:
    target = decoder.type("f16x2", *_PAIRS)
    source = decoder.type(*(_PAIRS if target == "f16x2" else ("f32", "f16x2", "bf16x2")))
    require(decoder.flag("rn") and (target == "f16x2" or decoder.flag("satfinite")))
    clamp = rectify if decoder.flag("relu") else np.asarray
    inputs, output = (dtype_of(source),), dtype_of(target)
    if source in _PAIRS:
        values, shift = clamp(values_of(element_of(source))), 4 * inputs[0].itemsize
        last = len(values) - 1
        return single(inputs, output, lambda a: join(values[a & last], values[a >> shift & last]))

    def pack(*halves: Lanes) -> Lanes:
        low, high = (_encode(clamp(widen(each)), element_of(target)) for each in halves)
        return np.asarray(low | high << 4 * output.itemsize)

    if source == "f32":
        return single(inputs * 2, output, lambda a, b: pack(b, a))
    return single(inputs, output, lambda a: pack(*split(a, dtype_of(element_of(source)))))
