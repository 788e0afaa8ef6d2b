"""Logic, shifts, bit fields and byte permutations.

A NumPy shift by the type's width or more moves every bit out, as PTX's does.
"""

import numpy as np

from gpusim.ptx.syntax import Immediate
from gpusim.trace.semantics.dtypes import BITS, INTEGERS, PRED, S32, U32, dtype_of
from gpusim.trace.semantics.lanes import DType, Lanes, Operation, join, raw, split, unsigned
from gpusim.trace.semantics.table import (
    Decoder,
    Semantics,
    UnsupportedError,
    define,
    single,
    uniform,
)

LOGIC: dict[str, Operation] = {"and": np.bitwise_and, "or": np.bitwise_or, "xor": np.bitwise_xor}

_BYTE = np.dtype(np.uint8)
_WORDS = ("u32", "u64", "s32", "s64")
_NOT_FOUND = np.uint32(0xFFFFFFFF)
_REVERSED_BYTES = np.array([int(f"{byte:08b}"[::-1], 2) for byte in range(256)], _BYTE)

# Each special mode of prmt, as the four generic selectors that the low two bits of c pick from.
_PERMUTATIONS = {
    "f4e": (0x3210, 0x4321, 0x5432, 0x6543),
    "b4e": (0x5670, 0x6701, 0x7012, 0x0123),
    "rc8": (0x0000, 0x1111, 0x2222, 0x3333),
    "ecl": (0x3210, 0x3211, 0x3222, 0x3333),
    "ecr": (0x0000, 0x1110, 0x2210, 0x3210),
    "rc16": (0x1010, 0x3232, 0x1010, 0x3232),
}


@define(*LOGIC)
def _logic(decoder: Decoder) -> Semantics:
    return uniform(decoder.type("pred", *BITS), 2, LOGIC[decoder.opcode])


@define("not")
def _not(decoder: Decoder) -> Semantics:
    return uniform(decoder.type("pred", *BITS), 1, np.invert)


@define("cnot")
def _logical_not(decoder: Decoder) -> Semantics:
    dtype = dtype_of(decoder.type(*BITS))
    return single((dtype,), dtype, lambda a: (a == 0).astype(dtype))


def _truth_table(table: int) -> Operation:
    """``lop3``'s function of three words, in algebraic normal form: an XOR of ANDs."""
    for step, lower in ((1, 0x55), (2, 0x33), (4, 0x0F)):
        table ^= (table & lower) << step
    terms = [[i for i in range(3) if term & 4 >> i] for term in range(8) if table >> term & 1]
    zeros, ones = np.zeros((1, 1), U32), np.full((1, 1), 0xFFFFFFFF, U32)

    def evaluate(*operands: Lanes) -> Lanes:
        result: Lanes = zeros.copy()
        for term in terms:
            product = operands[term[0]] if term else ones
            for index in term[1:]:
                product = product & operands[index]
            result = result ^ product
        return result

    return evaluate


@define("lop3")
def _three_way_logic(decoder: Decoder) -> Semantics:
    decoder.type("b32")
    match decoder.instruction.sources[3:4]:
        case (Immediate(int(table), 0),) if 0 <= table < 256:
            evaluate = _truth_table(table)
        case _:
            raise UnsupportedError
    combine = LOGIC.get(decoder.option(("and", "or")))
    if combine is None:
        return uniform("u32", 4, evaluate)

    def with_predicate(a: Lanes, b: Lanes, c: Lanes, _: Lanes, q: Lanes) -> tuple[Lanes, Lanes]:
        result = evaluate(a, b, c)
        return result, combine(result != 0, q)

    return Semantics((U32,) * 4 + (PRED,), (U32, PRED), with_predicate)


@define("shl", "shr")
def _shift(decoder: Decoder) -> Semantics:
    is_left = decoder.opcode == "shl"
    dtype = dtype_of(decoder.type(*BITS, *(() if is_left else INTEGERS)))
    shift = np.left_shift if is_left else np.right_shift
    if dtype == U32:
        return uniform("u32", 2, shift)
    width = np.array(8 * dtype.itemsize, U32)
    return single((dtype, U32), dtype, lambda a, b: shift(a, np.minimum(b, width).astype(dtype)))


def _limiter(decoder: Decoder) -> Operation:
    """How a count of bits is brought into the range of a 32-bit word."""
    if decoder.choice(("clamp", "wrap")) == "clamp":
        return lambda count: np.minimum(count, 32)
    return lambda count: count & 31


@define("shf")
def _funnel_shift(decoder: Decoder) -> Semantics:
    decoder.type("b32")
    is_left, limit = decoder.choice(("l", "r")) == "l", _limiter(decoder)

    def funnel(low: Lanes, high: Lanes, count: Lanes) -> Lanes:
        left = limit(count) if is_left else 32 - limit(count)
        result: Lanes = (high << left) | (low >> 32 - left)
        return result

    return uniform("u32", 3, funnel)


def _low_bits(count: Lanes, dtype: DType) -> Lanes:
    return ~(~dtype.type(0) << count.astype(dtype))  # type: ignore[no-any-return]


def _extend(values: Lanes, count: Lanes) -> Lanes:
    """Keep the lowest bits, and fill the rest with zeros or, for signed types, their sign."""
    width = 8 * values.itemsize
    spare = (width - np.minimum(count, width)).astype(values.dtype)
    extended: Lanes = values << spare >> spare
    return extended


@define("szext")
def _size_extend(decoder: Decoder) -> Semantics:
    dtype, limit = dtype_of(decoder.type("u32", "s32")), _limiter(decoder)
    return single((dtype, U32), dtype, lambda a, b: _extend(a, limit(b)))


@define("bmsk")
def _bit_mask(decoder: Decoder) -> Semantics:
    decoder.type("b32")
    limit = _limiter(decoder)
    return uniform("u32", 2, lambda start, count: _low_bits(limit(count), U32) << limit(start))


@define("bfe")
def _extract_field(decoder: Decoder) -> Semantics:
    dtype = dtype_of(decoder.type(*_WORDS))

    def extract(a: Lanes, start: Lanes, count: Lanes) -> Lanes:
        return _extend(a >> (start & 0xFF).astype(dtype), count & 0xFF)

    return single((dtype, U32, U32), dtype, extract)


@define("bfi")
def _insert_field(decoder: Decoder) -> Semantics:
    dtype = dtype_of(decoder.type("b32", "b64"))

    def insert(field: Lanes, base: Lanes, start: Lanes, count: Lanes) -> Lanes:
        shift = (start & 0xFF).astype(dtype)
        mask = _low_bits(count & 0xFF, dtype) << shift
        inserted: Lanes = (base & ~mask) | (field << shift & mask)
        return inserted

    return single((dtype, dtype, U32, U32), dtype, insert)


def _population(values: Lanes) -> Lanes:
    count: Lanes = np.bitwise_count(values)
    return count.astype(U32)


def _bit_length(values: Lanes) -> Lanes:
    for step in range((8 * values.itemsize).bit_length() - 1):
        values = values | values >> (1 << step)
    return _population(values)


def _reverse(values: Lanes) -> Lanes:
    return join(*(_REVERSED_BYTES[byte] for byte in reversed(split(values, _BYTE))))


@define("popc", "clz", "brev")
def _whole_word(decoder: Decoder) -> Semantics:
    dtype = dtype_of(decoder.type("b32", "b64"))
    if decoder.opcode == "brev":
        return single((dtype,), dtype, _reverse)
    if decoder.opcode == "popc":
        return single((dtype,), U32, _population)
    return single((dtype,), U32, lambda a: 8 * dtype.itemsize - _bit_length(a))


@define("bfind")
def _find_highest(decoder: Decoder) -> Semantics:
    dtype, from_top = dtype_of(decoder.type(*_WORDS)), decoder.flag("shiftamt")
    width = 8 * dtype.itemsize

    def find(a: Lanes) -> Lanes:
        length = _bit_length(np.where(a < 0, ~a, a).view(unsigned(dtype)))
        return np.where(length == 0, _NOT_FOUND, width - length if from_top else length - 1)

    return single((dtype,), U32, find)


def _find_nth_set(mask: Lanes, base: Lanes, offset: Lanes) -> Lanes:
    """Find the wanted bit's rank among the set bits, then bisect for the bit of that rank."""
    below = _population(mask & _low_bits(base, U32)).astype(np.int64)
    at_base = mask >> base & 1
    rank = np.where(offset > 0, below + offset - 1, below + at_base + offset - (offset == 0))
    found = (rank >= 0) & (rank < _population(mask)) & ((offset != 0) | (at_base == 1))
    position: Lanes = np.zeros(rank.shape, U32)
    for step in (16, 8, 4, 2, 1):
        fits = _population(mask & _low_bits(position + step, U32)) <= rank
        position = np.where(fits, position + step, position)
    return np.where(found, position, _NOT_FOUND)


@define("fns")
def _find_nth(decoder: Decoder) -> Semantics:
    decoder.type("b32")
    return single((U32, U32, S32), U32, _find_nth_set)


def _permute_bytes(a: Lanes, b: Lanes, selectors: Lanes) -> Lanes:
    source = join(a, b)

    def pick(selector: Lanes) -> Lanes:
        byte = (source >> 8 * (selector & 7)).astype(np.int8)
        return raw(byte >> (selector & 8).astype(np.int8))

    return join(*(pick(selectors >> shift) for shift in (0, 4, 8, 12)))


@define("prmt")
def _permute(decoder: Decoder) -> Semantics:
    decoder.type("b32")
    mode = decoder.option(_PERMUTATIONS)
    if not mode:
        return uniform("u32", 3, _permute_bytes)
    selectors = np.array(_PERMUTATIONS[mode], U32)
    return uniform("u32", 3, lambda a, b, c: _permute_bytes(a, b, selectors[c & 3]))
