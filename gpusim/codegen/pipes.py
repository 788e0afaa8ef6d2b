"""Spread a region's operations over the pipes, and add the delays between pipes."""

from collections import Counter

from gpusim.codegen.operations import Op, Trait, Unit
from gpusim.codegen.timing import Timings
from gpusim.devices.spec import Device


def add_crossing_lags(ops: list[Op], timing: Timings) -> None:
    """A result reaches another pipe a cycle later than its own, and a second pass ends later."""
    for op in ops:
        for need in (each for each in op.needs if isinstance(each, Op)):
            is_crossing = timing[need.unit].pipe != timing[op.unit].pipe
            if is_crossing and need.unit in (Unit.FP32, Unit.INT, Unit.IMUL):
                need.lag_cycles = need.lag_cycles or need.passes


def use_uniform_datapath(ops: list[Op]) -> None:
    """A constant that the whole warp shares takes an issue slot, but no register and no wait."""
    for op in ops:
        if op.is_uniform:
            op.unit, op.site, op.words = Unit.ISSUE, None, 0


def balance(ops: list[Op], device: Device) -> None:
    """Move adds, shifts and moves to the multiplier until both pipes are equally busy."""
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
