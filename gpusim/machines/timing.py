"""When each access happens. Every warp is a SimPy process."""

from collections.abc import Generator, Mapping, Sequence
from typing import NamedTuple

import simpy

Events = Generator[simpy.Event, None, None]


class Request(NamedTuple):
    """One access by a warp. ``memory`` is a position in the machine's list of latencies."""

    memory: int
    stages: int


Phase = Mapping[int, Sequence[Request]]
"""What each warp, by number, requests between two barriers."""

Team = Sequence[Phase]
"""The phases of warps that synchronise with each other: those of a DMM, or of a block slot."""


def duration(teams: Sequence[Team], latencies: Sequence[int], warps: int) -> int:
    """The time units until all teams are done. Each memory serves requests as they arrive.

    A time unit is ``warps`` ticks of SimPy's clock, and warp i acts at tick i of a unit. So of two
    requests in the same unit, the one from the lower warp is served first.
    """
    env, free_at = simpy.Environment(), [0] * len(latencies)

    def run_warp(number: int, requests: Sequence[Request]) -> Events:
        for memory, stages in requests:
            # One stage enters the pipeline in each time unit, and the warp waits for the last.
            free_at[memory] = max(free_at[memory], int(env.now) // warps) + stages
            done = free_at[memory] + latencies[memory] - 1
            yield env.timeout(done * warps + number - env.now)

    def run_team(team: Team) -> Events:
        for phase in filter(None, team):
            yield env.all_of([env.process(run_warp(each, phase[each])) for each in sorted(phase)])

    for team in teams:
        env.process(run_team(team))
    env.run()
    return int(env.now) // warps
