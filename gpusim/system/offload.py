"""Is the GPU worth the copy? One kernel between its uploads and downloads, at any size ``n``."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from gpusim import devices
from gpusim._util import progress
from gpusim.devices import DeviceLike
from gpusim.errors import GpusimError, inside
from gpusim.expressions import evaluate, parse, symbol
from gpusim.frontends.binding import KernelLike, as_kernel
from gpusim.launch.launch import Args, Launch, keyed
from gpusim.launch.literals import ELEMENT_TYPES, outer_parts
from gpusim.launch.sizes import BUFFER, Shape, Size
from gpusim.system.buffers import Buffer
from gpusim.system.program import MAX_COMPUTE_US, Program
from gpusim.system.timeline import Timeline

FORMAT = 1
"""The version of the JSON form."""

CHUNKS = (1, 2, 4, 8, 16, 32, 64, 128, 256)
PRECISION = 0.03
"""The relative precision to which the break-even size is found."""


class BreakEven(NamedTuple):
    """The least size at which the GPU is faster than the CPU, and both their times there."""

    size: int
    gpu_us: float
    cpu_us: float


@dataclass(frozen=True)
class Study:
    """A run for each number of chunks and, if the CPU's time was given, the comparison with it."""

    size: int
    runs: dict[int, Timeline]
    cpu_us: float | None
    break_even: BreakEven | None

    @property
    def best_chunks(self) -> int:
        """The number of chunks that takes least time."""
        return min(self.runs, key=lambda count: self.runs[count].time_us)

    def to_dict(self) -> dict[str, Any]:
        """The result as plain data, as ``--json`` prints it."""
        best = self.runs[self.best_chunks]
        return {
            "format": FORMAT,
            "device": best.device,
            "size": self.size,
            "time_us": best.time_us,
            "best_chunks": self.best_chunks,
            "runs": [{"chunks": count, "time_us": run.time_us} for count, run in self.runs.items()],
            "cpu_us": self.cpu_us,
            "break_even": self.break_even and self.break_even._asdict(),
            **best.caveats(),
        }


class Offload:
    """A kernel whose sizes and arguments are expressions in ``n``, such as ``"n / 256"``.

    Arguments such as ``"f32[n]"`` are buffers. ``upload`` and ``download`` have the keys of those
    that are copied, from and to host memory of the kind ``memory``.
    """

    def __init__(
        self,
        kernel: KernelLike,
        device: DeviceLike,
        grid: Shape,
        block: Shape,
        args: Args,
        upload: Sequence[Any] = (),
        download: Sequence[Any] = (),
        memory: str = "pinned",
        shared: Size = 0,
    ) -> None:
        self.device, self.launch = devices.device(device), Launch(grid, block, args, shared)
        self.kernel = as_kernel(kernel, self.device.compute_capability)
        self.upload, self.download, self.memory = upload, download, memory
        scope = self.launch.scope(self.kernel.parameter_names, n=symbol("n"))
        self._lengths: dict[Any, Any] = {
            key: math.prod(scope.expression(each, f"--arg {key}") for each in outer_parts(found[2]))
            for key, value in keyed(args).items()
            if isinstance(value, str) and (found := BUFFER.match(value))
            if found[1].strip(" [").lower() in ELEMENT_TYPES and ":box=" not in value
        }
        for key in (*upload, *download):
            if key not in self._lengths:
                raise GpusimError(f"{key} is copied, so give its size, as in --arg '{key}=f32[n]'.")

    def study(self, size: int, cpu_us: float | str | None = None) -> Study:
        """`chunked` and, given the CPU's time, `break_even`."""
        if cpu_us is None:
            return Study(size, self.chunked(size), None, None)
        at_size_us = self._cpu_time_us(cpu_us, size, size)
        return Study(size, self.chunked(size), at_size_us, self.break_even(cpu_us, size))

    def run(self, size: int, chunks: int = 1) -> Timeline:
        """Upload, launch and download, in equal chunks that each have a stream.

        A buffer whose length does not depend on ``n`` is copied once, before or after them all.
        """
        if size < 1 or not 1 <= chunks <= size:
            raise GpusimError(f"n = {size} cannot be cut into {chunks} chunks. Give 1 to n.")
        program, launch = Program(self.device), self._at(-(-size // chunks))
        shared = self._buffers(program, launch, growing=False)
        first = program.stream(0)
        first.upload(*self._among(self.upload, shared))
        ready, ends = first.record(), []
        for stream in map(program.stream, range(chunks)):
            own = self._buffers(program, launch, growing=True)
            stream.upload(*self._among(self.upload, own))
            stream.wait(ready)
            args = keyed(launch.args) | shared | own
            stream.launch(
                self.kernel, grid=launch.grid, block=launch.block, args=args, shared=launch.shared
            )
            stream.download(*self._among(self.download, own))
            ends.append(stream.record())
        for end in ends:
            first.wait(end)
        first.download(*self._among(self.download, shared))
        return program.run()

    def chunked(self, size: int, counts: Sequence[int] = CHUNKS) -> dict[int, Timeline]:
        """A run for each number of chunks that leaves a whole block's worth of ``n`` in each.

        Work is cut only if each buffer's length is fixed or in proportion to ``n``.
        """
        growing = [each / symbol("n") for each in self._lengths.values() if each.free_symbols]
        most = 1 if any(each.free_symbols for each in growing) else size // self._step(size)
        counts = [count for count in counts if count <= most] or [1]
        runs: dict[int, Timeline] = {}
        for count in counts:
            progress.report("Trying chunks", len(runs) / len(counts))
            with progress.silenced():
                runs[count] = self.run(size, count)
        return runs

    def break_even(self, cpu_us: float | str, size: int) -> BreakEven | None:
        """From which ``n``, up to ``size``, one chunk beats the CPU. None if not even there.

        ``cpu_us`` is an expression in ``n``, or the time at ``size`` of work that grows as ``n``
        does. The search tries whole blocks, and assumes that the two times cross once.
        """

        def compared(n: int) -> BreakEven:
            progress.report(f"Trying n = {n:,}")
            with progress.silenced():
                return BreakEven(n, self.run(n).time_us, self._cpu_time_us(cpu_us, n, size))

        step = self._step(size)
        best, low, high = compared(size), 0, -(-size // step)
        if best.gpu_us >= best.cpu_us:
            return None
        while high - low > max(PRECISION * high, 1):
            middle = max(math.isqrt(low * high), low + 1)
            tried = compared(middle * step)
            if tried.gpu_us < tried.cpu_us:
                best, high = tried, middle
            else:
                low = middle
        return best

    def _cpu_time_us(self, cpu_us: float | str, n: int, size: int) -> float:
        with inside("--cpu-us"):
            given = parse(str(cpu_us), ["n"])
            time_us = evaluate(given, {"n": n}) * (1 if given.free_symbols else n / size)
        if time_us < 0:
            raise GpusimError(f"the CPU's time {cpu_us} is negative at n = {n}. Correct it.")
        if time_us > MAX_COMPUTE_US:
            raise GpusimError(
                f"the CPU's time {cpu_us} is over {MAX_COMPUTE_US:.0e} us at n = {n}. Correct it."
            )
        return time_us

    def _at(self, n: int) -> Launch:
        return self.launch.resolved(self.kernel.parameter_names, n=n)

    def _step(self, size: int) -> int:
        """How much of ``n`` a block covers, taken to be its longest side."""
        return int(max(*self._at(size).block, 1))

    def _buffers(self, program: Program, launch: Launch, growing: bool) -> dict[Any, Buffer]:
        """Those whose lengths depend on ``n``, or the others. What is not copied is on the GPU."""
        args, copied = keyed(launch.args), (*self.upload, *self.download)
        return {
            key: program.buffer(key, args[key], self.memory if key in copied else "pinned")
            for key, length in self._lengths.items()
            if bool(length.free_symbols) == growing
        }

    def _among(self, keys: Sequence[Any], buffers: Mapping[Any, Buffer]) -> Iterator[Buffer]:
        return (buffers[key] for key in keys if key in buffers and self.memory != "zero-copy")
