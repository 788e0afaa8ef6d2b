"""Special registers."""

import math
from collections.abc import Callable
from functools import cached_property

import numpy as np

from gpusim._util.arrays import Array
from gpusim.launch.buffers import WORKSPACE
from gpusim.launch.launch import Launch
from gpusim.ptx.syntax import Instruction, Special
from gpusim.trace.values import Sum, Value


class Geometry:
    """Where each lane of a batch stands in the launch. Blocks are padded to whole warps."""

    def __init__(self, launch: Launch, block_ids: Array, warp_size: int, static_bytes: int) -> None:
        self.launch, self.warp_size = launch, warp_size
        self.shared_bytes = static_bytes + launch.shared
        self.cluster_size = math.prod(launch.cluster)
        self.blocks = block_ids.astype(np.int64)[:, None]
        position = np.arange(launch.warps(warp_size) * warp_size)[None, :]
        self.exists = position < launch.threads
        self.threads = np.minimum(position, launch.threads - 1)
        self.lane = position % warp_size

    def block_coordinate(self, axis: int) -> Array:
        """``%ctaid`` along one axis."""
        return np.unravel_index(self.blocks, self.launch.grid, order="F")[axis]

    @cached_property
    def has_whole_clusters(self) -> bool:
        """Whether each block's peers lie beside it in the batch, rank by rank."""
        size = self.cluster_size
        if len(self.blocks) % size:
            return False
        clusters = (self.block_coordinate(axis) // self.launch.cluster[axis] for axis in range(3))
        is_together = all(not np.ptp(each.reshape(-1, size), axis=1).any() for each in clusters)
        return is_together and bool((self.rank.reshape(-1, size) == np.arange(size)).all())

    @cached_property
    def rank(self) -> Array:
        """Each block's number in its cluster."""
        within = tuple(map(self.block_coordinate, range(3)))
        return np.ravel_multi_index(within, self.launch.cluster, mode="wrap", order="F")


def _coordinate(flat: Array, shape: tuple[int, int, int], axis: int) -> Value:
    if shape[axis] == 1:
        return Sum(0)
    return np.asarray(flat // (1, shape[0], shape[0] * shape[1])[axis] % shape[axis])


def _axis(letter: str) -> dict[str, Callable[[Geometry], Value]]:
    axis = "xyz".index(letter)
    return {
        f"%tid.{letter}": lambda g: _coordinate(g.threads, g.launch.block, axis),
        f"%ctaid.{letter}": lambda g: _coordinate(g.blocks, g.launch.grid, axis),
        f"%ntid.{letter}": lambda g: Sum(g.launch.block[axis]),
        f"%nctaid.{letter}": lambda g: Sum(g.launch.grid[axis]),
        f"%clusterid.{letter}": lambda g: g.block_coordinate(axis) // g.launch.cluster[axis],
        f"%cluster_ctaid.{letter}": lambda g: g.block_coordinate(axis) % g.launch.cluster[axis],
        f"%nclusterid.{letter}": lambda g: Sum(g.launch.clusters[axis]),
        f"%cluster_nctaid.{letter}": lambda g: Sum(g.launch.cluster[axis]),
    }


SMS = 128
"""Blocks execute before they are placed on SMs, so ``%smid`` is their number modulo this."""

_SHARED_UNIT_BYTES = 128
_ZEROS = (
    *("%gridid", "%clock_hi", "%globaltimer_hi", "%current_graph_exec"),
    *(name.replace(".x", ".w") for name in _axis("x")),
    *(f"%envreg{number}" for number in range(32)),
    *(f"%pm{number}{width}" for number in range(8) for width in ("", "_64")),
)

SPECIALS: dict[str, Callable[[Geometry], Value]] = {
    **_axis("x"),
    **_axis("y"),
    **_axis("z"),
    "WARP_SZ": lambda g: Sum(g.warp_size),
    "%laneid": lambda g: g.lane,
    "%warpid": lambda g: g.threads // g.warp_size,
    "%nwarpid": lambda g: Sum(g.launch.warps(g.warp_size)),
    **dict.fromkeys(_ZEROS, lambda _: Sum(0)),
    "%envreg1": lambda _: Sum(WORKSPACE >> 32),  # its low half, in %envreg2, is zero
    "%smid": lambda g: g.blocks % SMS,
    "%nsmid": lambda _: Sum(SMS),
    "%cluster_ctarank": lambda g: g.rank,
    "%cluster_nctarank": lambda g: Sum(g.cluster_size),
    "%is_explicit_cluster": lambda g: Sum(int(g.launch.cluster != (1, 1, 1))),
    "%dynamic_smem_size": lambda g: Sum(g.launch.shared),
    "%total_smem_size": lambda g: Sum(g.shared_bytes + -g.shared_bytes % _SHARED_UNIT_BYTES),
    "%lanemask_eq": lambda g: 1 << g.lane,
    "%lanemask_lt": lambda g: (1 << g.lane) - 1,
    "%lanemask_le": lambda g: (2 << g.lane) - 1,
    "%lanemask_gt": lambda g: ~((2 << g.lane) - 1),
    "%lanemask_ge": lambda g: ~((1 << g.lane) - 1),
}

_TIMERS = tuple(map(Special, ("%clock", "%clock64", "%globaltimer", "%globaltimer_lo")))


def reads_timer(instruction: Instruction) -> bool:
    """Whether it reads a clock. Those count instructions, since execution comes before timing."""
    return any(each in _TIMERS for each in instruction.sources)
