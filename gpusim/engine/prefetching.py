"""Prefetch engine state into the host CPU's cache. No result depends on it.

A whole chip's state is several times a core's cache, and each epoch walks through all of it.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from gpusim._util.jit import inlined
from gpusim.engine.state import Chip, Record

_HOST_LINE_BYTES = 64
_READ, _KEEP, _DATA = 0, 3, 1
"""The options of llvm.prefetch."""


@intrinsic  # type: ignore[untyped-decorator]
def prefetch(_: Any, array: Any, index: Any) -> Any:
    """Fetch an element of a contiguous array. An index that is out of range does no harm."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        data = context.make_array(array)(context, builder, arguments[0]).data
        start = builder.bitcast(builder.gep(data, [arguments[1]]), cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, *[cgutils.int32_t] * 3])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        size_bytes = context.get_abi_sizeof(context.get_data_type(array.dtype))
        options = [cgutils.int32_t(each) for each in (_READ, _KEEP, _DATA)]
        for offset in range(0, size_bytes, _HOST_LINE_BYTES):
            builder.call(function, [builder.gep(start, [cgutils.intp_t(offset)]), *options])

    return types.void(array, types.intp), generate


@inlined
def prefetch_turn(chip: Chip, entry: Record) -> None:
    """Prefetch a warp, and the scoreboard slots of its result and of its next operands."""
    prefetch(chip.warps, entry.warp)
    slots, following = chip.scoreboard[entry.warp], chip.ops[min(entry.op + 1, len(chip.ops) - 1)]
    prefetch(slots, chip.ops[entry.op].result)
    prefetch(slots, following.first)
    prefetch(slots, following.second)
    prefetch(slots, following.third)
