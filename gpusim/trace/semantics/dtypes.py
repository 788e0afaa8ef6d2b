"""Families of PTX types, and the NumPy types that hold their values."""

from functools import cache

import numpy as np

from gpusim.ptx.types import TYPE_BITS
from gpusim.trace.semantics.lanes import DType

PRED: DType = np.dtype(np.bool_)
U32: DType = np.dtype(np.uint32)
S32: DType = np.dtype(np.int32)
S64: DType = np.dtype(np.int64)

BITS = ("b16", "b32", "b64")
UNSIGNED = ("u16", "u32", "u64")
SIGNED = ("s16", "s32", "s64")
INTEGERS = UNSIGNED + SIGNED
FLOATS = ("f32", "f64")
HALVES = ("f16", "bf16", "f16x2", "bf16x2")


@cache
def dtype_of(ptx_type: str) -> DType:
    """How values of a type are held: as raw bits where NumPy has no such type."""
    if ptx_type == "pred":
        return PRED
    size_bytes = max(1, TYPE_BITS[ptx_type] // 8)
    if ptx_type in ("s8", *SIGNED):
        return np.dtype(f"i{size_bytes}")
    if ptx_type in ("f16", *FLOATS):
        return np.dtype(f"f{size_bytes}")
    return np.dtype(f"{'V' if ptx_type == 'b128' else 'u'}{size_bytes}")


def element_of(ptx_type: str) -> str:
    """The type of each half of a packed pair; any other type is its own element."""
    return ptx_type.removesuffix("x2")
