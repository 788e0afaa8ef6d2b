"""A trace of a few blocks in which to look for avoidable costs, and the edits that remove them."""

from collections import defaultdict
from collections.abc import Callable, Container, Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from gpusim._util.grouping import grouped
from gpusim.codegen.compiler import Code
from gpusim.codegen.operations import Unit
from gpusim.lower.chunks import Lowering
from gpusim.prediction.predict import Prepared
from gpusim.ptx.syntax import Instruction, SourceLine
from gpusim.sampling.decimation import decimated
from gpusim.sampling.job import Placement
from gpusim.trace.faults import EndlessWait
from gpusim.trace.records import Trace
from gpusim.trace.skipping import Budget

_BLOCKS = 16
_BUDGET = Budget(3000, 1e4)

Edit = Callable[[Placement], Placement]


class Cost(NamedTuple):
    """An avoidable cost, such as a bank conflict, and the edit that simulates it away."""

    kind: str
    line: SourceLine | None
    description: str
    edit: Edit


class Waste(NamedTuple):
    """Memory requests, the sectors or wavefronts that they take, and the fewest that would do."""

    requests: float = 0.0
    taken: float = 0.0
    needed: float = 0.0

    @staticmethod
    def total(parts: "Iterable[Waste]") -> "Waste":
        """The sum of several."""
        return Waste(*map(sum, zip(*parts, strict=True)))


@dataclass(frozen=True)
class TraceSample:
    """Evenly spaced blocks of the grid, including the first and the last."""

    prepared: Prepared

    @property
    def placement(self) -> Placement:
        """The launch on its device."""
        return self.prepared.job.placement

    @cached_property
    def lowering(self) -> Lowering:
        """The blocks' trace, lowered, with long loops cut short."""
        job = self.prepared.job
        block_ids = np.unique(np.linspace(0, job.launch.blocks - 1, _BLOCKS).astype(np.int64))
        try:
            trace = decimated(job.tracer.abridged(block_ids, _BUDGET))
            return Lowering(trace, self.placement)
        except EndlessWait:  # they wait for blocks that were left out
            return next(next(job.batches()))

    def by_line(self, instructions: Iterable[Instruction]) -> dict[SourceLine, list[Instruction]]:
        """Instructions grouped by source line."""
        return grouped(instructions, self.prepared.subject.line_of)

    def waste(self, units: Container[Unit], ratio: float) -> dict[Instruction, Waste]:
        """The instructions that take over ``ratio`` times the sectors or wavefronts needed."""
        lowering, found = self.lowering, defaultdict(list)
        sector_bytes = self.placement.device.l1.sector_bytes
        for (pattern, instruction, key), uses in lowering.pattern_uses.items():
            footprints = lowering.layouts[pattern].footprints
            active = footprints[footprints["wavefronts"] > 0]
            if pattern.unit in units and len(active):
                taken, needed = active["wavefronts"], active["ideal"]
                if pattern.unit >= Unit.GLOBAL_LOAD:
                    taken = active["sectors"]
                    needed = np.ceil(active["addresses"] * pattern.width_bytes / sector_bytes)
                requests = uses * float(lowering.tables[key].sum(axis=1).mean())
                means = (requests * float(each.mean()) for each in (taken, needed))
                found[instruction].append(Waste(requests, *means))
        totals = {instruction: Waste.total(parts) for instruction, parts in found.items()}
        return {key: each for key, each in totals.items() if each.taken > ratio * each.needed}


def trace_edit(revision: Callable[[Trace], Trace]) -> Edit:
    """The edit that changes each trace before it is lowered."""
    return lambda placement: replace(placement, revisions=(*placement.revisions, revision))


def code_edit(change: Callable[[Code], Code]) -> Edit:
    """The edit that changes the compiled code."""
    return lambda placement: replace(placement, code=change(placement.code))
