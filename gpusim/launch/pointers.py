"""Give each pointer argument its place in device memory."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from gpusim._util.arrays import Array
from gpusim.errors import GpusimError
from gpusim.launch.buffers import Allocation
from gpusim.launch.interop import Opaque, contiguous, views
from gpusim.launch.literals import Declared, Mapped, Reference
from gpusim.launch.memory import DeviceMemory, Pointer, allocation_of
from gpusim.launch.tensor_map import TensorMap

NOT_GIVEN = "not given"
POINTER_TYPES = (np.ndarray, Declared, Opaque, Mapped, Reference, Pointer, list)


class Binding(NamedTuple):
    """The bytes of an allocation that an argument stands for. ``array`` is the user's own."""

    allocation: Allocation
    start: int = 0
    stop: int | None = None  # None unless it is a slice that ends, or a view
    array: Array | None = None

    @property
    def address(self) -> int:
        """What the kernel gets."""
        return self.allocation.base + self.start

    def overlaps(self, other: "Binding") -> bool:
        """Whether two bindings of one allocation may reach the same byte."""
        if self.stop is None or other.stop is None:  # it may be indexed backwards, too
            return True
        return self.start < other.stop and other.start < self.stop

    def pointer(self, memory: DeviceMemory) -> Pointer:
        """The same bytes, as users know them."""
        end = None if self.stop is None else self.allocation.base + self.stop
        return Pointer(memory, self.address, end)


Follow = Callable[[Reference, str], Binding]
"""Finds the argument that a reference names."""


class Binder:
    """Allocates what one launch's arguments need. Views of one array share an allocation."""

    def __init__(
        self,
        memory: DeviceMemory,
        values: Iterable[Any],
        by_position: Mapping[int | None, Any],
        for_values: bool,
    ) -> None:
        self._memory, self._for_values = memory, for_values
        arrays = (each for each in _leaves(values) if isinstance(each, np.ndarray))
        self._views = views(e for e in arrays if e.flags.c_contiguous and not e.dtype.hasobject)
        self._made: dict[int, Allocation] = {}  # by the id of the array
        # The view that comes first in memory gets its position's address, as a lone array does.
        self._positions = {
            id(view.whole): position
            for position, value in reversed(list(by_position.items()))
            if position is not None and (view := self._views.get(id(value)))
            if not view.offset_bytes
        }
        self.entries: dict[str, Binding] = {}
        """Where the entries of tables lead, under keys such as ``rows[2]``."""
        self.bindings: list[Binding] = []

    def bind(self, value: Any, label: str, position: int | None, follow: Follow) -> Binding:
        """The memory for a value of one of `POINTER_TYPES`, or for None if it was not given."""
        match value:
            case Pointer():
                allocation = Pointer(self._memory, value.address).allocation
                stop = None if value.end is None else value.end - allocation.base
                binding = Binding(allocation, value.address - allocation.base, stop)
            case Reference():
                binding = self._part(follow(value, label), value.part)
            case Mapped():
                binding = self.bind(value.contents, label, position, follow)
                binding.allocation.is_mapped = True
            case list():
                table = [self._entry(e, f"{label}[{at}]", follow) for at, e in enumerate(value)]
                binding = self._array(np.array(table, np.uint64), label, position)
            case np.ndarray():
                binding = self._array(contiguous(value, f"--arg {label}"), label, position)
            case Declared():
                binding = Binding(
                    self._memory.add(allocation_of(value, f"argument {label}"), position)
                )
            case _:
                binding = Binding(self._unknown(value, label, position))
        self.bindings.append(binding)
        return binding

    def limits(self) -> dict[int, tuple[float, float]]:
        """By base, the bytes that a launch may touch of an allocation that it gets slices of."""
        spans: dict[Allocation, tuple[float, float]] = {}
        for allocation, start, stop, _ in self.bindings:
            low, high = spans.get(allocation, (math.inf, 0))
            spans[allocation] = (
                (0, math.inf) if stop is None else (min(low, start), max(high, stop))
            )
        return {each.base: span for each, span in spans.items() if span[1] < math.inf}

    def _part(self, whole: Binding, part: slice | None) -> Binding:
        if part is None:
            return whole
        pointer, base = whole.pointer(self._memory)[part], whole.allocation.base
        stop = None if pointer.end is None else pointer.end - base
        # An open slice of an array may be indexed backwards, as far as the array goes.
        return Binding(whole.allocation, pointer.address - base, stop if part.stop else None)

    def _entry(self, value: Any, label: str, follow: Follow) -> int:
        if value is None:
            return 0
        if not isinstance(value, POINTER_TYPES):
            raise GpusimError(
                f"--arg {label.rpartition('[')[0]} is a list, which means a table of pointers, "
                f"but {label} is no buffer; give numbers as a NumPy array or as @file.npy"
            )
        self.entries[label] = self.bind(value, label, None, follow)
        return self.entries[label].address

    def _array(self, array: Array, label: str, position: int | None) -> Binding:
        whole, start = self._views.get(id(array), (array, 0))
        if id(whole) not in self._made:
            allocation = allocation_of(whole, f"argument {label}")
            self._made[id(whole)] = self._memory.add(
                allocation, self._positions.get(id(whole), position)
            )
            if self._for_values:
                self._memory.lend(allocation)
        return Binding(self._made[id(whole)], start, start + array.nbytes, array)

    def _unknown(self, value: Opaque | None, label: str, position: int | None) -> Allocation:
        """Memory of any size. A run finds zeros in it, and a prediction random stand-ins."""
        if value is not None and self._for_values:
            raise GpusimError(
                f"the contents of argument {label} cannot be read; give a NumPy array"
            )
        if value is not None and id(value.array) in self._made:
            return self._made[id(value.array)]
        allocation = Allocation(f"argument {label}", is_random=True, unknown=NOT_GIVEN)
        self._memory.add(allocation, position)
        if value is not None:
            self._made[id(value.array)] = allocation
        return allocation


def home_of(values: Iterable[Any]) -> DeviceMemory | None:
    """The memory that the pointers among some arguments lead into."""
    memories = {each.memory for each in _leaves(values) if isinstance(each, Pointer)}
    if len(memories) > 1:
        raise GpusimError("the arguments lie in several DeviceMemory objects; allocate all in one")
    return next(iter(memories), None)


def _leaves(values: Iterable[Any]) -> Iterator[Any]:
    for value in values:
        if isinstance(value, list):
            yield from _leaves(value)
        elif isinstance(value, TensorMap):
            yield value.data
        else:
            yield value.contents if isinstance(value, Mapped) else value
