"""Integer arithmetic, with and without the carry."""

import numpy as np

from gpusim.trace.semantics.dtypes import INTEGERS, PRED, S32, SIGNED, U32, dtype_of
from gpusim.trace.semantics.lanes import DType, Lanes, Operation, chain, raw, split
from gpusim.trace.semantics.table import Decoder, Semantics, define, require, single, uniform

_PAIRS = ("u16x2", "s16x2")


def saturate(values: Lanes, dtype: DType) -> Lanes:
    """Convert integers to another type, clamping those that it cannot hold."""
    source, target = np.iinfo(values.dtype), np.iinfo(dtype)
    return values.clip(max(source.min, target.min), min(source.max, target.max)).astype(dtype)


def _saturating(operation: Operation) -> Operation:
    return lambda a, b: saturate(operation(a, b, dtype=np.int64), S32)


def _add_with_carry(a: Lanes, b: Lanes, carry: Lanes | bool = False) -> tuple[Lanes, Lanes]:
    partial = raw(a) + raw(b)
    total = partial + carry
    return total.view(a.dtype), (partial < raw(a)) | (total < partial)


def _subtract_with_carry(a: Lanes, b: Lanes, carry: Lanes | bool = True) -> tuple[Lanes, Lanes]:
    """ptxas adds the complement, so the flag means "no borrow", though the manual says "borrow"."""
    return _add_with_carry(a, ~b, carry)


def _uses_carry(decoder: Decoder) -> bool:
    return decoder.opcode.endswith("c") or "cc" in decoder.instruction.modifiers


def _carrying(decoder: Decoder, dtype: DType, count: int, operation: Operation) -> Semantics:
    require(dtype.itemsize >= 4)
    inputs = (dtype,) * count + (PRED,) * decoder.opcode.endswith("c")
    if decoder.flag("cc"):
        return Semantics(inputs, (dtype, PRED), operation)
    return Semantics(inputs, (dtype,), lambda *operands: operation(*operands)[:1])


@define("add", "addc", "sub", "subc")
def _add(decoder: Decoder) -> Semantics:
    adds = decoder.opcode.startswith("add")
    if _uses_carry(decoder):
        dtype = dtype_of(decoder.type(*INTEGERS))
        return _carrying(decoder, dtype, 2, _add_with_carry if adds else _subtract_with_carry)
    name = decoder.type(*INTEGERS, *(_PAIRS if adds else ()))
    operation = np.add if adds else np.subtract
    saturates = name == "s32" and decoder.flag("sat")
    return uniform(name, 2, _saturating(operation) if saturates else operation)


def _high_product_64(a: Lanes, b: Lanes) -> Lanes:
    """Long multiplication in 32-bit digits. Only the high digits carry a sign."""
    digit = 0xFFFFFFFF
    a_low, a_high, b_low, b_high = a & digit, a >> 32, b & digit, b >> 32
    first = a_high * b_low + (raw(a_low * b_low) >> 32).view(a.dtype)
    second = a_low * b_high + (first & digit)
    high: Lanes = a_high * b_high + (first >> 32) + (second >> 32)
    return high


def _product(dtype: DType, mode: str) -> tuple[Operation, DType]:
    if mode == "lo":
        return np.multiply, dtype
    if dtype.itemsize == 8:
        require(mode == "hi")
        return _high_product_64, dtype
    wide, width = np.dtype(f"{dtype.kind}{2 * dtype.itemsize}"), 8 * dtype.itemsize

    def whole(a: Lanes, b: Lanes) -> Lanes:
        product: Lanes = np.multiply(a, b, dtype=wide)
        return product

    if mode == "wide":
        return whole, wide
    return lambda a, b: (whole(a, b) >> width).astype(dtype), dtype


def _product_24(dtype: DType, mode: str) -> tuple[Operation, DType]:
    require(dtype.itemsize == 4 and mode != "wide")
    shift = 16 if mode == "hi" else 0

    def product(a: Lanes, b: Lanes) -> Lanes:
        whole: Lanes = np.multiply(a << 8 >> 8, b << 8 >> 8, dtype=np.int64) >> shift
        return whole.astype(dtype)

    return product, dtype


@define("mul", "mul24", "mad", "mad24", "madc")
def _multiply(decoder: Decoder) -> Semantics:
    dtype, mode = dtype_of(decoder.type(*INTEGERS)), decoder.choice(("lo", "hi", "wide"))
    is_24_bit = decoder.opcode.endswith("24")
    product, result = (_product_24 if is_24_bit else _product)(dtype, mode)
    if decoder.opcode.startswith("mul"):
        return single((dtype, dtype), result, product)
    if _uses_carry(decoder):
        require(mode != "wide" and not is_24_bit)
        return _carrying(
            decoder, dtype, 3, lambda a, b, *rest: _add_with_carry(product(a, b), *rest)
        )
    add = _saturating(np.add) if (dtype, mode) == (S32, "hi") and decoder.flag("sat") else np.add
    return Semantics((dtype, dtype, result), (result,), lambda a, b, c: (add(product(a, b), c),))


@define("sad")
def _sum_of_absolute_differences(decoder: Decoder) -> Semantics:
    name = decoder.type(*INTEGERS)
    return uniform(name, 3, lambda a, b, c: np.maximum(a, b) - np.minimum(a, b) + c)


def _quotient(a: Lanes, b: Lanes) -> Lanes:
    """Divide, truncating toward zero where NumPy floors."""
    if a.dtype.kind == "u" or min(a.min(initial=0), b.min(initial=0)) >= 0:
        return a // b
    floor: Lanes = a // b
    truncated: Lanes = floor + ((floor * b != a) & ((a ^ b) < 0))
    return truncated


@define("div", "rem")
def _divide(decoder: Decoder) -> Semantics:
    """The manual leaves division by zero open. Here it sets every bit."""
    name = decoder.type(*INTEGERS)
    divide = _quotient if decoder.opcode == "div" else lambda a, b: a - _quotient(a, b) * b
    return uniform(name, 2, lambda a, b: divide(a, b) | -(b == 0).astype(b.dtype))


@define("abs", "neg")
def _change_sign(decoder: Decoder) -> Semantics:
    operation = np.abs if decoder.opcode == "abs" else np.negative
    return uniform(decoder.type(*SIGNED), 1, operation)


@define("min", "max")
def _extreme(decoder: Decoder) -> Semantics:
    name = decoder.type(*INTEGERS, *_PAIRS)
    operation: Operation = np.minimum if decoder.opcode == "min" else np.maximum
    if name in ("s32", "s16x2") and decoder.flag("relu"):
        operation = chain(operation, lambda values: np.maximum(values, 0))
    return uniform(name, 2, operation)


@define("dp4a", "dp2a")
def _dot_product(decoder: Decoder) -> Semantics:
    left, right = (dtype_of(decoder.type("u32", "s32")) for _ in range(2))
    result = U32 if left == right == U32 else S32
    count = 4 if decoder.opcode == "dp4a" else 2
    first = 2 if count == 2 and decoder.choice(("lo", "hi")) == "hi" else 0
    left_element, right_element = np.dtype(f"{left.kind}{4 // count}"), np.dtype(f"{right.kind}1")

    def dot(a: Lanes, b: Lanes, c: Lanes) -> Lanes:
        factors = split(b, right_element)[first : first + count]
        for x, y in zip(split(a, left_element), factors, strict=True):
            c = c + np.multiply(x, y, dtype=result)
        return c

    return single((left, right, result), result, dot)
