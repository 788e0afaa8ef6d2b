"""The instruction mix, and the length of dependence chains."""

from collections import Counter
from collections.abc import Iterable, Mapping

from gpusim.ptx.flow import BasicBlock, is_barrier, is_jump
from gpusim.ptx.modifiers import ACCESSES, ATOMICS, MBARRIERS, space_of, type_of
from gpusim.ptx.program import Program
from gpusim.ptx.syntax import AWAIT, Instruction

KINDS = (
    *("fp16", "fp32", "fp64", "special", "tensor", "integer", "compare", "convert", "move"),
    *("global", "shared", "local", "constant", "atomic", "warp", "branch", "barrier"),
)

_OPCODES = {
    "special": "sin cos ex2 lg2 tanh rcp sqrt rsqrt",
    "tensor": "mma wmma.mma wgmma.mma_async movmatrix",
    "compare": "setp set selp slct testp",
    "convert": "cvt",
    "move": "mov cvta",
    "global": "prefetch",
    "warp": "shfl vote match redux activemask bar elect",
    "barrier": " ".join(("membar", "fence", "wgmma.fence", AWAIT, *MBARRIERS)),
}
_BY_OPCODE = {opcode: kind for kind, opcodes in _OPCODES.items() for opcode in opcodes.split()}
_BY_TYPE = dict.fromkeys(("f16", "f16x2", "bf16", "bf16x2"), "fp16")
_BY_TYPE |= {"f32": "fp32", "f64": "fp64"}


def kind_of(instruction: Instruction, program: Program) -> str:
    """One of ``KINDS``."""
    opcode, kind = instruction.opcode, _BY_TYPE.get(type_of(instruction), "integer")
    if is_jump(instruction) or opcode == "call":
        return "branch"
    if is_barrier(instruction):
        return "barrier"
    if opcode in ATOMICS:
        return "atomic"
    if opcode in ACCESSES:
        is_generic = space_of(instruction) == "generic"
        space = program.pointers.spaces(instruction)[0] if is_generic else space_of(instruction)
        return "constant" if space in ("const", "param") else space
    if opcode == "div" and kind != "integer":
        return "special"
    return _BY_OPCODE.get(opcode, kind)


def kinds(instructions: Iterable[Instruction], program: Program) -> Counter[str]:
    """How many instructions are of each kind."""
    return Counter(kind_of(each, program) for each in instructions if not each.is_implied)


def shares(amounts: Mapping[str, float]) -> dict[str, float]:
    """Each kind's fraction of the total."""
    whole = sum(amounts.values())
    return {kind: amounts.get(kind, 0) / whole for kind in KINDS}


def longest_chain(blocks: Iterable[BasicBlock]) -> int:
    """The instructions in the longest chain of register dependences through the blocks."""
    depths: dict[str, int] = {}
    longest = 0
    for block in blocks:
        own: dict[str, int] = {}
        for each in block.instructions:
            depth = max((own.get(name, depths.get(name, 0)) for name in each.reads), default=0)
            depth += not each.is_implied
            longest = max(longest, depth)
            own |= dict.fromkeys(each.writes, depth)
        # A path that avoids this block may bring a register a deeper value.
        depths |= {name: max(depth, depths.get(name, 0)) for name, depth in own.items()}
    return longest
