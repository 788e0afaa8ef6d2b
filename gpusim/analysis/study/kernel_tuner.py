"""A simulated GPU for Kernel Tuner, whose strategies, caches and checks then work unchanged."""

import re
import tempfile
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np

from gpusim import devices
from gpusim._util import cache
from gpusim._util.extras import require
from gpusim._util.version import VERSION
from gpusim.devices import DeviceLike
from gpusim.errors import GpusimError
from gpusim.frontends import load
from gpusim.launch.launch import Launch
from gpusim.prediction.predict import examine, prepare
from gpusim.ptx.kernel import Kernel
from gpusim.result import Prediction
from gpusim.trace.execution import run

_INCLUDE = re.compile(r'^(\s*#\s*include\s*)["<](.+?)[">]', re.MULTILINE)
_HARMLESS_OPTIONS = ("-D", "-I", "-O3", "-std", "--std", "-w", "-lineinfo")
_TOO_LARGE = "too many resources requested for launch"
"""Kernel Tuner skips a configuration whose error has these words, instead of stopping."""


@contextmanager
def simulated_gpu(device: DeviceLike, cache: str = "warm") -> Iterator[None]:
    """Inside the block, Kernel Tuner's default CUDA backend is a simulation of ``device``.

    Kernel Tuner times a launch that it repeats, so the caches are warm by default.
    """
    require("kernel_tuner", "tuner", "simulated_gpu")
    from kernel_tuner import core
    from kernel_tuner.backends.backend import GPUBackend

    if cache not in ("cold", "warm"):
        raise GpusimError(f"cache={cache!r}: give cold or warm")
    members = {"machine": devices.device(device), "cache": cache}
    backend = type("Backend", (_Backend, GPUBackend), members)
    # Kernel Tuner has no public way to add a backend.
    with mock.patch.object(core, "_select_default_cuda_backend", lambda: backend):
        yield


class _Backend:
    """The methods of Kernel Tuner's ``GPUBackend``.

    Launches are lazy: one is predicted when its time is read, and executed when its results are.
    """

    machine: devices.Device
    cache: str

    def __init__(
        self,
        device: int = 0,
        iterations: int = 7,
        compiler_options: Sequence[str] | None = None,
        observers: Sequence[Any] | None = None,
    ) -> None:
        self._options = list(compiler_options or ())
        if ignored := [each for each in self._options if not each.startswith(_HARMLESS_OPTIONS)]:
            warnings.warn(f"gpusim compiles without {' '.join(ignored)}", stacklevel=2)
        self._constants: Mapping[str, Any] = {}
        self._shared_bytes = 0
        self._latest: tuple[Kernel, Launch] | None = None
        self._is_executed = True
        self.name = _name(self.machine, self.cache)
        self.units = {"time": "ms"}
        self.max_threads = self.machine.sm.max_threads_per_block
        self.env = {
            "device_name": self.name,
            "compute_capability": str(self.machine.compute_capability),
            "iterations": iterations,
            "compiler_options": self._options,
            "gpusim_version": VERSION,
        }
        self.observers = [*(observers or ()), _timer(self, iterations)]
        for observer in self.observers:
            observer.register_device(self)

    def ready_argument_list(self, arguments: Sequence[Any]) -> list[Any]:
        return [each.copy() if isinstance(each, np.ndarray) else each for each in arguments]

    def compile(self, kernel_instance: Any) -> Kernel:
        folders = [Path(), *(Path(o[2:].strip()) for o in self._options if o.startswith("-I"))]
        text = _INCLUDE.sub(partial(_located, folders=folders), kernel_instance.kernel_string)
        macros = (o[2:].strip().partition("=") for o in self._options if o.startswith("-D"))
        defines = {name: value if equals else "1" for name, equals, value in macros}
        with _source_file(text) as path:
            arch = self.machine.compute_capability
            return load(path, kernel_instance.name, defines=defines, arch=arch)

    def run_kernel(
        self, func: Kernel, gpu_args: Sequence[Any], threads: Any, grid: Any, stream: None = None
    ) -> None:
        launch = Launch(grid, threads, None, self._shared_bytes, self.cache)
        before = self._latest and (self._latest[0], replace(self._latest[1], args=None))
        if before != (func, launch):
            try:
                prepare(func, self.machine, launch)
            except GpusimError as error:
                raise GpusimError(f"{_TOO_LARGE}: {error}") from None
        self._latest = func, replace(launch, args={**dict(enumerate(gpu_args)), **self._constants})
        self._is_executed = False

    def prediction(self) -> Prediction:
        """The prediction of the latest launch."""
        assert self._latest
        kernel, launch = self._latest
        return examine(prepare(kernel, self.machine, launch), ranged=False).prediction

    def memcpy_dtoh(self, dest: Any, src: Any) -> None:
        if self._latest and not self._is_executed:
            kernel, launch = self._latest
            run(kernel, **{n: getattr(launch, n) for n in ("grid", "block", "args", "shared")})
            self._is_executed = True
        np.copyto(dest, src)

    def memcpy_htod(self, dest: Any, src: Any) -> None:
        np.copyto(dest, src)

    def memset(self, allocation: Any, value: int, size: int) -> None:
        allocation.reshape(-1).view(np.uint8)[:size] = value

    def copy_constant_memory_args(self, cmem_args: Mapping[str, Any]) -> None:
        self._constants = cmem_args

    def copy_shared_memory_args(self, smem_args: Mapping[str, Any]) -> None:
        self._shared_bytes = int(smem_args["size"])

    def copy_texture_memory_args(self, texmem_args: Mapping[str, Any]) -> None:
        raise GpusimError("gpusim does not simulate texture references; drop texmem_args")

    def kernel_finished(self) -> bool:
        return True

    def synchronize(self) -> None:
        """Nothing runs in the background, so there is nothing to wait for or to mark."""

    start_event = stop_event = synchronize


def _name(machine: devices.Device, cache_state: str) -> str:
    """Kernel Tuner matches cache files by device name, so it holds all that times depend on."""
    spec = cache.digest(repr(devices.fields(machine)).encode())[:8]
    return f"gpusim {VERSION}: {machine.name} ({spec}), {cache_state} caches"


def _timer(backend: _Backend, iterations: int) -> Any:
    from kernel_tuner.observers import BenchmarkObserver

    class Timer(BenchmarkObserver):  # type: ignore[misc]
        def get_results(self) -> dict[str, Any]:
            prediction = backend.prediction()
            time_ms = prediction.time_us / 1000
            return {"time": time_ms, "times": [time_ms] * iterations, "limiter": prediction.limiter}

    return Timer()


def _located(include: re.Match[str], folders: Sequence[Path]) -> str:
    """The source is compiled in another folder, so the user's headers need their full paths."""
    found = [each / include[2] for each in folders if (each / include[2]).is_file()]
    return f'{include[1]}"{found[0].absolute().as_posix()}"' if found else include[0]


@contextmanager
def _source_file(text: str) -> Iterator[Path]:
    """The same text gets the same path, because the cache of nvcc's output is keyed by both."""
    path = cache.location("sources", text).with_suffix(".cu")
    if cache.write_bytes(path, text.encode()):
        yield path
        return
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "kernel.cu")).write_text(text, "utf-8")
        yield path
