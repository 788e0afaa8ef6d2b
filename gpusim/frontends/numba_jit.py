"""Numba CUDA kernels, compiled by numba-cuda with a stub for the driver."""

import enum
import inspect
import math
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from types import SimpleNamespace
from typing import Any
from unittest.mock import patch

import numpy as np
from numba import cuda
from numba.cuda import dispatcher, types
from numba.cuda.cudadrv import nvrtc
from numba.cuda.np.numpy_support import from_dtype

from gpusim._util import progress
from gpusim.errors import GpusimError
from gpusim.frontends.nvrtc import compile_source
from gpusim.frontends.python_kernel import ArrayArgument, PythonKernel, blamed_on, python_kernel
from gpusim.launch.launch import Launch, keyed
from gpusim.ptx.kernel import Kernel

_OPTIONS = ("debug", "opt", "fastmath", "launch_bounds")
_FUNCTION = r"\.func\s+(?:\([^)]*\)\s*)?"
_NOT_CODE = re.compile(r"(?m)^\s*\.(?:version|target|address_size|file|loc)\b.*|\.section[^}]*}")


class NumbaKernel(PythonKernel):
    """A ``numba.cuda.jit`` function."""

    def __init__(self, function: Any, arch: int | None) -> None:
        if not isinstance(function, dispatcher.CUDADispatcher) or function.targetoptions["device"]:
            raise GpusimError(f"{function!r} is not a kernel; give a numba.cuda.jit function")
        self._function = function
        names = list(inspect.signature(function.py_func).parameters)
        super().__init__(function.py_func.__name__, names, arch)

    def specialize(self, launch: Launch, arch: int) -> tuple[Kernel, Launch]:
        """The code for the arguments' types. Each array becomes 5 + 2·ndim PTX parameters."""
        given = keyed(launch.args)
        if unknown := [name for name in given if name not in self.parameter_names]:
            raise self.unknown_argument(unknown[0])
        self.refuse_missing(given)
        named = {name: given[name] for name in self.parameter_names}
        passed = [each for name, value in named.items() for each in _parameters(name, value)]
        with blamed_on(f"Numba has no type for an argument of {self.name}"):
            signature = tuple(map(self._type, named.values()))
        kernel = _compile(self._function, signature, arch, tuple(name for name, _ in passed))
        return kernel, replace(launch, args=[value for _, value in passed])

    def _type(self, value: Any) -> Any:
        if isinstance(value, ArrayArgument):
            return types.Array(from_dtype(np.dtype(value.dtype)), len(value.shape), _layout(value))
        if isinstance(value, tuple):
            return types.BaseTuple.from_types(list(map(self._type, value)), type(value))
        return self._function.typeof_pyval(value)


@lru_cache(maxsize=64)
def _compile(
    function: Any, signature: tuple[Any, ...], arch: int, names: tuple[str, ...]
) -> Kernel:
    name, given = function.py_func.__name__, function.targetoptions
    progress.report(f"Compiling {name}")
    options = {option: given[option] for option in _OPTIONS if option in given}
    options |= {"cc": divmod(arch, 10), "lineinfo": not given["debug"]}
    options |= {"device": False, "abi": "numba", "output": "ptx"}
    failure = f"Numba cannot compile {name} for sm_{arch}; correct it or its arguments"
    with blamed_on(failure), _without_driver(arch):
        modules, _ = cuda.compile_all(function.py_func, signature, **options)
    ptx = _linked(modules)
    if limit := given.get("max_registers"):  # Numba gives this to the linker.
        ptx = re.sub(r"(\.entry [^{]*)\{", rf"\1.maxnreg {int(limit)} {{", ptx)
    return python_kernel(ptx, function.py_func, names)


@contextmanager
def _without_driver(arch: int) -> Iterator[None]:
    """Stub the two places where Numba needs a driver: device functions, and linked CUDA files."""
    gpu = SimpleNamespace(compute_capability=divmod(arch, 10))
    options = (f"-arch=compute_{arch}", "-rdc=true", f"-I{Path(cuda.__file__).parent}")

    def compile_file(code: str | bytes, name: str, *_: object, **__: object) -> tuple[str, str]:
        return compile_source(code if isinstance(code, str) else code.decode(), name, options), ""

    with (
        patch.object(dispatcher, "get_current_device", lambda: gpu),
        patch.object(nvrtc, "compile", compile_file),
    ):
        yield


def _linked(modules: list[Any]) -> str:
    """The kernel's PTX, and the functions of the CUDA files that it calls, as ``float16`` does."""
    ptx, *others = modules
    for other in (each for each in others if isinstance(each, str)):
        code = _NOT_CODE.sub("", other)
        for name in re.findall(rf"\.visible {_FUNCTION}(\w+)", code):
            ptx = re.sub(rf"\.extern ({_FUNCTION}{name}\b)", r".visible \1", ptx)
        ptx += f"\n{code}"
    return str(ptx)


def _layout(array: ArrayArgument) -> str:
    """Numba's letter: contiguous as in C or in Fortran, or any."""
    axes = [pair for pair in zip(array.shape, array.strides_bytes, strict=True) if pair[0] > 1]
    for letter, inside_out in (("C", axes[::-1]), ("F", axes)):
        sizes = [size for size, _ in inside_out]
        packed = [array.item_bytes * math.prod(sizes[:at]) for at in range(len(sizes))]
        if packed == [stride for _, stride in inside_out]:
            return letter
    return "A"


def _parameters(name: str, value: Any) -> Iterator[tuple[str, object]]:
    """The name and value of each PTX parameter that an argument becomes."""
    if isinstance(value, ArrayArgument):
        yield from ((f"{name}.meminfo", 0), (f"{name}.parent", 0))
        yield f"{name}.size", math.prod(value.shape)
        yield f"{name}.itemsize", value.item_bytes
        yield name, value.buffer
        yield from _parameters(f"{name}.shape", value.shape)
        yield from _parameters(f"{name}.strides", value.strides_bytes)
    elif isinstance(value, tuple):
        for at, item in enumerate(value):
            yield from _parameters(f"{name}[{at}]", item)
    elif isinstance(value, complex | np.complexfloating):
        yield from ((f"{name}.real", value.real), (f"{name}.imag", value.imag))
    elif isinstance(value, np.float16):
        yield name, value.tobytes()
    elif isinstance(value, enum.Enum):
        yield name, value.value
    elif isinstance(value, int | float | np.number | np.bool_):
        yield name, value
    else:
        kind = type(value).__name__
        raise GpusimError(f"argument {name} is a {kind}; give a number, an array or a tuple")
