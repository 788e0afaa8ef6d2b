"""``wgmma.mma_async``. Each of a group's four warps makes 16 rows of the product, at once."""

from typing import NamedTuple

import numpy as np

from gpusim._util.arrays import Array
from gpusim.ptx.fragments import LANES, WARPGROUP_WARPS, Product, accumulator_tiling, factor_tiling
from gpusim.ptx.syntax import Group, Immediate, Instruction
from gpusim.ptx.types import TYPE_BITS
from gpusim.trace.copies import swizzled
from gpusim.trace.faults import Fault
from gpusim.trace.frame import Action, Frame, Slots
from gpusim.trace.products import Fragment, by_warp, multiplier, numbers_in, tiled
from gpusim.trace.semantics.dtypes import PRED

_WARP_ROWS = 16
_CORE_ROWS, _CORE_BYTES = 8, 16  # a core matrix, of which shared layouts are made
_K_BYTES = 32  # along k, whatever the element type
_SWIZZLES_BYTES = (0, 128, 64, 32)  # by a descriptor's top two bits
_U64 = np.dtype(np.uint64)


def decode_warpgroup_product(
    instruction: Instruction, product: Product, slots: Slots
) -> Action | None:
    """Its action, or None if its form is not supported."""
    multiply, (m, n, k) = multiplier(instruction, product), product.shape
    is_shaped = m == WARPGROUP_WARPS * _WARP_ROWS and k * TYPE_BITS[product.a] == 8 * _K_BYTES
    if not (multiply and is_shaped and len(instruction.operands) >= 5):
        return None
    sums, first, second, keeps, *options, _ = instruction.operands
    if not all(isinstance(each, Immediate) for each in options):
        return None
    numbers = [int(each.value) for each in options if isinstance(each, Immediate)]
    sign, transposes = np.prod(numbers[:2]), [0, 0, *numbers[2:]][-2:]
    d = Fragment(sums, product.d, tiled(accumulator_tiling(_WARP_ROWS, n)), slots)
    a: Fragment | _Described
    if isinstance(first, Group):
        a = Fragment(first, product.a, tiled(factor_tiling(_WARP_ROWS, k, product.a)), slots)
    else:
        a = _Described(slots.source(first, _U64), product.a, m, bool(transposes[0]), is_split=True)
    b = _Described(slots.source(second, _U64), product.b, n, bool(transposes[1]), is_split=False)
    keep = slots.reader(keeps, PRED)

    def action(frame: Frame) -> None:
        kept = np.broadcast_to(keep(frame), frame.shape).reshape(-1, LANES)[:, :1, None]
        factors = sign * a.read(frame), b.read(frame)
        d.write(frame, multiply(*factors, np.where(kept, d.read(frame), 0)))

    return action


class _Described(NamedTuple):
    """A matrix in shared memory, ``outer`` by k, that a 64-bit matrix descriptor points to."""

    slot: int  # of the descriptor
    ptx_type: str
    outer: int
    is_transposed: bool
    is_split: bool  # each warp takes only its own 16 rows

    def read(self, frame: Frame) -> Array:
        """The matrix of each warp."""
        descriptors = by_warp(frame, [self.slot], _U64)[:, 0, 0]
        is_active, shared = frame.active_lanes.reshape(-1, LANES)[:, 0], frame.memory.shared
        row, warp = np.divmod(np.arange(len(descriptors)), frame.shape[1] // LANES)
        height = _WARP_ROWS if self.is_split else self.outer
        pairs = np.zeros((len(descriptors), height, _K_BYTES // 2), np.uint16)
        for descriptor in np.unique(descriptors[is_active]).tolist():
            chosen = is_active & (descriptors == descriptor)
            index = self._addresses(descriptor).reshape(-1, height, _K_BYTES // 2) // 2
            if not shared.size or index.max() >= shared.shape[1] // 2:
                raise Fault("out of bounds: a matrix passes shared memory; give more with --shared")
            own = index[warp[chosen] % WARPGROUP_WARPS] if self.is_split else index
            starts = row[chosen, None, None] * (shared.shape[1] // 2)
            pairs[chosen] = shared.view(np.uint16).take(starts + own)
        return numbers_in(pairs, self.ptx_type)

    def _addresses(self, descriptor: int) -> Array:
        """Of each pair of bytes along k, for each row, by the manual's canonical layouts."""
        # Three 14-bit fields in units of 16 bytes: see "Matrix Descriptor Format".
        start, leading, stride = ((descriptor >> at & 0x3FFF) << 4 for at in (0, 16, 32))
        swizzle, base = _SWIZZLES_BYTES[descriptor >> 62], (descriptor >> 49 & 7) << 7
        width = swizzle or _CORE_BYTES
        outer, pair = np.arange(self.outer)[:, None], np.arange(_K_BYTES // 2)
        row, byte = (pair, 2 * outer) if self.is_transposed else (outer, 2 * pair)
        if self.is_transposed and not swizzle:
            leading, stride = stride, leading
        rows = row // _CORE_ROWS * stride + row % _CORE_ROWS * width
        addresses = start + rows + byte // width * leading + byte % width
        return swizzled(addresses - base, swizzle) + base
