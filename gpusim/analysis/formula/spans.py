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
    return {
        instruction: (_active(min(each, key=_limits))[0], _active(max(each, key=_limits))[1])
        for instruction, each in accesses.items()
    }


def _limits(access: Access) -> tuple[int, int]:
    return access.address.bounds


def _active(access: Access) -> tuple[int, int]:
    if access.mask.is_full:
        return access.address.bounds
    addresses = access.addresses
    return int(addresses.min()), int(addresses.max())
