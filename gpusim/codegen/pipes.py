"""What the assembler knows of a device's pipes, and how it spreads work over them."""

from collections import Counter

from gpusim.codegen.operations import ARITHMETIC, Op, Trait, Unit
from gpusim.codegen.tensor import PASSES_PER_CYCLE
from gpusim.devices.spec import Device, Pipe

_ACCESS_INTERVAL_CYCLES = 4.0


def multiplies_on_fp32(device: Device) -> bool:
    """Whether integer multiplies take the whole FP32 pipe, rather than a part of it."""
    return device.imul.lanes == device.fp32.lanes


def guard_lag_cycles(device: Device) -> int:
    """How much later than other results a comparison can guard an instruction or a branch."""
    return max(round(device.isa.guard_latency_cycles - device.int.latency_cycles), 0)


class Timing:
    """What the scheduler assumes of each unit, in cycles. It expects a global load to hit in L2."""

    def __init__(self, device: Device) -> None:
        self.pipe = {unit: min(unit, Unit.SHUFFLE) for unit in Unit} | {Unit.CONVERT: Unit.SFU}
        if multiplies_on_fp32(device):
            self.pipe[Unit.IMUL] = Unit.FP32
        self.interval = {u: _ACCESS_INTERVAL_CYCLES if u >= Unit.SHUFFLE else 1.0 for u in Unit}
        self.latency = {u: device.shared.latency_cycles if u > Unit.FENCE else 1.0 for u in Unit}
        for unit in ARITHMETIC:
            pipe: Pipe = getattr(device, unit.name.lower())
            self.interval[unit] = device.warp_size * device.sm.schedulers / pipe.lanes
            self.latency[unit] = pipe.latency_cycles
        self.interval[Unit.TENSOR] = 1 / PASSES_PER_CYCLE
        self.latency[Unit.TENSOR] = device.tensor.latency_cycles
        self.latency[Unit.SPECIAL] = device.l1.constant_latency_cycles
        self.latency[Unit.GLOBAL_LOAD] = self.latency[Unit.GLOBAL_ATOMIC] = device.l2.latency_cycles


def add_crossing_lags(ops: list[Op], timing: Timing) -> None:
    """A result reaches another pipe a cycle later than its own, and a second pass ends later."""
    crossing = {
        need
        for op in ops
        for need in op.needs
        if isinstance(need, Op) and timing.pipe[need.unit] != timing.pipe[op.unit]
    }
    for op in crossing:
        if op.unit in (Unit.FP32, Unit.INT, Unit.IMUL):
            op.lag_cycles = op.lag_cycles or op.passes


def use_uniform_datapath(ops: list[Op]) -> None:
    """A constant that the whole warp shares takes an issue slot, but no register and no wait."""
    for op in ops:
        if op.is_uniform:
            op.unit, op.site, op.words = Unit.ISSUE, None, 0


def balance(ops: list[Op], device: Device) -> None:
    """Move adds, shifts and moves to the multiplier while it has less to do."""
    if device.isa.multiply_instructions > 1:
        return
    load: Counter[Unit] = Counter()
    for op in ops:
        load[op.unit] += op.passes
    on_multiplier = load[Unit.IMUL] + load[Unit.FP32] * device.imul.lanes / device.fp32.lanes
    on_adder = load[Unit.INT]
    movable = [op for op in ops if op.traits == Trait.ANY_PIPE]
    ratio = device.imul.lanes / device.int.lanes
    count = min(int((on_adder * ratio - on_multiplier) / (1 + ratio)), len(movable))
    for at in range(count):
        movable[at * len(movable) // count].unit = Unit.IMUL
