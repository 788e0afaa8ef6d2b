"""What each warp of one SM does, cycle by cycle, as a launch starts."""

from collections.abc import Iterator
from typing import NamedTuple

from gpusim.codegen.operations import Unit
from gpusim.engine.simulator import simulate
from gpusim.engine.state import TICKS
from gpusim.prediction.predict import Prepared
from gpusim.prediction.summary import reasons
from gpusim.ptx.syntax import Instruction

INSTRUCTIONS = 20_000
"""A timeline ends when its SM has issued so many."""


class Span(NamedTuple):
    """A stretch of a warp's time: the issue of an instruction, or a stall that it causes."""

    slot: int  # the warp's place in the SM, which later blocks take over
    block: int
    state: str  # as in a prediction's stalls
    instruction: Instruction
    start_cycles: float
    end_cycles: float


def spans(prepared: Prepared, instructions: int = INSTRUCTIONS) -> Iterator[Span]:
    """The first SM's warps, in a simulation of its own that samples nothing and starts cold."""
    placement, code, device = prepared.job.placement, prepared.job.code, prepared.job.device
    chunks = ((each.chunk for each in batch) for batch in prepared.job.batches())
    scale, stage = placement.scale(placement.sms, placement.blocks), "Recording the timeline"
    log = simulate(code, device, scale, chunks, progress=(stage, None), logged=instructions).log
    why = [reasons(Unit(unit)) for unit in code.ops["unit"].tolist()]
    issue_ticks = TICKS / device.sm.issue_per_cycle
    last: dict[tuple[int, int], tuple[int, int]] = {}
    producer: dict[tuple[int, int], int] = {}
    for slot, block, op, free_at, ready_at, opened_at, issued_at, result_at in log.tolist():
        previous, since = last.get((slot, block), (op, free_at))
        awaited = producer.get((slot, ready_at), op)
        for state, cause, start, end in (
            (why[previous].held, previous, since, free_at),
            (why[awaited].awaited, awaited, max(free_at, since), ready_at),
            (why[op].throttled, op, max(ready_at, since), opened_at),
            ("not_selected", op, max(opened_at, since), issued_at),
            ("selected", op, issued_at, issued_at + issue_ticks),
        ):
            if start < end:
                yield Span(slot, block, state, code.origins[cause], start / TICKS, end / TICKS)
        last[slot, block], producer[slot, result_at] = (op, issued_at + issue_ticks), op
