"""A look at a few blocks, in which costs are found before they are simulated away."""

from collections import defaultdict
from collections.abc import Callable, Container, Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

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
    """Something avoidable, and the edit that takes it out of the simulation."""

    kind: str
    line: SourceLine | None
    words: str
    edit: Edit


class Waste(NamedTuple):
    """What the requests of some instructions take, and the least that they could."""

    requests: float = 0.0
    taken: float = 0.0
    needed: float = 0.0

    @staticmethod
    def total(parts: "Iterable[Waste]") -> "Waste":
        """The sum of several."""
        return Waste(*map(sum, zip(*parts, strict=True)))


@dataclass(frozen=True)
class Survey:
    """Blocks from all over the grid, the first and the last among them."""

    prepared: Prepared

    @property
    def placement(self) -> Placement:
        """The launch on its device."""
        return self.prepared.job.placement

    @cached_property
    def lowering(self) -> Lowering:
        """Their trace, lowered."""
        job = self.prepared.job
        block_ids = np.unique(np.linspace(0, job.launch.blocks - 1, _BLOCKS).astype(np.int64))
        try:
            return Lowering(
                decimated(job.tracer.abridged(block_ids, _BUDGET)), job.placement.target
            )
        except EndlessWait:  # they wait for blocks that were left out
            return next(next(job.batches()))

    def by_line(self, instructions: Iterable[Instruction]) -> dict[SourceLine, list[Instruction]]:
        """Instructions, under the lines that they came from."""
        lines = defaultdict(list)
        for each in instructions:
            lines[self.prepared.subject.line_of(each)].append(each)
        return lines

    def waste(self, units: Container[Unit], ratio: float) -> dict[Instruction, Waste]:
        """The instructions that take so many times the sectors or wavefronts that they need."""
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


def revising(revision: Callable[[Trace], Trace]) -> Edit:
    """The edit that changes each trace before it is lowered."""
    return lambda placement: replace(
        placement,
        target=placement.target._replace(revisions=(*placement.target.revisions, revision)),
    )


def recoding(change: Callable[[Code], Code]) -> Edit:
    """The edit that changes the compiled code."""
    return lambda placement: replace(
        placement, target=placement.target._replace(code=change(placement.code))
    )
