"""Simulate every instruction of every block."""

from collections import Counter
from collections.abc import Callable, Iterator

import numpy as np

from gpusim.engine.caches import make_l2
from gpusim.engine.simulator import simulate
from gpusim.lower.chunks import Lowering
from gpusim.lower.counting import Quantity, totals
from gpusim.lower.records import Chunk
from gpusim.result import Sampling
from gpusim.sampling.job import Placement, Simulation


def simulate_all(
    placement: Placement,
    batches: Callable[[], Iterator[Iterator[Lowering]]],
    operations: float | None = None,
) -> Simulation:
    """Stream the launch through the engine. A warm launch follows a first one that fills L2."""
    code, device = placement.code, placement.device
    scale, l2 = placement.scale(placement.sms, placement.blocks), make_l2(device)
    sums: Counter[Quantity] = Counter()

    def counted(batch: Iterator[Lowering]) -> Iterator[Chunk]:
        for lowering in batch:
            sums.update(totals(placement.count(lowering), np.ones(lowering.chunk.blocks)))
            yield lowering.chunk

    if placement.is_warm:
        chunks = ((each.chunk for each in batch) for batch in batches())
        simulate(code, device, scale, chunks, l2=l2, progress=("Warming the caches", operations))
    stream = map(counted, batches())
    measurement = simulate(code, device, scale, stream, l2=l2, progress=("Simulating", operations))
    return Simulation(measurement, sums, Sampling(True, 1.0, placement.blocks, placement.sms, 0.0))
