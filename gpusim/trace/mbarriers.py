"""mbarriers. One is a word of shared memory, whose layout the manual leaves open.

A prediction needs their state only if what is waited for decides an address or a branch. Otherwise
every wait is taken to succeed, so loops can be skipped, and the engine makes warps wait.
"""

import numpy as np

from gpusim._util.arrays import Array
from gpusim.launch.buffers import WINDOWS, elements
from gpusim.ptx.modifiers import MBARRIER_WAITS
from gpusim.ptx.syntax import Immediate, Instruction
from gpusim.trace.clusters import receiving_rows
from gpusim.trace.faults import Fault
from gpusim.trace.frame import Frame, Slots
from gpusim.trace.records import Access
from gpusim.trace.semantics.dtypes import S64, U32
from gpusim.trace.semantics.movement import MBARRIER_COUNT_BITS as _BITS
from gpusim.trace.transfers import AddressOperand
from gpusim.trace.values import ONE, ZERO, Sum

_COUNT = (1 << _BITS) - 1
_EXPECTED, _PHASE, _BYTES = _BITS, 2 * _BITS, 2 * _BITS + 1
"""Where each field starts. The pending arrivals come first, and the bytes are signed."""
_CHANGES = {"expect_tx": 1 << _BYTES, "complete_tx": -1 << _BYTES}
_CHANGES["arrive_drop"] = -1 - (1 << _EXPECTED)
"""What an operation adds to the word for each unit of its amount. A plain arrival adds -1."""


class Mbarrier:
    """One instruction on an mbarrier."""

    def __init__(self, instruction: Instruction, slots: Slots) -> None:
        self._instruction, self._pointer = instruction, AddressOperand(instruction, slots)
        self._name = instruction.opcode.removeprefix("mbarrier.")
        self._is_steering = slots.program.waits_steer
        self._is_wait = instruction.opcode in MBARRIER_WAITS
        arrives = self._name != "cp.async.mbarrier.arrive" or "noinc" in instruction.modifiers
        amount = (*instruction.sources[1:], Immediate(int(arrives)))[0]
        receivers = instruction.sources[2:] if self._name == "complete_tx" else ()
        self._amount = slots.source(amount, S64)
        self._receivers = slots.source(next(iter(receivers), None), U32)
        self._outputs = slots.outputs(instruction)

    def __call__(self, frame: Frame) -> None:
        address, hops = self._pointer(frame)
        if any(to.space != "shared" for to, _ in frame.locate(address, 8)):
            raise Fault("an mbarrier must be in shared memory; declare it __shared__")
        offset = address.plus(-WINDOWS["shared"])
        if not frame.memory.for_values:
            self._record(frame, offset)
        if frame.memory.for_values or self._is_steering:
            self._execute(frame, offset, hops)
            return
        for slot in self._outputs:
            frame.write(slot, ONE if self._is_wait else ZERO)

    def _record(self, frame: Frame, offset: Sum) -> None:
        """Timing assumes that all lanes agree, and that a block gets each multicast it sends."""
        first = Sum(frame.masks.bounds(offset, frame.mask)[0])
        amount = frame.greatest(self._amount) * max(frame.greatest(self._receivers).bit_count(), 1)
        amount = _unbroken(frame, first, amount & 1) if self._is_wait else amount
        frame.accesses.append(Access(self._instruction, "shared", first, frame.mask, None, amount))

    def _execute(self, frame: Frame, offset: Sum, hops: Array | None) -> None:
        shared, rows = frame.memory.shared, frame.active_rows(hops)
        words, row_words = elements(shared.reshape(-1), S64), shared.shape[1] // 8
        index, amounts = frame.active(offset) // 8, frame.active(frame.values[self._amount])
        if self._is_wait:
            parity = amounts if "parity" in self._instruction.modifiers else amounts >> _PHASE
            found = (words[rows * row_words + index] >> _PHASE ^ parity) & 1 == 1
        else:
            if frame.greatest(self._receivers):
                rows, index, amounts = self._multicast(frame, rows, index, amounts)
            found = _update(self._name, words, rows * row_words + index, amounts)
            frame.memory.version += 1
        for slot in self._outputs:
            frame.write_active(slot, found)

    def _multicast(self, frame: Frame, rows: Array, *others: Array) -> tuple[Array, ...]:
        masks = frame.active(frame.values[self._receivers], U32).tolist()
        reached = [receiving_rows(frame, *pair) for pair in zip(rows.tolist(), masks, strict=True)]
        counts = list(map(len, reached))
        return np.concatenate(reached), *(each.repeat(counts) for each in others)


def _unbroken(frame: Frame, offset: Sum, parity: int) -> int:
    """The parity to record for a wait, flipped so that phases alternate across skipped trips."""
    jumps, last, flip = frame.parities.get((offset, frame.mask), (frame.jumps, 0, 0))
    flip = flip if jumps == frame.jumps else parity ^ last ^ 1
    frame.parities[offset, frame.mask] = frame.jumps, parity ^ flip, flip
    return parity ^ flip


def _update(name: str, words: Array, index: Array, amounts: Array) -> Array:
    """Apply an operation lane by lane, and return what each found."""
    from gpusim.trace.atomics import count_down  # it needs numba, which is slow to import

    found, amounts = words[index], amounts & _COUNT
    if name == "init":
        words[index] = amounts << _EXPECTED | amounts
        return found
    count_down(words, index, amounts * _CHANGES.get(name, -1), _BITS, found)
    return found
