"""Turn any kind of kernel, and a launch as the user gave it, into PTX and a checked launch."""

import math
from collections.abc import Mapping
from dataclasses import replace
from numbers import Number
from os import PathLike
from typing import Any, NamedTuple

import numpy as np

from gpusim import devices
from gpusim._util.arrays import Array
from gpusim.errors import GpusimError
from gpusim.frontends.loading import load
from gpusim.frontends.python_kernel import (
    ArrayArgument,
    Configuration,
    PythonKernel,
    nearest_architecture,
)
from gpusim.launch.buffers import BFLOAT16
from gpusim.launch.interop import Opaque, given_value, views
from gpusim.launch.launch import Args, Grid, Launch, Shape, dynamic_bytes, keyed
from gpusim.launch.literals import Declared, Mapped, Reference
from gpusim.launch.memory import Pointer, slice_bounds
from gpusim.ptx.kernel import Kernel
from gpusim.ptx.program import program_of

KernelLike = Kernel | PythonKernel | str | PathLike[str]
"""A Triton, Numba or CuPy kernel will do as well."""

_Sizes = tuple[int, ...]
_LOCAL_ALIGN_BYTES = 128  # that of the widest type, long16


class Bound(NamedTuple):
    """A launch that is ready to trace. ``arrays`` has a Python kernel's, by name and position."""

    kernel: Kernel
    launch: Launch
    arrays: Mapping[str, ArrayArgument]


def configurations(kernel: PythonKernel, args: Args) -> list[Configuration]:
    """The variants of a kernel that its autotuner would try on these arguments."""
    args = Launch(None, args=args).resolved(kernel.parameter_names).args
    return kernel.configurations(_described(kernel, args))


def bind(kernel: Kernel | PythonKernel, launch: Launch, arch: int | None = None) -> Bound:
    """Compile a kernel for a launch and a compute capability, as far as it is not compiled yet."""
    arrays = {}
    if isinstance(kernel, PythonKernel) or kernel.shared_pointers:  # their sizes shape the launch
        launch = launch.resolved(kernel.parameter_names)
    if isinstance(kernel, PythonKernel):
        named = _described(kernel, launch.args)
        for at, name in enumerate(kernel.parameter_names):
            if isinstance(array := named.get(name), ArrayArgument):
                arrays[name] = arrays[str(at)] = array
        target = nearest_architecture(kernel.arch or arch)
        only, *others = kernel.configurations(named)
        if others:
            raise GpusimError(
                f"{kernel.name} has {len(others) + 1} autotune configurations; "
                "give the .kernel of one that gpusim.rank returns"
            )
        kernel, launch = only.kernel.specialize(replace(launch, args=named), target)
    if kernel.shared_pointers:
        launch = _with_local_buffers(kernel, launch)
    return Bound(kernel, launch.checked(kernel), arrays)


def _with_local_buffers(kernel: Kernel, launch: Launch) -> Launch:
    """OpenCL's ``__local`` arguments are given as sizes, and become dynamic shared memory."""
    args = keyed(launch.args)
    static_bytes = program_of(kernel).static_bytes("shared")
    end = static_bytes + dynamic_bytes(launch.shared)
    for position in kernel.shared_pointers:
        name = str(kernel.parameter_names[position])
        key = next((key for key in args if str(key) in (name, str(position))), name)
        size = given_value(args.get(key), name)
        if not isinstance(size, int | np.integer) or size < 1:
            raise GpusimError(f"{name} is a __local pointer; give its size, as --arg {name}=BYTES")
        args[key] = -(-end // _LOCAL_ALIGN_BYTES) * _LOCAL_ALIGN_BYTES
        end = args[key] + int(size)
    return replace(launch, args=args, shared=end - static_bytes)


def _described(kernel: PythonKernel, args: Args) -> dict[str, Any]:
    """The arguments by name, with every kind of array as an `ArrayArgument`."""
    named = kernel.by_name(args)
    named |= {n: given_value(each, n) for n, each in named.items() if not isinstance(each, str)}
    places = views(e for e in named.values() if isinstance(e, np.ndarray) and not e.dtype.hasobject)

    def describe(given: Any, label: str) -> Any:
        is_word = isinstance(given, str) and "[" not in given and not given.startswith("@")
        is_constant = is_word and given.removeprefix("&") not in named  # as Triton's may be
        value = given if is_constant else given_value(given, label)
        inner = value.contents if isinstance(value, Mapped) else value
        match inner:
            case np.ndarray():
                span = _span(inner, label)
                buffer = Mapped(span) if isinstance(value, Mapped) else span
                found = _argument(label, buffer, inner.dtype, inner.shape, inner.strides)
                place = places.get(id(inner))
                return replace(found, offset_bytes=place.offset_bytes if place else 0)
            case Declared():
                return _argument(label, given, inner.dtype, inner.shape or (inner.length,))
            case Pointer():
                found = _argument(label, inner, inner.dtype, inner.shape)
                return replace(found, offset_bytes=inner.address - inner.allocation.base)
            case Reference(key, part) if key in named and not _is_reference(named[key], key):
                return _referring(describe(named[key], key), part, label, given)
            case Opaque():
                return _opaque_argument(inner, label)
            case list() if not all(isinstance(each, Number) for each in inner):  # of pointers
                return _argument(label, inner, np.dtype(np.int64), (len(inner),))
        return tuple(describe(each, label) for each in value) if type(value) is tuple else value

    return {name: describe(value, name) for name, value in named.items()}


def _is_reference(given: Any, label: str) -> bool:
    return isinstance(given, str) and isinstance(given_value(given, label), Reference)


def _referring(target: Any, part: slice | None, label: str, text: str) -> Any:
    """An argument that is another one, or some of its elements in a row."""
    if not isinstance(target, ArrayArgument):
        return target
    if part is None:
        return replace(target, name=label, buffer=text)
    start, stop = slice_bounds(part, math.prod(target.shape), f"argument {target.name}")
    offset_bytes, size = target.offset_bytes + start * target.item_bytes, target.item_bytes
    return ArrayArgument(label, text, target.dtype, (stop - start,), (size,), size, offset_bytes)


def _argument(
    label: str, buffer: object, dtype: np.dtype[Any], shape: _Sizes, strides: _Sizes | None = None
) -> ArrayArgument:
    packed = tuple(dtype.itemsize * math.prod(shape[at + 1 :]) for at in range(len(shape)))
    name = "bfloat16" if dtype == BFLOAT16 else dtype
    return ArrayArgument(label, buffer, name, shape, strides or packed, dtype.itemsize)


def _opaque_argument(value: Opaque, label: str) -> ArrayArgument:
    """PyTorch has types of its own and counts strides in elements. The others follow NumPy."""
    array = value.array
    shape = tuple(map(int, array.shape))
    if hasattr(array, "element_size"):
        size, name = array.element_size(), str(array.dtype).removeprefix("torch.")
        strides = tuple(size * each for each in array.stride())
        return ArrayArgument(label, value, name, shape, strides, size)
    return _argument(label, value, np.dtype(array.dtype), shape, getattr(array, "strides", None))


def _span(array: Array, label: str) -> Array:
    """The memory from an array's first element to its last, with any gaps, as a flat view."""
    if array.flags.c_contiguous:
        return array
    if any(stride < 0 or stride % array.itemsize for stride in array.strides):
        raise GpusimError(f"argument {label} has a negative or unaligned stride; pass a copy")
    last = sum((size - 1) * stride for size, stride in zip(array.shape, array.strides, strict=True))
    return np.lib.stride_tricks.as_strided(array, (last // array.itemsize + 1,), (array.itemsize,))


def loaded(kernel: KernelLike, arch: int | None = None) -> Kernel | PythonKernel:
    """What ``load`` gives, unless it has been called already."""
    return kernel if isinstance(kernel, Kernel | PythonKernel) else load(kernel, arch=arch)


def as_kernel(kernel: KernelLike, arch: int | None = None) -> Kernel:
    """A kernel whose code does not depend on its arguments."""
    if isinstance(found := loaded(kernel, arch), PythonKernel):
        raise GpusimError(
            f"{found.name} is compiled anew for its arguments, as Triton and Numba kernels are; "
            "give the kernel and the launch that gpusim.specialize returns"
        )
    return found


def specialize(
    kernel: KernelLike,
    device: devices.DeviceLike,
    *,
    grid: Grid,
    block: Shape | None = None,
    args: Args = None,
    shared: int = 0,
) -> tuple[Kernel, dict[str, Any]]:
    """The code that a launch would run on a device, and the launch as keywords for that code.

    This turns a Triton or Numba kernel into a plain one, with arguments as its PTX takes them.
    """
    arch = devices.device(device).compute_capability
    code, launch, _ = bind(loaded(kernel, arch), Launch(grid, block, args, shared), arch)
    plain = replace(code, shared_pointers=()) if code.shared_pointers else code
    return plain, {name: getattr(launch, name) for name in ("grid", "block", "shared", "args")}
