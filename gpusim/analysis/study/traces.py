"""Trace a launch once, and time it on many devices."""

from collections import OrderedDict
from collections.abc import Hashable, Iterator
from dataclasses import replace
from typing import NamedTuple

from gpusim._util.arrays import Array
from gpusim.trace.memory import Memory
from gpusim.trace.records import Step, Trace
from gpusim.trace.skipping import Budget
from gpusim.trace.tracer import Tracer

MAX_KEPT_BYTES = 1 << 28

_RECORD_BYTES = 200  # of a step or an access, without its arrays


class _Recording(NamedTuple):
    pieces: list[Trace]
    size_bytes: int


class RememberingTracer(Tracer):
    """A tracer that replays what it has been asked for before.

    Which blocks are sampled depends on how many the chip holds at once. So a device of another
    size may still need some blocks to be traced.
    """

    def __init__(self, like: Tracer) -> None:
        super().__init__(like.program, like.launch, like.arguments, like.warp_size)
        self._recordings: OrderedDict[Hashable, _Recording] = OrderedDict()

    def pieces(self, block_ids: Array, memory: Memory) -> Iterator[Trace]:
        fresh = super().pieces(block_ids, memory)
        if len(block_ids) < self.launch.blocks and "global" in self.program.steering_spaces:
            return fresh  # later blocks may depend on what these ones store
        return self._remembered((block_ids.tobytes(), None), fresh)

    def abridged(
        self, block_ids: Array, budget: Budget, memory: Memory | None = None
    ) -> Iterator[Trace]:
        fresh = super().abridged(block_ids, budget, memory)
        if memory and self.program.steering_stores:
            return fresh
        return self._remembered((block_ids.tobytes(), budget), fresh)

    def _remembered(self, key: Hashable, fresh: Iterator[Trace]) -> Iterator[Trace]:
        if key not in self._recordings:
            return self._recorded(key, fresh)
        self._recordings.move_to_end(key)
        return map(_copy, self._recordings[key].pieces)

    def _recorded(self, key: Hashable, fresh: Iterator[Trace]) -> Iterator[Trace]:
        pieces: list[Trace] = []
        size_bytes = 0
        for piece in fresh:
            if size_bytes <= MAX_KEPT_BYTES:
                size_bytes += _size_bytes(piece)
                pieces = [*pieces, _copy(piece)] if size_bytes <= MAX_KEPT_BYTES else []
            if piece.is_last and pieces:
                self._keep(key, _Recording(pieces, size_bytes))
            yield piece

    def _keep(self, key: Hashable, recording: _Recording) -> None:
        self._recordings[key] = recording
        while sum(each.size_bytes for each in self._recordings.values()) > MAX_KEPT_BYTES:
            self._recordings.popitem(last=False)


def _copy(piece: Trace) -> Trace:
    """Whoever takes a trace may change the weights of its steps."""
    steps = [Step(e.block, e.mask, e.accesses, e.weight, e.ways) for e in piece.steps]
    return replace(piece, steps=steps, skips=list(piece.skips))


def _size_bytes(piece: Trace) -> int:
    accesses = [access for step in piece.steps for access in step.accesses]
    masks = {step.mask for step in piece.steps} | {access.mask for access in accesses}
    parts = {part for each in accesses for part in (each.address.block, each.address.lanes) if part}
    arrays = sum(each.nbytes for each in masks) + sum(each.nbytes for each in parts)
    return arrays + _RECORD_BYTES * (len(piece.steps) + len(accesses))
