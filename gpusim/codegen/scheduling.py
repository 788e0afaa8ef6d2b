"""Instruction scheduling, as ptxas does it: hoist loads as far as register pressure allows."""

import heapq
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from itertools import islice

from gpusim.codegen.operations import LOADS, SCHEDULING_BARRIERS, Op, Trait, Unit
from gpusim.codegen.timing import Timings
from gpusim.ptx.flow import is_jump

_LEAST_SPARE = 12
"""ptxas would sooner rematerialise values than leave itself fewer registers than this."""

_LOOK_BACK = 32  # a load is checked against so many stores, and is taken to alias the one before
_FAR, _NEAR, _OTHER = range(3)
"""What an operation leads to: a load from global or local memory, another load, or no load."""

_FREE_MOVES = {_FAR: 0, _NEAR: 16, _OTHER: 16}
"""An operation can be hoisted over so many others whatever the register pressure."""


class RegisterPressure:
    """How many registers are free as operations issue."""

    def __init__(
        self, budget: int, inputs: Mapping[str, int], ops: list[Op], live_out: Iterable[Op | str]
    ) -> None:
        """``inputs`` has the words of each value that is live on entry."""
        self.spare = max(budget - sum(inputs.values()), _LEAST_SPARE)
        self._words: dict[Op | str, int] = {op: op.words for op in ops}
        self._words.update(inputs.items())
        self._users = Counter(need for op in ops for need in op.needs)
        self._users.update(live_out)

    def growth(self, op: Op) -> int:
        """By how many words an operation raises the registers in use."""
        users, words = self._users, self._words
        freed = sum([words.get(need, 0) for need in op.needs if users[need] == 1])
        return (op.words if op in users else 0) - freed

    def take(self, op: Op) -> None:
        """Account for an operation."""
        self.spare -= self.growth(op)
        for need in op.needs:
            self._users[need] -= 1


def schedule(ops: list[Op], registers: RegisterPressure, timing: Timings) -> list[Op]:
    """The operations in issue order."""
    result: list[Op] = []
    for segment, boundary in _segments(ops):
        _order_accesses(segment)
        result += _ListScheduler(segment, registers, timing).run() + boundary
        for op in boundary:
            registers.take(op)
    return result


def update_in_place(ops: list[Op], counters: frozenset[str]) -> None:
    """A loop's counter or pointer is stepped after its old value was read, in the same register."""
    readers: dict[Op | str, list[Op]] = defaultdict(list)
    for op in ops:
        for name in counters.intersection(op.needs):
            if name in op.origin.writes and not op.site:
                op.after += readers.pop(name, ())
            else:
                readers[name].append(op)


def _segments(ops: list[Op]) -> Iterator[tuple[list[Op], list[Op]]]:
    """The operations between scheduling barriers, each with the barrier that follows."""
    start = 0
    for at, op in enumerate(ops):
        if op.unit in SCHEDULING_BARRIERS or (op.unit == Unit.ISSUE and is_jump(op.origin)):
            yield ops[start:at], [op]
            start = at + 1
    yield ops[start:], []


def _order_accesses(ops: list[Op]) -> None:
    """Keep each access behind the earlier ones that may touch the same bytes."""
    stores: dict[str, list[Op]] = defaultdict(list)
    loads: dict[str, list[Op]] = defaultdict(list)
    for op in ops:
        if op.site is None or Trait.READ_ONLY in op.traits:
            continue
        space = op.site.space
        if op.unit in LOADS and Trait.VOLATILE not in op.traits:
            recent = stores[space][: -_LOOK_BACK - 2 : -1]
            aliases = (s for n, s in enumerate(recent) if n == _LOOK_BACK or not _disjoint(s, op))
            op.after = list(islice(aliases, 1))
            loads[space].append(op)
        else:
            op.after = stores[space][-1:] + loads.pop(space, [])
            stores[space].append(op)


def _disjoint(a: Op, b: Op) -> bool:
    if not (a.site and b.site) or a.address.key != b.address.key:
        return False
    distance = abs(a.address.constant - b.address.constant)
    return distance >= max(a.site.width_bytes, b.site.width_bytes)


def _kind(op: Op) -> int:
    if op.unit in (Unit.GLOBAL_LOAD, Unit.LOCAL_LOAD):
        return _FAR
    return _NEAR if op.unit in LOADS or op.unit == Unit.SPECIAL else _OTHER


class _ListScheduler:
    """Picks what can start first. Ties go to what leads to a load, and then to the oldest.

    Operations are known by their positions in program order.
    """

    def __init__(self, ops: list[Op], registers: RegisterPressure, timing: Timings) -> None:
        self._ops, self._registers, self._timing = ops, registers, timing
        position: dict[Op | str, int] = {op: at for at, op in enumerate(ops)}
        self._users: list[list[int]] = [[] for _ in ops]
        self._followers: list[list[int]] = [[] for _ in ops]
        self._blockers = [0] * len(ops)
        for at, op in enumerate(ops):
            for edges, earlier in ((self._users, op.needs), (self._followers, op.after)):
                for each in filter(position.__contains__, earlier):
                    edges[position[each]].append(at)
                    self._blockers[at] += 1
        self._pipes = [timing[op.unit].pipe or op.unit for op in ops]  # a queue for each
        self._goals = self._find_goals()
        self._issued = [0, 0, 0]  # of each kind
        self._is_done, self._oldest = [False] * (len(ops) + 1), 0
        self._clock, self._ready_at = 0.0, [0.0] * len(ops)
        self._free_at: dict[int, float] = defaultdict(float)
        self._waiting = [(0.0, at) for at, count in enumerate(self._blockers) if not count]
        self._ready: dict[tuple[int, int], list[int]] = defaultdict(list)

    def _find_goals(self) -> list[tuple[int, int]]:
        """The most urgent load that each operation leads to: its kind, and its number in that."""
        counts, goals = [0, 0, 0], []
        for kind in map(_kind, self._ops):
            goals.append((kind, counts[kind]))
            counts[kind] += kind != _OTHER
        for at in reversed(range(len(goals))):
            if _kind(self._ops[at]) == _OTHER or self._ops[at].unit == Unit.SPECIAL:
                goals[at] = min([goals[at], *(goals[user] for user in self._users[at])])
        return goals

    def run(self) -> list[Op]:
        order: list[Op] = []
        while len(order) < len(self._ops):
            while self._waiting and self._waiting[0][0] <= self._clock:
                at = heapq.heappop(self._waiting)[1]
                heapq.heappush(self._ready[self._goals[at][0], self._pipes[at]], at)
            if queue := self._best():
                order.append(self._issue(heapq.heappop(queue)))
            else:
                self._clock = self._waiting[0][0]
        return order

    def _best(self) -> list[int] | None:
        """The queue whose first operation fits in the registers and can start first."""
        heads = sorted(
            (max(self._free_at[pipe], self._clock), kind, queue[0], queue)
            for (kind, pipe), queue in self._ready.items()
            if queue
        )
        return next((queue for _, _, at, queue in heads if self._fits(at)), None)

    def _fits(self, at: int) -> bool:
        """What leads to a load leaves a register for each load that comes before that one."""
        kind, number = self._goals[at]
        if at - self._oldest <= _FREE_MOVES[kind]:
            return True
        reserved = max(number - self._issued[kind], 0)
        growth = self._registers.growth(self._ops[at])
        return growth <= 0 or growth + reserved <= self._registers.spare

    def _issue(self, at: int) -> Op:
        op, pipe, timing = self._ops[at], self._pipes[at], self._timing[self._ops[at].unit]
        self._registers.take(op)
        self._issued[_kind(op)] += 1
        start = max(self._clock, self._free_at[pipe])
        self._free_at[pipe] = start + timing.interval * op.passes
        self._clock, self._is_done[at] = start + 1, True
        while self._is_done[self._oldest]:
            self._oldest += 1
        self._release(self._users[at], start + timing.latency + op.lag_cycles)
        self._release(self._followers[at], start)
        return op

    def _release(self, blocked: list[int], time: float) -> None:
        for at in blocked:
            self._ready_at[at] = max(self._ready_at[at], time)
            self._blockers[at] -= 1
            if not self._blockers[at]:
                heapq.heappush(self._waiting, (self._ready_at[at], at))
