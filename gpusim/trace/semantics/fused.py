"""The multiply-add that rounds once, which NumPy lacks. Importing this module imports numba."""

from functools import cache
from typing import Any

import numba
import numpy as np
from numba.extending import intrinsic

from gpusim._util.jit import compiled
from gpusim.trace.semantics.lanes import DType, Lanes


@intrinsic  # type: ignore[untyped-decorator]
def _llvm_fma(_: Any, a: Any, b: Any, c: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.fma(*arguments)

    return a(a, b, c), generate


def _fill(out: Lanes, a: Lanes, b: Lanes, c: Lanes) -> None:
    """Broadcast by testing the shapes, which LLVM moves out of the loop before vectorising it."""
    for row in range(out.shape[0]):
        i = row if a.shape[0] > 1 else 0
        j = row if b.shape[0] > 1 else 0
        k = row if c.shape[0] > 1 else 0
        first_a, first_b, first_c = a[i, 0], b[j, 0], c[k, 0]
        for column in range(out.shape[1]):
            out[row, column] = _llvm_fma(
                a[i, column] if a.shape[1] > 1 else first_a,
                b[j, column] if b.shape[1] > 1 else first_b,
                c[k, column] if c.shape[1] > 1 else first_c,
            )


@cache
def _kernel(dtype: DType) -> Any:
    """Compile one signature, which also accepts writable operands, and allow no other."""
    out = numba.types.Array(numba.from_dtype(dtype), 2, "C")
    operand = out.copy(readonly=True)
    kernel: Any = compiled(_fill)
    kernel.compile((out, operand, operand, operand))
    kernel.disable_compile()
    return kernel


def fma(a: Lanes, b: Lanes, c: Lanes) -> Lanes:
    """``a * b + c`` rounded to nearest, for 2-D arrays that are all float32 or all float64."""
    out = np.empty(np.broadcast(a, b, c).shape, a.dtype)
    if out.size:
        contiguous = np.ascontiguousarray
        _kernel(a.dtype)(out, contiguous(a), contiguous(b), contiguous(c))
    return out
