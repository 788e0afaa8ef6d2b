"""The halves of asynchronous copies that are not plain loads and stores."""

import numpy as np

from gpusim._util.arrays import Array
from gpusim.launch.buffers import WINDOWS, elements
from gpusim.ptx.modifiers import ATOMIC_OPERATIONS, type_of, width_bytes
from gpusim.ptx.syntax import Instruction
from gpusim.trace.clusters import receiving_rows
from gpusim.trace.faults import Fault
from gpusim.trace.frame import Frame, Slots
from gpusim.trace.records import Access, Extent
from gpusim.trace.semantics.dtypes import S32, U32, dtype_of
from gpusim.trace.tensor_maps import Box, box_at
from gpusim.trace.transfers import AddressOperand, Transfer, can_update
from gpusim.trace.values import ZERO, evaluate


def swizzled(addresses: Array, swizzle_bytes: Array | int) -> Array:
    """Where shared bytes lie when the 16-byte pieces of each row of 128 are permuted."""
    return np.asarray(addresses ^ addresses >> 3 & np.maximum(swizzle_bytes - 16, 0))


class LimitedRead:
    """The read of a ``cp.async``. It may take only its first bytes, and fills up with zeros."""

    def __init__(self, instruction: Instruction, slots: Slots) -> None:
        self._instruction, self._moves_data = instruction, slots.is_computed(instruction)
        self._whole, self._width = Transfer(instruction, slots), width_bytes(instruction)
        limits = [slots.source(each, U32) for each in instruction.sources[1:]]
        self._limit = limits[0] if limits else slots.new(self._width)
        self._outputs = slots.outputs(instruction)

    def __call__(self, frame: Frame) -> None:
        limit = frame.exact(self._limit)
        if limit.bounds[0] >= self._width:
            self._whole(frame)
            return
        for slot in self._outputs if self._moves_data else ():
            frame.write(slot, ZERO)
        if not limit.bounds[1]:
            return
        sizes = evaluate(limit)
        whole, rest = frame.masks.split(frame.mask, sizes >= self._width)
        partial = rest and frame.masks.split(rest, sizes > 0)[0]
        for mask, read in ((whole, self._whole), (partial, self._read_partly)):
            if mask:
                with frame.only(mask):
                    read(frame)

    def _read_partly(self, frame: Frame) -> None:
        address = self._whole.pointer(frame)[0]
        frame.locate(address, 1)
        frame.accesses.append(Access(self._instruction, "global", address, frame.mask))
        if not self._moves_data:
            return
        starts, sizes = frame.active(address), frame.active(frame.values[self._limit], U32)
        data = np.zeros((len(starts), self._width), np.uint8)
        for lane, (start, size) in enumerate(zip(starts.tolist(), sizes.tolist(), strict=True)):
            data[lane, :size] = frame.memory.span(start, size, 0)
        for slot, words in zip(self._outputs, data.view(U32).T, strict=False):
            frame.write_active(slot, words)


class BulkTransfer:
    """The read or the write of a bulk or tensor copy. Few lanes issue one, so it goes by lane."""

    def __init__(self, instruction: Instruction, slots: Slots) -> None:
        self._instruction, self._moves_data = instruction, slots.is_computed(instruction)
        self._is_read = "read" in instruction.opcode
        self._pointer = AddressOperand(instruction, slots)
        self._corner = [slots.source(each, S32) for each in instruction.coordinates]
        operands = (*instruction.sources[1:], *instruction.destinations)
        if len(operands) != 4 - self._is_read:
            raise Fault(f"{instruction.mnemonic} has the wrong number of operands")
        inputs = [slots.source(each, U32) for each in (*operands, None)[:4]]
        self._size, self._swizzle, self._data, self._receivers = inputs
        self._operation = next((m for m in instruction.modifiers if m in ATOMIC_OPERATIONS), "")

    def __call__(self, frame: Frame) -> None:
        if self._corner:
            self._tensor(frame, box_at(frame, self._pointer))
            return
        address, hops = self._pointer(frame)
        size = frame.exact(self._size)
        if not (most := frame.greatest(self._size)):
            frame.in_flight[self._data] = [np.zeros(0, np.uint8)] * len(frame.active_rows())
            return
        frame.locate(frame.algebra.add(address, size).plus(-1), 1)  # checks the last byte
        for buffer, mask in frame.locate(address, 8):
            if buffer.space not in WINDOWS:
                access = Access(self._instruction, "global", address, mask, Extent(most))
                frame.accesses.append(access)
        if self._moves_data:
            self._move(frame, frame.active_rows(hops), frame.active(address), frame.active(size))

    def _move(self, frame: Frame, rows: Array, starts: Array, sizes: Array) -> None:
        swizzle, name, moved = frame.greatest(self._swizzle), type_of(self._instruction), []
        masks = frame.active(frame.values[self._receivers], U32)
        lanes = zip(*(each.tolist() for each in (rows, starts, sizes, masks)), strict=True)
        for lane, (row, start, size, receivers) in enumerate(lanes):
            index = swizzled(np.arange(start, start + size), swizzle) - start
            if self._is_read:
                moved.append(frame.memory.span(start, size, row).take(index, mode="clip"))
                continue
            has_data = self._data in frame.in_flight
            data = frame.in_flight[self._data][lane] if has_data else np.zeros(size, np.uint8)
            for to in receiving_rows(frame, row, receivers):
                memory = frame.memory.span(start, size, to, writing=True)
                self._write(frame, memory, index.clip(0, size - 1), data, name)
        if self._is_read:
            frame.in_flight[self._data] = moved

    def _write(self, frame: Frame, memory: Array, index: Array, data: Array, name: str) -> None:
        frame.memory.version += 1
        if not self._operation:
            memory[index] = data
            return
        if not can_update(self._operation, name):
            raise Fault(f"it cannot {self._operation} .{name} values; check its type")
        from gpusim.trace.atomics import Update  # it needs numba, which is slow to import

        dtype = dtype_of(name)
        first = index[None, :: dtype.itemsize] // dtype.itemsize
        Update(self._operation, name, True)(elements(memory, dtype), first, [data.view(dtype)])

    def _tensor(self, frame: Frame, box: Box) -> None:
        if len(self._corner) != len(box.sizes):
            raise Fault(f"its tensor map has {len(box.sizes)} dimensions; give it one that fits")
        algebra = frame.algebra
        corner = [frame.exact(slot, signed=True) for slot in self._corner]
        if not frame.memory.for_values:
            address = box.fields["global_address", 0]
            for start, stride in zip(corner, box.strides, strict=True):
                address = algebra.add(address, algebra.multiply(start, stride))
            access = Access(self._instruction, "global", address, frame.mask, box.extent)
            frame.accesses.append(access)
        if self._moves_data:
            corners = np.array([frame.active(each) for each in corner]).T.tolist()
            lanes = enumerate(zip(frame.active_rows().tolist(), corners, strict=True))
            moved = [self._move_box(frame, box, at, *each) for at, each in lanes]
            frame.in_flight[self._data] = moved

    def _move_box(self, frame: Frame, box: Box, lane: int, row: int, corner: list[int]) -> Array:
        """Elements outside the tensor are read as zeros, and are not written."""
        addresses, is_inside = box.elements(row, corner)
        data = np.zeros(len(addresses) * box.element_bytes, np.uint8)
        data = data if self._is_read else frame.in_flight[self._data][lane]
        if is_inside.any():
            index = (addresses[is_inside, None] + np.arange(box.element_bytes)).ravel()
            start, chosen = int(index.min()), is_inside.repeat(box.element_bytes)
            memory = frame.memory.span(start, int(index.max()) + 1 - start, row, not self._is_read)
            if self._is_read:
                data[chosen] = memory[index - start]
            else:
                self._write(frame, memory, index - start, data[chosen], box.ptx_type)
        return data
