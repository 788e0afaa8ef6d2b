"""Run a CUDA kernel's memory accesses on a memory machine."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from gpusim._util.arrays import Array
from gpusim._util.grouping import grouped
from gpusim.errors import GpusimError
from gpusim.launch.buffers import MAX_BUFFER_BYTES, REGION_BITS
from gpusim.launch.launch import Args, Launch, Shape
from gpusim.machines.machine import MemoryMachine, Space
from gpusim.machines.patterns import WORD_BYTES
from gpusim.machines.stages import IDLE
from gpusim.machines.timing import Request
from gpusim.ptx.flow import is_barrier
from gpusim.ptx.kernel import Kernel
from gpusim.ptx.modifiers import width_bytes
from gpusim.trace.execution import trace_launch
from gpusim.trace.records import Access, Step
from gpusim.trace.values import evaluate

_SPACES: dict[str, Space] = {"global": "global", "shared": "shared"}


def launch(
    machine: MemoryMachine,
    kernel: Kernel,
    *,
    grid: Shape,
    block: Shape,
    args: Args = None,
    shared: int = 0,
) -> int:
    """Trace a kernel, and make its global and shared accesses. Returns the time that they take.

    The machine's threads are divided into block slots, each within one DMM. Blocks are assigned
    to the slots round-robin, and each slot runs its blocks in order.
    """
    shape = Launch(grid, block, shared=shared).checked(kernel)
    if shape.threads > machine.threads_per_dmm:
        needed = shape.threads * machine.dmms
        raise GpusimError(f"a block does not fit on {machine}; give it {needed} threads or more")
    if machine.in_step:
        raise GpusimError("a kernel has barriers of its own; leave out in_step")
    trace = trace_launch(
        kernel, grid=grid, block=block, args=args, shared=shared, warp_size=machine.width
    )
    masks = [each.mask for step in trace.steps for each in step.accesses if each.space in _SPACES]
    machine.check_room(sum(mask.warps.sum() * (shape.blocks // len(mask.warps)) for mask in masks))
    blocks = _Blocks(machine, shape.blocks, shape.warps(machine.width))
    for step in trace.steps:
        blocks.add(step)
    return machine.perform(blocks.teams())


class _Blocks:
    """Each block's requests, split at its barriers."""

    def __init__(self, machine: MemoryMachine, blocks: int, warps: int) -> None:
        self._machine, self._shape = machine, (blocks, warps)
        slots = machine.dmms * (machine.warps_per_dmm // warps)
        place, dmm = np.divmod(np.arange(blocks) % slots, machine.dmms)
        self._first_warps = dmm * machine.warps_per_dmm + place * warps
        self._warps = (self._first_warps[:, None] + np.arange(warps)).ravel()
        self._barriers = np.zeros(self._shape, int)  # that each warp has passed
        self._phases: dict[tuple[int, int], dict[int, list[Request]]] = defaultdict(dict)

    def add(self, step: Step) -> None:
        for access in step.accesses:
            for row, request in self._requests(access):
                phase = self._phases[row // self._shape[1], self._barriers.item(row)]
                phase.setdefault(self._warps.item(row), []).append(request)
        last = step.block.instructions[-1]
        if is_barrier(last):
            if "arrive" in last.modifiers or last.guard or len(last.sources) > 1 + len(last.writes):
                raise GpusimError(
                    f"PTX line {last.line}: a memory machine has barriers for whole blocks only; "
                    "use __syncthreads()"
                )
            self._barriers += step.mask.warps

    def teams(self) -> list[list[dict[int, list[Request]]]]:
        by_slot = grouped(sorted(self._phases), lambda key: self._first_warps[key[0]])
        return [[self._phases[key] for key in by_slot[first]] for first in sorted(by_slot)]

    def _requests(self, access: Access) -> Iterator[tuple[int, Request]]:
        if access.space not in _SPACES:
            return iter(())
        (blocks, warps), width = self._shape, self._machine.width
        by_warp = _words(access, (blocks, warps * width), width).reshape(blocks * warps, -1)
        return self._machine.requests(by_warp, self._warps, _SPACES[access.space])


def _words(access: Access, lanes: tuple[int, int], width: int) -> Array:
    """Every word that each lane touches. A buffer starts at a multiple of the width."""
    first = np.broadcast_to(evaluate(access.address), lanes) % (1 << REGION_BITS) // WORD_BYTES
    if access.space == "global":
        first += -(MAX_BUFFER_BYTES // WORD_BYTES) % width
    count = -(-width_bytes(access.instruction) // WORD_BYTES)
    return np.where(access.mask.lanes[..., None], first[..., None] + np.arange(count), IDLE)
