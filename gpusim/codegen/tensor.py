"""What a matrix product costs on the tensor cores."""

import math

from gpusim.codegen.operations import Op
from gpusim.codegen.timing import PASSES_PER_CYCLE
from gpusim.devices.spec import Device
from gpusim.errors import GpusimError
from gpusim.ptx.fragments import LANES, WARPGROUP_WARPS, Product, product_of
from gpusim.ptx.modifiers import PRODUCTS
from gpusim.ptx.program import Program
from gpusim.ptx.syntax import Group, Instruction, Register, flatten
from gpusim.ptx.types import TYPE_BITS

_MOST_PASSES = (1 << 16) - 1  # what the table of operations can hold
_KINDS = {"u8": "i8", "s8": "i8", "u4": "i4", "s4": "i4", "b1": "i4"}
_KINDS |= dict.fromkeys(("e4m3", "e5m2", "e3m2", "e2m3", "e2m1"), "f8")


def check_products(program: Program, device: Device) -> None:
    """Refuse a kernel that multiplies a type for which the device has no tensor cores."""
    for each in program.flow.instructions():
        product = product_of(each) if each.opcode in PRODUCTS else None
        if product and not _rate(product, device):
            raise GpusimError(
                f"{program.kernel.place(each)}: {device.name} has no tensor cores for "
                f"{each.mnemonic}; use another device, or --set tensor.{_field(product)}=1024"
            )


def awaited(instruction: Instruction) -> tuple[str, ...]:
    """The registers that it waits for. wgmma does not wait for its accumulator: it is pipelined."""
    if instruction.opcode != "wgmma.mma_async":
        return instruction.reads
    operands = flatten(instruction.operands[1:-1])
    return tuple(each.name for each in (*operands, instruction.guard) if isinstance(each, Register))


def time_product(op: Op, device: Device) -> None:
    """Give a product its time in the pipe, which also delays its result."""
    instruction, product = op.origin, product_of(op.origin)
    assert product is not None
    multiplies = math.prod(product.shape) * device.warp_size / LANES
    if any(each.startswith("sp") for each in instruction.modifiers):
        multiplies /= 2  # half of a sparse A is zeros
    if instruction.opcode == "wgmma.mma_async":
        on_cores = multiplies / _rate(product, device)
        cycles = max(on_cores, _shared_cycles(instruction, product, device)) / WARPGROUP_WARPS
    else:
        # A warp's m8n8k4 in half precision is four separate products.
        copies = 4 if (*product.shape, product.a) == (8, 8, 4, "f16") else 1
        cycles = copies * multiplies / (_rate(product, device) * device.tensor.warp_share)
    op.passes = min(math.ceil(cycles * device.sm.schedulers * PASSES_PER_CYCLE), _MOST_PASSES)
    op.lag_cycles = op.passes // PASSES_PER_CYCLE


def _field(product: Product) -> str:
    return f"{_KINDS.get(product.a, product.a)}_fma_per_cycle"


def _rate(product: Product, device: Device) -> float:
    """Multiply-adds a cycle, for each SM. Bits go four times as fast as nibbles."""
    rate: float = getattr(device.tensor, _field(product), 0.0)
    if product.d == "f32":
        return rate * device.tensor.f32_sum_share
    return rate * (4 if product.a == "b1" else 1)


def _shared_cycles(instruction: Instruction, product: Product, device: Device) -> float:
    """How long the banks take to deliver a warpgroup's B, and its A unless that is in registers."""
    (m, n, k), shared = product.shape, device.shared
    rows = n + (0 if isinstance(instruction.operands[1], Group) else m)
    size_bytes = rows * k * TYPE_BITS[product.a] / 8
    return size_bytes / (shared.banks * shared.bank_bytes) * shared.wavefront_cycles
