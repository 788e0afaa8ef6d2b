"""``cvt``: conversions between integer and floating-point types."""

import numpy as np

from gpusim.trace.semantics.dtypes import FLOATS, INTEGERS, S32, U32, dtype_of, element_of
from gpusim.trace.semantics.formats import (
    ODD,
    ROUNDINGS,
    clamp_to_unit,
    flush,
    narrow,
    rectify,
    redirect,
    shorten,
    widen,
)
from gpusim.trace.semantics.integer import saturate
from gpusim.trace.semantics.lanes import DType, Lanes, Operation, chain, join, raw
from gpusim.trace.semantics.rounded import two_sum
from gpusim.trace.semantics.table import Decoder, Semantics, define, require, single

_INTEGERS = ("u8", "s8", *INTEGERS)
_FLOATS = ("f16", "bf16", *FLOATS)
_TO_WHOLE: dict[str, Operation] = {"rni": np.rint, "rzi": np.trunc, "rmi": np.floor, "rpi": np.ceil}
_LARGEST_FINITE = {"f16": 65504.0, "bf16": (2 - 2**-7) * 2**127, "tf32": (2 - 2**-10) * 2**127}


def _integer_to_integer(decoder: Decoder, target: DType, source: DType) -> Operation:
    if not np.can_cast(source, target) and decoder.flag("sat"):
        return lambda a: saturate(a, target)
    if source.itemsize == target.itemsize:
        return lambda a: a.view(target)
    return lambda a: a.astype(target)


def _float_to_integer(decoder: Decoder, target: DType, source: DType) -> Operation:
    to_whole = _TO_WHOLE[decoder.choice(_TO_WHOLE)]
    decoder.flag("sat")  # These conversions always saturate.
    limits = np.iinfo(target)
    low, high = float(limits.min), float(limits.max + 1)
    is_64_bit = 8 in (source.itemsize, target.itemsize)
    for_nan = target.type((limits.min or 1 << limits.bits - 1) if is_64_bit else 0)

    def convert(a: Lanes) -> Lanes:
        whole: Lanes = to_whole(widen(a))
        result = whole.astype(target)
        if not ((whole >= low) & (whole < high)).all():
            result[whole < low] = limits.min
            result[whole >= high] = limits.max
            result[np.isnan(whole)] = for_nan
        return result

    return convert


def _integer_to_float(decoder: Decoder, target: str, source: DType) -> Operation:
    rounding, dtype = decoder.choice(ROUNDINGS), dtype_of(target)
    if rounding == "rn" and target in FLOATS:
        return lambda a: a.astype(dtype)
    if source.itemsize < 8:
        return lambda a: narrow(a.astype(np.float64), target, rounding)

    def convert(a: Lanes) -> Lanes:
        nearest, error = two_sum((a >> 32) * 2.0**32, (a & 0xFFFFFFFF).astype(np.float64))
        if target == "f64":
            return redirect(nearest, error, rounding)
        return narrow(redirect(nearest, error, ODD), target, rounding)

    return convert


def _float_to_float(decoder: Decoder, target: str, source: str) -> Operation:
    if target == source:
        to_whole = _TO_WHOLE.get(decoder.option(_TO_WHOLE))
        if to_whole is None:
            return np.asarray
        return lambda a: narrow(to_whole(widen(a)), target, "rn")
    if dtype_of(target).itemsize < dtype_of(source).itemsize:
        rounding = decoder.choice(ROUNDINGS)
    else:
        rounding = (decoder.option(ROUNDINGS) if "bf16" in (target, source) else "") or "rn"
    return lambda a: narrow(widen(a), target, rounding)


def _scalar(decoder: Decoder, target: str, source: str) -> Operation:
    if target in _INTEGERS:
        convert = _integer_to_integer if source in _INTEGERS else _float_to_integer
        operation = convert(decoder, dtype_of(target), dtype_of(source))
    elif source in _INTEGERS:
        operation = _integer_to_float(decoder, target, dtype_of(source))
    else:
        operation = _float_to_float(decoder, target, source)
    if "f32" in (target, source) and decoder.flag("ftz"):
        operation = chain(flush, operation) if source == "f32" else operation
        operation = chain(operation, flush) if target == "f32" else operation
    if target in ("f16", *FLOATS) and decoder.flag("sat"):
        operation = chain(operation, clamp_to_unit)
    return operation


def _shortening(decoder: Decoder, target: str) -> Operation:
    """From f32 to f16, bf16 or tf32, in the forms that take ``.relu`` and ``.satfinite``."""
    rounding = decoder.choice(("rn", "rz", "rna") if target == "tf32" else ("rn", "rz"))
    rectifies = rounding != "rna" and decoder.flag("relu")
    largest = _LARGEST_FINITE[target] if decoder.flag("satfinite") else None

    def convert(a: Lanes) -> Lanes:
        a = a.clip(-largest, largest) if largest else a
        if target == "tf32":
            return shorten(rectify(a) if rectifies else a, 13, rounding)
        result = narrow(a, target, rounding)
        return rectify(result) if rectifies else result

    return convert


def _pack_saturated(decoder: Decoder) -> Semantics:
    """``cvt.pack``: two clamped integers side by side, above which go the low bits of a third."""
    name = decoder.type(*(f"{kind}{width}" for kind in "us" for width in (2, 4, 8, 16)))
    decoder.type("s32")
    require(decoder.flag("sat"))
    width = int(name[1:])
    mask, low = (1 << width) - 1, -(1 << width - 1) if name[0] == "s" else 0

    def pack(a: Lanes, b: Lanes) -> Lanes:
        upper, lower = (raw(each.clip(low, low + mask)) & mask for each in (a, b))
        return upper << width | lower

    if width == 16:
        return single((S32, S32), U32, pack)
    decoder.type("b32")
    return single((S32, S32, U32), U32, lambda a, b, c: pack(a, b) | c << 2 * width)


@define("cvt")
def _convert(decoder: Decoder) -> Semantics:
    if decoder.flag("pack"):
        return _pack_saturated(decoder)
    target = decoder.type(*_INTEGERS, *_FLOATS, "f16x2", "bf16x2", "tf32")
    source = decoder.type(*_INTEGERS, *_FLOATS)
    inputs, output = (dtype_of(source),), dtype_of(target)
    clamps = not {"relu", "satfinite"}.isdisjoint(decoder.instruction.modifiers)
    if target in _INTEGERS + _FLOATS and not clamps:
        return single(inputs, output, _scalar(decoder, target, source))
    require(source == "f32" and element_of(target) in _LARGEST_FINITE)
    convert = _shortening(decoder, element_of(target))
    if target.endswith("x2"):
        return single(inputs * 2, output, lambda a, b: join(convert(b), convert(a)))
    return single(inputs, output, convert)
