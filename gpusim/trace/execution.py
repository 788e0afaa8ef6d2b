"""Execute a kernel on the CPU, for its values or for its trace."""

import math
from collections.abc import Iterator

import numpy as np
from numpy.lib.stride_tricks import as_strided

from gpusim._util import progress
from gpusim._util.arrays import Array
from gpusim.errors import GpusimError
from gpusim.frontends.binding import Bound, KernelLike, bind, configurations, loaded
from gpusim.frontends.python_kernel import PythonKernel
from gpusim.launch.arguments import Arguments, Unknown
from gpusim.launch.buffers import REGION_BITS
from gpusim.launch.launch import Args, Grid, Launch, Shape
from gpusim.launch.memory import DeviceMemory
from gpusim.launch.pointers import Binding
from gpusim.ptx.kernel import Kernel
from gpusim.ptx.program import program_of
from gpusim.trace.clusters import by_cluster
from gpusim.trace.memory import Memory
from gpusim.trace.records import Trace
from gpusim.trace.taint import refusal
from gpusim.trace.tracer import Tracer

MAX_RUN_THREADS_PER_BLOCK = 1024
MAX_TRACED_THREADS = 1 << 24

_BATCH_LANES = 1 << 16  # enough to hide NumPy's cost for a call, and small enough for the caches
_SPINNING_BATCH_LANES = 1 << 19  # more than a GPU holds, so blocks can wait for each other
_BATCH_BYTES = 1 << 28  # of shared and local memory


class Buffers:
    """The buffers after a run. Index it with the keys of ``args``."""

    def __init__(self, bound: Bound, arguments: Arguments, printed: str) -> None:
        self._arrays, self._arguments = bound.arrays, arguments
        self.printed = printed
        """What the kernel wrote with ``printf``."""

    def __getitem__(self, key: object) -> Array:
        array = self._arrays.get(str(key))
        if self._arrays and array is None:
            raise GpusimError(f"argument {key} is no array; give one of {', '.join(self._arrays)}")
        binding = given_buffer(self._arguments, array.name if array else key)
        if (own := binding.array) is not None:
            return as_strided(own, array.shape, array.strides_bytes) if array else own
        home, memory = self._arguments.home, self._arguments.memory
        if home and binding.allocation.base >> REGION_BITS in home.regions:
            return binding.pointer(home).read()  # a copy, since later launches go on writing
        return binding.pointer(memory).view()


def given_buffer(arguments: Arguments, key: object) -> Binding:
    """The buffer that a key names, which must have a size."""
    binding = arguments.binding(key)
    if binding is None or binding.allocation.size_bytes is None:
        raise GpusimError(
            f"argument {key} is not a buffer of known type and size; "
            f"give it as one, such as --arg '{key}=f32[1024]'"
        )
    return binding


def tracer_for(
    kernel: Kernel,
    launch: Launch,
    warp_size: int = 32,
    for_values: bool = False,
    memory: DeviceMemory | None = None,
) -> Tracer:
    """A tracer with its arguments bound."""
    arguments = Arguments(program_of(kernel), launch.args, for_values, memory, for_values)
    return Tracer(arguments.program, launch, arguments, warp_size, for_values)


def run(
    kernel: KernelLike,
    *,
    grid: Grid,
    block: Shape | None = None,
    args: Args = None,
    shared: int = 0,
) -> Buffers:
    """Execute a kernel for its values. It writes into the NumPy arrays in ``args``."""
    bound = _bind_any(kernel, Launch(grid, block, args, shared))
    kernel, launch, _ = bound
    if launch.threads > MAX_RUN_THREADS_PER_BLOCK:
        raise GpusimError(f"--block has {launch.threads} threads; CUDA allows at most 1024")
    tracer = tracer_for(kernel, launch, for_values=True)
    arguments, memory = tracer.arguments, tracer.memory()
    if missing := list(map(Unknown, arguments.missing)):
        raise GpusimError(f"{kernel.source_path}: {refusal(arguments, missing, 'the result')}")
    if arguments.home:
        arguments.home.adopt(arguments.memory, arguments.pointers.kept)
    for _ in execute(tracer, memory, "Running"):
        pass
    return Buffers(bound, arguments, "".join(memory.printed))


def execute(tracer: Tracer, memory: Memory, stage: str) -> Iterator[Trace]:
    """Run every block of a launch, a batch at a time, and report progress under ``stage``."""
    launch, size = tracer.launch, _batch_blocks(tracer)
    _keep_freed_memory()
    for start in range(0, launch.blocks, size):
        for piece in tracer.pieces(by_cluster(launch, start, start + size), memory):
            progress.report(stage, start / launch.blocks)
            yield piece


def _bind_any(kernel: KernelLike, launch: Launch) -> Bound:
    """An autotuner's configurations all give the same values, so the first will do."""
    if isinstance(found := loaded(kernel), PythonKernel):
        found = configurations(found, launch.args)[0].kernel
    return bind(found, launch)


def _batch_blocks(tracer: Tracer) -> int:
    program, launch = tracer.program, tracer.launch
    threads = launch.warps(tracer.warp_size) * tracer.warp_size
    held = program.static_bytes("shared") + launch.shared
    held += program.static_bytes("local") * threads
    lanes = _SPINNING_BATCH_LANES if program.may_spin else _BATCH_LANES
    cluster = math.prod(launch.cluster)
    return max(min(lanes // threads, _BATCH_BYTES // max(held, 1)) // cluster, 1) * cluster


def _keep_freed_memory() -> None:
    """Stop glibc from returning each temporary array to the system, and faulting it in again.

    Freeing a mapped block of up to 32 MiB raises its thresholds for mapping and trimming.
    """
    np.empty(30 << 20, np.uint8)


def trace_launch(
    kernel: KernelLike,
    *,
    grid: Grid,
    block: Shape | None = None,
    args: Args = None,
    shared: int = 0,
    warp_size: int = 32,
) -> Trace:
    """The whole trace of a small launch: which lanes ran each basic block, at which addresses."""
    kernel, launch, _ = bind(loaded(kernel), Launch(grid, block, args, shared))
    if not isinstance(warp_size, int) or not 1 <= warp_size <= 1024:
        raise GpusimError(f"warp_size={warp_size}: give an integer from 1 to 1024")
    if launch.blocks * launch.warps(warp_size) * warp_size > MAX_TRACED_THREADS:
        raise GpusimError(f"a whole trace holds at most {MAX_TRACED_THREADS} threads; use fewer")
    tracer = tracer_for(kernel, launch, warp_size=warp_size)
    block_ids = np.arange(launch.blocks)
    pieces = tracer.pieces(block_ids, tracer.memory())
    return Trace(block_ids, [step for piece in pieces for step in piece.steps])
