"""``__device__`` and ``__constant__`` variables: their first contents, and where they persist."""

from collections.abc import Iterable, Mapping
from numbers import Number
from typing import Any

import numpy as np

from gpusim._util.arrays import Array
from gpusim.errors import GpusimError
from gpusim.launch.interop import contiguous
from gpusim.launch.literals import ELEMENT_TYPES, Declared, scalar_bytes
from gpusim.launch.memory import DeviceMemory, Pointer, allocation_of
from gpusim.launch.parameters import Field, Key
from gpusim.ptx.kernel import Member
from gpusim.ptx.modifiers import WRITES_MEMORY
from gpusim.ptx.program import Program
from gpusim.ptx.syntax import Variable


def kept_variables(
    program: Program, memory: DeviceMemory, given: Iterable[Field], may_add: bool
) -> Mapping[str, Pointer]:
    """The ``__device__`` variables that live in a memory. One does so once a kernel writes it."""
    stored = program.global_roots(program.flow.instructions(), WRITES_MEMORY)
    written = {root.name for root in stored}
    kept = {}
    for name in sorted(program.variables.keys() - {field.name for field in given}):
        variable, key = program.variables[name], (program.kernel.module.text, name)
        is_plain = variable.space == "global" and variable.size_bytes and not variable.pointers
        if may_add and is_plain and name in written and key not in memory.variables:
            allocation = memory.add(allocation_of(initial_contents(variable), f"variable {name}"))
            memory.variables[key] = Pointer(memory, allocation.base)
        if key in memory.variables:
            kept[name] = Pointer(memory, memory.variables[key].address)
    return kept


def by_member(given: Iterable[tuple[Key, Any]]) -> dict[Field, dict[Member | None, Any]]:
    """The variables that are given member by member. None is the key of a whole value."""
    parts: dict[Field, dict[Member | None, Any]] = {}
    for key, value in given:
        parts.setdefault(Field(key.field.name), {})[key.member] = value
    return {field: each for field, each in parts.items() if any(each)}


def is_short_constant(variable: Variable, value: Any) -> bool:
    """Whether an array fills only the start of a constant, as ``cudaMemcpyToSymbol`` may."""
    is_constant = variable.space == "const" and isinstance(value, np.ndarray)
    return is_constant and value.nbytes < variable.size_bytes


def initial_contents(variable: Variable, given: Any = None) -> Array | Declared:
    """A variable's contents: a number, some bytes or its initialiser, and then zeros."""
    if isinstance(given, np.ndarray | np.void):
        given = contiguous(np.asarray(given), f"--arg {variable.name}").tobytes()
    elif isinstance(given, Number) and variable.is_array:
        raise GpusimError(f"--arg {variable.name} is an array; give @file.npy or f32[N]")
    elif not isinstance(given, bytes | None):
        given = scalar_bytes(given, variable.type, variable.size_bytes, variable.name)
    dtype = ELEMENT_TYPES.get(variable.type.replace("s", "i"), np.dtype(np.uint8))
    zeros = Declared(dtype, variable.size_bytes // dtype.itemsize, False)
    if (start := variable.initial if given is None else given) is None:
        return zeros
    data = allocation_of(zeros, variable.name).zeros(max(variable.size_bytes, len(start)))
    data[: len(start)] = np.frombuffer(start, np.uint8)
    return data.view(dtype) if len(data) == variable.size_bytes else data
