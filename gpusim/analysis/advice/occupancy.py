"""Low occupancy, and what a block would have to give up for more of them to fit."""

import math
from bisect import bisect_left
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

from gpusim.analysis.advice.sample import Cost, TraceSample
from gpusim.devices.occupancy import occupancy
from gpusim.sampling.job import Placement


def costs(sample: TraceSample) -> Iterator[Cost]:
    """Try up to twice the resident blocks, if the SM has free warp slots and blocks are waiting."""
    placement = sample.placement
    fit, per_sm = placement.occupancy, -(-placement.blocks // placement.sms)
    blocks = min(2 * fit.blocks_per_sm, fit.limits["warps"], per_sm)
    if blocks > fit.blocks_per_sm:
        needs = " and ".join(_needs(sample, blocks))
        description = (
            f"an occupancy of {fit.theoretical:.0%}, "
            f"where {fit.theoretical * blocks / fit.blocks_per_sm:.0%} needs {needs}"
        )
        yield Cost("occupancy", None, description, partial(_with_resident, blocks))


def _needs(sample: TraceSample, blocks: int) -> Iterator[str]:
    launch, device = sample.prepared.report, sample.placement.device
    threads, slots = math.prod(launch.block), device.sm.max_blocks

    def most(now: int, limit: Callable[[int], int]) -> int:
        """The largest amount of a resource, up to ``now``, at which ``blocks`` blocks fit."""
        return bisect_left(range(1, now + 1), True, key=lambda amount: limit(amount) < blocks)

    now = launch.registers_per_thread
    registers = most(now, lambda each: occupancy(device, threads, each, 0).limits["registers"])
    if registers < now:
        yield f"at most {registers} registers a thread, not {now}"
    now = launch.shared_bytes
    shared = most(now, lambda each: occupancy(device, threads, 0, each).limits["shared_mem"])
    if shared < now:
        yield f"at most {shared:,} bytes of shared memory a block, not {now:,}"
    if blocks > slots:
        yield f"larger blocks, since an SM holds only {slots}"


def _with_resident(blocks: int, placement: Placement) -> Placement:
    fit, warps = placement.occupancy, blocks * placement.warps_per_block
    theoretical = fit.theoretical * blocks / fit.blocks_per_sm
    fit = replace(fit, blocks_per_sm=blocks, warps_per_sm=warps, theoretical=theoretical)
    return replace(placement, resident_blocks=blocks * placement.device.sm.count, occupancy=fit)
