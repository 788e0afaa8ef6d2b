"""Run a batch of blocks in lockstep, with divergence, reconvergence and barriers."""

from collections.abc import Iterator, Sequence
from functools import reduce

import numpy as np

from gpusim._util import progress
from gpusim._util.arrays import Array
from gpusim.assumptions import Assumption
from gpusim.errors import GpusimError
from gpusim.launch.arguments import Arguments
from gpusim.launch.buffers import MAX_STORED_BYTES, Allocation
from gpusim.launch.launch import Launch
from gpusim.ptx.flow import EXIT, BasicBlock, Loop
from gpusim.ptx.program import Program
from gpusim.trace.barriers import Barriers, Waiter
from gpusim.trace.decoder import DecodedBlock, Decoder
from gpusim.trace.faults import EndlessWait, Fault
from gpusim.trace.frame import ALL, Frame
from gpusim.trace.loops import ENDLESS, LoopInfo, LoopVisit
from gpusim.trace.masks import Mask
from gpusim.trace.memory import Memory, window
from gpusim.trace.records import Step, Trace
from gpusim.trace.skipping import Budget
from gpusim.trace.warp_sync import WarpSync, WarpSyncs

# A long trace is handed on in pieces of this size, so that its memory stays bounded.
_PIECE_INSTRUCTIONS = 1 << 16
_PIECE_WORK, _PIECE_WORK_PER_LANE = 1 << 24, 64


class Tracer:
    """A launch, ready to execute any of its blocks.

    With ``for_values`` every instruction is computed and nothing is recorded. Otherwise only
    the instructions that feed addresses and branches are computed.
    """

    def __init__(
        self,
        program: Program,
        launch: Launch,
        arguments: Arguments,
        warp_size: int = 32,
        for_values: bool = False,
    ) -> None:
        self.program, self.launch, self.warp_size = program, launch, warp_size
        self.arguments, self.for_values = arguments, for_values
        self.decoder = Decoder(program, arguments, for_values)
        flow, slots = program.flow, self.decoder.slots
        self.order, self.reached = flow.order, slots.reached
        self.loops = {loop: LoopInfo(program, loop, slots) for loop in flow.loops}
        self.position = {each: at for at, each in enumerate(flow.order)}
        self.headed = {loop.header: loop for loop in flow.loops}
        entered = (e.header if isinstance(e, Loop) else e.index for e in flow.order)
        self.live = [slots.set_of(flow.live_in[index]) for index in entered]
        self.targets = {
            block.index: [self._target(block, to) for to in block.successors]
            for block in flow.blocks.values()
        }

    def _target(self, block: BasicBlock, to: int) -> int:
        """Where lanes wait after an edge. A back edge leads to the end of its loop."""
        if to == EXIT:
            return EXIT
        loop = self.headed.get(to)
        is_back = loop is not None and block.index in loop.blocks
        return self.position[loop if loop and is_back else self.program.flow.blocks[to]]

    def assumptions(self) -> tuple[Assumption, ...]:
        """What has stood in for data that was not given, in the blocks executed so far."""
        return tuple(self.decoder.taint.assumptions())

    def memory(self) -> Memory:
        """The buffers as they are at the start of the launch."""
        return Memory(self.arguments, self.for_values)

    def pieces(self, block_ids: Array, memory: Memory) -> Iterator[Trace]:
        """Execute every trip of some blocks, and give the trace in pieces of bounded size."""
        return _Batch(self, block_ids, memory, None).run()

    def abridged(self, block_ids: Array, budget: Budget) -> Iterator[Trace]:
        """Execute some blocks on fresh memory, skipping ahead in long loops."""
        return _Batch(self, block_ids, self.memory(), budget).run()


class _Batch:
    """Lanes wait at positions in the flow order. The earliest runs next, so branches reconverge."""

    def __init__(self, tracer: Tracer, block_ids: Array, memory: Memory, budget: Budget | None):
        self._tracer, self._budget = tracer, budget
        self._frame = Frame(
            tracer.decoder.slots, memory, tracer.launch, block_ids, tracer.warp_size
        )
        self._trace = Trace(block_ids)
        self._ready: dict[int, Mask] = {0: self._frame.everyone}
        self._stuck: dict[int, tuple[Mask, int]] = {}  # spinning, and on which memory version
        self._held: dict[int, Mask] = {}  # at a warp-wide instruction, while a lane spins
        self._excused: set[int] = set()  # where that wait would be for ever
        self._barriers = Barriers(self._frame)
        self._warp_syncs = WarpSyncs(self._frame)
        self._visits: dict[Loop, LoopVisit] = {}
        self._piece_start = 0, 0
        lanes = max(self._frame.shape[0] * self._frame.shape[1], 1 << 13)
        self._piece_work = _PIECE_WORK if budget else _PIECE_WORK_PER_LANE * lanes
        self._windows = list(self._make_windows())

    def _make_windows(self) -> Iterator[Allocation]:
        tracer, (blocks, threads) = self._tracer, self._frame.shape
        program = tracer.program
        yield window("param", program.static_bytes("param"), tracer.arguments.parameter_bytes)
        for space, owners, dynamic in (
            ("shared", 1, tracer.launch.shared),
            ("local", threads, 0),
        ):
            size = program.static_bytes(space) + dynamic
            is_held = tracer.for_values or space in program.steering_spaces
            shape = blocks * is_held, owners, -(-size // 32) * 32  # whole widest accesses
            if np.prod(shape, dtype=float) > MAX_STORED_BYTES:
                raise GpusimError(
                    f"{program.kernel.name} declares {size} bytes of {space} memory; use less"
                )
            yield window(space, size, np.zeros(shape, np.uint8))

    def run(self) -> Iterator[Trace]:
        while self._run_piece():
            yield self._cut(is_last=False)
        self._leave_loops(len(self._tracer.order))
        yield self._cut(is_last=True)

    def _run_piece(self) -> bool:
        """Returns whether there is more to run."""
        frame, ready = self._frame, self._ready
        frame.memory.open_windows(self._windows)  # another batch may have run since the last piece
        order, blocks = self._tracer.order, self._tracer.decoder.blocks
        with np.errstate(all="ignore"):
            while ready or self._wake():
                at = min(ready)
                frame.mask = ready.pop(at)
                frame.needed_elsewhere = self._needed_elsewhere()
                entry = order[at]
                if not isinstance(entry, BasicBlock):
                    if self._next_trip(entry, at):
                        return True
                elif not (self._stuck and blocks[entry.index].syncs_warp) or self._hold(at):
                    decoded = blocks[entry.index]
                    if not decoded.warp_sync or self._arrive(decoded.warp_sync, at):
                        self._execute(decoded)
        return False

    def _arrive(self, warp_sync: WarpSync, at: int) -> bool:
        """Hold back the lanes whose partners are elsewhere. Returns whether any lane goes on."""
        goes_on = self._warp_syncs.arrive(warp_sync, at, self._outside_warp_syncs())
        self._frame.needed_elsewhere = self._needed_elsewhere()
        return goes_on

    def _others(self) -> list[Mask]:
        """The lanes that are alive, and neither running nor at a barrier or a warp sync."""
        stuck = (mask for mask, _ in self._stuck.values())
        return [*self._ready.values(), *self._held.values(), *stuck]

    def _release_warp_syncs(self, is_forced: bool) -> None:
        frame, tracer = self._frame, self._tracer
        for at in self._warp_syncs.release(None if is_forced else self._outside_warp_syncs()):
            entry = tracer.order[at]
            assert isinstance(entry, BasicBlock)
            frame.needed_elsewhere = ALL
            self._execute(tracer.decoder.blocks[entry.index])

    def _outside_warp_syncs(self) -> list[Mask]:
        waiting = (each.mask for group in self._barriers.waiters.values() for each in group)
        return [*self._others(), *waiting]

    def _hold(self, at: int) -> bool:
        """Hold back the warps in which a lane spins. Returns whether any lane goes on."""
        frame = self._frame
        if at in self._excused:
            self._excused.remove(at)
            return True
        warps = reduce(np.logical_or, (mask.warps for mask, _ in self._stuck.values()))
        held, going = frame.masks.split(frame.mask, warps.repeat(frame.warp_size, axis=1))
        if held:
            self._held[at] = frame.masks.union(self._held.get(at), held)
        frame.mask = going or frame.mask
        return going is not None

    def _needed_elsewhere(self) -> int:
        live, needed = self._tracer.live, 0
        for at in self._ready:
            needed |= live[at]
        return ALL if self._is_any_blocked() else needed

    def _is_any_blocked(self) -> bool:
        return bool(self._stuck or self._barriers.waiters or self._warp_syncs.waiting)

    def _execute(self, decoded: DecodedBlock) -> None:
        frame, block = self._frame, decoded.block
        instruction = block.instructions[-1]
        frame.accesses = []
        try:
            self._track_loops(block)
            for action, instruction in decoded.actions:  # noqa: B007
                action(frame)
            instruction = block.instructions[-1]
            ways = decoded.route(frame)
            if not self._tracer.for_values:
                self._trace.steps.append(Step(block, frame.mask, frame.accesses, 1.0, ways))
            frame.instructions += len(block.instructions)
            self._move_on(decoded, ways)
        except Fault as fault:
            raise self._tracer.decoder.error(instruction, fault) from None

    def _move_on(self, decoded: DecodedBlock, masks: Sequence[Mask | None]) -> None:
        targets, barrier = self._tracer.targets[decoded.block.index], decoded.barrier
        if barrier is None:
            for at, mask in zip(targets, masks, strict=False):
                self._send(at, mask)
            return
        self._send(targets[0], masks[1])
        if masks[0] is None:
            return
        if barrier.is_plain and not (self._ready or self._is_any_blocked()):
            self._send(targets[0], masks[0])
            return
        self._barriers.arrive(Waiter(barrier, masks[0], targets[0]))
        self._send(targets[0], None if barrier.waits else masks[0])
        self._release()

    def _send(self, at: int, mask: Mask | None) -> None:
        if mask and at != EXIT:
            self._ready[at] = self._frame.masks.union(self._ready.get(at), mask)

    def _release(self) -> None:
        for waiter in self._barriers.release([*self._others(), *self._warp_syncs.masks()]):
            self._send(waiter.then, waiter.mask)

    def _wake(self) -> bool:
        """With nothing ready: open barriers and retry spins. Returns whether any lane is left."""
        self._release_warp_syncs(is_forced=False)
        self._release()
        for at, (mask, version) in list(self._stuck.items()):
            if version != self._frame.memory.version:
                self._send(at, mask)
                del self._stuck[at]
        self._excused = set() if self._ready else set(self._held)
        while self._held:
            self._send(*self._held.popitem())
        while not self._ready and self._warp_syncs.waiting:
            self._release_warp_syncs(is_forced=True)
            self._release()
        if not self._ready:
            self._refuse_deadlock()
        return bool(self._ready)

    def _refuse_deadlock(self) -> None:
        for at in self._stuck:
            loop = self._tracer.order[at]
            assert isinstance(loop, Loop)
            place = self._tracer.program.kernel.place(self._tracer.loops[loop].place)
            raise EndlessWait(
                f"{place}: {ENDLESS}: its state repeats and no running thread changes the memory "
                "that it reads; check its condition and the data given"
            )
        for group in self._barriers.waiters.values():
            raise self._tracer.decoder.error(
                group[0].barrier.instruction,
                "deadlock: threads wait at this barrier for others that never reach it; make "
                "them all reach the same barrier, and check its thread count against --block",
            )

    def _track_loops(self, block: BasicBlock) -> None:
        if self._visits:
            self._leave_loops(self._tracer.position[block])
        loop = self._tracer.headed.get(block.index)
        if loop and loop not in self._visits:
            self._visits[loop] = LoopVisit(self._tracer.loops[loop], self._frame, self._budget)

    def _leave_loops(self, at: int) -> None:
        """End the visits to loops that lie wholly before a position."""
        position = self._tracer.position
        for loop in reversed(tuple(self._visits)):
            if position[loop] < at:
                self._visits.pop(loop).end(self._trace)

    def _is_in_step(self, loop: Loop, at: int) -> bool:
        """Whether no lane is blocked in a loop or before it. Specialised warps keep to theirs."""
        if not self._is_any_blocked():
            return True
        tracer = self._tracer
        start = tracer.position[tracer.program.flow.blocks[loop.header]]
        waiting = (each.then for group in self._barriers.waiters.values() for each in group)
        blocked = (*self._stuck, *self._held, *self._warp_syncs.waiting, *waiting)
        return not any((start if tracer.loops[loop].pace else 0) <= each <= at for each in blocked)

    def _next_trip(self, loop: Loop, at: int) -> bool:
        """Send lanes round a loop. Returns whether the trace has grown into a whole piece."""
        tracer, frame = self._tracer, self._frame
        self._leave_loops(at)
        try:
            if loop not in self._visits:
                self._visits[loop] = LoopVisit(tracer.loops[loop], frame, self._budget)
            if self._visits[loop].is_stuck():
                earlier = self._stuck.get(at, (None, frame.memory.version))
                self._stuck[at] = frame.masks.union(earlier[0], frame.mask), earlier[1]
                return False
            self._visits[loop].advance(self._trace, self._is_in_step(loop, at))
        except Fault as fault:
            raise tracer.decoder.error(tracer.loops[loop].place, fault) from None
        self._send(tracer.position[tracer.program.flow.blocks[loop.header]], frame.mask)
        return self._visits[loop].may_cut and self._piece_is_whole()

    def _piece_is_whole(self) -> bool:
        frame, (instructions, work) = self._frame, self._piece_start
        is_long = frame.instructions - instructions > _PIECE_INSTRUCTIONS
        if not (is_long or frame.algebra.work - work > self._piece_work):
            return False
        self._piece_start = frame.instructions, frame.algebra.work
        if self._budget:
            progress.report(f"Tracing a loop: {frame.instructions:,} instructions so far")
        return not any(visit.is_skipping for visit in self._visits.values())

    def _cut(self, is_last: bool) -> Trace:
        piece, self._trace = self._trace, Trace(self._trace.block_ids)
        piece.is_last, piece.work = is_last, self._frame.algebra.work
        return piece
