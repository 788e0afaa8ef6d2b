"""The Discrete, Unified and Hierarchical Memory Machines, and the arrays in their memories."""

import operator
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any, ClassVar, Literal

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from gpusim._util.arrays import Array
from gpusim.errors import GpusimError
from gpusim.machines.races import Races
from gpusim.machines.stages import IDLE, address_groups, congestion
from gpusim.machines.timing import Request, Team, duration

MAX_THREADS = 1 << 24
MAX_WORDS = 1 << 28  # in one array
MAX_ACCESSES = 1 << 24  # by warps, in the life of one machine

Space = Literal["global", "shared"]

_request = cache(Request)  # few are distinct, and a long run holds millions


def whole(name: str, value: Any, most: int = MAX_THREADS, least: int = 1) -> int:
    """An integer argument, checked to be in range."""
    if not hasattr(value, "__index__") or not least <= operator.index(value) <= most:
        raise GpusimError(f"{name}={value!r}: give a whole number from {least} to {most:,}")
    return operator.index(value)


class MemoryMachine:
    """Threads in warps of ``width``, and a memory pipeline that is ``latency`` time units long.

    Indexing one of its arrays is a memory access by every thread, and adds to ``time``. With
    ``in_step``, all warps wait for each other after every access.
    """

    kind: ClassVar[str]
    dmms = 1

    def __init__(self, width: int, latency: int, threads: int, *, in_step: bool = False) -> None:
        self.width, self.latency = whole("width", width), whole("latency", latency)
        self.threads, self.in_step = whole("threads", threads), in_step
        self.threads_per_dmm = self.threads // self.dmms
        self.warps_per_dmm = -(-self.threads_per_dmm // self.width)
        self.warps = self.dmms * self.warps_per_dmm
        self.thread = np.arange(self.threads)
        """Each thread's index. ``dmm`` is the index of its DMM, and ``rank`` its index in it."""
        self.dmm, self.rank = np.divmod(self.thread, self.threads_per_dmm)
        self.stages = {"global": 0, "shared": 0}
        """The pipeline stages used so far. A DMM's memory is shared, and a UMM's is global."""
        self._lane = self.dmm * self.warps_per_dmm * self.width + self.rank
        self._is_active = np.ones(self.threads, bool)
        self._elapsed = self._accesses = self._barriers = self._local_barriers = 0
        self._phases: list[list[dict[int, list[Request]]]] = []  # by local barrier, then by DMM
        self._open_phase()

    def __repr__(self) -> str:
        dmms = f", dmms={self.dmms}" * (self.kind == "HMM")
        return (
            f"{self.kind}(width={self.width}, latency={self.latency}, threads={self.threads}{dmms})"
        )

    @property
    def time(self) -> int:
        """The time units that all accesses so far have taken."""
        return self._elapsed + self._duration(list(zip(*self._phases, strict=True)))

    def array(self, values: ArrayLike) -> "Words":
        """A flat copy of some values in the machine's memory, aligned to the width."""
        return Words(self, np.array(values).ravel(), is_local=False)

    def zeros(self, size: int, dtype: DTypeLike = float) -> "Words":
        """An array of zeros."""
        return self.array(np.zeros(whole("size", size, MAX_WORDS), dtype))

    def rounds(self, count: int) -> Iterator[Array]:
        """Share out ``range(count)``: in round t, thread i gets t * threads + i."""
        for first in range(0, whole("count", count, MAX_WORDS, 0), self.threads):
            yield np.arange(first, min(first + self.threads, count))

    @contextmanager
    def where(self, condition: ArrayLike) -> Iterator[None]:
        """Inside, only the threads whose condition holds make requests. The others read zeros."""
        holds, before = self._per_thread(condition, "b", "a condition"), self._is_active
        self._is_active = before & np.pad(holds, (0, self.threads - len(holds)))
        try:
            yield
        finally:
            self._is_active = before

    def barrier(self) -> None:
        """All threads wait until every access so far is complete."""
        self._elapsed = self.time
        self._barriers += 1
        self._phases.clear()
        self._open_phase()

    def space_of(self, wanted: Space) -> Space:
        """Where data meant for global or shared memory lies on this machine."""
        return "shared" if self.kind == "DMM" else "global" if self.kind == "UMM" else wanted

    def stages_of(self, words: Array, space: Space = "global") -> Array:
        """The stages of some accesses. Each row has the addresses of one; -1 is no request."""
        rule = congestion if self.space_of(space) == "shared" else address_groups
        return rule(words, self.width)

    def requests(self, words: Array, warps: Array, space: Space) -> Iterator[tuple[int, Request]]:
        """Count one access for each row of ``words``. Yields each active row and its request."""
        stages = self.stages_of(words, space)
        rows = np.flatnonzero(stages)
        self.check_room(len(rows))
        self._accesses += len(rows)
        self.stages[self.space_of(space)] += int(stages.sum())
        is_local = self.kind == "HMM" and space == "shared"
        memories = (1 + warps[rows] // self.warps_per_dmm) * is_local
        return zip(
            rows.tolist(), map(_request, memories.tolist(), stages[rows].tolist()), strict=True
        )

    def check_room(self, accesses: int) -> None:
        """Refuse more warp accesses than can be held and timed."""
        if self._accesses + accesses > MAX_ACCESSES:
            raise GpusimError(
                f"a machine makes at most {MAX_ACCESSES:,} warp accesses; use a smaller problem"
            )

    def perform(self, teams: Sequence[Team]) -> int:
        """Run some teams' requests between two barriers. Returns the time that they took."""
        self.barrier()
        taken = self._duration(teams)
        self._elapsed += taken
        return taken

    def _duration(self, teams: Sequence[Team]) -> int:
        return duration(teams, [self.latency, *[1] * self.dmms], self.warps)

    def _open_phase(self) -> None:
        self._local_barriers += 1
        self._phases.append([defaultdict(list) for _ in range(self.dmms)])

    def _per_thread(self, values: ArrayLike, kinds: str, what: str) -> Array:
        array = np.asarray(values)
        if array.ndim != 1 or len(array) > self.threads or array.dtype.kind not in kinds:
            raise GpusimError(
                f"{what} is an array of {'booleans' if kinds == 'b' else 'integers'}, one for each "
                f"of up to {self.threads} threads; compute it from machine.rounds() or .thread"
            )
        return array

    def _access(self, threads: Array, addresses: Array, space: Space) -> None:
        words = np.full((self._lane[threads[-1]] // self.width + 1, self.width), IDLE)
        words.ravel()[self._lane[threads]] = addresses
        for warp, request in self.requests(words, np.arange(len(words)), space):
            self._phases[-1][warp // self.warps_per_dmm][warp].append(request)
        if self.in_step:
            self.barrier()


class DMM(MemoryMachine):
    """The Discrete Memory Machine, a model of shared memory: each bank serves one word a stage."""

    kind = "DMM"


class UMM(MemoryMachine):
    """The Unified Memory Machine, a model of global memory: a stage serves one address group."""

    kind = "UMM"


class HMM(MemoryMachine):
    """The Hierarchical Memory Machine: ``dmms`` DMMs of latency 1 that share one UMM."""

    kind = "HMM"

    def __init__(
        self, width: int, latency: int, threads: int, dmms: int, *, in_step: bool = False
    ) -> None:
        self.dmms = whole("dmms", dmms, MAX_THREADS // whole("width", width))
        if whole("threads", threads) % self.dmms:
            raise GpusimError(f"threads={threads}: give a multiple of dmms={dmms}")
        super().__init__(width, latency, threads, in_step=in_step)

    def shared(self, size: int, dtype: DTypeLike = float) -> "Words":
        """An array of zeros in each DMM's shared memory. A thread sees its own DMM's."""
        words = whole("size", size, MAX_WORDS // self.dmms) * self.dmms
        return Words(self, np.zeros(words, dtype), is_local=True)

    def local_rounds(self, count: int) -> Iterator[Array]:
        """Each DMM shares out all of ``range(count)`` among its own threads."""
        for first in range(0, whole("count", count, MAX_WORDS, 0), self.threads_per_dmm):
            with self.where(first + self.rank < count):
                yield first + self.rank

    def local_barrier(self) -> None:
        """The threads of each DMM wait for each other."""
        self._open_phase()


class Words:
    """An array in a machine's memory. ``a[i]`` reads and ``a[i] = x`` writes, for all threads.

    Thread t uses ``i[t]``, and threads past the end of ``i`` are idle. ``values`` holds the
    contents, and using it costs nothing.
    """

    def __init__(self, machine: MemoryMachine, values: Array, is_local: bool) -> None:
        self.values = values
        self._machine, self._is_local = machine, is_local
        self._size = len(values) // machine.dmms if is_local else len(values)
        self._among_warps = Races(len(values), machine.warps)
        self._among_dmms = Races(len(values), machine.dmms) if machine.dmms > 1 else None

    def __len__(self) -> int:
        return self._size

    def __getitem__(self, index: Array) -> Array:
        threads, places = self._access(index, is_write=False)
        found = np.zeros(len(index), self.values.dtype)
        found[threads] = self.values[places]
        return found

    def __setitem__(self, index: Array, values: ArrayLike) -> None:
        if np.ndim(values) and np.shape(values) != np.shape(index):
            raise GpusimError("a write takes one value, or one for each index; give as many")
        threads, places = self._access(index, is_write=True)
        self.values[places] = np.broadcast_to(values, len(index))[threads]

    def _access(self, index: Array, is_write: bool) -> tuple[Array, Array]:
        """The threads that take part, and their places in ``values``."""
        machine = self._machine
        index = machine._per_thread(index, "iu", "an index")
        threads = np.flatnonzero(machine._is_active[: len(index)])
        addresses = index[threads].astype(np.int64)
        if (is_outside := (addresses < 0) | (addresses >= self._size)).any():
            raise GpusimError(
                f"thread {threads[is_outside][0]} uses word {addresses[is_outside][0]} of an array "
                f"of {self._size}; correct the index, or guard it with machine.where()"
            )
        places = addresses + machine.dmm[threads] * (self._size * self._is_local)
        if len(threads):
            self._check_order(threads, places, is_write)
            machine._access(threads, addresses, "shared" if self._is_local else "global")
        return threads, places

    def _check_order(self, threads: Array, places: Array, is_write: bool) -> None:
        machine = self._machine
        warps = machine._lane[threads] // machine.width
        racing = self._among_warps.clashes(places, warps, machine._local_barriers, is_write)
        if self._among_dmms and not self._is_local and not len(racing):
            dmms = machine.dmm[threads]
            racing = self._among_dmms.clashes(places, dmms, machine._barriers, is_write)
        if len(racing):
            raise GpusimError(
                f"two warps use word {racing[0] % self._size}, and one of them writes it; "
                "put machine.barrier() between the two accesses"
            )
