"""Matrix products: fragments in registers, and the arithmetic.

The manual leaves the order and rounding of floating-point sums open. Here they are made in double
precision and rounded once, so the last bits can differ from a GPU's.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from gpusim._util.arrays import Array
from gpusim.ptx import fragments
from gpusim.ptx.fragments import LANES, Places, Product, Tiling, accumulator_tiling, factor_tiling
from gpusim.ptx.syntax import Instruction, Operand, flatten
from gpusim.ptx.types import TYPE_BITS
from gpusim.trace.faults import Fault
from gpusim.trace.frame import Frame, Slots
from gpusim.trace.semantics.dtypes import S32, dtype_of
from gpusim.trace.semantics.float8 import values_of
from gpusim.trace.semantics.formats import ROUNDINGS, widen
from gpusim.trace.semantics.integer import saturate
from gpusim.trace.semantics.rounded import rounded

Multiplier = Callable[[Array, Array, Array], Array]
"""From A, B transposed and C, each with a first axis over warps, to D."""

_SUMS = {
    **dict.fromkeys(("f16", "e4m3", "e5m2"), ("f16", "f32")),
    **dict.fromkeys(("bf16", "tf32"), ("f32",)),
    **dict.fromkeys(("u8", "s8", "u4", "s4", "b1"), ("s32",)),
    "f64": ("f64",),
}
"""The types of C and D that go with each type of A and B."""

_TF32_BITS = np.uint32(0xFFFFE000)  # tf32 keeps 10 of a float's 23 fraction bits


def by_warp(frame: Frame, slots: list[int], dtype: np.dtype[Any]) -> Array:
    """Some registers, with axes over warps, lanes and the registers."""
    if frame.shape[1] % LANES:
        raise Fault(f"it works on {LANES} lanes; use a warp_size that is a multiple of that")
    registers = np.stack([frame.lanes(slot, dtype) for slot in slots], axis=2)
    return registers.reshape(-1, LANES, len(slots))


def write_by_warp(frame: Frame, slots: list[int], registers: Array) -> None:
    """The reverse of ``by_warp``."""
    for slot, register in zip(slots, np.moveaxis(registers, 2, 0).copy(), strict=True):
        frame.write_array(slot, register.reshape(frame.shape))


def numbers_in(data: Array, ptx_type: str) -> Array:
    """The elements that are packed along the last axis, as float64."""
    data, bits = np.ascontiguousarray(data).view(np.uint8), TYPE_BITS[ptx_type]
    if bits < 8:
        codes = data[..., None] >> np.arange(0, 8, bits, dtype=np.int8) & (1 << bits) - 1
        signed = (codes ^ 8) - 8 if ptx_type == "s4" else codes
        return np.asarray(signed, np.float64).reshape(*data.shape[:-1], -1)
    values = data.view(dtype_of(ptx_type))
    if ptx_type == "tf32":
        values = (values & _TF32_BITS).view(np.float32)
    elif ptx_type[0] == "e":
        values = values_of(ptx_type)[values]
    return (widen(values) if ptx_type == "bf16" else values).astype(np.float64)


class Fragment:
    """The registers that hold a matrix, and the place of each of their elements."""

    def __init__(self, operand: Operand, ptx_type: str, where: Places, slots: Slots) -> None:
        self._type, (rows, columns) = ptx_type, where
        self._shape = int(rows.max()) + 1, int(columns.max()) + 1
        self._index = rows * self._shape[1] + columns
        self._order = np.argsort(self._index, axis=None)
        registers = tuple(flatten((operand,)))
        count = self._index.shape[1] // fragments.per_register(ptx_type)
        if not 0 < count <= len(registers) or self._index.size != np.prod(self._shape):
            raise Fault("its fragments do not fit its shape and types; check its operands")
        self._dtype = dtype_of(ptx_type if ptx_type in ("f32", "f64") else "b32")
        self._slots = [slots.source(each, self._dtype) for each in registers[:count]]

    def read(self, frame: Frame) -> Array:
        """The matrix of each warp."""
        values = numbers_in(by_warp(frame, self._slots, self._dtype), self._type)
        return values.reshape(len(values), -1).take(self._order, axis=1).reshape(-1, *self._shape)

    def write(self, frame: Frame, matrices: Array) -> None:
        """Set the matrix of each warp."""
        values = matrices.reshape(-1, self._index.size).astype(dtype_of(self._type))
        write_by_warp(frame, self._slots, values.take(self._index, axis=1).view(self._dtype))


def tiled(tiling: Tiling, is_transposed: bool = False) -> Places:
    """The places of a tiling's elements, or of its transpose's."""
    if not tiling.is_whole:
        raise Fault("its shape does not exist for its types; check them")
    rows, columns = fragments.places(tiling)
    return (columns, rows) if is_transposed else (rows, columns)


def fragments_of(instruction: Instruction, product: Product, slots: Slots) -> list[Fragment] | None:
    """D, A, B transposed and C of an ``mma`` or a ``wmma.mma``."""
    layouts = [each for each in instruction.modifiers if each in ("row", "col")]
    if len(layouts) != 2 or len(instruction.operands) != 4:
        return None
    (m, n, k), is_along_k = product.shape, (layouts[0] == "row", layouts[1] == "col")
    if (m, n, k, product.a) == (8, 8, 4, "f16"):
        factors = map(_quad_factor, is_along_k)
        where = [_quad_accumulator(product.d), *factors, _quad_accumulator(product.c)]
    elif instruction.opcode == "wmma.mma" or all(is_along_k):
        a = tiled(factor_tiling(m, k, product.a, is_along_k[0]), not is_along_k[0])
        b = tiled(factor_tiling(n, k, product.b, is_along_k[1]), not is_along_k[1])
        where = [tiled(accumulator_tiling(m, n)), a, b, tiled(accumulator_tiling(m, n))]
    else:
        return None
    each = zip(instruction.operands, product[1:], where, strict=True)
    return [Fragment(operand, name, place, slots) for operand, name, place in each]


def _quad(rows: Array, columns: Array) -> Places:
    """``mma.m8n8k4`` on f16 is four products, each on eight lanes. They are stacked."""
    lane = np.arange(LANES)[:, None]
    rows, columns = np.broadcast_arrays(rows + lane // 16 * 4 + lane // 4 % 4 * 8, columns)
    return rows, columns


def _quad_factor(is_along_k: bool) -> Places:
    lane, element = np.arange(LANES)[:, None] % 4, np.arange(4)
    return _quad(lane, element) if is_along_k else _quad(element, lane)


def _quad_accumulator(ptx_type: str) -> Places:
    lane, element = np.arange(LANES)[:, None] % 4, np.arange(8)
    if ptx_type == "f16":
        return _quad(lane, element)
    return _quad((lane & 1) + (element & 2), (element & 5) + (lane & 2))


def multiplier(instruction: Instruction, product: Product) -> Multiplier | None:
    """The arithmetic of a product, or None if its types do not go together."""
    modifiers, sums = set(instruction.modifiers), {product.c, product.d}
    if not all(sums <= set(_SUMS.get(name, ())) for name in (product.a, product.b)):
        return None
    if product.d == "f64":
        rounding = next(iter(modifiers.intersection(ROUNDINGS)), "rn")
        return partial(_fused, rounded("fma", "f64", rounding))
    m, n, k = product.shape
    saturates = "satfinite" in modifiers
    if saturates and product.d != "s32":
        return None

    def multiply(a: Array, b: Array, c: Array) -> Array:
        if instruction.opcode == "mma":
            a, b, c = a.reshape(-1, m, k), b.reshape(-1, n, k), c.reshape(-1, m, n)
        b = b.swapaxes(1, 2)
        total: Array = c + (a @ (1 - b) + (1 - a) @ b if "xor" in modifiers else a @ b)
        if saturates:
            return saturate(total.astype(np.int64), S32)
        return total.astype(np.int64) if product.d == "s32" else total

    return multiply


def _fused(fma: Callable[..., Array], a: Array, b: Array, c: Array) -> Array:
    """A product of doubles is a chain of fused multiply-adds, each of which rounds."""
    for k in range(a.shape[2]):
        terms = np.broadcast_arrays(a[:, :, None, k], b[:, None, :, k], c)
        c = fma(*(each.reshape(len(c), -1) for each in terms)).reshape(c.shape)
    return c
