"""A real GPU, through CuPy. NVRTC compiles the kernels, so no host compiler is needed."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property, partial
from importlib import import_module
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np

from gpusim.cases.case import Chain
from gpusim.cases.running import chain_array
from gpusim.errors import GpusimError
from gpusim.frontends.build import KernelLaunch
from gpusim.launch.buffers import buffer_address
from gpusim.launch.launch import keyed
from gpusim.launch.literals import Declared, read_value
from gpusim.measure.backend import ATTRIBUTES, EMPTY, Batch, Identity, Timing
from gpusim.measure.bench import chunk_bytes, probe_launch, stream, with_steps

REPEATS = 7

# The GPU spins this long while the host queues a launch or a batch, or to raise its clock.
_SPIN_CYCLES = 1_000_000
_BATCH_SPIN_CYCLES = 40_000_000
_WAKING_CYCLES = 300_000_000
_FLUSH_THREADS, _FLUSH_FILLS = 256, 4
_SHARED_WITHOUT_OPT_IN_BYTES = 48 << 10


class Hardware:
    """The first GPU that CUDA sees. None of its settings is changed."""

    shortest_us = 300.0

    def __init__(self) -> None:
        try:
            self._cupy = import_module("cupy")
        except ImportError as error:
            raise GpusimError(
                f"measuring needs CuPy, which did not load ({str(error).strip()}). Install it with"
                ' `pip install ".[measure]"`, or try the command with --simulate DEVICE.'
            ) from None
        with _reported("CuPy finds no GPU", "Check `nvidia-smi`, or try --simulate DEVICE."):
            self._gpu = self._cupy.cuda.Device(0)
            self._gpu.use()
            self._attributes: dict[str, int] = self._gpu.attributes
        self._modules: dict[Path, Any] = {}

    def identify(self) -> Identity:
        """What CUDA and NVML say, once the GPU has left its idle clocks."""
        with _reported("CuPy cannot run a kernel", "Check that its CUDA version suits the driver."):
            self._spin(_WAKING_CYCLES).get()
            name = self._cupy.cuda.runtime.getDeviceProperties(self._gpu.id)["name"].decode()
            clock_mhz, bus_bits = self._dram_clock_mhz(), self._attributes["GlobalMemoryBusWidth"]
            facts: dict[str, float] = {
                "compute_capability": int(self._gpu.compute_capability),
                **{n: self._attributes[a] for n, a in ATTRIBUTES.items() if a in self._attributes},
                "dram.clock_mhz": clock_mhz,
                "dram.bandwidth_gb_s": round(2 * clock_mhz * bus_bits / 8e3, 1),  # both clock edges
            }
        return Identity(name, facts, is_simulated=False)

    def time(self, launch: KernelLaunch) -> Timing:
        """The medians of a few timings. A first launch loads the kernel and warms the caches."""
        with _reported(f"{launch.build.kernel} failed", "Free the GPU, and choose it with --only."):
            self._cupy.get_default_memory_pool().free_all_blocks()
            start = self._prepare(launch)
            start()
            samples = [self._time_once(start, launch.cache) for _ in range(REPEATS)]
            return Timing(*map(median, zip(*samples, strict=True)))

    def time_batch(self, batch: Batch) -> float:
        """The median of a few timings, in a stream of its own: the default one cannot capture."""
        with (
            _reported(f"a {batch.kind} batch failed", "Free the GPU, and choose it with --only."),
            self._cupy.cuda.Stream(non_blocking=True) as queue,
        ):
            once = self._upload(batch, queue) if batch.size_bytes else self._prepare(EMPTY)

            def start() -> None:
                for _ in range(batch.operations):
                    once()

            start()
            timed = _captured(start, queue) if batch.kind == "graph" else start
            samples = [self._time_once(timed, "warm", _BATCH_SPIN_CYCLES) for _ in range(REPEATS)]
            return median(sample.time_us for sample in samples)

    def launch_once(self, launch: KernelLaunch) -> None:
        """Run a launch and no other kernel, for a profiler to watch."""
        with _reported(f"{launch.build.kernel} failed", "Leave it out with --only."):
            self._prepare(launch)()
            self._gpu.synchronize()

    def _time_once(
        self, start: Callable[[], None], cache: str, spin_cycles: int = _SPIN_CYCLES
    ) -> Timing:
        """The GPU spins while the host queues the events and the launch, so no wait is timed."""
        cuda = self._cupy.cuda
        before, after = cuda.Event(), cuda.Event()
        if cache == "cold":
            self._flush()
        ticks = self._spin(spin_cycles)
        before.record()
        start()
        after.record()
        after.synchronize()
        cycles, ns = map(int, ticks.get())
        time_us = 1e3 * cuda.get_elapsed_time(before, after)
        return Timing(time_us, 1e3 * cycles / ns, self._dram_clock_mhz())

    def _spin(self, cycles: int) -> Any:
        """Queue a wait. The array will hold the SM cycles and the nanoseconds that it took."""
        ticks = self._cupy.zeros(2, np.int64)
        self._kernel(probe_launch("spin", 1))((1,), (1,), (ticks, np.int32(cycles)))
        return ticks

    @cached_property
    def _flush(self) -> Callable[[], None]:
        """Fills L2 by reading, which leaves nothing for the timed launch to write back."""
        chunks = _FLUSH_FILLS * self._attributes["L2CacheSize"] // chunk_bytes(_FLUSH_THREADS)
        return self._prepare(with_steps(stream("read", _FLUSH_THREADS, chunks, chunks), 1))

    def _prepare(self, launch: KernelLaunch) -> Callable[[], None]:
        kernel = self._kernel(launch)
        if launch.shared > _SHARED_WITHOUT_OPT_IN_BYTES:
            kernel.max_dynamic_shared_size_bytes = launch.shared
        args = tuple(
            self._argument(at, value) for at, value in enumerate(keyed(launch.args).values())
        )
        return partial(kernel, launch.grid, launch.block, args, shared_mem=launch.shared)

    def _upload(self, batch: Batch, queue: Any) -> Callable[[], None]:
        cuda, size = self._cupy.cuda, batch.size_bytes
        memory = cuda.alloc_pinned_memory(size) if batch.kind == "pinned" else bytearray(size)
        host, array = np.frombuffer(memory, np.uint8, size), self._cupy.zeros(size, np.uint8)
        host[:] = 1  # so that its pages exist
        return lambda: array.data.copy_from_host_async(host.ctypes.data, size, queue)

    def _kernel(self, launch: KernelLaunch) -> Any:
        source, kernel, _ = launch.build
        if source not in self._modules:
            self._modules[source] = self._cupy.RawModule(code=source.read_text(encoding="utf-8"))
        return self._modules[source].get_function(kernel)

    def _argument(self, position: int, value: float | str | Chain) -> Any:
        """CuPy passes a number as its own type, whatever the kernel takes."""
        if isinstance(value, Chain):
            return self._chain(value)
        given = read_value(value, str(position)) if isinstance(value, str) else value
        if isinstance(given, Declared):
            if given.is_random:
                return self._cupy.asarray(_random(given, seed=position))
            return self._cupy.zeros(given.length, given.dtype)
        if isinstance(given, np.float64):
            return given
        return np.float32(given) if isinstance(given, float) else np.int32(given)

    def _chain(self, chain: Chain) -> Any:
        """The chain, with its pointers moved to where it lies on the GPU."""
        words = chain_array(chain)
        array, pointers = self._cupy.zeros(len(words), np.uint64), words[:: chain.node_bytes // 8]
        pointers -= np.uint64(buffer_address(chain.position))
        pointers += np.uint64(array.data.ptr)
        array.set(words)
        return array

    def _dram_clock_mhz(self) -> float:
        """NVML knows the present clock, and CUDA only the highest."""
        return self._nvml_clock_mhz() or self._attributes["MemoryClockRate"] / 1e3

    @cached_property
    def _nvml_clock_mhz(self) -> Callable[[], float]:
        """A function that reads the memory clock, or 0 without NVML, as in some containers."""
        try:
            nvml = import_module("pynvml")
            nvml.nvmlInit()
            handle = nvml.nvmlDeviceGetHandleByPciBusId(self._gpu.pci_bus_id)
            read = partial(nvml.nvmlDeviceGetClockInfo, handle, nvml.NVML_CLOCK_MEM)
            read()
        except Exception:  # NVMLError, which is not defined if the import failed
            return lambda: 0
        return read


def _captured(start: Callable[[], None], queue: Any) -> Callable[[], None]:
    """Launches a graph of what `start` queues."""
    queue.begin_capture()
    start()
    return partial(queue.end_capture().launch, queue)


def _random(buffer: Declared, seed: int) -> Any:
    """As gpusim's own: floats in [0, 1), and integers that are indices into their buffer."""
    generator, dtype = np.random.default_rng(seed), buffer.dtype
    if dtype.kind == "f":
        return generator.random(buffer.length, dtype)
    return generator.integers(
        min(buffer.length, np.iinfo(dtype).max + 1), size=buffer.length, dtype=dtype
    )


@contextmanager
def _reported(what: str, remedy: str) -> Iterator[None]:
    """CuPy's errors, from the driver, the compiler and the allocator, share no base class."""
    try:
        yield
    except Exception as error:
        raise GpusimError(f"{what} ({type(error).__name__}: {error}). {remedy}") from error
