"""Is the GPU worth the copy? One kernel between its uploads and downloads, at any size ``n``."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

from gpusim import devices
from gpusim._util import progress
from gpusim.devices import DeviceLike
from gpusim.errors import GpusimError
from gpusim.expressions import Expression, evaluate, parse
from gpusim.frontends.binding import KernelLike, as_kernel
from gpusim.launch.literals import SIZED_BUFFER
from gpusim.ptx.kernel import Kernel
from gpusim.system.buffers import Buffer
from gpusim.system.program import Program
from gpusim.system.timeline import Timeline

FORMAT = 1
"""The version of the JSON form."""

CHUNKS = (1, 2, 4, 8, 16, 32, 64, 128, 256)
PRECISION = 0.03
"""Of the size at which the GPU breaks even."""

_Size = int | str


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
            "assumptions": list(map(str, best.assumptions)),
        }


@dataclass(frozen=True)
class Offload:
    """A kernel whose grid and arguments are expressions in ``n``, such as ``"n / 256"``.

    Grids and lengths are rounded up. Arguments such as ``"f32[n]"`` are buffers, in host memory of
    the kind ``memory``, and ``upload`` and ``download`` have the keys of those that are copied.
    """

    kernel: KernelLike
    device: DeviceLike
    grid: _Size | Sequence[_Size]
    block: int | Sequence[int]
    args: Mapping[Any, Any]
    upload: Sequence[Any] = ()
    download: Sequence[Any] = ()
    memory: str = "pinned"
    shared: int = 0
    _parsed: dict[str, Expression] = field(default_factory=dict, init=False, repr=False)

    def __post_init__(self) -> None:
        for key in self._copied:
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
        program, each = Program(self.device), -(-size // chunks)
        shared = self._buffers(program, each, growing=False)
        first = program.stream(0)
        first.upload(*self._among(self.upload, shared))
        ready, ends = first.record(), []
        for stream in map(program.stream, range(chunks)):
            own = self._buffers(program, each, growing=True)
            stream.upload(*self._among(self.upload, own))
            stream.wait(ready)
            stream.launch(self._kernel, **self._launch(each, shared | own))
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
        most = size // self._unit if self._is_divisible else 1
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
        does. The search tries whole blocks, and takes the two times to cross once.
        """

        def compared(n: int) -> BreakEven:
            progress.report(f"Trying n = {n:,}")
            with progress.silenced():
                return BreakEven(n, self.run(n).time_us, self._cpu_time_us(cpu_us, n, size))

        best, low, high = compared(size), 0, -(-size // self._unit)
        if best.gpu_us >= best.cpu_us:
            return None
        while high - low > max(PRECISION * high, 1):
            middle = max(math.isqrt(low * high), low + 1)
            tried = compared(middle * self._unit)
            if tried.gpu_us < tried.cpu_us:
                best, high = tried, middle
            else:
                low = middle
        return best

    def _cpu_time_us(self, cpu_us: float | str, n: int, size: int) -> float:
        time_us = self._value(cpu_us, n) * (1 if self._grows(cpu_us) else n / size)
        if time_us < 0:
            raise GpusimError(f"the CPU's time {cpu_us} is negative at n = {n}. Correct it.")
        return time_us

    @cached_property
    def _kernel(self) -> Kernel:
        return as_kernel(self.kernel, devices.device(self.device).compute_capability)

    @cached_property
    def _lengths(self) -> dict[Any, re.Match[str]]:
        """The declaration of each buffer: its type, its length and whether it is random."""
        found = {key: SIZED_BUFFER.fullmatch(str(v).strip()) for key, v in self.args.items()}
        return {key: declaration for key, declaration in found.items() if declaration}

    @property
    def _copied(self) -> list[Any]:
        return [*self.upload, *self.download]

    @property
    def _unit(self) -> int:
        return int(max(_sizes(self.block)))

    @property
    def _is_divisible(self) -> bool:
        lengths = (self._expression(declaration[2]) for declaration in self._lengths.values())
        n = self._expression("n")
        return all(not (each.free_symbols and (each / n).free_symbols) for each in lengths)

    def _buffers(self, program: Program, n: int, growing: bool) -> dict[Any, Buffer]:
        """Those whose lengths depend on ``n``, or the others. What is not copied is on the GPU."""
        return {
            key: program.buffer(
                key,
                f"{declared[1]}[{math.ceil(self._value(declared[2], n))}]{declared[3] or ''}",
                self.memory if key in self._copied else "pinned",
            )
            for key, declared in self._lengths.items()
            if self._grows(declared[2]) == growing
        }

    def _among(self, keys: Sequence[Any], buffers: Mapping[Any, Buffer]) -> Iterator[Buffer]:
        return (buffers[key] for key in keys if key in buffers and self.memory != "zero-copy")

    def _launch(self, n: int, buffers: Mapping[Any, Buffer]) -> dict[str, Any]:
        args = {key: buffers.get(key) or self._argument(v, n) for key, v in self.args.items()}
        grid = [math.ceil(self._value(size, n)) for size in _sizes(self.grid)]
        return {"grid": grid, "block": self.block, "args": args, "shared": self.shared}

    def _argument(self, value: Any, n: int) -> Any:
        is_formula = isinstance(value, str) and not value.startswith("@")
        return self._value(value, n) if is_formula and re.search(r"\bn\b", value) else value

    def _grows(self, text: float | str) -> bool:
        return bool(self._expression(text).free_symbols)

    def _value(self, text: float | str, n: int) -> float:
        return evaluate(self._expression(text), {"n": n})

    def _expression(self, text: float | str) -> Expression:
        if (text := str(text)) not in self._parsed:
            self._parsed[text] = parse(text, ["n"])
        return self._parsed[text]


def _sizes(shape: Any) -> Sequence[Any]:
    return [shape] if isinstance(shape, int | str) else list(shape)
