"""How many registers a kernel gets on a device."""

from typing import NamedTuple

from gpusim.assumptions import Assumption
from gpusim.devices.spec import Device
from gpusim.frontends.ptxas import Resources, resources
from gpusim.ptx.kernel import Kernel
from gpusim.ptx.program import Program

_TURING, _AMPERE = 75, 80
_RESERVED_REGISTERS = 4  # the stack pointer, and a margin for aligning pairs and quads
_EVEN_SPILLS = Assumption("compiler", "Spills are spread evenly over the code.")
_DEBUG_BUILD = Assumption(
    "compiler",
    "This is a debug build (-G), which is slow code. It is timed as if ptxas optimised it, "
    "so a GPU would be slower still; compile without -G.",
)


class RegisterAllocation(NamedTuple):
    """What the register allocator made of a kernel."""

    registers: int
    spill_load_words: int = 0
    spill_store_words: int = 0

    @property
    def budget(self) -> int:
        """What the scheduler may use. ptxas takes fewer than 32 only if it has no use for more."""
        return max(self.registers, 32) - _RESERVED_REGISTERS


def allocate(
    program: Program, device: Device, given: int | None
) -> tuple[RegisterAllocation, list[Assumption]]:
    """The registers and spills, from the user, ptxas or an estimate; and what was assumed."""
    found = _resources(program.kernel, device)
    spills = (found.spill_load_bytes // 4, found.spill_store_bytes // 4) if found else (0, 0)
    assumptions = [_EVEN_SPILLS] * any(spills) + [_DEBUG_BUILD] * program.kernel.module.is_debug
    if given is not None:
        return RegisterAllocation(int(given), *spills), assumptions
    registers, notes = found.registers if found else estimate_registers(program), []
    if found is None:
        notes.append("Registers are estimated, since there is no ptxas; --registers sets them.")
    elif found.target.rstrip("af") != f"sm_{device.compute_capability}":
        notes.append(f"Registers are those that ptxas allocates for {found.target}.")
    if registers > device.sm.max_registers_per_thread:
        registers = device.sm.max_registers_per_thread
        notes.append(f"Registers are capped at the device's {registers}, without spills.")
    assumptions += [Assumption("registers", note) for note in notes]
    return RegisterAllocation(registers, *spills), assumptions


def estimate_registers(program: Program) -> int:
    """The most words that are live at once in program order, for when there is no ptxas."""
    flow, most = program.flow, 0
    words = {name: (t != "pred") + t.endswith("64") for name, t in flow.register_types.items()}
    for block in flow.blocks_of():
        live = set().union(*(flow.live_in[to] for to in block.successors))
        total = sum(words[name] for name in live)
        for instruction in reversed(block.instructions):
            ended = live.intersection(instruction.writes)
            live -= ended
            begun = set(instruction.reads) - live
            live |= begun
            total += sum(words[name] for name in begun) - sum(words[name] for name in ended)
            most = max(most, total)
    return most + _RESERVED_REGISTERS


def _resources(kernel: Kernel, device: Device) -> Resources | None:
    """What ptxas allocates. It has no target before Turing, whose SMs hold only 1,024 threads.

    There it spends up to 64 registers freely. For an older chip with twice the threads it aims at
    32, as it still does for sm_80, so the sm_80 allocation is used where it is the smaller.
    """
    found = resources(kernel, device.compute_capability)
    fits = device.sm.registers // device.sm.max_threads
    if found and device.compute_capability < _TURING and found.registers > fits:
        leaner = resources(kernel, _AMPERE)
        if leaner and leaner.registers < found.registers:
            return leaner
    return found
