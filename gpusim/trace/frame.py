"""The state of a batch of blocks, and the numbering of its registers."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from gpusim._util.arrays import Array
from gpusim.launch.arguments import Arguments
from gpusim.launch.launch import Launch
from gpusim.launch.parameters import Field
from gpusim.ptx.program import Program
from gpusim.ptx.syntax import Immediate, Instruction, Operand, Register, Sink, Special, Symbol
from gpusim.ptx.types import TYPE_BITS
from gpusim.trace.faults import Fault
from gpusim.trace.masks import Mask, Masks
from gpusim.trace.memory import Locator, Memory
from gpusim.trace.records import Access
from gpusim.trace.semantics.lanes import select
from gpusim.trace.specials import SPECIALS, Geometry
from gpusim.trace.values import ZERO, Algebra, Sum, Value, evaluate

ALL = -1
"""Every register, as a set of slots."""

REGISTER_TYPES = {1: np.dtype(bool)} | {8 * size: np.dtype(f"u{size}") for size in (1, 2, 4, 8)}
_NUMBER = np.dtype(np.int64)

Fields = dict[tuple[str, int], Sum]
"""A tensor map, whose fields a kernel may set for each block."""


def map_key(address: Sum) -> bytes:
    """What identifies the map at an address, which may differ between blocks."""
    addresses = evaluate(address)
    return (addresses[:1] if addresses.min() == addresses.max() else addresses).tobytes()


class Slots:
    """Gives each register, literal and special register a place in a frame's list of values."""

    def __init__(self, program: Program, arguments: Arguments) -> None:
        self._program, self._arguments = program, arguments
        types = program.flow.register_types
        self.of = {name: slot for slot, name in enumerate(types)}
        self.bits = [TYPE_BITS.get(name, 64) for name in types.values()]
        self.initial: list[Value] = [ZERO] * len(types)
        self.specials: dict[str, int] = {}
        self.tensor_maps = {
            map_key(Sum(address)): {name: Sum(value) for name, value in fields.items()}
            for address, fields in arguments.tensor_maps.items()
        }
        self.buffer_marks: dict[int, int] = {}
        """By base, the mark of each allocation whose contents are not known."""
        self.reached: dict[Instruction, set[int]] = {}
        """The bases of the allocations that each access through a stored pointer has touched."""
        self.static_shared_bytes = program.static_bytes("shared")

    def set_of(self, names: frozenset[str]) -> int:
        """Some registers as a bit set of slots."""
        return sum(1 << self.of[name] for name in names)

    def source(self, operand: Operand | None, dtype: np.dtype[Any]) -> int:
        """The slot from which to read an operand of some type."""
        if isinstance(operand, Register):
            if operand.negated and dtype.kind != "b":
                raise Fault(f"!{operand.name} stands where no predicate can; remove the !")
            return self.of[operand.name]
        if isinstance(operand, Special) and operand.name in SPECIALS:
            if operand.name not in self.specials:
                self.specials[operand.name] = self.constant(0)
            return self.specials[operand.name]
        if isinstance(operand, Immediate):
            return self.constant(_literal_bits(operand, dtype))
        if isinstance(operand, Symbol):
            return self.constant(self._address_of(operand.name) + operand.offset)
        if operand is None:
            return self.constant(0)
        raise Fault(f"the operand {getattr(operand, 'name', operand)} is not supported")

    def destination(self, operand: Operand) -> int:
        """The slot to which to write an operand."""
        if isinstance(operand, Sink):
            return self.constant(0)
        if (
            not isinstance(operand, Register)
            or self.bits[self.of[operand.name]] not in REGISTER_TYPES
        ):
            raise Fault("its destination must be a register of at most 64 bits")
        return self.of[operand.name]

    def constant(self, bits: int) -> int:
        """A new slot that starts with some bits."""
        self.initial.append(Sum(bits))
        self.bits.append(64)
        return len(self.initial) - 1

    def scratch(self, bits: int) -> int:
        """A new slot for an instruction's own use."""
        self.constant(0)
        self.bits[-1] = bits
        return len(self.bits) - 1

    def _address_of(self, name: str) -> int:
        if name not in self._program.offsets and Field(name) in self._arguments.buffers:
            return self._arguments.buffers[Field(name)].address
        return self._program.offsets.get(name, self._program.function_addresses.get(name, 0))


def _literal_bits(literal: Immediate, dtype: np.dtype[Any]) -> int:
    number: Any = literal.value
    if literal.float_bits and dtype.kind == "f" and literal.float_bits != 8 * dtype.itemsize:
        size = literal.float_bits // 8
        number = np.array(number, f"u{size}").view(f"f{size}")
    elif dtype.kind == "b":
        return int(bool(number))
    elif literal.float_bits or (isinstance(number, int) and dtype.kind != "f"):
        return int(number)
    size = max(dtype.itemsize, 2)
    with np.errstate(over="ignore"):
        return int(np.array(float(number), f"f{size}").view(f"u{size}"))


class Frame:
    """The registers of a batch of blocks, and the lanes that are executing now."""

    def __init__(
        self, slots: Slots, memory: Memory, launch: Launch, block_ids: Array, warp_size: int
    ) -> None:
        self.memory, self.warp_size = memory, warp_size
        self.algebra = Algebra()
        self.masks = Masks(self.algebra, warp_size)
        self.locator = Locator(memory, self.algebra, self.masks)
        self.geometry = Geometry(launch, block_ids, warp_size, slots.static_shared_bytes)
        self.shape = (len(block_ids), self.geometry.exists.size)
        self.values = list(slots.initial)
        for name, slot in slots.specials.items():
            self.values[slot] = self.algebra.lift(SPECIALS[name](self.geometry))
        self.everyone = self.masks.of(self.geometry.exists) or Mask(self.geometry.exists, warp_size)
        self.mask = self.everyone
        self.needed_elsewhere = 0
        """The slots whose values lanes outside ``mask`` will still read."""
        self.accesses: list[Access] = []
        self.instructions = self.jumps = 0
        self.parities: dict[tuple[Sum, Mask], tuple[int, int, int]] = {}
        """For each mbarrier and its waiters: the jumps so far, the last parity, and its flip."""
        self.marks = [0] * len(self.values)
        """For each slot, the missing arguments on which it depends, as a bit set."""
        self.loaded_marks = 0
        self.compared: dict[Instruction, tuple[Value, Value]] = {}
        self.bits = slots.bits
        self.in_flight: dict[int, list[Array]] = {}
        """The bytes that each active lane of a bulk copy has read, by the slot that names them."""
        self.tensor_maps: dict[bytes, Fields] = dict(slots.tensor_maps)
        self.converged: tuple[Mask, list[Array]] | None = None
        """The lanes and operands of a warp-wide instruction that several branches run together."""

    @contextmanager
    def only(self, mask: Mask) -> Iterator[None]:
        """Narrow the active lanes for a while."""
        saved = self.mask, self.needed_elsewhere
        self.mask, self.needed_elsewhere = mask, saved[1] if mask is self.mask else ALL
        yield
        self.mask, self.needed_elsewhere = saved

    def write(self, slot: int, value: Value) -> None:
        """Set a register in the active lanes."""
        if self.needed_elsewhere and self.needed_elsewhere >> slot & 1:
            value = self.blend(self.mask, value, self.values[slot], self.bits[slot])
        self.values[slot] = value

    def write_array(self, slot: int, array: Array) -> None:
        """Set a register that may be wider than the array's type."""
        self.algebra.work += array.size
        if array.size == 1:
            self.write(slot, self.algebra.lift(array))
            return
        if 8 * array.itemsize < self.bits[slot]:
            narrow = array if array.dtype.kind == "i" else array.view(f"u{array.itemsize}")
            array = narrow.astype(f"{narrow.dtype.kind}{self.bits[slot] // 8}")
        self.write(slot, array)

    def blend(self, mask: Mask, inside: Value, outside: Value, bits: int) -> Array:
        """One value in the lanes of a mask and another elsewhere."""
        dtype = REGISTER_TYPES[bits]
        both = self.algebra.array(inside, dtype), self.algebra.array(outside, dtype)
        blended = np.where(mask.lanes, *both) if bits == 1 else select(mask.lanes, *both)
        self.algebra.work += 2 * blended.size
        return blended

    def lanes(self, slot: int, dtype: np.dtype[Any]) -> Array:
        """A value with an element for every lane."""
        self.algebra.work += self.shape[0] * self.shape[1]
        return np.broadcast_to(self.algebra.array(self.values[slot], dtype), self.shape)

    def active(self, value: Value, dtype: np.dtype[Any] = _NUMBER) -> Array:
        """A value in each active lane, block by block."""
        self.algebra.work += self.shape[0] * self.shape[1]
        return np.broadcast_to(self.algebra.array(value, dtype), self.shape)[self._active_lanes]

    def active_rows(self) -> Array:
        """The block of each active lane, as its row in the batch."""
        return np.nonzero(self._active_lanes)[0]

    def write_active(self, slot: int, values: Array) -> None:
        """Set a register from a value for each active lane."""
        spread = np.zeros(self.shape, values.dtype)
        spread[self._active_lanes] = values
        self.write_array(slot, spread)

    def greatest(self, slot: int) -> int:
        """The greatest value of an unsigned 32-bit operand in the active lanes."""
        number = self.algebra.exact(self.values[slot], 32, False)
        return self.locator.active_bounds(number, self.mask)[1]

    @property
    def _active_lanes(self) -> Array:
        return np.broadcast_to(self.mask.lanes, self.shape)


Action = Callable[[Frame], None]
"""One decoded instruction."""
