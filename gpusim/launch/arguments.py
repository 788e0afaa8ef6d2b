"""Bind what the user gave to a kernel's parameters and variables, and note what is missing."""

from collections.abc import Mapping
from itertools import count
from typing import Any, NamedTuple

import numpy as np

from gpusim._util.arrays import Array
from gpusim.errors import GpusimError
from gpusim.launch.buffers import MAX_STORED_BYTES, WINDOWS, Buffer, buffer_address
from gpusim.launch.interop import Opaque, given_value
from gpusim.launch.launch import Args, keyed
from gpusim.launch.literals import ELEMENT_TYPES, Declared, scalar_bytes
from gpusim.launch.tensor_map import MAP_BYTES, Fields, TensorMap, map_key
from gpusim.ptx.idioms import zeroed
from gpusim.ptx.kernel import Kernel
from gpusim.ptx.modifiers import LOADS, space_of, type_of
from gpusim.ptx.program import Program
from gpusim.ptx.syntax import Instruction, Register, Variable
from gpusim.ptx.types import TYPE_BITS
from gpusim.trace.values import Sum

MAX_PARAMETER_BYTES = 1 << 20


class Field(NamedTuple):
    """A parameter, a field at some byte offset in one, or a variable."""

    name: str
    offset: int = 0


class Unknown(NamedTuple):
    """An argument that was not given. ``key`` is what ``--arg`` calls it."""

    key: str
    is_buffer: bool
    element: str  # the type that the kernel reads from a buffer, as ``--arg`` spells it


class Arguments:
    """The parameter bytes and the buffers of one launch.

    With ``for_values``, variables that were not given hold zeros, as in CUDA. Otherwise the host
    may have set them, so they count as missing.
    """

    def __init__(self, program: Program, args: Args, for_values: bool = False) -> None:
        self._program, self._for_values = program, for_values
        if program.static_bytes("param") > MAX_PARAMETER_BYTES:
            raise GpusimError(
                f"{program.kernel.source_path}: the parameters of {program.kernel.name} pass the "
                f"limit of {MAX_PARAMETER_BYTES} bytes; pass a pointer instead"
            )
        self._parameters = {each.name: each for each in program.kernel.entry.parameters}
        self._positions = {name: at for at, name in enumerate(self._parameters)}
        self._keys = _parameter_keys(program.kernel)
        self._pointers = {Field(root.name, root.offset) for root in program.pointers.parameters()}
        self._spare_addresses = map(buffer_address, count(len(self._parameters)))
        self._loads = self._parameter_loads()
        self._given = np.zeros(program.static_bytes("param"), bool)
        self.parameter_bytes = np.zeros(-(-len(self._given) // 32) * 32, np.uint8)
        self.buffers: dict[Field, Buffer] = {}
        self.unknowns: list[Unknown] = []
        self.zeroed: list[str] = []
        """The counters and locks that were not given, and start as zeros."""
        self.missing: dict[Field, int] = {}
        """The mark of each scalar that the kernel reads and that was not given."""
        self.tensor_maps: dict[bytes, Fields] = {}
        """The tensor maps that were given, by their keys."""
        values = self._by_field(args)
        self._bind_variables(values)
        for field in sorted(values):
            if field.name in self._parameters:
                self._bind_parameter(field, values[field])
        self._bind_the_rest()

    def field(self, key: object) -> Field:
        """What an ``--arg`` key names."""
        name, plus, offset = str(key).strip().partition("+")
        kernel = self._program.kernel
        start = int(offset) if offset.isdecimal() and len(offset) < 10 else -1
        parameter = self._keys.get(name)
        if parameter and (not plus or 0 <= start < parameter.size_bytes):
            return Field(parameter.name, max(start, 0))
        variables = self._global_variables()
        found = [each for each in variables if each == key or each.endswith(f"{len(name)}{name}E")]
        if len(found) == 1:
            return Field(found[0])
        keys = ", ".join([*(self.key(Field(each)) for each in self._parameters), *variables])
        raise GpusimError(
            f"--arg {key}: {kernel.name} has no such argument; it has {keys or 'none'}"
        )

    def key(self, field: Field) -> str:
        """The friendliest ``--arg`` key of a field."""
        if field.name not in self._parameters:
            return field.name
        position = self._positions[field.name]
        name = self._program.kernel.parameter_names[position] or str(position)
        return f"{name}+{field.offset}" if field.offset else name

    def missing_in(self, instruction: Instruction) -> list[int]:
        """The mark of each result of a parameter load, or nothing if all were given."""
        results = zip(self._fields_read(instruction), instruction.destinations, strict=False)
        marks = [self.missing.get(field, 0) for field, to in results if isinstance(to, Register)]
        return marks if any(marks) else []

    def _fields_read(self, instruction: Instruction) -> list[Field]:
        is_load = instruction.opcode in LOADS
        base = self._program.flow.fixed_address(instruction) if is_load else None
        if base is None or base.name not in self._parameters:
            return []
        start, size = base.offset, TYPE_BITS.get(type_of(instruction), 8) // 8
        return [Field(base.name, start + at * size) for at in range(len(instruction.destinations))]

    def _global_variables(self) -> dict[str, Variable]:
        declared = {**self._program.kernel.module.variables, **self._program.variables}
        return {name: v for name, v in declared.items() if v.space in ("global", "const")}

    def _by_field(self, args: Args) -> dict[Field, Any]:
        values = {}
        for key, value in keyed(args).items():
            if (field := self.field(key)) in values:
                raise GpusimError(f"--arg {key} names an argument that is already given; drop one")
            if value is not None:
                tensor_map = TensorMap.parse(value, str(key)) if isinstance(value, str) else None
                values[field] = tensor_map or given_value(value, str(key))
        return values

    def _parameter_loads(self) -> dict[Field, tuple[Instruction, int]]:
        """For each field that the kernel reads, a load of it and its place among the results."""
        uses = self._program.flow.uses
        return {
            field: (each, at)
            for each in self._program.flow.instructions()
            for at, field in enumerate(self._fields_read(each))
            if isinstance(result := each.destinations[at], Register) and uses[result.name]
        }

    def _bind_parameter(self, field: Field, value: Any) -> None:
        parameter, label = self._parameters[field.name], self.key(field)
        if isinstance(value, TensorMap):
            self._bind_tensor_map(field, value)
            return
        type_name, size = self._scalar_type(field)
        is_inline = parameter.is_array and (field not in self._pointers or _is_record(value))
        if is_inline and isinstance(value, np.ndarray | np.generic):
            value = _inline(value, size if field in self._loads else None, label)
        if isinstance(value, bytes | np.void):
            data = value if isinstance(value, bytes) else value.tobytes()
            if not parameter.is_array and len(data) != size:
                raise GpusimError(f"--arg {label}: give all {size} bytes of it")
        elif isinstance(value, np.ndarray | Declared | Opaque):
            if size != 8 or type_name == "f64":
                raise GpusimError(f"--arg {label} is a .{type_name}, not a pointer; give a number")
            data = self._add_buffer(field, value).base.to_bytes(8, "little")
        else:
            data = scalar_bytes(_number(value, label), type_name, size, label)
        self._write(field, data)

    def _bind_tensor_map(self, field: Field, given: TensorMap) -> None:
        """A map is passed by value or by pointer. Only its address matters, since it is opaque."""
        data, fields = given.bound(self.key(field))
        buffer = self._add_buffer(field, data)
        address = WINDOWS["param"] + self._program.offsets[field.name] + field.offset
        if not self._parameters[field.name].is_array or field in self._loads:
            address = buffer.base - MAP_BYTES
            self._write(field, address.to_bytes(8, "little"))
        self.tensor_maps[map_key(Sum(address))] = fields | {("global_address", 0): Sum(buffer.base)}

    def _scalar_type(self, field: Field) -> tuple[str, int]:
        """The type and size of a field."""
        parameter = self._parameters[field.name]
        load, at = self._loads.get(field, (None, 0))
        name = (type_of(load) if load and parameter.is_array else "") or parameter.type
        target = load.destinations[at] if load else None
        return self._type_read(name, target), TYPE_BITS.get(name, 8) // 8

    def _type_read(self, name: str, target: object) -> str:
        """Untyped bits are a float if they are read as one."""
        as_float = f"f{TYPE_BITS.get(name, 8)}"
        is_float = name.startswith("b") and self._program.flow.is_read_as(target, as_float)
        return as_float if is_float else name

    def _write(self, field: Field, data: bytes) -> None:
        room = self._parameters[field.name].size_bytes - field.offset
        if len(data) > room:
            raise GpusimError(f"--arg {self.key(field)}: give at most {room} bytes")
        start = self._program.offsets[field.name] + field.offset
        self.parameter_bytes[start : start + len(data)] = np.frombuffer(data, np.uint8)
        self._given[start : start + len(data)] = True

    def _add_buffer(self, field: Field, value: Array | Declared | Opaque | None) -> Buffer:
        label = self.key(field)
        is_plain = field.name in self._parameters and not field.offset
        position = self._positions[field.name] if is_plain else 0
        buffer = Buffer(
            label, buffer_address(position) if is_plain else next(self._spare_addresses)
        )
        if isinstance(value, Declared):
            buffer.size_bytes = value.length * value.dtype.itemsize
            buffer.dtype, buffer.is_random = value.dtype, value.is_random
            buffer.shape = value.shape
        elif isinstance(value, Opaque):
            if self._for_values:
                raise GpusimError(
                    f"the contents of argument {label} cannot be read; give a NumPy array"
                )
            buffer.is_random, buffer.unknown = True, self._mark(field, True)
        elif value is not None:
            buffer.data, buffer.size_bytes = _checked(value, label), value.nbytes
            buffer.dtype = value.dtype
            buffer = next((b for b in self.buffers.values() if b.data is value), buffer)
        self.buffers[field] = buffer
        return buffer

    def _mark(self, field: Field, is_buffer: bool) -> int:
        element = self._element(field) if is_buffer else ""
        is_first = not field.offset and any(e.name == field.name and e.offset for e in self._loads)
        self.unknowns.append(Unknown(self.key(field) + "+0" * is_first, is_buffer, element))
        return 1 << (len(self.unknowns) - 1)

    def _element(self, field: Field) -> str:
        """The type of the first load from a buffer that steers the kernel."""
        program = self._program
        loads = (each for each in program.flow.instructions() if each.opcode in LOADS)
        for load in (each for each in loads if each.writes and each in program.steering):
            roots = (root for root in program.pointers.roots(load) if root.space != "param")
            if field in (Field(root.name, root.offset) for root in roots):
                name = self._type_read(type_of(load), load.destinations[0])
                name = name.replace("s", "i").replace("b", "u")
                return name if name in ELEMENT_TYPES else "i32"
        return "i32"

    def _bind_the_rest(self) -> None:
        counters = {Field(root.name, root.offset) for root in zeroed(self._program)}
        for field in self._loads:
            start = self._program.offsets[field.name] + field.offset
            room = self._parameters[field.name].size_bytes - field.offset
            if field.offset < 0 or room <= 0 or self._given[start]:
                continue
            if field in self._pointers:
                buffer = self._add_buffer(field, None)
                if field in counters:
                    self.zeroed.append(buffer.label)
                else:
                    buffer.is_random, buffer.unknown = True, self._mark(field, True)
                self._write(field, buffer.base.to_bytes(8, "little"))
            elif not self._is_padding(field):
                self.missing[field] = self._mark(field, False)

    def _is_padding(self, field: Field) -> bool:
        """A kernel that copies a struct to local memory reads the gaps in it byte by byte."""
        load, at = self._loads[field]
        uses = self._program.flow.uses[getattr(load.destinations[at], "name", "")]
        is_copied = all(use.opcode == "st" and space_of(use) == "local" for use in uses)
        return field.offset > 0 and TYPE_BITS.get(type_of(load)) == 8 and is_copied

    def _bind_variables(self, values: Mapping[Field, Any]) -> None:
        variables = self._global_variables()
        for name, variable in variables.items():
            if name in self._program.variables or Field(name) in values:
                self._bind_variable(variable, values.get(Field(name)))
        for field, buffer in self.buffers.items():
            for offset, to in variables[field.name].pointers:
                target = self.buffers.get(Field(to.name))
                base = target.base if target else self._program.function_addresses.get(to.name, 0)
                if buffer.data is not None:
                    address = np.array([base + to.offset]).view(np.uint8)
                    place = buffer.data.reshape(-1).view(np.uint8)[offset : offset + 8]
                    place[:] = address[: len(place)]

    def _bind_variable(self, variable: Variable, value: Any) -> None:
        field, size = Field(variable.name), variable.size_bytes
        if value is not None and not isinstance(value, np.ndarray | Declared | bytes):
            number = _number(value, variable.name)
            if variable.is_array:
                raise GpusimError(f"--arg {variable.name} is an array; give @file.npy or f32[N]")
            value = scalar_bytes(number, variable.type, size, variable.name)
        is_short_constant = variable.space == "const" and isinstance(value, np.ndarray)
        if is_short_constant and value.nbytes < size:
            value = _checked(value, variable.name).tobytes()
        value = variable.initial if value is None else value
        buffer = self._add_buffer(field, _padded(value, variable))
        if size and (buffer.size_bytes or 0) > size:
            raise GpusimError(f"--arg {variable.name}: the variable holds only {size} bytes")
        buffer.space = variable.space
        if value is None:
            self._leave_unset(buffer, variable)

    def _leave_unset(self, buffer: Buffer, variable: Variable) -> None:
        buffer.size_bytes = variable.size_bytes or None
        if self._for_values:
            buffer.dtype = _element_type(variable)
        elif variable.is_array or variable.space == "const":
            buffer.is_random = variable.is_array
            buffer.unknown = self._mark(Field(variable.name), variable.is_array)


def _parameter_keys(kernel: Kernel) -> dict[str, Variable]:
    """Each parameter by its position, and by its names in the PTX and in the source."""
    named = enumerate(zip(kernel.entry.parameters, kernel.parameter_names, strict=True))
    return {key: each for at, (each, name) in named for key in (str(at), each.name, name) if key}


def _element_type(variable: Variable) -> np.dtype[Any]:
    return ELEMENT_TYPES.get(variable.type.replace("s", "i"), np.dtype(np.uint8))


def _padded(value: Any, variable: Variable) -> Any:
    """Bytes as an array that fills a variable. Other values stay as they are."""
    if not isinstance(value, bytes):
        return value
    if variable.size_bytes > MAX_STORED_BYTES:
        raise GpusimError(
            f"{variable.name} is past the limit of {MAX_STORED_BYTES} bytes; shrink it"
        )
    data = np.zeros(max(variable.size_bytes, len(value)), np.uint8)
    data[: len(value)] = np.frombuffer(value, np.uint8)
    return data.view(_element_type(variable)) if len(data) == variable.size_bytes else data


def _is_record(value: Any) -> bool:
    return isinstance(value, np.ndarray | np.void) and value.dtype.names is not None


def _inline(value: Array | np.generic, size_bytes: int | None, label: str) -> Any:
    """NumPy data for part of a struct, as bytes. A number of another size is left to convert."""
    is_exact_float = isinstance(value, np.floating) and value.nbytes == size_bytes
    if isinstance(value, np.number) and size_bytes is not None and not is_exact_float:
        return value
    return _checked(np.ascontiguousarray(value), label).tobytes()


def _number(value: Any, label: str) -> Any:
    if not isinstance(value, int | float | np.integer | np.floating | np.bool_):
        kind = type(value).__name__
        raise GpusimError(f"--arg {label} is a {kind}; give a number or a NumPy array")
    return value if isinstance(value, float | np.floating) else int(value)


def _checked(array: Array, label: str) -> Array:
    if array.dtype.hasobject or not array.dtype.isnative or not array.flags.c_contiguous:
        raise GpusimError(
            f"--arg {label} must be a C-contiguous array of native numbers; "
            "make one with numpy.ascontiguousarray"
        )
    return array
