"""The critical path of one warp, as a count of each latency that lies on it.

The warp issues in order and waits on its scoreboard, as in the engine, with the SM to itself.
The device's latencies choose the path; the counts then let them vary.
"""

import operator
from collections import Counter

import numpy as np

from gpusim.analysis.formula.locality import Locality
from gpusim.codegen.operations import Trait, Unit
from gpusim.engine.parameters import NO_PIPE, unit_timing
from gpusim.engine.state import TICKS
from gpusim.lower.chunks import Target

_WAITS = {
    **{unit: unit.name.lower() for unit in map(Unit, range(Unit.TENSOR, Unit.CONVERT + 1))},
    Unit.SPECIAL: "constant",
    Unit.CONSTANT: "constant",
    Unit.SHUFFLE: "shuffle",
    Unit.SHARED_LOAD: "shared",
    Unit.SHARED_ATOMIC: "shared",
    Unit.GLOBAL_LOAD: "l1",
    Unit.LOCAL_LOAD: "l1",
}
"""What the result of each unit waits for, if it does not go beyond L1."""
_KINDS = ("cycles", "issue", "memory", "branch", "barrier", *dict.fromkeys(_WAITS.values()))

Moment = tuple[float, ...]
"""A time in cycles, and then how many waits of each kind lead up to it. Later ones are greater."""
Pending = frozenset[tuple[int, Moment]]
"""The scoreboard slots that are not yet ready, from the moment at which the warp is free."""

_START: Moment = (0.0,) * len(_KINDS)


def critical_path(block: Locality, target: Target) -> dict[str, float]:
    """The path through every step that the block takes. Equal steps are walked once."""
    warp, pending = _Warp(target), Pending()
    walked: dict[object, tuple[Moment, Pending]] = {}
    times: Counter[Moment] = Counter()
    for step, weight in zip(block.stream.steps.tolist(), block.weights.tolist(), strict=True):
        first_op, end_op, first_access, end_access, *_ = step
        if weight > 0:
            key = first_op, end_op, block.misses[first_access:end_access].tobytes(), pending
            if key not in walked:
                walked[key] = warp.walk(*key)
            duration, pending = walked[key]
            times[duration] += weight
    times[max((moment for _, moment in pending), default=_START)] += 1
    sums = np.array(list(times.values())) @ np.array(list(times))
    path = {f"path_{kind}": amount for kind, amount in zip(_KINDS[1:], sums[1:], strict=True)}
    phases = max(path["path_barrier"], 1)
    return path | {"lockstep_loads": min(path["path_memory"], phases)}


class _Warp:
    def __init__(self, target: Target) -> None:
        device = target.device
        self._ops, self._timing = target.code.ops, unit_timing(device).tolist()
        self._waits = {
            unit: _wait(kind, self._timing[unit][-1] / TICKS) for unit, kind in _WAITS.items()
        }
        self._miss = _wait("memory", device.l2.latency_cycles)
        self._branch = _wait("branch", device.sm.branch_latency_cycles)
        self._holds = {
            Unit.BRANCH: _wait("branch", device.sm.branch_latency_cycles, 0.5),
            Unit.BARRIER: _wait("barrier", device.sm.barrier_latency_cycles),
            Unit.FENCE: self._miss,
        }

    def walk(
        self, first_op: int, end_op: int, misses: bytes, pending: Pending
    ) -> tuple[Moment, Pending]:
        """How long a routine holds the warp, and what it leaves pending."""
        free, slots, gates = _START, dict(pending), dict[int, Moment]()
        fields = ["unit", "traits", "passes", "lag_cycles", "access", "result"]
        rows = self._ops[first_op:end_op][[*fields, "first", "second", "third"]].tolist()
        for unit, traits, passes, lag_cycles, access, result, *sources in rows:
            ready = max(slots.get(each, _START) for each in sources)
            if unit == Unit.JOIN:
                slots[result] = ready
                continue
            pipe, interval, _ = self._timing[unit]
            now = max(ready, free, gates.get(pipe, _START))
            if pipe > NO_PIPE:
                gates[pipe] = _after(now, _issuing(round(interval * passes / TICKS)))
            is_miss = access >= 0 and misses[access] and not traits & Trait.NO_WAIT
            wait = self._miss if is_miss else self._waits.get(unit, _START)
            slots[result] = _after(_after(now, wait), _issuing(lag_cycles))
            is_taken = unit == Unit.BRANCH and traits & Trait.TAKEN
            free = _after(now, self._branch if is_taken else self._holds.get(unit, _issuing(1)))
        later = ((slot, ready) for slot, ready in slots.items() if ready[0] > free[0])
        return free, Pending((slot, tuple(map(operator.sub, ready, free))) for slot, ready in later)


def _wait(kind: str, latency_cycles: float, times: float = 1) -> Moment:
    return (round(latency_cycles * times), *(times * (each == kind) for each in _KINDS[1:]))


def _issuing(cycles: int) -> Moment:
    return (cycles, cycles, *_START[2:])


def _after(moment: Moment, wait: Moment) -> Moment:
    return tuple(map(operator.add, moment, wait))
