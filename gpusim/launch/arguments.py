"""Bind what the user gave to a kernel's parameters and variables, and note what is missing."""

from collections.abc import Iterable, Iterator, Mapping
from fractions import Fraction
from itertools import combinations, count
from typing import Any, NamedTuple

import numpy as np

from gpusim._util.arrays import Array
from gpusim.errors import GpusimError
from gpusim.launch.buffers import WINDOWS
from gpusim.launch.interop import contiguous, given_value
from gpusim.launch.launch import Args, keyed
from gpusim.launch.literals import ELEMENT_TYPES, FORMS, Declared, Reference, scalar_bytes
from gpusim.launch.memory import DeviceMemory, Pointer, allocation_of
from gpusim.launch.parameters import Field, Key, parameters_of
from gpusim.launch.pointers import NOT_GIVEN, POINTER_TYPES, Binder, Binding, home_of
from gpusim.launch.tensor_map import MAP_BYTES, Fields, TensorMap
from gpusim.ptx.kernel import Member
from gpusim.ptx.modifiers import WRITES_MEMORY
from gpusim.ptx.program import Program, program_of
from gpusim.ptx.syntax import Variable


class Unknown(NamedTuple):
    """A scalar that was not given, or a buffer whose contents are not known."""

    field: Field | None  # None for a buffer that only stored pointers lead to
    binding: Binding | None = None

    @property
    def reason(self) -> str:
        """Why it is not known."""
        return self.binding.allocation.unknown if self.binding else NOT_GIVEN

    @property
    def is_scalar(self) -> bool:
        """Whether it is one number, for which nothing random stands in."""
        return not (self.binding and self.binding.allocation.is_random)


class Arguments:
    """The parameter bytes of one launch, and the memory as the launch finds it.

    With ``for_values``, the kernel writes to the user's arrays and memory, and variables that were
    not given hold zeros, as in CUDA. Otherwise the host may have set them, so they are unknown.
    """

    def __init__(
        self,
        program: Program,
        args: Args,
        for_values: bool = False,
        home: DeviceMemory | None = None,
    ) -> None:
        self.parameters, self._for_values = parameters_of(program), for_values
        self._is_given = np.zeros(program.static_bytes("param"), bool)
        self.parameter_bytes = np.zeros(-(-len(self._is_given) // 32) * 32, np.uint8)
        self.buffers: dict[Field, Binding] = {}
        self.missing: list[Field] = []
        """The scalars that the kernel reads and that were not given."""
        self.zeroed: list[str] = []
        """The counters and locks that were not given, and start as zeros."""
        self.tensor_maps: dict[int, Fields] = {}
        """The tensor maps that were given, by their addresses."""
        self._values = self._by_key(args)
        self.home = home = home or home_of(self._values.values())
        """The memory that outlives the launch, if any argument points into one."""
        if home:
            given = {key.field for key in self._values}
            kept = kept_variables(program, home, given, may_add=for_values)
            self._values |= {Key(Field(name)): pointer for name, pointer in kept.items()}
        self.memory = home.fork(in_place=for_values) if home else DeviceMemory()
        self._spare_positions = count(len(self.parameters.declared))
        self._followed: list[Field] = []
        given_values = {
            self.parameters.position(key.field): each for key, each in self._values.items()
        }
        self._binder = Binder(self.memory, self._values.values(), given_values, for_values)
        self._bind_all()
        self.bindings, self.limits = self._binder.bindings, self._binder.limits()
        self.program = (
            program_of(program.kernel, aliases) if (aliases := self._aliases()) else program
        )
        """The kernel's analyses, with the pointers that overlap in this launch taken as one."""

    def field(self, key: object) -> Field:
        """What an ``--arg`` key names."""
        return self.parameters.key(key).field

    def binding(self, key: object) -> Binding | None:
        """Where a pointer leads: an argument, or an entry of a table such as ``rows[2]``."""
        return self._binder.entries.get(str(key)) or self.buffers.get(self.field(key))

    def unknowns(self) -> Iterator[Unknown]:
        """The arguments that were not given, and the contents that could not be computed."""
        fields = {binding.allocation: (f, binding) for f, binding in reversed(self.buffers.items())}
        for allocation in self.memory.regions.values():
            if allocation.unknown:
                yield Unknown(*fields.get(allocation, (None, Binding(allocation))))
        yield from map(Unknown, self.missing)

    def keys_to_add(self, unknown: Unknown) -> list[str]:
        """What a message calls it: its ``--arg`` keys, or else the name of its buffer."""
        field, binding = unknown
        if field is None:
            return [binding.allocation.label.partition(" ")[2]] if binding else []
        members = self.parameters.members_in(field) if binding else self._members_left_out(field)
        return self.parameters.keys_to_add(field, members)

    def _by_key(self, args: Args) -> dict[Key, Any]:
        values: dict[Key, Any] = {}
        for given, value in (
            p for each in keyed(args).items() for p in self.parameters.flattened(*each)
        ):
            key = self.parameters.key(given)
            if any(key[:2] == each[:2] for each in values):
                raise GpusimError(
                    f"--arg {given} names an argument that is already given; drop one"
                )
            if value is not None:
                values[key] = _read(value, str(given))
        return values

    def _bind_all(self) -> None:
        """The order fixes the spare addresses, on which random contents and L2's slices depend."""
        parameters = self.parameters
        for name in parameters.variables:
            if name in parameters.program.variables or Key(Field(name)) in self._values:
                self._pointer(Field(name))
        self._link_variables()
        for key in sorted(self._values, key=lambda each: each[:2]):  # a whole struct, then parts
            if key.field.name in parameters.declared:
                self._bind_parameter(key, self._values[key])
        for field in parameters.loads:
            if 0 <= field.offset < parameters.declared[field.name].size_bytes:
                self._bind_left_out(field)

    def _bind_parameter(self, key: Key, value: Any) -> None:
        field, parameters = key.field, self.parameters
        label = (
            parameters.keys_to_add(field, [key.member])[0]
            if key.member
            else parameters.label(field)
        )
        type_name, size = parameters.scalar_type(field)
        if key.member:
            type_name, size = key.member.type.replace("pointer", "u64"), key.member.size_bytes
        is_struct = parameters.declared[field.name].is_array
        is_typeless = is_struct and not key.member and field not in parameters.loads
        value = self._number_behind(value, label)
        if is_struct and isinstance(value, np.ndarray | np.generic) and self._is_inline(key, value):
            value = _inline(value, None if is_typeless else size, label)
        if isinstance(value, TensorMap):
            self._bind_tensor_map(field, value)
        elif isinstance(value, bytes | np.void):
            data = value if isinstance(value, bytes) else value.tobytes()
            if not is_struct and len(data) != size:
                raise GpusimError(f"--arg {label}: give all {size} bytes of it")
            self._write(field, data, label, size if key.member else None)
        elif isinstance(value, POINTER_TYPES):
            if (size != 8 or type_name == "f64") and not is_typeless:
                raise GpusimError(f"--arg {label} is a .{type_name}, not a pointer; give a number")
            self._write_address(field, self._pointer(field, value).address)
        elif not (is_typeless and parameters.is_unread(field)):
            self._write(field, scalar_bytes(_number(value, label), type_name, size, label), label)

    def _is_inline(self, key: Key, value: Array | np.generic) -> bool:
        """Whether NumPy data is part of a struct, rather than what a pointer in it leads to."""
        if key.member:
            return key.member.type != "pointer"
        is_record = value.dtype.names is not None and not key.is_part
        return is_record or key.field not in self.parameters.pointers

    def _number_behind(self, value: Any, label: str) -> Any:
        """A reference to a scalar argument stands for its value."""
        if isinstance(value, Reference) and value.part is None:
            target = self._given(self._target(value, label))
            return target if isinstance(target, int | float | Fraction | np.number) else value
        return value

    def _bind_left_out(self, field: Field) -> None:
        parameters = self.parameters
        if self._is_given[self._start(field)]:
            has_members = any(key.member for key in self._values)
            self.missing += [field] * bool(has_members and self._members_left_out(field))
        elif field in parameters.pointers:
            self._write_address(field, self._pointer(field).address)
        elif not parameters.is_padding(field):
            self.missing.append(field)

    def _members_left_out(self, field: Field) -> list[Member]:
        starts = self._start(Field(field.name))
        return [
            m for m in self.parameters.members_in(field) if not self._is_given[starts + m.offset]
        ]

    def _pointer(self, field: Field, value: Any = None) -> Binding:
        """The memory behind a pointer or a variable, which is allocated when first asked for."""
        if field in self.buffers:
            return self.buffers[field]
        label, value = self.parameters.label(field), self._given(field) if value is None else value
        if field in self._followed:
            raise GpusimError(f"--arg {label} leads back to itself; give one of them a buffer")
        self._followed.append(field)
        position = self.parameters.position(field)
        position = next(self._spare_positions) if position is None else position
        if variable := self.parameters.variables.get(field.name):
            binding = self._variable(variable, value, position)
        else:
            binding = self._binder.bind(value, label, position, self._follow)
        if value is None and field in self.parameters.counters and not variable:
            binding.allocation.is_random, binding.allocation.unknown = False, ""
            self.zeroed.append(label)
        self.buffers[field] = binding
        return binding

    def _given(self, field: Field) -> Any:
        """Its value. That of a whole struct counts only if it is no struct's bytes."""
        found = sorted((key for key in self._values if key.field == field), key=lambda k: k.is_part)
        value = self._values[found[-1]] if found else None
        is_bytes = isinstance(value, bytes | np.void) and field.name in self.parameters.declared
        return None if is_bytes else value

    def _target(self, reference: Reference, label: str) -> Field:
        try:
            return self.field(reference.key)
        except GpusimError:
            raise GpusimError(
                f"--arg {label}={reference.key}: give {FORMS}, or another argument's name"
            ) from None

    def _follow(self, reference: Reference, label: str) -> Binding:
        field, parameters = self._target(reference, label), self.parameters
        value = self._given(field)
        is_pointer = field in parameters.pointers or field.name in parameters.variables
        if not (isinstance(value, POINTER_TYPES) or (value is None and is_pointer)):
            raise GpusimError(
                f"--arg {label}: {reference.key} is no buffer; give it one, "
                "and write a pointer into it as NAME[START:]"
            )
        return self._pointer(field)

    def _bind_tensor_map(self, field: Field, given: TensorMap) -> None:
        """A map is passed by value or by pointer. Only its address matters, since it is opaque."""
        data, fields = given.bound(self.parameters.label(field))
        tensor = self._pointer(field, data).address
        address = WINDOWS["param"] + self._start(field)
        if not self.parameters.declared[field.name].is_array or field in self.parameters.loads:
            address = tensor - MAP_BYTES
            while address in self.tensor_maps:  # another map of the same tensor
                address -= MAP_BYTES
            self._write_address(field, address)
        self.tensor_maps[address] = fields | {("global_address", 0): tensor}

    def _start(self, field: Field) -> int:
        return self.parameters.program.offsets[field.name] + field.offset

    def _write_address(self, field: Field, address: int) -> None:
        self._write(field, address.to_bytes(8, "little"), self.parameters.label(field))

    def _write(self, field: Field, data: bytes, label: str, room: int | None = None) -> None:
        room = room or self.parameters.declared[field.name].size_bytes - field.offset
        if len(data) > room:
            raise GpusimError(f"--arg {label}: give at most {room} bytes")
        span = slice(self._start(field), self._start(field) + len(data))
        self.parameter_bytes[span], self._is_given[span] = np.frombuffer(data, np.uint8), True

    def _variable(self, variable: Variable, value: Any, position: int) -> Binding:
        name, size = variable.name, variable.size_bytes
        value = self._number_behind(value, name)
        if value is not None and not isinstance(value, (bytes, *POINTER_TYPES)):
            number = _number(value, name)
            if variable.is_array:
                raise GpusimError(f"--arg {name} is an array; give @file.npy or f32[N]")
            value = scalar_bytes(number, variable.type, size, name)
        if variable.space == "const" and isinstance(value, np.ndarray) and value.nbytes < size:
            value = contiguous(value, f"--arg {name}").tobytes()
        is_unset = value is None and variable.initial is None
        if value is None or isinstance(value, bytes):
            value = _initial(variable, value)
        binding = self._binder.bind(value, name, position, self._follow)
        if isinstance(value, Pointer | Reference):
            return binding
        allocation = binding.allocation
        if size and (binding.stop or allocation.size_bytes or 0) - binding.start > size:
            raise GpusimError(f"--arg {name}: the variable holds only {size} bytes")
        allocation.space = variable.space
        if is_unset:
            allocation.size_bytes = size or None
        if is_unset and not self._for_values and (variable.is_array or variable.space == "const"):
            allocation.dtype, allocation.is_random = None, variable.is_array
            allocation.unknown = NOT_GIVEN
        return binding

    def _link_variables(self) -> None:
        """Fill in the addresses that initialisers name, as a table of functions has."""
        functions = self.parameters.program.function_addresses
        for field, binding in list(self.buffers.items()):
            variable, data = self.parameters.variables.get(field.name), binding.allocation.data
            for offset, to in variable.pointers if variable and data is not None else ():
                target = self.buffers.get(Field(to.name))
                base = target.address if target else functions.get(to.name, 0)
                place = data[offset : offset + 8]  # type: ignore[index]
                place[:] = np.array([base + to.offset]).view(np.uint8)[: len(place)]

    def _aliases(self) -> frozenset[tuple[Field, Field]]:
        by_allocation: dict[int, list[tuple[Field, Binding]]] = {}
        for field, binding in self.buffers.items():
            by_allocation.setdefault(binding.allocation.base, []).append((field, binding))
        pairs = (pair for group in by_allocation.values() for pair in combinations(group, 2))
        return frozenset((a, b) for (a, first), (b, second) in pairs if first.overlaps(second))


def kept_variables(
    program: Program, memory: DeviceMemory, given: Iterable[Field], may_add: bool
) -> Mapping[str, Pointer]:
    """The ``__device__`` variables that live in a memory. One does so once a kernel writes it."""
    stores = (each for each in program.flow.instructions() if each.opcode in WRITES_MEMORY)
    written = {root.name for each in stores for root in program.pointers.roots(each)}
    kept = {}
    for name in program.variables.keys() - {field.name for field in given}:
        variable, key = program.variables[name], (program.kernel.module.text, name)
        is_plain = variable.space == "global" and variable.size_bytes and not variable.pointers
        if may_add and is_plain and name in written and key not in memory.variables:
            allocation = memory.add(allocation_of(_initial(variable), f"variable {name}"))
            memory.variables[key] = Pointer(memory, allocation.base)
        if key in memory.variables:
            kept[name] = Pointer(memory, memory.variables[key].address)
    return kept


def _read(value: Any, label: str) -> Any:
    if isinstance(value, list | tuple) and not hasattr(value, "_fields"):
        return [None if each is None else _read(each, label) for each in value]
    tensor_map = TensorMap.parse(value, label) if isinstance(value, str) else None
    return tensor_map or given_value(value, label)


def _initial(variable: Variable, given: bytes | None = None) -> Array | Declared:
    """A variable's contents: some bytes or its initialiser, and then zeros."""
    dtype = ELEMENT_TYPES.get(variable.type.replace("s", "i"), np.dtype(np.uint8))
    zeros = Declared(dtype, variable.size_bytes // dtype.itemsize, False)
    if (start := variable.initial if given is None else given) is None:
        return zeros
    data = allocation_of(zeros, variable.name).zeros(max(variable.size_bytes, len(start)))
    data[: len(start)] = np.frombuffer(start, np.uint8)
    return data.view(dtype) if len(data) == variable.size_bytes else data


def _inline(value: Array | np.generic, size_bytes: int | None, label: str) -> Any:
    """NumPy data for part of a struct, as bytes. A number of another size is left to convert."""
    is_exact_float = isinstance(value, np.floating) and value.nbytes == size_bytes
    if isinstance(value, np.number) and size_bytes is not None and not is_exact_float:
        return value
    return contiguous(np.ascontiguousarray(value), f"--arg {label}").tobytes()


def _number(value: Any, label: str) -> Any:
    if not isinstance(value, int | float | Fraction | np.integer | np.floating | np.bool_):
        kind = type(value).__name__
        raise GpusimError(f"--arg {label} is a {kind}; give a number or a NumPy array")
    return value if isinstance(value, float | Fraction | np.floating) else int(value)
