"""Floating-point arithmetic in half, single and double precision."""

from functools import reduce

import numpy as np

from gpusim.trace.semantics.dtypes import FLOATS, HALVES, dtype_of, element_of
from gpusim.trace.semantics.formats import (
    ROUNDINGS,
    absolute,
    canonical_nan,
    clamp_to_unit,
    flushing,
    narrow,
    negate,
    rectify,
    sign_bit,
    widen,
)
from gpusim.trace.semantics.lanes import Lanes, Operation, chain, raw, select
from gpusim.trace.semantics.rounded import rounded
from gpusim.trace.semantics.table import Decoder, Semantics, define, require, single, uniform

_UPPER_WORD = np.uint64(0xFFFFFFFF_00000000)
_FUNCTIONS: dict[str, Operation] = {
    "rcp": np.reciprocal,
    "sqrt": np.sqrt,
    "rsqrt": lambda a: np.reciprocal(np.sqrt(a)),
    "sin": np.sin,
    "cos": np.cos,
    "lg2": np.log2,
    "ex2": np.exp2,
    "tanh": np.tanh,
}


def _with_ftz(decoder: Decoder, name: str, operation: Operation) -> Operation:
    flushes = element_of(name) in ("f16", "f32") and decoder.flag("ftz")
    return flushing(operation) if flushes else operation


def _with_clamp(decoder: Decoder, name: str, operation: Operation) -> Operation:
    if name in ("f32", "f16", "f16x2") and decoder.flag("sat"):
        return chain(operation, clamp_to_unit)
    if name in HALVES and decoder.opcode == "fma" and decoder.flag("relu"):
        return chain(operation, rectify)
    return operation


def _mixed_precision(decoder: Decoder, count: int, operation: Operation) -> Semantics:
    """Single-precision arithmetic in which every source but the last is a half."""
    require(decoder.opcode in ("add", "sub", "fma"))
    half, result = dtype_of(decoder.type("f16", "bf16")), dtype_of("f32")
    clamped = _with_clamp(decoder, "f32", operation)
    inputs = (half,) * (count - 1) + (result,)
    return single(inputs, result, lambda *operands: clamped(*map(widen, operands)))


@define("add", "sub", "mul", "fma", "mad")
def _arithmetic(decoder: Decoder) -> Semantics:
    name = decoder.type(*FLOATS, *(() if decoder.opcode == "mad" else (*HALVES, "f32x2")))
    roundings = ("rn",) if name in HALVES else ROUNDINGS
    if decoder.opcode in ("fma", "mad"):
        count, operation = 3, rounded("fma", element_of(name), decoder.choice(roundings))
    else:
        rounding = decoder.option(roundings) or "rn"
        count, operation = 2, rounded(decoder.opcode, element_of(name), rounding)
    if name == "f32" and decoder.has_type:
        return _mixed_precision(decoder, count, operation)
    return uniform(name, count, _with_clamp(decoder, name, _with_ftz(decoder, name, operation)))


def _divide_approximately(a: Lanes, b: Lanes) -> Lanes:
    """``div.approx`` multiplies by a reciprocal, which is zero for the largest divisors."""
    return a / np.where(np.abs(b) > 2.0**126, np.copysign(np.inf, b), b)


@define("div")
def _divide(decoder: Decoder) -> Semantics:
    name = decoder.type(*FLOATS)
    mode = decoder.choice((*ROUNDINGS, "approx", "full") if name == "f32" else ROUNDINGS)
    if mode == "approx":
        operation: Operation = _divide_approximately
    else:
        operation = rounded("div", name, "rn" if mode == "full" else mode)
    return uniform(name, 2, _with_ftz(decoder, name, operation))


def _on_upper_word(function: Operation) -> Operation:
    """``.approx.ftz.f64`` reads and writes only the upper 32 bits."""
    flushed = flushing(function)

    def compute(a: Lanes) -> Lanes:
        result = flushed((raw(a) & _UPPER_WORD).view(a.dtype))
        result = np.where(np.isnan(result), canonical_nan(a.dtype), result)
        return (raw(result) & _UPPER_WORD).view(a.dtype)

    return compute


def _approximation(decoder: Decoder, name: str) -> Operation:
    opcode, function, element = decoder.opcode, _FUNCTIONS[decoder.opcode], element_of(name)
    if name == "f32":
        return function if opcode == "tanh" else _with_ftz(decoder, name, function)
    if name == "f64":
        flushes = decoder.flag("ftz")
        require(opcode == "rsqrt" or (opcode == "rcp" and flushes))
        return _on_upper_word(function) if flushes else function
    require(opcode in ("ex2", "tanh"))
    if (opcode, element) == ("ex2", "bf16"):
        require(decoder.flag("ftz"))
        function = flushing(function)
    return lambda a: narrow(function(widen(a)), element, "rn")


@define(*_FUNCTIONS)
def _function(decoder: Decoder) -> Semantics:
    name = decoder.type(*FLOATS, *HALVES)
    if decoder.flag("approx"):
        return uniform(name, 1, _approximation(decoder, name))
    require(decoder.opcode in ("rcp", "sqrt") and name in FLOATS)
    operation = rounded(decoder.opcode, name, decoder.choice(ROUNDINGS))
    return uniform(name, 1, _with_ftz(decoder, name, operation))


@define("abs", "neg")
def _change_sign(decoder: Decoder) -> Semantics:
    name = decoder.type(*FLOATS, *HALVES)
    operation = absolute if decoder.opcode == "abs" else negate
    return uniform(name, 1, _with_ftz(decoder, name, operation))


@define("copysign")
def _copy_sign(decoder: Decoder) -> Semantics:
    return uniform(decoder.type(*FLOATS), 2, lambda a, b: np.copysign(b, a))


def _chooser(is_minimum: bool, keeps_nan: bool) -> Operation:
    """The lesser or greater of two values, where -0 is less than +0."""

    def choose(a: Lanes, b: Lanes) -> Lanes:
        x, y = widen(a), widen(b)
        low, high = (x, y) if is_minimum else (y, x)
        chosen = select((low < high) | ((x == y) & np.signbit(low)) | np.isnan(y), a, b)
        is_nan = np.isnan(x) | np.isnan(y) if keeps_nan else np.isnan(widen(chosen))
        return np.where(is_nan, canonical_nan(a.dtype), chosen) if is_nan.any() else chosen

    return choose


def _with_xor_of_signs(choose: Operation) -> Operation:
    def compute(a: Lanes, b: Lanes) -> Lanes:
        chosen = choose(absolute(a), absolute(b))
        signed = raw(chosen) | ((raw(a) ^ raw(b)) & sign_bit(a.dtype))
        return np.where(np.isnan(widen(chosen)), chosen, signed.view(a.dtype))

    return compute


@define("min", "max")
def _extreme(decoder: Decoder) -> Semantics:
    name = decoder.type(*FLOATS, *HALVES)
    choose = _chooser(decoder.opcode == "min", name != "f64" and decoder.flag("NaN"))
    if name == "f32" and len(decoder.instruction.sources) == 3:
        prepare: Operation = absolute if decoder.flag("abs") else np.asarray
        operation = _with_ftz(decoder, name, lambda *values: reduce(choose, map(prepare, values)))
        return uniform(name, 3, operation)
    if name != "f64" and decoder.flag("xorsign"):
        require(decoder.flag("abs"))
        choose = _with_xor_of_signs(choose)
    return uniform(name, 2, _with_ftz(decoder, name, choose))
