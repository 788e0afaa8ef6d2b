"""Work that runs at the same time, and so shares the SMs, the memory system and the link."""

import math
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import lru_cache

import simpy

_INSTANT_US = 1e-6


@dataclass(frozen=True, eq=False)
class Demand:
    """What some work takes when it runs alone: its time, and its share of each resource.

    ``slots`` is the share of the chip's room for blocks that it fills.
    """

    time_us: float
    shares: Mapping[str, float] = field(default_factory=dict)
    slots: float = 0.0


@dataclass(eq=False, slots=True)
class _Running:
    demand: Demand
    left_us: float
    done: simpy.Event
    speed: float = 0.0
    started_us: float = math.inf


class Sharing:
    """Advances all running work, each at the speed that the others leave it."""

    def __init__(self, env: simpy.Environment) -> None:
        self._env, self._updated_us = env, 0.0
        self._running: list[_Running] = []
        self._alarm: simpy.Event | None = None

    def run(self, demand: Demand) -> simpy.Event:
        """Start some work. The event is its end, and its value is when it first advanced."""
        self._advance()
        self._running.append(work := _Running(demand, demand.time_us, self._env.event()))
        self._plan()
        return work.done

    def _advance(self) -> None:
        elapsed_us, self._updated_us = self._env.now - self._updated_us, self._env.now
        for work in self._running:
            work.left_us -= work.speed * elapsed_us

    def _plan(self) -> None:
        """Set the speeds, and an alarm for the next end. An earlier alarm no longer counts."""
        now, soonest_us, first = self._env.now, math.inf, None
        demands = tuple(work.demand for work in self._running)
        for work, speed in zip(self._running, speeds(demands), strict=True):
            work.speed = speed
            if speed:
                work.started_us = min(work.started_us, now)
                if work.left_us / speed < soonest_us:
                    soonest_us, first = work.left_us / speed, work
        if first:
            self._alarm = self._env.timeout(max(soonest_us, 0), first)
            self._alarm.callbacks.append(self._finish)

    def _finish(self, alarm: simpy.Event) -> None:
        if alarm is self._alarm:
            self._advance()
            for work in list(self._running):
                if work is alarm.value or (work.speed and work.left_us < _INSTANT_US):
                    self._running.remove(work)
                    work.done.succeed(work.started_us)
            self._plan()


@lru_cache(maxsize=1024)
def speeds(demands: tuple[Demand, ...]) -> tuple[float, ...]:
    """The speed of each piece of work, given in order of arrival. Its speed alone is 1.

    Earlier kernels get their slots first. A resource that is then asked for too much is split
    evenly, and what a light user leaves goes to the others.
    """
    free, granted, asked = 1.0, [], defaultdict(list)
    for demand in demands:
        taken = min(demand.slots, free)
        free -= taken
        speed = taken / demand.slots if demand.slots else 1.0
        granted.append(speed)
        for name, share in demand.shares.items():
            asked[name].append(speed * share)
    fair = {name: _fair_share(shares) for name, shares in asked.items()}
    return tuple(
        min([speed, *(fair[name] / share for name, share in demand.shares.items() if share)])
        for demand, speed in zip(demands, granted, strict=True)
    )


def _fair_share(shares: list[float]) -> float:
    """The most that any one user gets of a resource, under max-min fairness."""
    left = 1.0
    for served, share in enumerate(sorted(shares)):
        if share > (even := left / (len(shares) - served)):
            return even
        left -= share
    return math.inf
