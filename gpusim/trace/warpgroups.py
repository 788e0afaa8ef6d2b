"""``wgmma.mma_async``. Each of a group's four warps makes 16 rows of the product, at once."""

import numpy as np

from gpusim._util.arrays import Array
from gpusim.ptx.fragments import LANES, WARPGROUP_WARPS, Product, accumulator_tiling, factor_tiling
from gpusim.ptx.syntax import Group, Immediate, Instruction, Operand
from gpusim.ptx.types import TYPE_BITS
from gpusim.trace.collectives import reader
from gpusim.trace.copies import swizzled
from gpusim.trace.faults import Fault
from gpusim.trace.frame import Action, Frame, Slots
from gpusim.trace.products import Fragment, by_warp, multiplier, numbers_in, tiled

_WARP_ROWS = 16
_CORE_ROWS, _CORE_BYTES = 8, 16  # a core matrix, of which shared layouts are made
_K_BYTES = 32  # along k, whatever the element type
_SWIZZLES_BYTES = (0, 128, 64, 32)  # by a descriptor's top two bits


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
        a = _Described(first, product.a, m, bool(transposes[0]), slots, is_split=True)
    b = _Described(second, product.b, n, bool(transposes[1]), slots, is_split=False)
    keep = reader(keeps, np.dtype(bool), slots)

    def action(frame: Frame) -> None:
        kept = np.broadcast_to(keep(frame), frame.shape).reshape(-1, LANES)[:, :1, None]
        d.write(
            frame, multiply(sign * a.read(frame), b.read(frame), np.where(kept, d.read(frame), 0))
        )

    return action


class _Described:
    """A matrix in shared memory: ``outer`` by k. With ``is_split`` each warp takes its rows."""

    def __init__(
        self,
        descriptor: Operand,
        ptx_type: str,
        outer: int,
        is_transposed: bool,
        slots: Slots,
        is_split: bool,
    ) -> None:
        self._slot, self._type = slots.source(descriptor, np.dtype(np.uint64)), ptx_type
        self._outer, self._is_transposed, self._is_split = outer, is_transposed, is_split

    def read(self, frame: Frame) -> Array:
        """The matrix of each warp."""
        descriptors = by_warp(frame, [self._slot], np.dtype(np.uint64))[:, 0, 0]
        is_active = np.broadcast_to(frame.mask.lanes, frame.shape).reshape(-1, LANES)[:, 0]
        row, warp = np.divmod(np.arange(len(descriptors)), frame.shape[1] // LANES)
        shared = frame.memory.window("shared").data
        assert shared is not None
        height = _WARP_ROWS if self._is_split else self._outer
        pairs = np.zeros((len(descriptors), height, _K_BYTES // 2), np.uint16)
        for descriptor in np.unique(descriptors[is_active]).tolist():
            chosen, index = (
                is_active & (descriptors == descriptor),
                self._addresses(descriptor) // 2,
            )
            if not shared.size or index.max() >= shared.shape[2] // 2:
                raise Fault("out of bounds: a matrix passes shared memory; give more with --shared")
            index = index.reshape(-1, height, _K_BYTES // 2)
            own = index[warp[chosen] % WARPGROUP_WARPS] if self._is_split else index
            starts = row[chosen, None, None] * (shared.shape[2] // 2)
            pairs[chosen] = shared.view(np.uint16).take(starts + own)
        return numbers_in(pairs, self._type)

    def _addresses(self, descriptor: int) -> Array:
        """Of each pair of bytes along k, for each row, by the manual's canonical layouts."""
        # Three 14-bit fields in units of 16 bytes: see "Matrix Descriptor Format".
        start, leading, stride = ((descriptor >> at & 0x3FFF) << 4 for at in (0, 16, 32))
        swizzle, base = _SWIZZLES_BYTES[descriptor >> 62], (descriptor >> 49 & 7) << 7
        width = swizzle or _CORE_BYTES
        outer, pair = np.arange(self._outer)[:, None], np.arange(_K_BYTES // 2)
        row, byte = (pair, 2 * outer) if self._is_transposed else (outer, 2 * pair)
        if self._is_transposed and not swizzle:
            leading, stride = stride, leading
        rows = row // _CORE_ROWS * stride + row % _CORE_ROWS * width
        addresses = start + rows + byte // width * leading + byte % width
        return swizzled(addresses - base, swizzle) + base
