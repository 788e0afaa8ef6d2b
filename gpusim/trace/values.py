"""Register values for a batch of blocks, kept in affine form where they can be.

Most indices are a constant, plus a term that depends on the block, plus a term that depends on
the thread. Keeping the three apart makes an instruction cost the same for one block as for a
million, and lets later stages analyse each pattern of lanes once.
"""

from collections.abc import Callable, Hashable
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

import numpy as np

from gpusim._util.arrays import Array

Result = TypeVar("Result")

_MEMO_BYTES = 1 << 25  # the memo is emptied at this size
_ENTRY_BYTES = 512  # about what an entry's Python objects take
_HALF, _WHOLE = 1 << 63, 1 << 64
_new = tuple.__new__  # makes a Sum in half the time of its constructor


class Part:
    """One term of a sum: an int64 array over blocks, threads or both. Equal only to itself."""

    def __init__(self, array: Array) -> None:
        self.array = array
        self.nbytes = array.nbytes

    @cached_property
    def bounds(self) -> tuple[int, int]:
        """The least and the greatest element."""
        return int(self.array.min()), int(self.array.max())

    @cached_property
    def bits(self) -> int:
        """The bits that are set in any element."""
        return int(np.bitwise_or.reduce(self.array, axis=None))


class Sum(NamedTuple):
    """``offset + block + lanes``, modulo the width of the instruction that reads it."""

    offset: int
    block: Part | None = None
    lanes: Part | None = None

    @property
    def bounds(self) -> tuple[int, int]:
        """Limits on its value in every lane."""
        offset, block, lanes = self
        low = high = offset
        if block is not None:
            low, high = low + block.bounds[0], high + block.bounds[1]
        if lanes is not None:
            low, high = low + lanes.bounds[0], high + lanes.bounds[1]
        return low, high

    @property
    def bits(self) -> int:
        """The bits set in any term: its value has at least as many trailing zeros."""
        block, lanes = self.block, self.lanes
        return self.offset | (block.bits if block else 0) | (lanes.bits if lanes else 0)

    @property
    def is_uniform(self) -> bool:
        """Whether it is the same in every lane."""
        return self.block is None and self.lanes is None

    def plus(self, constant: int) -> "Sum":
        """The sum with a constant added."""
        return _new(Sum, (self[0] + constant, self[1], self[2])) if constant else self


Value = Sum | Array
"""Arrays have two axes, blocks and threads, either of which may have length 1."""

ZERO, ONE = Sum(0), Sum(1)


def wrap(number: int, bits: int, signed: bool) -> int:
    """The value that an integer type gives to a number's low bits."""
    half = 1 << (bits - 1) if signed else 0
    return ((number + half) & ((1 << bits) - 1)) - half


class Algebra:
    """Arithmetic on values. It remembers results, so a loop meets the same parts on each trip."""

    def __init__(self) -> None:
        self.work = 0
        """Array elements computed so far: the cost of tracing, free of any clock."""
        self._memo: dict[Hashable, tuple[Any, object]] = {}
        self._memo_bytes = 0

    def remember(self, key: Hashable, make: Callable[[], Result], keep: object = None) -> Result:
        """``make()``, or its earlier result. ``keep`` holds an object whose id is in the key."""
        if (entry := self._memo.get(key)) is None:
            if self._memo_bytes > _MEMO_BYTES:
                self._memo, self._memo_bytes = {}, 0
            entry = self._memo[key] = (make(), keep)
            size = getattr(entry[0], "nbytes", 0) + getattr(keep, "nbytes", 0)
            self._memo_bytes += size + _ENTRY_BYTES
            self.work += size // 8
        return entry[0]

    def lift(self, value: Value) -> Sum:
        """Any value as a sum."""
        if isinstance(value, Sum):
            return value
        bits = value if value.dtype.kind in "iub" else value.view(f"i{value.itemsize}")
        if value.size == 1:
            return _new(Sum, (int(bits.item()), None, None))
        part = self.remember(id(value), lambda: Part(bits.astype(np.int64, copy=False)), value)
        return Sum(0, part, None) if value.shape[1] == 1 else Sum(0, None, part)

    def array(self, value: Value, dtype: np.dtype[Any]) -> Array:
        """A value's low bits as an array of some type."""
        if isinstance(value, Sum):
            return self.remember((value, dtype), lambda: _as_type(evaluate(value), dtype))
        return value if value.dtype == dtype else _as_type(value, dtype)

    def add(self, a: Sum, b: Sum) -> Sum:
        """``a + b``."""
        (offset, block, lanes), (other_offset, other_block, other_lanes) = a, b
        if other_block is not None:
            block = self._add_parts(block, other_block)
        if other_lanes is not None:
            lanes = self._add_parts(lanes, other_lanes)
        offset += other_offset
        if not -_WHOLE < offset < _WHOLE:
            offset %= _WHOLE
        return _new(Sum, (offset, block, lanes))

    def subtract(self, a: Sum, b: Sum) -> Sum:
        """``a - b``. Terms that the two share cancel."""
        if a.block is b.block:
            a, b = Sum(a.offset, None, a.lanes), Sum(b.offset, None, b.lanes)
        if a.lanes is b.lanes:
            a, b = Sum(a.offset, a.block, None), Sum(b.offset, b.block, None)
        return self.add(a, self.scale(b, -1))

    def multiply(self, a: Sum, b: Sum) -> Sum:
        """``a * b``."""
        if b.is_uniform:
            return self.scale(a, b.offset)
        if a.is_uniform:
            return self.scale(b, a.offset)
        return self.lift(self.remember(("*", a, b), lambda: evaluate(a) * evaluate(b)))

    def scale(self, a: Sum, factor: int) -> Sum:
        """``a * factor``."""
        offset, block, lanes = a
        if block is not None or lanes is not None:
            factor = wrap(factor, 64, True)
            block, lanes = self._scale_part(block, factor), self._scale_part(lanes, factor)
        return _new(Sum, ((offset * factor + _HALF) % _WHOLE - _HALF, block, lanes))

    def _add_parts(self, a: Part | None, b: Part) -> Part:
        return b if a is None else self.remember((a, b), lambda: Part(a.array + b.array))

    def _scale_part(self, a: Part | None, factor: int) -> Part | None:
        if a is None or factor == 1:
            return a
        return self.remember((a, factor), lambda: Part(a.array * factor)) if factor else None

    def exact(self, value: Value, bits: int, signed: bool) -> Sum:
        """The number that an integer type sees, with no wrapping left to do.

        Unsigned 64-bit values that straddle 2^63 cannot be held so, and come back signed.
        """
        total = value if isinstance(value, Sum) else self.lift(value)
        low, high = total.bounds
        if low >= 0 and high >> (bits - signed) == 0:
            return total
        shift = wrap(low, bits, signed) - low
        if high + shift < 1 << (bits - signed):
            return total.plus(shift) if shift else total
        return self.lift(self.array(total, np.dtype(f"{'ui'[signed]}{bits // 8}")))

    def divide(self, a: Sum, divisor: int) -> tuple[Sum, Sum] | None:
        """Floor quotient and remainder, if their block and thread terms can be kept apart."""
        if a.is_uniform:
            return Sum(a.offset // divisor), Sum(a.offset % divisor)
        low, high = a.bounds
        if low // divisor == high // divisor:
            return Sum(low // divisor), a.plus(-(low // divisor) * divisor)
        if a.block is None or a.lanes is None or max(-low, high, divisor) >= 1 << 62:
            return None
        first, last = a.lanes.bounds
        whole, rest = np.divmod(evaluate(Sum(a.offset + first, a.block)), divisor)
        self.work += 4 * whole.size
        if int(rest.max()) + last - first < divisor:
            return self.lift(whole), self.add(self.lift(rest), Sum(-first, None, a.lanes))
        if rest.min() != rest.max():
            return None
        more, rest = np.divmod(a.lanes.array - first + int(rest[0, 0]), divisor)
        return self.add(self.lift(whole), self.lift(more)), self.lift(rest)


def evaluate(value: Sum) -> Array:
    """A sum as an int64 array."""
    offset = wrap(value.offset, 64, True)
    if value.block is None:
        return np.array([[offset]]) if value.lanes is None else value.lanes.array + offset
    total = value.block.array + offset
    return total if value.lanes is None else total + value.lanes.array


def _as_type(array: Array, dtype: np.dtype[Any]) -> Array:
    if dtype.kind == "b":
        return array.astype(bool)
    if array.itemsize != dtype.itemsize:
        array = array.view(f"u{array.itemsize}").astype(f"u{dtype.itemsize}")
    return array.view(dtype)
