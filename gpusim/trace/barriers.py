"""Lanes that wait at a block's barriers."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from gpusim._util.arrays import Array
from gpusim.ptx.modifiers import type_of
from gpusim.ptx.syntax import Immediate, Instruction
from gpusim.trace.clusters import in_whole_cluster
from gpusim.trace.faults import Fault
from gpusim.trace.frame import ALL, Frame, Slots
from gpusim.trace.masks import Mask
from gpusim.trace.semantics.dtypes import PRED, U32
from gpusim.trace.values import ONE, evaluate

BARRIERS_PER_BLOCK = 16
_FORMS = ({"sync"}, {"arrive"}, {"red", "popc"}, {"red", "and"}, {"red", "or"})
_OF_CLUSTER = -1, 0  # the key of the cluster's barrier

Key = tuple[int, int]
"""A barrier's number, and how many threads take part; 0 stands for all."""


class Barrier:
    """One ``bar`` or ``barrier`` instruction."""

    def __init__(self, instruction: Instruction, slots: Slots) -> None:
        self.instruction = instruction
        self._modes = set(instruction.modifiers) - {"cta", "aligned", type_of(instruction)}
        sources = instruction.sources
        self._is_of_cluster = instruction.opcode == "barrier.cluster.wait"
        if self._is_of_cluster:
            self._modes, sources = {"sync"}, (Immediate(_OF_CLUSTER[0]),)
        self.reduces, self.waits = "red" in self._modes, "arrive" not in self._modes
        is_whole = len(instruction.destinations) == self.reduces
        if not (self._modes in _FORMS and is_whole and 1 <= len(sources) - self.reduces <= 2):
            raise Fault(f"{instruction.mnemonic} is not a supported barrier; check its operands")
        numbers = sources[:-1] if self.reduces else sources  # the barrier's, and of its threads
        self._numbers = [slots.source(each, U32) for each in numbers]
        self.is_plain = self._modes == {"sync"} and sources == (Immediate(0),)
        """Whether it is ``__syncthreads()``."""
        if self.reduces:
            self.vote = slots.reader(sources[-1], PRED)
            self._result = slots.destination(instruction.destinations[0])

    def groups(self, frame: Frame, mask: Mask) -> Iterator[tuple[Key, Mask]]:
        """The lanes that name each barrier. Warps may name different ones."""
        if self._is_of_cluster:
            yield _OF_CLUSTER, mask
            return
        numbers = [frame.exact(slot) for slot in self._numbers]
        rest: Mask | None = mask
        while rest:
            same, key = rest, [0, 0]
            for at, number in enumerate(numbers):
                key[at] = number.offset
                if not number.is_uniform:
                    key[at] = frame.masks.bounds(number, same)[0]
                    same = frame.masks.split(same, evaluate(number) == key[at])[0] or same
            if key[0] >= BARRIERS_PER_BLOCK:
                raise Fault(f"there is no barrier {key[0]}; use 0 to {BARRIERS_PER_BLOCK - 1}")
            yield (key[0], key[1]), same
            rest = None if same is rest else frame.masks.split(rest, same.lanes)[1]

    def deliver(self, frame: Frame, mask: Mask, yes: Array, voters: Array) -> None:
        """Give the lanes that leave a reducing barrier its result."""
        outcome = yes == voters if "and" in self._modes else yes > 0
        result = yes.astype(np.uint32) if "popc" in self._modes else outcome
        frame.mask, frame.needed_elsewhere = mask, ALL
        frame.write_array(self._result, result[:, None])


class Waiter(NamedTuple):
    """Lanes at one barrier instruction, and the position at which they will go on."""

    barrier: Barrier
    mask: Mask
    then: int


class Barriers:
    """Who has reached each barrier, in every block of a batch."""

    def __init__(self, frame: Frame) -> None:
        self._frame = frame
        self.waiters: dict[Key, list[Waiter]] = {}
        self._passed: dict[Key, Array] = {}  # warps that arrived without waiting

    def waiting(self) -> list[Waiter]:
        """The waiters at all barriers."""
        return [each for group in self.waiters.values() for each in group]

    def arrive(self, waiter: Waiter) -> None:
        """Note that some lanes have reached a barrier."""
        for key, mask in waiter.barrier.groups(self._frame, waiter.mask):
            if waiter.barrier.waits:
                self.waiters.setdefault(key, []).append(waiter._replace(mask=mask))
            else:
                self._passed[key] = self._passed.get(key, 0) + mask.warps.sum(axis=1)

    def release(self, others: list[Mask]) -> list[Waiter]:
        """The waiters that may go on, given the lanes that are alive and at no barrier."""
        released: list[Waiter] = []
        for key in list(self.waiters):
            group = self.waiters.pop(key)
            elsewhere = others + [each.mask for each in self.waiting() + released]
            is_open = self._is_open(key, group, elsewhere)
            released += self._let_through(key, group, is_open)
        return released

    def _is_open(self, key: Key, group: list[Waiter], elsewhere: list[Mask]) -> Array:
        """In which blocks a barrier is complete. Threads that have exited do not hold it."""
        nobody = np.zeros((1, 1), bool)
        busy = sum((mask.warps for mask in elsewhere), nobody)
        if not key[1]:
            all_here = np.asarray(~busy.any(axis=1))
            return in_whole_cluster(self._frame, all_here) if key == _OF_CLUSTER else all_here
        present = (sum((each.mask.warps for each in group), nobody) & ~busy).sum(axis=1)
        passed = self._passed.get(key, 0)
        needed = -(-key[1] // self._frame.warp_size)
        is_open: Array = (present > 0) & (present + passed >= needed)
        surplus = np.maximum(present + passed - needed, 0).clip(max=passed)
        self._passed[key] = np.where(is_open, surplus, passed)
        return is_open

    def _let_through(self, key: Key, group: list[Waiter], is_open: Array) -> Iterator[Waiter]:
        frame = self._frame
        voters = [each for each in group if each.barrier.reduces]
        yes = sum((each.barrier.vote(frame) & each.mask.lanes).sum(axis=1) for each in voters)
        present = sum(each.mask.lanes.sum(axis=1) for each in voters)
        may_go = ONE if is_open.all() else is_open[:, None]
        for waiter in group:
            going, staying = frame.masks.split(waiter.mask, may_go)
            if staying:
                self.waiters.setdefault(key, []).append(waiter._replace(mask=staying))
            if going:
                if waiter.barrier.reduces:
                    waiter.barrier.deliver(frame, going, np.asarray(yes), np.asarray(present))
                yield waiter._replace(mask=going)
