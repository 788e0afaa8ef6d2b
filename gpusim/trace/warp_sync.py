"""Warp synchronisation: lanes wait at a ``.sync`` instruction for members in another branch."""

from collections.abc import Iterator
from functools import reduce

import numpy as np

from gpusim._util.arrays import Array
from gpusim.ptx.syntax import Instruction
from gpusim.trace.collectives import has_member_in, operand_readers
from gpusim.trace.frame import Frame, Slots
from gpusim.trace.masks import Mask
from gpusim.trace.semantics.dtypes import PRED


class WarpSync:
    """One ``shfl.sync``, ``vote.sync`` or the like that lanes may reach on different paths."""

    def __init__(self, instruction: Instruction, slots: Slots) -> None:
        self.mnemonic, self.operands = instruction.mnemonic, operand_readers(instruction, slots)
        self._guard = instruction.guard and slots.reader(instruction.guard, PRED)

    def incomplete(self, frame: Frame, mask: Mask, absent: list[Mask]) -> Array:
        """Which lanes must wait: their member mask names a lane that is absent or guarded off."""
        runs = self._guard(frame) if self._guard else np.ones((1, 1), bool)
        others = reduce(np.logical_or, (each.lanes for each in absent), mask.lanes & ~runs)
        return np.asarray(runs & has_member_in(frame, self.operands[-1](frame), others))


_Waiting = dict[int, tuple[WarpSync, Mask]]


class WarpSyncs:
    """The lanes of a batch that wait at each such instruction, by its position."""

    def __init__(self, frame: Frame) -> None:
        self._frame = frame
        self.waiting: _Waiting = {}

    def masks(self) -> list[Mask]:
        """All lanes that wait."""
        return [mask for _, mask in self.waiting.values()]

    def arrive(self, sync: WarpSync, at: int, elsewhere: list[Mask]) -> bool:
        """Leave only the lanes that need not wait active. Returns whether there are any."""
        frame = self._frame
        incomplete = sync.incomplete(frame, frame.mask, elsewhere + self.masks())
        staying, going = frame.masks.split(frame.mask, incomplete)
        if staying:
            earlier = self.waiting.get(at, (sync, None))[1]
            self.waiting[at] = sync, frame.masks.union(earlier, staying)
        frame.mask = going or frame.mask
        return going is not None

    def release(self, elsewhere: list[Mask] | None) -> Iterator[int]:
        """Yield the position of each instruction whose members have come, with its lanes active.

        ``elsewhere`` has the lanes that may still come. With None, nobody is waited for.
        """
        frame = self._frame
        for mnemonic in dict.fromkeys(sync.mnemonic for sync, _ in self.waiting.values()):
            if not (going := self._take(mnemonic, elsewhere)):
                continue
            frame.converged = self._together(list(going.values()))
            for at, (_, frame.mask) in going.items():
                yield at
            frame.converged = None
            return

    def _take(self, mnemonic: str, elsewhere: list[Mask] | None) -> _Waiting:
        unlike = [mask for each, mask in self.waiting.values() if each.mnemonic != mnemonic]
        absent = [] if elsewhere is None else elsewhere + unlike
        taken: _Waiting = {}
        for at, (sync, mask) in sorted(self.waiting.items()):
            if sync.mnemonic == mnemonic:
                incomplete = sync.incomplete(self._frame, mask, absent)
                staying, going = self._frame.masks.split(mask, incomplete)
                del self.waiting[at]
                self.waiting |= {at: (sync, staying)} if staying else {}
                taken |= {at: (sync, going)} if going else {}
        return taken

    def _together(self, parties: list[tuple[WarpSync, Mask]]) -> tuple[Mask, list[Array]]:
        """The lanes of all parties, and the operands, each lane's from its own instruction."""
        frame, ((first, everyone), *others) = self._frame, parties
        operands = [read(frame) for read in first.operands]
        for sync, mask in others:
            everyone = frame.masks.union(everyone, mask)
            pairs = zip(sync.operands, operands, strict=True)
            operands = [np.where(mask.lanes, read(frame), rest) for read, rest in pairs]
        return everyone, operands
