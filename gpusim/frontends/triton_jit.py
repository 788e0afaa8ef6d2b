"""Triton kernels. Triton's own JIT specialises and compiles them, with a stub for the driver."""

import copy
import math
import re
import sys
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import lru_cache
from types import SimpleNamespace
from typing import Any
from unittest.mock import patch

import numpy as np
from triton.backends.compiler import GPUTarget
from triton.runtime import Autotuner, Heuristics, JITFunction, driver

from gpusim._util import progress
from gpusim.errors import GpusimError
from gpusim.frontends.python_kernel import (
    ArrayArgument,
    Configuration,
    PythonKernel,
    blamed_on,
    python_kernel,
)
from gpusim.launch.launch import Launch, keyed
from gpusim.ptx.kernel import Kernel

_WARP_SIZE = 32
_INLINE_ASSEMBLY = re.compile(r"// begin inline asm.*?// end inline asm", re.DOTALL)


def _stub_driver(arch: int) -> SimpleNamespace:
    """All that Triton asks of its driver in order to compile."""
    return SimpleNamespace(
        get_current_target=lambda: GPUTarget("cuda", arch, _WARP_SIZE),
        get_current_device=lambda: f"gpusim sm_{arch}",  # keeps its code apart from a real GPU's
        get_current_stream=lambda _: None,
    )


@dataclass(frozen=True)
class _Tensor:
    """An array for Triton and the user's callbacks, under PyTorch's names."""

    array: ArrayArgument
    dtype: str
    shape: tuple[int, ...]

    def data_ptr(self) -> int:
        """Triton looks only at its alignment, and every allocation on a GPU is aligned."""
        return self.array.offset_bytes

    def numel(self) -> int:
        return math.prod(self.shape)

    def element_size(self) -> int:
        return self.array.item_bytes

    def stride(self, axis: int | None = None) -> Any:
        strides = tuple(each // self.array.item_bytes for each in self.array.strides_bytes)
        return strides if axis is None else strides[axis]


class TritonKernel(PythonKernel):
    """A ``triton.jit`` function, perhaps under ``triton.autotune`` and ``triton.heuristics``.

    ``keywords`` are those of its launch: constexprs, ``num_warps``, ``num_stages`` and the like.
    """

    def __init__(self, function: Any, keywords: Mapping[str, Any], arch: int | None) -> None:
        self._layers = [function]
        while isinstance(self._layers[-1], Autotuner | Heuristics):
            self._layers.append(self._layers[-1].fn)
        self._function, self._keywords = self._layers.pop(), dict(keywords)
        if not isinstance(self._function, JITFunction):
            raise GpusimError(
                f"cannot load a {type(self._function).__name__}; give a triton.jit function, "
                "defined without TRITON_INTERPRET"
            )
        super().__init__(self._function.__name__, self._function.arg_names, arch)

    def configurations(self, args: Mapping[str, Any]) -> list[Configuration]:
        """The autotuner's list after its own pruning, less what contradicts a given keyword."""
        tuner = next((each for each in self._layers if isinstance(each, Autotuner)), None)
        if tuner is None:
            return super().configurations(args)
        given, tuner_copy = self._arguments(args), copy.copy(tuner)
        tuner_copy.nargs = {name: given[name] for name in args}
        with blamed_on(f"{self.name}: prune_configs_by fails"):
            pruned = tuner_copy.prune_configs({k: v for k, v in given.items() if k not in args})
        listed = [config.all_kwargs() for config in pruned]
        fitting = [each for each in listed if each | given == given | each]  # agree on shared keys
        if not fitting:
            fixed = ", ".join(sorted({key for each in listed for key in each if key in given}))
            raise GpusimError(
                f"{self.name}: no autotune configuration has the given {fixed}; "
                "leave that out, or load the function's .fn to set it freely"
            )
        return [Configuration(each, self._fixed(tuner, each)) for each in fitting]

    def _fixed(self, tuner: Any, settings: dict[str, Any]) -> "TritonKernel":
        kernel = copy.copy(self)
        kernel._layers = [each for each in self._layers if each is not tuner]
        kernel._keywords = self._keywords | settings
        return kernel

    def specialize(self, launch: Launch, arch: int) -> tuple[Kernel, Launch]:
        """Triton drops the parameters that it makes constants, and adds two scratch pointers."""
        named = self._with_heuristics(self._arguments(keyed(launch.args)))
        compiled = self._compile(named, arch)
        metadata, types = compiled.metadata, compiled.src.signature
        block = metadata.num_warps * _WARP_SIZE
        if launch.shared or launch.block not in (None, block, (block,), (block, 1, 1)):
            raise GpusimError(f"{self.name}: Triton picks block and shared; give num_warps instead")
        passed = [each for name in types for each in _parameters(name, types[name], named[name])]
        kernel = _kernel(compiled, self._function.fn, tuple(name for name, _ in passed))
        with blamed_on(f"{self.name}: the grid fails; give up to three sizes, or a function"):
            sizes = launch.grid(named) if callable(launch.grid) else launch.grid
            first, *others = np.ravel(sizes).tolist()
            grid = (first * metadata.num_ctas, *others)
            scratch = f"u8[{math.prod(grid) * metadata.global_scratch_size}]"
        hidden = [scratch] * (len(kernel.entry.parameters) - len(passed))
        args = [*(value for _, value in passed), *hidden]
        return kernel, replace(launch, grid=grid, block=block, args=args, shared=metadata.shared)

    def _arguments(self, args: Mapping[str, Any]) -> dict[str, Any]:
        return {name: _for_triton(value) for name, value in (self._keywords | dict(args)).items()}

    def _with_heuristics(self, named: dict[str, Any]) -> dict[str, Any]:
        parameters = self._function.signature.parameters.values()
        defaults = {p.name: p.default for p in parameters if p.default is not p.empty}
        named = defaults | named
        for layer in self._layers:
            for name, rule in layer.values.items():
                with blamed_on(f"{self.name}: the heuristic for {name} fails"):
                    named[name] = rule(named)
        self.refuse_missing(named)
        return named

    def _compile(self, named: Mapping[str, Any], arch: int) -> Any:
        progress.report(f"Compiling {self.name}")
        failure = f"Triton cannot compile {self.name} for sm_{arch}; correct it or its arguments"
        # The public setter cannot put back "no driver", and reading the driver needs a GPU.
        with blamed_on(failure), patch.object(driver, "_active", _stub_driver(arch)):
            return self._function.warmup(grid=None, **named)


@lru_cache(maxsize=64)
def _kernel(compiled: Any, function: Any, names: tuple[str, ...]) -> Kernel:
    """In inline assembly LLVM's ``.loc`` advances by one source line for each line; drop those."""
    ptx = _INLINE_ASSEMBLY.sub(lambda text: re.sub(r"\.loc\s.*", "", text[0]), compiled.asm["ptx"])
    return python_kernel(ptx, function, names)


def _for_triton(value: Any) -> Any:
    if isinstance(value, ArrayArgument):
        return _Tensor(value, sys.intern(str(value.dtype)), value.shape)
    if type(value) is tuple:
        return tuple(map(_for_triton, value))
    return value.item() if isinstance(value, np.generic) else value


def _parameters(name: str, kind: Any, value: Any) -> Iterator[tuple[str, object]]:
    """The name and value of each PTX parameter that an argument of some Triton type becomes."""
    if isinstance(kind, tuple):
        for at, item in enumerate(zip(kind, value, strict=True)):
            yield from _parameters(f"{name}[{at}]", *item)
    elif kind == "constexpr":
        return
    elif kind.startswith("tensordesc"):
        raise GpusimError(f"argument {name} is a tensor descriptor; pass a pointer instead")
    elif isinstance(value, _Tensor):
        yield name, value.array.buffer
    elif kind == "bf16":
        yield name, np.float32(value).tobytes()[2:]
    else:
        yield name, float(value) if kind.startswith("fp") else value
