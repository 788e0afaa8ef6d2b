"""Simulate every instruction of every block."""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from gpusim.engine.caches import make_l2
from gpusim.engine.simulator import simulate
from gpusim.lower.chunks import Lowering
from gpusim.lower.counting import Quantity, totals
from gpusim.lower.records import Chunk
from gpusim.result import Sampling
from gpusim.sampling.job import Simulation, Source


def simulate_all(source: Source, operations: float | None = None) -> Simulation:
    """Stream the launch through the engine. A warm launch follows a first one that fills L2."""
    placement = source.placement
    code, device = placement.target.code, placement.target.device
    scale, l2 = placement.scale(placement.sms, placement.blocks), make_l2(device)
    sums: Counter[Quantity] = Counter()

    def counted(batch: Iterator[Lowering]) -> Iterator[Chunk]:
        for lowering in batch:
            sums.update(totals(placement.count(lowering), np.ones(lowering.chunk.blocks)))
            yield lowering.chunk

    if placement.is_warm:
        chunks = ((each.chunk for each in batch) for batch in source.batches())
        simulate(code, device, scale, chunks, l2=l2, progress=("Warming the caches", operations))
    batches = map(counted, source.batches())
    measurement = simulate(code, device, scale, batches, l2=l2, progress=("Simulating", operations))
    return Simulation(measurement, sums, Sampling(True, 1.0, placement.blocks, placement.sms, 0.0))
