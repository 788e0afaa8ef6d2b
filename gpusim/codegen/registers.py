"""How many registers a kernel gets on a device."""

from gpusim.assumptions import Assumption
from gpusim.codegen.compiler import RegisterAllocation, estimate_registers
from gpusim.devices.spec import Device
from gpusim.frontends.ptxas import Resources, resources
from gpusim.ptx.kernel import Kernel
from gpusim.ptx.program import Program

_TURING, _AMPERE = 75, 80
_EVEN_SPILLS = Assumption("compiler", "Spills are spread evenly over the code.")
_DEBUG_BUILD = Assumption(
    "compiler",
    "This is a debug build (-G), which is slow code. It is timed as if ptxas optimised it, "
    "so a GPU would be slower still; compile without -G.",
)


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


def _resources(kernel: Kernel, device: Device) -> Resources | None:
    """What ptxas allocates. It has no target before Turing, whose SMs hold only 1,024 threads.

    There it spends up to 64 registers freely. For an older chip with twice the threads it aims at
    32, as it still does for sm_80, so that allocation stands in where it is the leaner.
    """
    found = resources(kernel, device.compute_capability)
    fits = device.sm.registers // device.sm.max_threads
    if found and device.compute_capability < _TURING and found.registers > fits:
        leaner = resources(kernel, _AMPERE)
        if leaner and leaner.registers < found.registers:
            return leaner
    return found
