"""Named buffers, and how much of each is in L2."""

import reprlib
from collections import OrderedDict, defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from gpusim._util.arrays import Array
from gpusim.errors import GpusimError
from gpusim.launch.literals import Declared, read_value

MEMORIES = ("pinned", "pageable", "zero-copy")


@dataclass(frozen=True, eq=False)
class Buffer:
    """An array on the GPU with a twin on the host, or with ``zero-copy`` on the host alone."""

    name: str
    contents: Declared | Array = field(repr=False)
    memory: str
    size_bytes: int
    whole: "Buffer | None" = field(default=None, repr=False)
    _parts: dict[tuple[int, int], "Buffer"] = field(default_factory=dict, repr=False)

    def part(self, index: int, count: int) -> "Buffer":
        """One of ``count`` equal pieces, counted from 0. A kernel gets a pointer to its start."""
        if (index, count) not in self._parts:
            self._parts[index, count] = self._cut(index, count)
        return self._parts[index, count]

    def _cut(self, index: int, count: int) -> "Buffer":
        all_of = self.contents
        length = all_of.length if isinstance(all_of, Declared) else all_of.size
        if not 0 <= index < count or length % count:
            raise GpusimError(
                f"buffer {self.name} has no part {index} of {count}. Count from 0, in a number of"
                f" parts that divides its {length:,} elements."
            )
        each = length // count
        contents = (
            all_of._replace(length=each)
            if isinstance(all_of, Declared)
            else all_of.reshape(count, each)[index]
        )
        name = f"{self.name}[{index}/{count}]"
        return Buffer(name, contents, self.memory, self.size_bytes // count, self.whole or self)


def make_buffer(name: str, contents: Any, memory: str) -> Buffer:
    """A buffer from a count of bytes, an array, or text as ``--arg`` takes it."""
    if memory not in MEMORIES:
        raise GpusimError(f"buffer {name}: memory is {memory!r}. Give {' or '.join(MEMORIES)}.")
    text = f"u8[{contents}]" if isinstance(contents, int | np.integer) else contents
    try:
        value = read_value(text, name) if isinstance(text, str) else text
    except GpusimError as error:
        raise GpusimError(str(error).replace("--arg", "buffer", 1)) from None
    if isinstance(value, Declared):
        return Buffer(name, value, memory, value.length * value.dtype.itemsize)
    if isinstance(value, np.ndarray):
        return Buffer(name, value, memory, value.nbytes)
    raise GpusimError(
        f"buffer {name} cannot hold {reprlib.repr(contents)}. Give a whole number of bytes,"
        " f32[1024], f32[1024]:random, @file.npy or an array."
    )


class Use(NamedTuple):
    """The distinct bytes of one buffer that an operation touches.

    Memory that the program does not name has any other key in place of a `Buffer`.
    """

    buffer: Hashable
    size_bytes: float
    is_read: bool


class Residency:
    """L2 between operations. It keeps the buffers that were used last, whole or in part."""

    def __init__(self, capacity_bytes: int) -> None:
        self._capacity_bytes, self._total_bytes = capacity_bytes, 0.0
        self._held: OrderedDict[Hashable, float] = OrderedDict()
        self._held_in_parts: dict[Hashable, float] = defaultdict(float)

    def use(self, uses: Sequence[Use]) -> float:
        """Bring in what an operation touches, and return how warm it found L2.

        That is 1 if L2 held as much of its input as a repeat of it would find, and 0 if none.
        """
        kept = min(self._capacity_bytes / max(sum(use.size_bytes for use in uses), 1), 1)
        inputs = [use for use in uses if use.is_read] or uses
        found = sum(min(self._bytes_of(use.buffer), kept * use.size_bytes) for use in inputs)
        possible = sum(kept * use.size_bytes for use in inputs)
        with_old = [max(use.size_bytes, self._held.get(use.buffer, 0)) for use in uses]
        fits = sum(with_old) <= self._capacity_bytes
        for use, size_bytes in zip(uses, with_old, strict=True):
            self._hold(use.buffer, size_bytes if fits else kept * use.size_bytes)
            self._held.move_to_end(use.buffer)
        self._evict()
        return found / possible if possible else 0.0

    def _bytes_of(self, buffer: Hashable) -> float:
        held = self._held.get(buffer, 0.0) + self._held_in_parts.get(buffer, 0.0)
        if isinstance(buffer, Buffer) and (whole := buffer.whole) and whole.size_bytes:
            held += self._held.get(whole, 0.0) * buffer.size_bytes / whole.size_bytes
        return held

    def _hold(self, buffer: Hashable, size_bytes: float) -> None:
        added = size_bytes - self._held.get(buffer, 0.0)
        self._held[buffer] = size_bytes
        self._total_bytes += added
        if isinstance(buffer, Buffer) and buffer.whole:
            self._held_in_parts[buffer.whole] += added

    def _evict(self) -> None:
        while (excess := self._total_bytes - self._capacity_bytes) >= 1:
            oldest, held = next(iter(self._held.items()))
            self._hold(oldest, max(held - excess, 0))
            if held <= excess:
                del self._held[oldest]
