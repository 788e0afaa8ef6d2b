"""Clusters of blocks, and the shared memory that they reach in one another.

``mapa`` puts one more than the owner's rank above the offset in a shared address. A run holds
whole clusters, rank by rank. In a sample of the grid, each block stands in for its peers.
"""

import math

import numpy as np

from gpusim._util.arrays import Array
from gpusim.launch.buffers import REGION_BITS, WINDOWS
from gpusim.launch.launch import Launch
from gpusim.ptx.syntax import Instruction
from gpusim.trace.faults import Fault
from gpusim.trace.frame import Action, Frame, Slots
from gpusim.trace.semantics.dtypes import S64, U32
from gpusim.trace.values import Sum, evaluate

OPCODES = frozenset({"mapa", "getctarank"})

_RANK_SHIFT, _RANK_MASK = 26, 31  # above the largest shared memory, within a 32-bit address


def by_cluster(launch: Launch, start: int, stop: int) -> Array:
    """The ids of the blocks from ``start`` up to ``stop``, when listed cluster by cluster."""
    index = np.arange(start, min(stop, launch.blocks))
    cluster, rank = np.divmod(index, math.prod(launch.cluster))
    outer = np.unravel_index(cluster, launch.clusters, order="F")
    inner = np.unravel_index(rank, launch.cluster, order="F")
    place = tuple(outer[axis] * launch.cluster[axis] + inner[axis] for axis in range(3))
    return np.ravel_multi_index(place, launch.grid, order="F")


def in_whole_cluster(frame: Frame, truth: Array) -> Array:
    """For each block, whether something holds in all blocks of its cluster."""
    if not frame.geometry.has_whole_clusters or len(truth) == 1:
        return truth
    size = frame.geometry.cluster_size
    return np.repeat(truth.reshape(-1, size).all(axis=1), size)


def rank_in(frame: Frame, address: Array) -> Array:
    """The rank of the block that owns a shared address."""
    field = address >> _RANK_SHIFT & _RANK_MASK
    return np.where(field > 0, field - 1, frame.geometry.rank)


def without_rank(frame: Frame, address: Sum) -> tuple[Sum, Array | None]:
    """A generic address with no rank in it, and how many rows of the batch away its owner is."""
    (low, high), window = address.bounds, WINDOWS["shared"]
    if high < window + (1 << _RANK_SHIFT) or low >= window + (1 << REGION_BITS):
        return address, None
    full = evaluate(address)
    ranked = np.where(full >> REGION_BITS == window >> REGION_BITS, full, 0)
    own = frame.algebra.lift(full - (ranked & _RANK_MASK << _RANK_SHIFT))
    hops = rank_in(frame, ranked) - frame.geometry.rank
    return own, hops if frame.geometry.has_whole_clusters else None


def receiving_rows(frame: Frame, row: int, receivers: int) -> list[int]:
    """The blocks that a multicast from one reaches. With no mask, that is itself."""
    size = frame.geometry.cluster_size
    if receivers >> size:
        raise Fault(f"its mask names a block outside the cluster of {size}; check the mask")
    rows = [row - row % size + rank for rank in range(size) if receivers >> rank & 1] or [row]
    return rows if frame.geometry.has_whole_clusters else [row] * len(rows)


def decode_cluster(instruction: Instruction, slots: Slots) -> Action | None:
    """The action of ``mapa`` or ``getctarank``, or None if it is neither."""
    maps, sources = instruction.opcode == "mapa", instruction.sources
    is_whole = len(instruction.destinations) == 1 and len(sources) == 1 + maps
    if instruction.opcode not in OPCODES or not is_whole:
        return None
    source, last = slots.source(sources[0], S64), slots.source(sources[-1], U32)
    target = slots.destination(instruction.destinations[0])
    dtype = S64 if slots.bits[target] == 64 else U32

    def action(frame: Frame) -> None:
        address = evaluate(frame.algebra.lift(frame.values[source]))
        if not maps:
            frame.write_array(target, rank_in(frame, address).astype(dtype))
            return
        if frame.greatest(last) >= (size := frame.geometry.cluster_size):
            raise Fault(f"it names a block outside the cluster of {size}; see __cluster_dims__")
        field = frame.array(last, U32).astype(np.int64) + 1 & _RANK_MASK
        mapped = address & ~(_RANK_MASK << _RANK_SHIFT) | field << _RANK_SHIFT
        frame.write_array(target, mapped.astype(dtype))

    return action
