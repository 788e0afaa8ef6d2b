"""Refuse a buffer whose type contradicts what the kernel does with it."""

from functools import cached_property
from typing import Any

import numpy as np

from gpusim.frontends.signatures import signatures_in_source
from gpusim.launch.buffers import BFLOAT16, Allocation
from gpusim.launch.literals import ELEMENT_TYPES
from gpusim.launch.parameters import Field, parameters_of
from gpusim.ptx.modifiers import LOADS, type_of
from gpusim.ptx.program import Program
from gpusim.ptx.syntax import Instruction
from gpusim.trace.faults import Fault
from gpusim.trace.usage import BITS, FLOATS, INTEGER, Use, usage_of

DType = np.dtype[Any]

_OTHER_PRECISION = {"f32": np.dtype(np.float64), "f64": np.dtype(np.float32)}
_C_TYPES = {
    ("f", 2): {"half", "__half", "half2", "__half2"},
    ("f", 4): {"float", "float2", "float3", "float4"},
    ("f", 8): {"double", "double2"},
    ("i", 4): {"int", "unsigned", "uint", "int32_t", "uint32_t", "int2", "int4", "uint2", "uint4"},
    ("i", 2): {"short", "int16_t", "uint16_t"},
    ("i", 8): {"long", "int64_t", "uint64_t", "size_t"},
}
"""Of several matches, as in ``unsigned short int``, the last one decides."""


class TypeCheck:
    """Checks the buffers that one access meets."""

    def __init__(self, access: Instruction, program: Program, for_values: bool) -> None:
        self._access, self._program, self._usage = access, program, usage_of(program)
        self._is_writing = for_values and access.opcode not in LOADS
        self._passed: set[DType] = set()

    @cached_property
    def float_type(self) -> DType | None:
        """The kind of float that the access moves, if it is plainly one."""
        kinds = {use.kind for use in self._usage.of(self._access)}
        return ELEMENT_TYPES.get(kinds.pop()) if len(kinds) == 1 else None

    @cached_property
    def is_integer(self) -> bool:
        """Whether all that it moves is used as integers."""
        return {use.kind for use in self._usage.of(self._access)} == {INTEGER}

    def __call__(self, buffer: Allocation) -> None:
        dtype = buffer.dtype
        if dtype is None or dtype in self._passed:
            return
        if dtype == _OTHER_PRECISION.get(name := type_of(self._access), object):
            raise mistaken(buffer, ELEMENT_TYPES[name].name)
        is_zeros = buffer.data is None and not buffer.is_random  # which are the same in any type
        if not buffer.is_typed or (is_zeros and not self._is_writing):
            return
        own = self._usage.of(self._access)
        if own and not any(_agrees(dtype, use) for use in own) and not self._is_meant(dtype):
            raise mistaken(buffer, _name(min(own)))
        self._passed.add(dtype)

    def _is_meant(self, dtype: DType) -> bool:
        """Whether other accesses or the source show that the kernel expects the type."""
        program, kernel = self._program, self._program.kernel
        if any(_agrees(dtype, use) for use in self._usage.of_buffer(self._access)):
            return True
        if not (file := kernel.compiled_from):
            return False
        if kernel.source_code is None and file.endswith((".py", ">")):
            return True  # Triton and Numba compile for the types that they are given
        source, parameters = "\n".join(kernel.source_lines(file)), parameters_of(program)
        names = (
            parameters.label(Field(root.name)) for root in program.pointers.roots(self._access)
        )
        element = dtype.kind.replace("u", "i"), dtype.itemsize
        return any(_declared(source, kernel.name, name) == element for name in names)


def mistaken(buffer: Allocation, meant: str) -> Fault:
    """Says that a buffer should have been given in another type."""
    held = "bfloat16" if buffer.dtype == BFLOAT16 else buffer.dtype
    return Fault(
        f"it accesses {buffer.label} as {meant}, but that holds {held}; give it as {meant}, "
        "or as uint8 (array.view) if you mean its bytes"
    )


def _agrees(dtype: DType, use: Use) -> bool:
    is_raw = dtype.kind == "V" or (dtype.kind in "iu" and dtype.itemsize == 1)
    if use.kind == BITS or use.width_bytes == 1 or (is_raw and dtype != BFLOAT16):
        return True
    if use.kind == INTEGER:  # a compiler may read just the low part of a wider one
        size_bytes = {"S": 1, "U": 4}.get(dtype.kind, dtype.itemsize)
        return dtype.kind in "iuSUmM" and size_bytes >= use.width_bytes
    wanted = ELEMENT_TYPES[use.kind]
    if dtype.kind in "iu":  # how halves are held where there is no such type, alone or in pairs
        return wanted.itemsize == 2 and dtype.itemsize <= min(use.width_bytes, 4)
    return dtype == wanted or (dtype.kind == "c" and dtype.itemsize == 2 * wanted.itemsize)


def _name(use: Use) -> str:
    if use.kind in FLOATS:
        return use.kind.replace("f", "float")
    return f"int{8 * use.width_bytes}"


def _declared(source: str, kernel: str, parameter: str) -> tuple[str, int] | None:
    """The kind and size of what a parameter points to, if the source names a built-in type."""
    base = kernel.partition("<")[0].rpartition("::")[2]
    marked = source.replace(base, f"__global__ {base}")  # a macro may hide the keyword
    for tokens in signatures_in_source(marked):
        if tokens[0] == base and parameter in tokens:
            before = tokens[: tokens.index(parameter)]
            words = before[max((at for at, t in enumerate(before) if t in ",("), default=0) :]
            found = [element for element, names in _C_TYPES.items() if names.intersection(words)]
            return next(reversed(found), None)
    return None
