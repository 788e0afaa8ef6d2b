"""Named buffers, and how much of each is in L2."""

from collections import OrderedDict, defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from gpusim._util.arrays import Array
from gpusim.errors import GpusimError
from gpusim.launch.literals import Declared, Mapped
from gpusim.launch.memory import read_contents, slice_bounds

MEMORIES = ("pinned", "pageable", "zero-copy")


@dataclass(frozen=True, eq=False)
class Buffer:
    """An array on the GPU with a twin on the host, or with ``zero-copy`` on the host alone."""

    name: str
    contents: Declared | Array = field(repr=False)  # of the whole, at the start
    memory: str
    size_bytes: int
    whole: "Buffer | None" = field(default=None, repr=False)
    start_bytes: int = 0  # in the whole
    is_fenced: bool = False  # whether a kernel that gets it may touch nothing else of the whole
    _parts: dict[str, "Buffer"] = field(default_factory=dict, repr=False)

    def __getitem__(self, part: slice) -> "Buffer":
        """Some of its elements, as ``[16:]`` or ``[16:32]``. A kernel gets the first's address."""
        start, stop = slice_bounds(part, self._length, f"buffer {self.name}")
        is_fenced = part.stop is not None
        return self._part(f"{start}:{stop if is_fenced else ''}", start, stop, is_fenced)

    def part(self, index: int, count: int) -> "Buffer":
        """One of ``count`` equal pieces, counted from 0."""
        if not 0 <= index < count or self._length % count:
            raise GpusimError(
                f"buffer {self.name} has no part {index} of {count}. Count from 0, in a number of"
                f" parts that divides its {self._length:,} elements."
            )
        each = self._length // count
        return self._part(f"{index}/{count}", index * each, (index + 1) * each, True)

    @property
    def declaration(self) -> Hashable:
        """Equal for buffers that differ only in their contents and their places."""
        return self.size_bytes, self.contents.dtype, self.memory == "zero-copy", self.is_fenced

    @property
    def _length(self) -> int:
        return self.size_bytes // self.contents.dtype.itemsize

    def _part(self, key: str, start: int, stop: int, is_fenced: bool) -> "Buffer":
        if key not in self._parts:
            size = self.contents.dtype.itemsize
            self._parts[key] = Buffer(
                f"{self.name}[{key}]",
                self.contents,
                self.memory,
                (stop - start) * size,
                self.whole or self,
                self.start_bytes + start * size,
                is_fenced or self.is_fenced,
            )
        return self._parts[key]


def make_buffer(name: str, contents: Any, memory: str) -> Buffer:
    """A buffer from a count of bytes, an array, or text as ``--arg`` takes it."""
    if memory not in MEMORIES:
        raise GpusimError(f"buffer {name}: memory is {memory!r}. Give {' or '.join(MEMORIES)}.")
    if isinstance(value := read_contents(contents, name), Mapped):
        return Buffer(name, value.contents, "zero-copy", value.contents.nbytes)
    return Buffer(name, value, memory, value.nbytes)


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
