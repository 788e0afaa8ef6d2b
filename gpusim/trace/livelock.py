"""Detect a loop that can never end, even while some of its registers go on changing."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from gpusim.ptx.flow import Flow, Loop, is_jump
from gpusim.ptx.modifiers import MBARRIERS, READS_MEMORY
from gpusim.ptx.program import Program
from gpusim.ptx.syntax import Instruction
from gpusim.trace.frame import REGISTER_TYPES, Frame, Slots
from gpusim.trace.masks import Mask
from gpusim.trace.specials import reads_timer
from gpusim.trace.trips import NEVER, Sides, trips_until_change
from gpusim.trace.values import Sum, Value

_UNWATCHED_TRIPS, _LOOK_TRIPS = 1024, 32
"""The trips before the first look at what a loop's exits depend on, and between two looks."""


class CycleDetector:
    """Brent's cycle detection, on the active lanes and some of their registers."""

    def __init__(self, frame: Frame, slots: list[int]) -> None:
        self._frame, self._slots, self._looks = frame, slots, 0
        self._seen: tuple[Mask, int, list[Value]] | None = None

    def repeats(self, version: int = 0) -> bool:
        """Take a look. Returns whether all is as at an earlier one, with the same ``version``."""
        frame, seen = self._frame, self._seen
        self._looks += 1
        is_alike = seen is not None and seen[:2] == (frame.mask, version)
        if seen and is_alike and all(map(self._is_same, self._slots, seen[2])):
            return True
        if self._looks & (self._looks - 1) == 0:  # a power of two
            self._seen = frame.mask, version, [frame.values[slot] for slot in self._slots]
        return False

    def _is_same(self, slot: int, earlier: Value) -> bool:
        frame = self._frame
        now, bits = frame.values[slot], frame.bits[slot]
        if isinstance(now, Sum) and isinstance(earlier, Sum) and now[1:] == earlier[1:]:
            return (now.offset - earlier.offset) % (1 << bits) == 0
        a, b = (frame.algebra.array(each, REGISTER_TYPES[bits]) for each in (now, earlier))
        return not ((a != b) & frame.mask.lanes).any()


class ExitState(NamedTuple):
    """All that decides whether a trip is the last: some registers, and some counters' tests."""

    slots: list[int]
    counters: list[Instruction]


def exit_state(loop: Loop, slots: Slots) -> ExitState | None:
    """What a loop's exits depend on; None if that includes a clock or memory that may change."""
    program, induction = slots.program, slots.program.induction(loop)
    deciding = _deciding(program.flow, loop, induction.counters)
    if any(_is_volatile(program, each) for each in deciding):
        return None
    counters = [each for each in induction.counters if each in deciding]
    read = {name for each in deciding.difference(counters) for name in each.reads}
    return ExitState([slots.of[name] for name in sorted(induction.carried & read)], counters)


def _deciding(flow: Flow, loop: Loop, counters: tuple[Instruction, ...]) -> set[Instruction]:
    """The backward slice of the exits, over data and control. It stops at the counters' tests."""
    blocks = {each: block.index for block in flow.blocks_of(loop) for each in block.instructions}
    traced = flow.on_every_trip(loop)
    pending = [block.instructions[-1] for block in flow.exits(loop)]
    found: set[Instruction] = set()
    while pending:
        if (each := pending.pop()) in found or each not in blocks:
            continue
        found.add(each)
        if each not in counters:
            pending += [source for name in each.reads for source in flow.definitions[name]]
        pending += _jumps_towards(flow, blocks[each], traced)
    return found


def _jumps_towards(flow: Flow, block: int, traced: set[int]) -> Iterator[Instruction]:
    """The jumps on the paths from the blocks in ``traced`` to a block. It adds those it passes."""
    pending = [block]
    while pending:
        if (index := pending.pop()) not in traced:
            traced.add(index)
            pending += flow.graph.pred[index]
            lasts = (flow.blocks[before].instructions[-1] for before in flow.graph.pred[index])
            yield from filter(is_jump, lasts)


def _is_volatile(program: Program, instruction: Instruction) -> bool:
    if instruction.opcode in READS_MEMORY:
        stores = program.steering_stores
        return any(program.pointers.may_alias(instruction, store) for store in stores)
    return reads_timer(instruction) or instruction.opcode in MBARRIERS | {"call", "bar", "barrier"}


class ExitWatch:
    """Watches the exits of one visit to a loop whose trips cannot be derived.

    If their registers repeat while no counter's test changes, no lane leaves until one does.
    """

    def __init__(self, frame: Frame, state: ExitState) -> None:
        self._frame, self._state = frame, state
        self._trips = 0
        self._before: tuple[Mask, list[Sides]] | None = None
        self._cycle = CycleDetector(frame, state.slots)
        self._steady_until = 0

    def trips_ahead(self, is_in_step: bool) -> int:
        """Between two trips: how many more are certain to come, which may be NEVER."""
        self._trips += 1
        if not is_in_step or self._trips < _UNWATCHED_TRIPS:
            self._before, self._steady_until = None, 0
        elif self._trips % _LOOK_TRIPS == _LOOK_TRIPS - 1:
            self._before = self._frame.mask, self._sides()
        elif self._trips % _LOOK_TRIPS == 0 and self._before:
            return self._look(*self._before)
        return 0

    def _sides(self) -> list[Sides]:
        return [self._frame.compared[test] for test in self._state.counters]

    def _look(self, mask: Mask, before: list[Sides]) -> int:
        if mask != self._frame.mask:
            self._steady_until = 0
            return 0
        if self._trips >= self._steady_until:
            self._cycle = CycleDetector(self._frame, self._state.slots)
            self._steady_until = self._trips + self._steady_trips(before)
        if not self._cycle.repeats():
            return 0
        return NEVER if self._steady_until >= NEVER else self._steady_until - self._trips

    def _steady_trips(self, before: list[Sides]) -> int:
        """How many trips pass before a counter's test changes in any active lane."""
        frame, tests = self._frame, zip(self._state.counters, before, self._sides(), strict=True)
        trips = (trips_until_change(frame.algebra, *each) for each in tests)
        least = (int(np.where(frame.mask.lanes, each, NEVER).min()) for each in trips)
        return min(least, default=NEVER)
