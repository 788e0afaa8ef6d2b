"""The range of addresses that each memory instruction touches."""

from gpusim.ptx.syntax import Instruction
from gpusim.trace.records import Access, Trace

Spans = dict[Instruction, tuple[int, int]]


def active_spans(trace: Trace) -> Spans:
    """The least and greatest global address of each instruction, among its active lanes.

    An inactive lane, such as one beyond a stencil's edge, may hold any address.
    """
    accesses: dict[Instruction, list[Access]] = {}
    for step in trace.steps:
        for access in step.accesses:
            if access.space == "global":
                accesses.setdefault(access.instruction, []).append(access)
    return {instruction: _span(each) for instruction, each in accesses.items()}


def _span(accesses: list[Access]) -> tuple[int, int]:
    """The first trip counts too, since the lanes that reach furthest may be gone by the last."""
    extremes = accesses[0], min(accesses, key=_limits), max(accesses, key=_limits)
    lows, highs = zip(*map(_active, extremes), strict=True)
    return min(lows), max(highs)


def _limits(access: Access) -> tuple[int, int]:
    return access.address.bounds


def _active(access: Access) -> tuple[int, int]:
    if access.mask.is_full:
        return access.address.bounds
    addresses = access.addresses
    return int(addresses.min()), int(addresses.max())
