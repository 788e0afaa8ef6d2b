"""The address space of a launch, and the buffers in it."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from gpusim._util.arrays import Array

REGION_BITS = 46
"""Each buffer lies alone in a region of this many address bits, so it can be any size."""

MAX_BUFFER_BYTES = 1 << (REGION_BITS - 1)
MAX_STORED_BYTES = 1 << 34
"""The most that is allocated for one buffer, or for the shared or local memory of a batch."""

WINDOWS = {"shared": 1 << REGION_BITS, "local": 2 << REGION_BITS, "param": 3 << REGION_BITS}
"""Where the other state spaces appear among generic addresses."""

HEAP, WORKSPACE = 4 << REGION_BITS, 5 << REGION_BITS
"""The memory of ``malloc``, and the barrier that the driver gives a cooperative launch."""

_FIRST_REGION = 16


def buffer_address(position: int) -> int:
    """The device address of the buffer that is passed as the parameter at a position."""
    return ((_FIRST_REGION + position) << REGION_BITS) + MAX_BUFFER_BYTES


@dataclass(eq=False)
class Buffer:
    """Memory that a kernel can reach.

    Without ``data`` it takes no room: it reads as zeros, or as seeded random numbers of
    ``dtype``. Without ``size_bytes`` it was not given, and is as large as the kernel needs.
    """

    label: str
    base: int
    size_bytes: int | None = None
    space: str = "global"
    data: Array | None = None
    dtype: np.dtype[Any] | None = None
    is_random: bool = False
    shape: tuple[int, ...] = ()  # if it was declared with one
    unknown: int = 0  # the bit that marks values derived from its contents

    def random(self, index: Array, dtype: np.dtype[Any]) -> Array:
        """The random elements at some indices.

        Floats are uniform in [0, 1). Integers are valid indices into the buffer, or below 256 if
        it has no size.
        """
        bits = _scramble(index.astype(np.uint64) + np.uint64(self.base))
        if dtype.kind in "iu":
            count = self.size_bytes // dtype.itemsize if self.size_bytes else 256
            return (bits % np.uint64(min(count, np.iinfo(dtype).max + 1))).astype(dtype)
        digits = np.finfo(dtype).nmant + 1 if dtype.kind == "f" else 8
        fraction = (bits >> np.uint64(64 - digits)) * 2.0**-digits
        return fraction.astype(dtype) if dtype.kind == "f" else _bfloat16(fraction)


def window(space: str, size_bytes: int, data: Array) -> Buffer:
    """The shared, local or parameter memory of a batch."""
    return Buffer(f"{space} memory", WINDOWS[space], size_bytes, space, data)


BFLOAT16 = np.dtype([("bf16", np.uint16)])
"""NumPy has no bfloat16, so such a buffer holds the bits."""


def _bfloat16(numbers: Array) -> Array:
    return (numbers.astype(np.float32).view(np.uint32) >> 16).astype(np.uint16).view(BFLOAT16)


def _scramble(bits: Array) -> Array:
    """Steele, Lea and Flood's SplitMix64."""
    bits = bits * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.asarray(bits ^ (bits >> np.uint64(31)))
