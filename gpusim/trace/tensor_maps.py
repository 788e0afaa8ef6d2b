"""Tensor maps while a kernel runs. They are opaque, so they are kept beside memory, by address."""

import math
from typing import NamedTuple

import numpy as np

from gpusim._util.arrays import Array
from gpusim.launch.tensor_map import ELEMENT_TYPES, MAX_BOX, SWIZZLES_BYTES
from gpusim.ptx.syntax import Address, Immediate, Instruction
from gpusim.ptx.types import TYPE_BITS
from gpusim.trace.faults import Fault
from gpusim.trace.frame import Fields, Frame, Slots, map_key
from gpusim.trace.records import Extent
from gpusim.trace.semantics.dtypes import S64
from gpusim.trace.transfers import AddressOperand
from gpusim.trace.values import ONE, ZERO, Sum, Value, evaluate

_FIELDS = {"global_address", "rank", "box_dim", "global_dim", "global_stride", "element_stride"}
_FIELDS |= {"elemtype", "interleave_layout", "swizzle_mode", "swizzle_atomicity", "fill_mode"}
_ONLY_ZERO = ("interleave_layout", "swizzle_atomicity", "fill_mode")


class Box(NamedTuple):
    """A map, as far as a tiled copy needs it. Sizes are innermost first."""

    fields: Fields
    ptx_type: str
    sizes: list[int]
    swizzle_bytes: int

    @property
    def element_bytes(self) -> int:
        """The size of an element."""
        return TYPE_BITS[self.ptx_type] // 8

    @property
    def strides(self) -> list[Sum]:
        """The bytes between neighbouring elements along each axis."""
        outer = (self.fields.get(("global_stride", at), ZERO) for at in range(len(self.sizes) - 1))
        return [Sum(self.element_bytes), *outer]

    @property
    def extent(self) -> Extent:
        """Its rows, as if all were as far apart as the first two."""
        strides = zip(self.strides[1:], self.sizes[1:], strict=True)
        pitch = next((stride.bounds[1] for stride, size in strides if size > 1), 0)
        return Extent(self.sizes[0] * self.element_bytes, math.prod(self.sizes[1:]), pitch)

    def elements(self, row: int, corner: list[int]) -> tuple[Array, Array]:
        """The address of each element for the block in some row, and whether it is inside."""
        address = np.array(_in_row(self.fields["global_address", 0], row))
        is_inside = np.array(True)
        for axis, (start, stride) in enumerate(zip(corner, self.strides, strict=True)):
            index = np.arange(start, start + self.sizes[axis]).reshape(-1, *[1] * axis)
            limit = _in_row(self.fields.get(("global_dim", axis), ZERO), row)
            address = address + index * _in_row(stride, row)
            is_inside = is_inside & (index >= 0) & (index < limit)
        return address.ravel(), np.ravel(is_inside)


def box_at(frame: Frame, pointer: AddressOperand) -> Box:
    """The map that an instruction points to."""
    fields = _fields_at(frame, pointer)
    number, swizzle = (_uniform(fields, name) for name in ("elemtype", "swizzle_mode"))
    axes = range(min(_uniform(fields, "rank"), 4) + 1)
    sizes = [_uniform(fields, "box_dim", axis) for axis in axes]
    is_plain = all(fields.get(("element_stride", axis), ONE) == ONE for axis in axes)
    is_plain &= not any(_uniform(fields, name) for name in _ONLY_ZERO)
    is_known = number < len(ELEMENT_TYPES) and swizzle < len(SWIZZLES_BYTES)
    if not (is_plain and is_known and 0 < min(sizes) <= max(sizes) <= MAX_BOX):
        raise Fault(
            "its tensor map is not supported; use plain tiles of whole bytes, with zero fill"
        )
    return Box(fields, ELEMENT_TYPES[number], sizes, SWIZZLES_BYTES[swizzle])


def _fields_at(frame: Frame, pointer: AddressOperand) -> Fields:
    fields = frame.tensor_maps.get(_key(frame, pointer), {})
    if ("global_address", 0) not in fields:
        raise Fault(
            "there is no tensor map at this address; give its parameter one, as in "
            "--arg 'KEY=f16[4096]:shape=64x64:box=8x64:swizzle=128'"
        )
    return fields


def _key(frame: Frame, pointer: AddressOperand) -> bytes:
    return map_key(_for_each_block(frame, pointer(frame)[0]))


def _for_each_block(frame: Frame, value: Value) -> Sum:
    """A value on which each block's active lanes agree."""
    total = frame.algebra.lift(value)
    if total.lanes is None:
        return total
    values, lanes = np.broadcast_arrays(evaluate(total), frame.mask.lanes)
    first = np.take_along_axis(values, lanes.argmax(axis=1)[:, None], axis=1)
    if np.any((values != first) & lanes):
        raise Fault("the threads of a block differ on a tensor map here; let one do it at a time")
    return frame.algebra.lift(first)


def _uniform(fields: Fields, name: str, axis: int = 0) -> int:
    low, high = fields.get((name, axis), ZERO).bounds
    if low != high:
        raise Fault(f"the {name} of its tensor map differs between blocks; make it the same")
    return low


def _in_row(value: Sum, row: int) -> int:
    values = evaluate(value)
    return int(values[row % len(values), 0])


class MapOperation:
    """An instruction that changes a map, copies one, or asks for its box."""

    def __init__(self, instruction: Instruction, slots: Slots) -> None:
        self._opcode = instruction.opcode
        self._outputs = slots.outputs(instruction)
        self._pointer = AddressOperand(instruction, slots)
        names = _FIELDS.intersection(instruction.modifiers)
        match self._opcode, instruction.sources[1:]:
            case "tensormap.cp_fenceproxy", (Address() as source, _):
                self._source = AddressOperand(Instruction("", ("shared",), (source,)), slots)
            case "tensormap.replace", ((value,) | (Immediate(), value)) as rest if len(names) == 1:
                axis = rest[0].value if len(rest) == 2 and isinstance(rest[0], Immediate) else 0
                self._field, self._value = (names.pop(), int(axis)), slots.source(value, S64)
            case "tensormap.box", () if len(self._outputs) == 2:
                pass
            case _:
                raise Fault(f"{instruction.mnemonic} is not supported; check its operands")

    def __call__(self, frame: Frame) -> None:
        if self._opcode == "tensormap.box":
            box = box_at(frame, self._pointer)
            frame.write(self._outputs[0], Sum(math.prod(box.sizes) * box.element_bytes))
            frame.write(self._outputs[1], Sum(box.swizzle_bytes))
            return
        if self._opcode == "tensormap.replace":
            bits = 64 if self._field[0] in ("global_address", "global_stride") else 32
            value = frame.exact(self._value, bits, signed=bits == 64)
            changes = {self._field: _for_each_block(frame, value)}
        else:
            changes = _fields_at(frame, self._source)
        key, has_lanes = _key(frame, self._pointer), frame.mask.lanes.any(axis=1, keepdims=True)
        fields = frame.tensor_maps[key] = dict(frame.tensor_maps.get(key, {}))
        for name, value in changes.items():
            if not has_lanes.all() and fields.get(name, value) != value:
                blended = np.where(has_lanes, evaluate(value), evaluate(fields[name]))
                value = frame.algebra.lift(blended)
            fields[name] = value
