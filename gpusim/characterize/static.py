"""Static features: those of the code, with no launch."""

from dataclasses import dataclass

from gpusim import devices
from gpusim.characterize.mix import kinds, longest_chain, shares
from gpusim.codegen.registers import allocate
from gpusim.devices import DeviceLike
from gpusim.frontends.binding import KernelLike, as_kernel
from gpusim.ptx.program import Program, program_of

DEFAULT_DEVICE = "a100-sxm4-40gb"
"""Registers are allocated for this device, an sm_80, unless another is given."""


@dataclass(frozen=True)
class Static:
    """Features that need no launch. Instructions are PTX, with calls inlined.

    ``critical_path`` is the longest chain of register dependences, with each loop taken once.
    ``ilp`` is the instructions over the sum of each basic block's own longest chain.
    """

    instructions: int
    mix: dict[str, float]
    basic_blocks: int
    loops: int
    loop_depth: int
    registers: int
    shared_bytes: int  # declared in the code
    local_bytes: int
    critical_path: int
    ilp: float


def static_features(
    kernel: KernelLike, device: DeviceLike = DEFAULT_DEVICE, registers: int | None = None
) -> Static:
    """Describe a kernel without launching it. Only the registers depend on the device."""
    spec = devices.device(device)
    program = program_of(as_kernel(kernel, spec.compute_capability))
    return describe(program, allocate(program, spec, registers)[0].registers)


def describe(program: Program, registers: int) -> Static:
    """The features of a kernel whose registers are known."""
    flow = program.flow
    counts = kinds(flow.instructions(), program)
    return Static(
        instructions=counts.total(),
        mix=shares(counts),
        basic_blocks=len(flow.blocks),
        loops=len(flow.loops),
        loop_depth=max((loop.depth + 1 for loop in flow.loops), default=0),
        registers=registers,
        shared_bytes=program.static_bytes("shared"),
        local_bytes=program.static_bytes("local"),
        critical_path=longest_chain(flow.blocks_of()),
        ilp=counts.total() / sum(longest_chain([block]) for block in flow.blocks_of()),
    )
