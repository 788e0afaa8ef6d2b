"""The barrier of a cluster, whose blocks follow each other in the order of dispatch."""

from gpusim._util.jit import inlined
from gpusim.codegen.operations import Trait, Unit
from gpusim.engine.blocks import wake
from gpusim.engine.state import AT_CLUSTER, NEVER, NONE, Chip, Record


@inlined
def reach_cluster_barrier(chip: Chip, warp: Record, op: Record, now: int) -> None:
    """A warp arrives, or waits until all others have arrived as often as it has."""
    chip.common[0].uses_cluster_barrier = True
    if op.traits & Trait.NO_WAIT.value:
        warp.arrivals += 1
    else:
        warp.barrier, chip.queues[warp.scheduler, warp.place].ready_at = AT_CLUSTER, NEVER
        chip.blocks[warp.block].waiting += 1
    if _fewest_arrivals(chip, warp.block) >= warp.arrivals:
        open_cluster_barrier(chip, warp.block, now)


@inlined
def open_cluster_barrier(chip: Chip, slot: int, now: int) -> None:
    """Wake the warps of a block's cluster that need wait no longer."""
    size, warps = chip.spec.cluster, chip.spec.warps_per_block
    cluster, fewest = chip.blocks[slot].sequence // size, NEVER
    if chip.common[0].dispatched < min((cluster + 1) * size, chip.spec.blocks):
        return
    for peer in range(len(chip.blocks)):
        if _is_in_cluster(chip, peer, cluster):
            fewest = min(fewest, _fewest_arrivals(chip, peer))
    now += chip.timing[Unit.BARRIER.value].hold
    for peer in range(len(chip.blocks)):
        if _is_in_cluster(chip, peer, cluster):
            for warp in chip.warps[peer * warps : (peer + 1) * warps]:
                if warp.barrier == AT_CLUSTER and warp.arrivals <= fewest:
                    warp.barrier = NONE
                    chip.blocks[peer].waiting -= 1
                    wake(chip, warp, max(now, warp.free_at))
                    chip.common[0].woken_at = min(chip.common[0].woken_at, now)


@inlined
def _is_in_cluster(chip: Chip, slot: int, cluster: int) -> bool:
    block, size = chip.blocks[slot], chip.spec.cluster
    return bool(block.live > 0 and 0 <= block.sequence - cluster * size < size)


@inlined
def _fewest_arrivals(chip: Chip, slot: int) -> int:
    """Among a block's warps. Those that have exited hold nobody up."""
    warps, fewest = chip.spec.warps_per_block, NEVER
    for warp in chip.warps[slot * warps : (slot + 1) * warps]:
        if warp.chunk != NONE:
            fewest = min(fewest, warp.arrivals)
    return fewest
