"""Sets of lanes. Equal masks are one object, so work on a mask is done once."""

from functools import cached_property

import numpy as np

from gpusim._util.arrays import Array
from gpusim.trace.values import Algebra, Sum, Value, evaluate

_BOOL = np.dtype(bool)


class Mask:
    """The active lanes of a batch: a boolean array with a row for each block, or one for all."""

    def __init__(self, lanes: Array, warp_size: int) -> None:
        self.lanes = lanes
        self.warp_size = warp_size
        self.nbytes = lanes.nbytes

    @cached_property
    def lanes_per_warp(self) -> Array:
        """How many lanes of each warp are active."""
        by_warp = self.lanes.view(np.uint8).reshape(len(self.lanes), -1, self.warp_size)
        wider = by_warp if self.warp_size < 256 else by_warp.astype(np.int32)  # or a byte overflows
        return np.asarray(np.einsum("bwl->bw", wider))

    @cached_property
    def warps(self) -> Array:
        """Which warps have an active lane."""
        return self.lanes_per_warp > 0

    @cached_property
    def is_full(self) -> bool:
        """Whether every lane is active."""
        return bool(self.lanes.all())

    @cached_property
    def row_classes(self) -> Array:
        """For each row, a number that equal rows share."""
        packed = np.packbits(self.lanes, axis=1)
        return np.unique(packed.view(f"V{packed.shape[1]}").ravel(), return_inverse=True)[1]


class Masks:
    """Set operations on masks. None is the empty set."""

    def __init__(self, algebra: Algebra, warp_size: int) -> None:
        self._algebra = algebra
        self._warp_size = warp_size

    def of(self, lanes: Array) -> Mask | None:
        """The mask of a boolean array."""
        if not lanes.any():
            return None
        self._algebra.work += lanes.size // 4
        packed = np.packbits(lanes, axis=1)
        if (packed == packed[0]).all():
            lanes, packed = lanes[:1].copy(), packed[0]
        return self._algebra.remember(packed.tobytes(), lambda: Mask(lanes, self._warp_size))

    def split(self, mask: Mask, predicate: Value) -> tuple[Mask | None, Mask | None]:
        """The lanes in which a predicate is true, and those in which it is false."""
        if isinstance(predicate, Sum) and predicate.is_uniform:
            return (mask, None) if predicate.offset else (None, mask)
        truth = self._algebra.array(predicate, _BOOL)
        return self._algebra.remember(
            ("split", mask, id(truth)),
            lambda: (self.of(mask.lanes & truth), self.of(mask.lanes & ~truth)),
            truth,
        )

    def union(self, a: Mask | None, b: Mask) -> Mask:
        """The lanes of either."""
        if a is None or a is b:
            return b
        return self._algebra.remember(("union", a, b), lambda: self.of(a.lanes | b.lanes)) or b

    def bounds(self, value: Sum, mask: Mask) -> tuple[int, int]:
        """The least and the greatest value in the lanes of a mask."""
        parts = Sum(0, value.block, value.lanes)  # a loop repeats these, at other offsets

        def measure() -> tuple[int, int]:
            values, lanes = np.broadcast_arrays(evaluate(parts), mask.lanes)
            self._algebra.work += 3 * values.size
            active = values[lanes]
            return int(active.min()), int(active.max())

        low, high = self._algebra.remember(("bounds", parts, mask), measure)
        return value.offset + low, value.offset + high
