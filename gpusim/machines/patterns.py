"""Access patterns: addresses with no values, for a machine or for the event core."""

from collections.abc import Sequence

import numpy as np

from gpusim import devices
from gpusim._util.paths import data_folder
from gpusim.devices.spec import Device
from gpusim.errors import GpusimError
from gpusim.lower.by_hand import Operation, Unit
from gpusim.machines.machine import MemoryMachine
from gpusim.machines.stages import IDLE
from gpusim.machines.timing import Request

WORD_BYTES = 4

Pattern = Sequence[Sequence[Sequence[int]]]
"""For each warp, its accesses in order. An access lists the word address of each active lane."""


def replay(machine: MemoryMachine, pattern: Pattern) -> int:
    """Make a pattern's accesses, to global memory on an HMM. Returns the time that they take."""
    if len(pattern) > machine.warps:
        raise GpusimError(f"the pattern has {len(pattern)} warps; give {machine} more threads")
    warps = [number for number, warp in enumerate(pattern) for _ in warp]
    words = np.full((len(warps), machine.width), IDLE)
    for row, access in zip(words, (each for warp in pattern for each in warp), strict=True):
        given = np.asarray(access)
        is_valid = given.ndim == 1 and 0 < len(given) <= len(row) and given.dtype.kind in "iu"
        if not is_valid or given.astype(np.int64).min() < 0:
            raise GpusimError(f"an access is {access}; give 1 to {len(row)} addresses from 0 up")
        row[: len(given)] = given
    phase: dict[int, list[Request]] = {}
    for at, request in machine.requests(words, np.array(warps, int), "global"):
        phase.setdefault(warps[at], []).append(request)
    return machine.perform([[phase]])


def as_device(machine: MemoryMachine) -> Device:
    """A GPU whose shared memory is a DMM or a UMM, with a cycle for each time unit.

    A UMM is a single bank whose word is a whole address group.
    """
    base = devices.device(data_folder("models") / "machines" / "memory-machine.toml")
    if machine.kind == "HMM" or machine.in_step or machine.warps > base.sm.issue_per_cycle:
        raise GpusimError(
            f"{machine} cannot be a device; give a DMM or a UMM without in_step, of at most "
            f"{base.sm.issue_per_cycle:,.0f} warps"
        )
    banks = machine.width if machine.kind == "DMM" else 1
    return base.replace(
        {
            "warp_size": machine.width,
            "shared.banks": banks,
            "shared.bank_bytes": WORD_BYTES * machine.width // banks,
            "shared.latency_cycles": machine.latency,
            "sm.register_allocation_unit": 1,
        }
    )


def as_operations(pattern: Pattern) -> list[list[list[Operation]]]:
    """A pattern as one block for ``gpusim.simulate``: shared loads that each wait for the last."""

    def load(at: int, words: Sequence[int]) -> Operation:
        return Operation(Unit.SHARED_LOAD, [-1] if at else [], WORD_BYTES * np.asarray(words))

    return [[[load(at, words) for at, words in enumerate(warp)] for warp in pattern]]
