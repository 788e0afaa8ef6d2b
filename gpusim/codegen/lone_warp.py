"""Time one warp that has its SM to itself, by the rules of ``engine/warps.py``.

There are no addresses here, so an access has no conflicts, and hits in L1 unless the caller says.
"""

import operator
from collections.abc import Hashable, Sequence
from typing import NamedTuple

from gpusim._util.arrays import Array
from gpusim.codegen.operations import ARITHMETIC, SHARED, Trait, Unit
from gpusim.codegen.timing import LSU, NO_PIPE, Timings, unit_timing
from gpusim.devices.spec import Device

_LATENCIES = {unit: unit.name.lower() for unit in (Unit.TENSOR, *ARITHMETIC, Unit.SHUFFLE)}
_LATENCIES |= dict.fromkeys((Unit.SPECIAL, Unit.CONSTANT), "constant")
_LATENCIES |= dict.fromkeys(SHARED, "shared")
_LATENCIES |= dict.fromkeys((Unit.GLOBAL_LOAD, Unit.LOCAL_LOAD, Unit.GLOBAL_ATOMIC), "l1")
_HOLDS = {Unit.BRANCH: "branch", Unit.BARRIER: "barrier", Unit.FENCE: "memory"}
WAITS = tuple(dict.fromkeys(("issue", *_HOLDS.values(), *_LATENCIES.values())))
"""What a warp's time is made of. ``issue`` is counted in cycles, and the others in latencies."""

Moment = tuple[float, ...]
"""A time in cycles, and then how much of each of WAITS leads up to it. Later ones are greater."""
Pending = frozenset[tuple[Hashable, Moment]]
"""The registers and pipes that are not yet ready, and how long each still needs."""

_START: Moment = (0.0,) * (1 + len(WAITS))
_ALL_RESULTS = "all results"


class Issue(NamedTuple):
    """An operation, with the fields of ``assembly.OP``. Registers may have any names."""

    unit: Unit
    traits: int
    reads: int
    passes: int
    lag_cycles: int
    access: int
    results: Sequence[Hashable]
    sources: Sequence[Hashable]
    stall_cycles: int = 0  # the stall count, in real SASS


def issues(ops: Array) -> list[Issue]:
    """The operations in some rows of compiled code."""
    rows = ops[[*Issue._fields[:6], "result", "first", "second", "third"]].tolist()
    return [Issue._make((*row[:6], row[6:7], row[7:], 0)) for row in rows]


class LoneWarp:
    """Issues in order. ``now`` is the moment from which it could issue again."""

    def __init__(self, device: Device, timing: Timings | None = None) -> None:
        self._device, self._timing = device, timing or unit_timing(device)
        self.restart(Pending())

    def restart(self, pending: Pending) -> None:
        """Set the clock to zero, with some work under way."""
        self.now, self._ready = _START, dict(pending)

    def pending(self) -> Pending:
        """The work that is under way."""
        later = ((name, at) for name, at in self._ready.items() if at[0] > self.now[0])
        return Pending((name, tuple(map(operator.sub, at, self.now))) for name, at in later)

    def end(self) -> Moment:
        """When all that has issued is done."""
        return max([self.now, *self._ready.values()])

    def operands_at(self, op: Issue) -> Moment:
        """When an operation's sources are ready."""
        return max((self._ready.get(name, _START) for name in op.sources), default=_START)

    def issue(self, op: Issue, memory_cycles: float | None = None) -> None:
        """Wait for an operation's sources and pipe, and issue it. A miss gives its latency."""
        ready, sm, timing = self._ready, self._device.sm, self._timing[op.unit]
        if op.unit == Unit.JOIN:
            ready.update(dict.fromkeys(op.results, self.operands_at(op)))
            return
        pipe = "pipe", timing.pipe
        backlog_cycles = self._device.l1.queue_cycles * (timing.pipe == LSU)
        opens = _after(ready.get(pipe, _START), -backlog_cycles)
        issued = max(self.now, self.operands_at(op), opens)
        start = max(issued, ready.get(pipe, _START))
        if timing.pipe != NO_PIPE:
            ready[pipe] = _after(start, timing.interval * op.passes)
        cycles = max(1 / sm.issue_per_cycle, op.reads / sm.register_reads_per_cycle)
        self.now = _after(issued, max(cycles, op.stall_cycles))
        result = _after(start, op.lag_cycles)
        if op.unit in _LATENCIES and not op.traits & Trait.NO_WAIT:
            hit = timing.latency, _LATENCIES[op.unit]
            result = _after(result, *(hit if memory_cycles is None else (memory_cycles, "memory")))
        elif op.unit in _HOLDS:
            self.now = max(self.now, self._released(op, issued))
        ready.update(dict.fromkeys(op.results, result))
        ready[_ALL_RESULTS] = max(ready.get(_ALL_RESULTS, _START), result)

    def _released(self, op: Issue, issued: Moment) -> Moment:
        """When a branch, a barrier or a fence lets the warp go on."""
        if op.traits & Trait.NO_WAIT or op.access >= 0:  # bar.arrive, or an mbarrier
            return issued
        times = 0.5 if op.unit == Unit.BRANCH and not op.traits & Trait.TAKEN else 1
        held = _after(issued, self._timing[op.unit].hold, _HOLDS[op.unit], times)
        return max(held, self._ready.get(_ALL_RESULTS, held)) if op.unit == Unit.FENCE else held


def _after(moment: Moment, cycles: float, kind: str = "issue", times: float = 1) -> Moment:
    """A later moment: by some cycles of issue, or by ``times`` a latency of so many cycles."""
    later = list(moment)
    later[0] += cycles * times
    later[1 + WAITS.index(kind)] += cycles if kind == "issue" else times
    return tuple(later)
