"""Where addresses lead, and what is stored there."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from gpusim._util.arrays import Array
from gpusim.launch.arguments import Arguments
from gpusim.launch.buffers import (
    HEAP,
    MAX_BUFFER_BYTES,
    MAX_STORED_BYTES,
    REGION_BITS,
    WINDOWS,
    WORKSPACE,
    Buffer,
)
from gpusim.trace.faults import Fault
from gpusim.trace.masks import Mask, Masks
from gpusim.trace.values import Algebra, Sum, evaluate

_FILL_ELEMENTS = 1 << 20


class Memory:
    """The contents of the buffers during one pass over a launch.

    With ``for_values``, stores go to the user's arrays and buffers that were not given start as
    zeros. Otherwise the user's arrays are copied before the first store.
    """

    def __init__(self, arguments: Arguments, for_values: bool) -> None:
        self.for_values = for_values
        supplied = Buffer("the heap", HEAP), Buffer("the grid's barrier", WORKSPACE, 8)
        buffers = (*arguments.buffers.values(), *supplied)
        self.regions = {each.base >> REGION_BITS: each for each in buffers}
        self.version = 0
        """Grows whenever a store changes something that an address or a branch depends on."""
        self.printed: list[str] = []
        self.heap_bytes = 0
        self._own: dict[Buffer, Array] = {}
        self._views: dict[tuple[Buffer, np.dtype[Any], bool], Array] = {}

    def open_windows(self, windows: list[Buffer]) -> None:
        """Let addresses reach one batch's shared, local and parameter memory."""
        self._views.clear()
        self.regions |= {each.base >> REGION_BITS: each for each in windows}

    def window(self, space: str) -> Buffer:
        """The shared, local or parameter memory."""
        return self.regions[WINDOWS[space] >> REGION_BITS]

    def is_virtual(self, buffer: Buffer) -> bool:
        """Whether a buffer's contents exist only as a rule."""
        return buffer.data is None and buffer not in self._own and not self.for_values

    def typed(self, buffer: Buffer, dtype: np.dtype[Any], writing: bool, at_least: int) -> Array:
        """A buffer's ``contents`` as elements of some type."""
        view = self._views.get((buffer, dtype, writing))
        if view is None or view.nbytes < at_least:
            view = elements(self.contents(buffer, writing, at_least), dtype)
            self._views[buffer, dtype, writing] = view
        return view

    def contents(self, buffer: Buffer, writing: bool = False, at_least: int = 0) -> Array:
        """A buffer's bytes. One with no size grows to ``at_least``."""
        if buffer.data is not None and (self.for_values or buffer.space in WINDOWS):
            if writing and not buffer.data.flags.writeable:
                raise Fault(
                    f"it writes to argument {buffer.label}, which is read-only; pass a copy"
                )
            return _bytes(buffer.data)
        held = self._own.get(buffer)
        if held is None and buffer.data is not None and not writing:
            return _bytes(buffer.data)
        if held is None:
            self._views.clear()
            held = self._own[buffer] = self._first_contents(buffer, at_least)
        if buffer.size_bytes is None and len(held) < at_least:
            self._views.clear()
            self._own[buffer] = _zeros(2 * at_least, buffer)
            if held.any():  # copying zeros would make the system back their pages
                self._own[buffer][: len(held)] = held
        return self._own[buffer]

    def _first_contents(self, buffer: Buffer, at_least: int) -> Array:
        if buffer.data is not None:
            return _bytes(buffer.data).copy()
        held = _zeros(buffer.size_bytes or at_least, buffer)
        if buffer.is_random and buffer.dtype is not None:
            elements = held.view(buffer.dtype)
            for start in range(0, len(elements), _FILL_ELEMENTS):
                index = np.arange(start, min(start + _FILL_ELEMENTS, len(elements)))
                elements[start : start + _FILL_ELEMENTS] = buffer.random(index, buffer.dtype)
        return held

    def span(
        self, address: int, size_bytes: int, row: int, writing: bool = False, thread: int = 0
    ) -> Array:
        """The bytes at a generic address, for a thread of the block in some row of the batch."""
        buffer = self.owner(address, address + size_bytes)
        start = address - buffer.base
        if buffer.space in ("shared", "local") and (rows := buffer.data) is not None:
            if not len(rows):
                return np.zeros(size_bytes, np.uint8)
            return rows[row, thread % rows.shape[1], start : start + size_bytes]
        return self.contents(buffer, writing, start + size_bytes)[start : start + size_bytes]

    def holds(self, buffer: Buffer, low: int, high: int) -> bool:
        """Whether the bytes from ``low`` up to ``high``, counted from its base, are in a buffer."""
        if buffer.size_bytes is not None:
            return low >= 0 and high <= buffer.size_bytes
        return low >= (0 if self.for_values else -MAX_BUFFER_BYTES) and high <= MAX_BUFFER_BYTES

    def owner(self, low: int, high: int) -> Buffer:
        """The buffer that holds the bytes from one generic address up to another."""
        regions = self.regions
        buffer = regions.get((low + (1 << 32)) >> REGION_BITS) or regions.get(low >> REGION_BITS)
        if buffer is None:
            raise Fault(
                f"address {low:#x} is in no buffer; give each pointer an array or leave it out, "
                "and check the index"
            )
        low, high = low - buffer.base, high - buffer.base
        if self.holds(buffer, low, high):
            return buffer
        what = buffer.label if buffer.space in WINDOWS else f"argument {buffer.label}"
        size = f", which holds {buffer.size_bytes} bytes" if buffer.size_bytes is not None else ""
        remedy = {
            "shared": "give more with --shared, or check the index and --block",
            "global": "give a larger buffer, or check the sizes and --grid",
        }.get(buffer.space, "check the index")
        byte = low if low < 0 else high - 1
        raise Fault(f"out of bounds: it touches byte {byte} of {what}{size}; {remedy}")


class Locator:
    """Finds the buffer behind each lane's address, and refuses addresses that have none."""

    def __init__(self, memory: Memory, algebra: Algebra, masks: Masks) -> None:
        self._memory, self._algebra, self._masks = memory, algebra, masks

    def locate(self, address: Sum, mask: Mask, width: int) -> list[tuple[Buffer, Mask]]:
        """The buffers that a generic address touches, each with its lanes."""
        low, high = address.bounds
        buffer = self._memory.regions.get(low >> REGION_BITS)
        if buffer and self._memory.holds(buffer, low - buffer.base, high + width - buffer.base):
            found = [(buffer, mask)]
        else:
            found = list(self._checked(address, mask, width))
        if address.bits % width and np.any((evaluate(address) % width != 0) & mask.lanes):
            raise Fault(f"the address of this {width}-byte access is not a multiple of {width}")
        return found

    def active_bounds(self, address: Sum, mask: Mask) -> tuple[int, int]:
        """The least and the greatest address of the active lanes."""
        parts = Sum(0, address.block, address.lanes)

        def measure() -> tuple[int, int]:
            values, lanes = np.broadcast_arrays(evaluate(parts), mask.lanes)
            self._algebra.work += 3 * values.size
            active = values[lanes]
            return int(active.min()), int(active.max())

        low, high = self._algebra.remember(("bounds", parts, mask), measure)
        return address.offset + low, address.offset + high

    def _checked(self, address: Sum, mask: Mask, width: int) -> Iterator[tuple[Buffer, Mask]]:
        rest: Mask | None = mask
        while rest:
            low, high = self.active_bounds(address, rest)
            here, rest = rest, None
            if low >> REGION_BITS != high >> REGION_BITS:
                same = evaluate(address) >> REGION_BITS == low >> REGION_BITS
                first, rest = self._masks.split(here, same)
                here = first or here
                low, high = self.active_bounds(address, here)
            yield self._memory.owner(low, high + width), here


def elements(contents: Array, dtype: np.dtype[Any]) -> Array:
    """Bytes as the whole elements that they hold."""
    return contents[: len(contents) - len(contents) % dtype.itemsize].view(dtype)


def _bytes(array: Array) -> Array:
    return np.asarray(array).reshape(-1).view(np.uint8)


def _zeros(size_bytes: int, buffer: Buffer) -> Array:
    try:
        if size_bytes <= MAX_STORED_BYTES:
            return np.zeros(size_bytes, np.uint8)
    except MemoryError:
        pass
    raise Fault(f"argument {buffer.label} would need {size_bytes} bytes here; use a smaller size")
